import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark import EarmarkWarning, Gallery, Model, NoSpeechError, load
from earmark.api import gallery as task
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.transforms import Affine

EXAMPLES = Path(__file__).parents[2] / "examples"
CLIPS = ["john-1.flac", "john-2.flac", "ljspeech-1.flac", "ljspeech-2.flac"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """`tiny.onnx` measures how far each band swings. `tiny` has also learned the four examples by heart."""
    onnx = pytest.importorskip("onnx")
    folder = tmp_path_factory.mktemp("models")
    text = """<ir_version: 8, opset_import: ["": 13]> tiny (float[1, T, 80] feats) => (float[1, 80] embs) {
        swings = Abs(feats) embs = ReduceMean<axes = [1], keepdims = 0>(swings) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "tiny.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", str(folder / "cache"))
        patch.delenv("EARMARK_MODEL", raising=False)
        plain = load(folder / "tiny.onnx", workers=1)
        vectors = plain.embed_files([EXAMPLES / clip for clip in CLIPS]).voiceprints.vectors.astype(float)
        learned = Affine(np.linalg.pinv(vectors) @ [[1, 0], [1, 0.2], [-0.2, 1], [0, 1]], np.zeros(2))
        is_target = np.arange(4000) < 2000
        calibration = Calibration.fit(np.random.default_rng(0).normal(is_target - 0.6, 0.25), is_target)
        systems = [replace(plain.data.systems[0], backend=Backend((learned,)))]
        Model(replace(plain.data, systems=systems, calibration=calibration)).save(folder / "tiny")
        yield folder


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    for clip in CLIPS:
        shutil.copy(EXAMPLES / clip, tmp_path)
    soundfile.write("silence.wav", np.zeros(16000), 16000)
    Gallery("g", models / "tiny", workers=1).enroll("John", "john-1.flac")


def lines(done):
    return [json.loads(line) for line in done.out.splitlines()]


def test_identify_names_the_known_and_goes_on_past_bad_files(earmark):
    Path("empty").mkdir()
    done = earmark("identify", "g", "./john-2.flac", "silence.wav", "empty", "ljspeech-1.flac", "--json")
    known, stranger = lines(done)
    assert (known["file"], known["name"], known["runners_up"]) == ("./john-2.flac", "John", [])
    assert (stranger["name"], stranger["runners_up"]) == (None, [{"name": "John", "llr": stranger["llr"]}])
    assert done.code == 2 and "silence.wav: found no speech" in done.err and "empty: holds no recordings" in done.err
    done = earmark("identify", "g", "john-2.flac", "ljspeech-1.flac")
    assert done.code == 0 and not done.err
    assert [line.split(" (")[0] for line in done.out.splitlines()] == [
        "john-2.flac: John",
        "ljspeech-1.flac: nobody known",
    ]


def test_enrolment_keeps_the_good_clips_and_counts_a_copy_once(earmark):
    soundfile.write("copy.wav", *soundfile.read("ljspeech-1.flac", dtype="int16"))
    files = "gone.wav", "ljspeech-1.flac", "silence.wav", "gone.csv", "copy.wav", "ljspeech-2.flac"
    done = earmark("enroll", "g", "Linda", *files)
    assert (done.code, done.out, done.err.count("error: ")) == (2, "Linda: added 2 clips, 1 already there\n", 3)
    assert "warning" not in done.err
    assert [(row["name"], row["clips"]) for row in lines(earmark("gallery", "list", "g", "--json"))] == [
        ("John", 1),
        ("Linda", 2),
    ]


def test_python_warns_of_a_bad_clip_and_raises_if_none_is_good():
    gallery = Gallery("g", workers=1)
    with pytest.warns(EarmarkWarning, match="silence.wav"), Path("ljspeech-1.flac").open("rb") as file:
        result = gallery.enroll("Linda", "silence.wav", file, soundfile.read("ljspeech-2.flac"))
    assert result.added == {"Linda": 2} and len(result.failures) == 1
    with pytest.raises(NoSpeechError):
        gallery.enroll("Nobody", "silence.wav")
    assert list(gallery) == ["John", "Linda"] and gallery.identify("john-2.flac").name == "John"


def test_a_labelled_set_is_enrolled_batch_by_batch(earmark, models, monkeypatch):
    monkeypatch.setattr(task, "BATCH", 3)
    for clip in CLIPS:
        Path("set", clip.split("-")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, Path("set", clip.split("-")[0]))
    shutil.copy(CLIPS[0], "set/loose.flac")
    done = earmark("enroll", "new", "--from", "set", "--model", models / "tiny", "--json")
    assert lines(done) == [{"name": name, "added": 2, "repeated": 0} for name in ("john", "ljspeech")]
    assert done.code == 2 and "loose.flac: has no speaker" in done.err
    found = lines(earmark("identify", "new", "set", "--json"))
    assert [row["name"] for row in found] == ["john", "john", "ljspeech", "ljspeech", "john"]
    assert found[0]["file"] == "set/john/john-1.flac"


def test_a_doubt_says_how_to_take_the_clip_out(earmark):
    done = earmark("enroll", "g", "John", "ljspeech-1.flac")
    assert done.code == 0 and done.err.startswith("warning: ljspeech-1.flac: was enrolled as John, but does not sound")
    clip = done.err.split("--clip ")[1][:8]
    assert clip in earmark("gallery", "list", "g", "John").out
    assert earmark("gallery", "forget", "g", "John", "--clip", clip).code == 0
    assert [row["source"] for row in lines(earmark("gallery", "list", "g", "John", "--json"))] == ["john-1.flac"]


def test_verify_takes_a_name(earmark, models):
    named = earmark("verify", "--gallery", "g", "John", "john-2.flac", "--json")
    direct = earmark("verify", "john-1.flac", "john-2.flac", "--json", "--model", models / "tiny")
    assert named.code == direct.code == 0 and lines(named)[0]["llr"] == pytest.approx(lines(direct)[0]["llr"], abs=1e-4)
    assert earmark("verify", "--gallery", "g", "John", "ljspeech-1.flac").code == 1
    part = earmark("verify", "--gallery", "g", "John", "john-2.flac", "--end", 2, "--json")
    assert lines(part)[0]["speech_seconds"][1] <= 2


def test_upkeep(earmark, models):
    assert earmark("gallery", "rename", "g", "John", "Jo\u0301n").out == "John is now Jón.\n"
    assert earmark("gallery", "export", "g", "-o", "all.jsonl").code == 0
    assert earmark("gallery", "forget", "g", "Jón").out == "Forgot Jón.\n"
    assert earmark("gallery", "list", "g").out == ""
    assert earmark("gallery", "import", "new", "all.jsonl").out == "Jón: added 1 clip\n"
    assert earmark("gallery", "model", "new").out == f"{models / 'tiny'}\n"
    assert earmark("identify", "new", "john-2.flac").out.startswith("john-2.flac: Jón (LLR")


def test_without_a_calibration_identify_ranks_but_does_not_decide(earmark, models):
    assert earmark("gallery", "model", "g", models / "tiny.onnx").code == 0
    done = earmark("identify", "g", "john-2.flac", "--json")
    assert done.code == 2 and "no calibration" in done.err
    assert lines(done)[0]["name"] is None and list(lines(done)[0]["runners_up"][0]) == ["name", "cosine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("enroll g John", "Give either a NAME"),
        ("enroll g John john-2.flac --from .", "Give either a NAME"),
        ("enroll g john-1.flac john-2.flac", "where the NAME belongs"),
        ("enroll john-1.flac John john-2.flac", "not an Earmark gallery"),
        ("enroll g John john-2.flac --model campplus", "does not match"),
        ("identify typo john-2.flac", "typo: does not exist"),
        ("identify g john-2.flac --false-accepts 5", "For 1%, give 0.01"),
        ("verify --gallery g Jon john-2.flac", "Did you mean John?"),
        ("verify --gallery typo John john-2.flac", "typo: does not exist"),
        ("verify --gallery g John john-2.flac --start 1 --start 2", "only once"),
        ("gallery list typo", "typo: does not exist"),
        ("gallery export g -o g", "End it in .jsonl or .csv"),
        ("gallery import g silence.wav", "not an Earmark gallery"),
    ],
)
def test_a_slip_is_one_line_and_changes_nothing(earmark, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = earmark(*arguments.split())
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1) and message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
