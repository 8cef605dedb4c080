import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark import Identifier, ModelError, NoSpeechError
from earmark.formats.inputs import find_clips
from earmark.training.augment import change_speed
from earmark.training.closed_set import train_closed_set
from earmark.training.closed_set.settings import HwstcnnSettings
from earmark.training.job import Job

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLE = Path(__file__).parents[1] / "model/samples/closed-set-1"
SPEAKERS = ["john", "ljspeech", "slow Zoë"]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Three speakers, with one clip to learn from under 1/ and another under 2/."""
    folder = tmp_path_factory.mktemp("people")
    for speaker, voice, speed in zip(SPEAKERS, ("john", "ljspeech", "john"), (1, 1, 0.7), strict=True):
        for number in "12":
            samples, rate = soundfile.read(EXAMPLES / f"{voice}-{number}.flac", dtype="float32")
            (place := folder / number / speaker).mkdir(parents=True)
            soundfile.write(place / "clip.wav", change_speed(samples, speed), rate)
    return folder


@pytest.fixture(scope="module")
def model(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    job = Job(find_clips(people / "1"), folder / "model", folder / "work")
    train_closed_set(job, HwstcnnSettings(epochs=0, least_steps=60, batch=32))
    return job.output


def test_it_names_other_clips_of_its_speakers_and_goes_on_past_a_bad_file(earmark, model, people, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 16000)
    done = earmark("identify", model, tmp_path / "silent.wav", people / "2", tmp_path / "gone.wav", "--json")
    assert done.code == 2 and done.err.count("error: ") == 2 and "silent.wav: found no speech" in done.err
    results = [json.loads(line) for line in done.out.splitlines()]
    assert [result["name"] for result in results] == SPEAKERS
    for result in results:
        shares = [result["probability"], *(each["probability"] for each in result["runners_up"])]
        assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1) and 0.5 < shares[0] < 0.9999
        assert result["closed_set"] and "always names" in result["note"] and result["llr"] is None

    done = earmark("identify", model / "model.json", EXAMPLES / "john-2.flac", "--runners-up", 1)
    assert done.code == 0 and "always names one of its speakers" in done.err
    assert done.out.startswith(f"{EXAMPLES / 'john-2.flac'}: john (") and "in a closed set of 3); next: " in done.out


def test_neither_level_nor_silence_nor_length_changes_the_answer(model):
    identifier, (samples, rate) = Identifier(model), soundfile.read(EXAMPLES / "john-2.flac")
    usual = identifier.identify((samples, rate))
    for changed in samples / 100, np.pad(samples, 3 * rate):
        found = identifier.identify((changed, rate))
        assert (found.name, found.probability) == (usual.name, pytest.approx(usual.probability, abs=0.02))
    long = identifier.identify((np.tile(samples, 6), rate))
    assert long.name == "john" and long.speech_seconds == pytest.approx(6 * usual.speech_seconds, rel=0.05)
    with pytest.raises(NoSpeechError, match=r"only 0\.25 s"):
        identifier.identify((samples, rate), start=1, end=1.25, vad=False)


def test_the_stored_sample_opens_without_torch():
    script = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; from earmark.cli.main import main; main()"
    command = [sys.executable, "-c", script, "identify", SAMPLE, EXAMPLES / "john-2.flac", "--no-vad", "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (result["name"], result["probability"]) == ("john", pytest.approx(0.8074, abs=1e-3))


def test_train_writes_a_model_and_names_a_bad_file(earmark, people, tmp_path):
    shutil.copytree(people / "1", mine := tmp_path / "people")
    (mine / "john/broken.wav").write_bytes(b"RIFF")
    options = ["--system", "rawcnn", "--scale", "smoke", "--validation", people / "2", "--json"]
    done = earmark("train", mine, "-o", tmp_path / "model", *options)
    assert done.code == 2 and done.err.count("error: ") == 1 and "broken.wav" in done.err
    facts = json.loads(done.out)
    assert (facts["speakers"], facts["clips"], facts["held_out_clips"], facts["steps"]) == (3, 3, 3, 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "people"]
    assert "EER" not in (tmp_path / "model/report.html").read_text()
    assert json.loads(earmark("model", "info", tmp_path / "model", "--json").out)["speakers"] == SPEAKERS


def test_training_that_cannot_work_is_refused(earmark, people, tmp_path):
    shutil.copytree(people / "1/john", tmp_path / "alone/john")
    for arguments, message in [
        ([tmp_path / "alone"], "needs two speakers"),
        ([people / "1/john"], "has no speaker"),
        ([people / "1", "--validation", people / "1"], "is also a training clip"),
        ([tmp_path / "alone", "--validation", people / "2"], "ljspeech is not a training speaker"),
        ([people / "1", "--target", people / "2"], "Leave out --target"),
    ]:
        done = earmark("train", *arguments, "--system", "sincnet", "-o", tmp_path / "model")
        assert done.code == 2 and message in done.err and not (tmp_path / "model").exists()


def test_the_two_kinds_of_model_are_not_confused(earmark, model):
    clip, builtin = EXAMPLES / "john-1.flac", Path(__file__).parents[2] / "src/earmark/model/builtin"
    for arguments, message in [
        (["verify", clip, clip, "--model", model], "is a closed-set model"),
        (["identify", builtin, clip], "is not a closed-set model"),
        (["identify", model, clip, "--false-accepts", 0.01], "--false-accepts needs a gallery"),
        (["identify", model, clip, "--multi-speaker"], "--multi-speaker needs a gallery"),
    ]:
        done = earmark(*arguments)
        assert done.code == 2 and message in done.err and not done.out


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("graph.onnx", b"logits", b"logitz", "graph.onnx: is damaged"),
        ("model.json", b'"john",', b"", "do not match the network"),
        ("model.json", b'"first": 8', b'"first": 9', "do not match the network"),
        ("model.json", b'"certainty"', b'"other"', "'certainty' is missing"),
        ("model.json", b'"format": 1', b'"format": 2', "Upgrade it"),
    ],
)
def test_a_damaged_model_is_refused(model, tmp_path, file, old, new, message):
    path = shutil.copytree(model, tmp_path / "model") / file
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ModelError, match=message):
        Identifier(path.parent)
