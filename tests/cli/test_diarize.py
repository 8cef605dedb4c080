"""`diarize`, `--multi-speaker` and DER, as users run them."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from earmark import Gallery, load
from earmark.backend.calibration import Calibration
from earmark.formats.clip import Clip
from earmark.formats.rttm import Turn, read_rttm, write_rttm
from earmark.metrics.diarization import diarization_errors
from earmark.model.folder import write_model
from earmark.tasks import diarize_steps
from earmark.tasks.diarize_files import output_names

RATE = 16000


@pytest.fixture(scope="module")
def clips(examples):
    return {path.stem: soundfile.read(path, dtype="float32")[0] for path in examples.glob("*.flac")}


@pytest.fixture(scope="module")
def talk(clips):
    """A man and a woman in turn, and the true turns."""
    order = ["john-1", "ljspeech-1", "john-2", "ljspeech-2"]
    ends = np.cumsum([len(clips[name]) / RATE for name in order])
    turns = [Turn(end - len(clips[name]) / RATE, end, name[:-2]) for name, end in zip(order, ends, strict=True)]
    return np.concatenate([clips[name] for name in order]), turns


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, talk):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_MODEL", "builtin")
    soundfile.write("talk.wav", talk[0], RATE)


def labels(path):
    return list(dict.fromkeys(turn.speaker for turns in read_rttm(path).values() for turn in turns))


def test_two_runs_give_the_same_right_turns(earmark, talk):
    first, second = (earmark("diarize", "talk.wav", "-o", out, "--workers", n) for n, out in [(1, "a"), (2, "b")])
    assert first.code == 0 and "talk: 2 speakers in 0:18" in first.out and first.out == second.out
    assert Path("a/talk.rttm").read_bytes() == Path("b/talk.rttm").read_bytes()
    assert diarization_errors(talk[1], read_rttm("a/talk.rttm")["talk"]).der < 3


@pytest.mark.parametrize("level", [0, 0.05])
@pytest.mark.parametrize("length", [100, 3 * RATE])
def test_no_speech_gives_an_empty_file(earmark, level, length):
    soundfile.write("quiet.wav", np.random.default_rng(0).normal(0, level, length), RATE)
    done = earmark("diarize", "quiet.wav", "-o", "out", "--report", "page.html")
    assert (done.code, Path("out/quiet.rttm").read_text()) == (0, "") and "no speech" in done.out


def test_two_seconds_are_one_speaker(campplus, clips):
    assert len(campplus.diarize((clips["john-1"][: 2 * RATE], RATE)).speakers) == 1


def test_one_person_over_noise_is_one_speaker(campplus, data):
    session = max(sorted((data / "speech/dev").glob("*/*")), key=lambda path: len(list(path.iterdir())))
    speech = np.concatenate([soundfile.read(path)[0] for path in sorted(session.iterdir())])[: 30 * RATE]
    noise = np.resize(
        [soundfile.read(path)[0][: 4 * RATE] for path in sorted((data / "noise/dev").iterdir())], 30 * RATE
    )
    assert len(campplus.diarize((speech + noise * speech.std() / noise.std() / 3, RATE)).speakers) == 1


def test_a_call_of_a_man_and_a_woman_is_two_speakers(campplus, talk):
    soundfile.write("call.wav", 0.7 * soxr.resample(talk[0], RATE, 8000), 8000, "GSM610")
    found = campplus.diarize("call.wav")
    assert len(found.speakers) == 2 and diarization_errors(talk[1], found.turns).der < 5


def test_times_are_those_of_the_file_and_stop_at_its_end(talk):
    lead = np.zeros(3 * RATE, np.float32)
    samples = soxr.resample(np.r_[lead, talk[0][: 8 * RATE]], RATE, 44100)  # Cut in mid-word.
    soundfile.write("cut.mp3", samples, 44100)
    for start in (0, 2.5):
        turns = load().diarize("cut.mp3", start=start).turns
        assert turns[0].start == pytest.approx(3, abs=0.3) and 10.8 < turns[-1].end <= 11


def test_a_long_file_is_covered_to_its_end(monkeypatch, talk):
    monkeypatch.setattr(diarize_steps, "SPAN_SECONDS", 5)
    monkeypatch.setattr("earmark.backend.clustering.MOST_LEAVES", 30)
    length = talk[1][-1].end
    truth = [Turn(start + k * length, end + k * length, who) for k in range(2) for start, end, who in talk[1]]
    found = load().diarize((np.tile(talk[0], 2), RATE))
    assert found.turns[-1].end > 2 * length - 0.5 and diarization_errors(truth, found.turns).der < 4


def test_each_person_may_have_a_channel(talk):
    stereo = np.zeros((len(talk[0]), 2), np.float32)
    for start, end, who in talk[1]:
        span = slice(round(start * RATE), round(end * RATE))
        stereo[span, int(who == "john")] = talk[0][span]
    soundfile.write("stereo.wav", stereo, RATE)
    assert diarization_errors(talk[1], load().diarize("stereo.wav").turns).der < 3
    assert len(load().diarize("stereo.wav", channel=2).speakers) == 1


@pytest.mark.parametrize(("option", "count"), [("--speakers", 3), ("--min-speakers", 4), ("--max-speakers", 1)])
def test_the_count_can_be_set(earmark, option, count):
    assert len(json.loads(earmark("diarize", "talk.wav", option, count, "--json").out)["speakers"]) == count


@pytest.mark.parametrize(
    "options",
    [["--speakers", 0], ["--min-speakers", 3, "--max-speakers", 2], ["--report", "talk.wav"], ["-o", "talk.wav"]],
)
def test_bad_options_get_one_line(earmark, options):
    done = earmark("diarize", "talk.wav", *options)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1) and "unexpected" not in done.err


def test_inputs_of_one_name_get_a_file_each_past_a_bad_one(earmark, examples):
    for name in ("a/x.flac", "b/x.flac"):
        Path(name).parent.mkdir()
        shutil.copy(examples / "john-1.flac", name)
    Path("a/bad.wav").write_text("not audio")
    done = earmark("diarize", "a", "b/x.flac", "-o", "out")
    assert done.code == 2 and "bad.wav" in done.err
    assert [list(read_rttm(path)) for path in sorted(Path("out").rglob("*.rttm"))] == [["a/x"], ["b/x"]]


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["x.wav", "x.mp3", "v1.2"], ["x.wav", "x.mp3", "v1.2"]),
        (["../../up.wav", "/top", "sub/y.wav"], ["up", "top", "sub/y"]),
        (["X.wav", "x.wav"], ["X.wav-1", "x.wav-2"]),
    ],
)
def test_outputs_stay_apart_and_inside_the_folder(ids, names):
    assert output_names([Clip(name, Path(name)) for name in ids]) == names


def test_a_reference_beside_the_recording_is_kept(earmark, talk):
    assert [earmark("diarize", "talk.wav", "--end", 3, "-o", ".").code for _ in range(2)] == [0, 0]
    write_rttm("talk.rttm", "talk", talk[1])
    assert earmark("diarize", "talk.wav", "-o", ".").code == 2 and labels("talk.rttm") == ["john", "ljspeech"]


def test_known_people_are_named_in_the_files_and_on_the_page(earmark, examples):
    Gallery("people").enroll(name := "Jo <b>Smith", examples / "john-2.flac")
    done = earmark(
        "diarize", "talk.wav", examples / "john-1.flac", "--gallery", "people", "-o", "out", "--report", "p.html"
    )
    assert done.code == 0 and (labels("out/talk.rttm"), labels("out/john-1.rttm")) == ([name, "speaker2"], [name])
    page = Path("p.html").read_text(encoding="utf-8")
    assert name not in page and "Jo &lt;b&gt;Smith" in page
    audio = base64.b64decode(re.search('base64,([^"]*)', page)[1])
    assert soundfile.info(io.BytesIO(audio)).duration == pytest.approx(soundfile.info("talk.wav").duration, abs=0.15)


def test_enroll_warns_of_two_voices_and_can_take_one(earmark, examples, talk):
    assert "2 voices" in earmark("enroll", "mixed", "both", "talk.wav").err
    assert earmark("enroll", "single", "john", examples / "john-1.flac").err == ""
    write_rttm("turns.rttm", "talk", talk[1])
    assert earmark("enroll", "people", "her", "talk.wav", "--speaker", "speaker2").code == 0
    assert earmark("enroll", "people", "him", "talk.wav", "--speaker", "john", "--rttm", "turns.rttm").code == 0
    assert [Gallery("people").identify(examples / f"{n}-1.flac").name for n in ("ljspeech", "john")] == ["her", "him"]
    done = earmark("enroll", "people", "nobody", "talk.wav", "--speaker", "jon", "--rttm", "turns.rttm")
    assert done.code == 2 and "Choose from john, ljspeech" in done.err


def test_multi_speaker_finds_a_person_among_others(earmark, clips, examples, checkpoint, monkeypatch):
    monkeypatch.setenv("EARMARK_MODEL", str(checkpoint))  # One short clip is too little for builtin to be sure of.
    soundfile.write("mix.wav", np.r_[clips["ljspeech-1"], clips["john-2"], clips["ljspeech-2"]], RATE)
    shutil.copy(examples / "john-1.flac", "john.flac")
    shutil.copy(examples / "ljspeech-1.flac", "lj.flac")
    plain, among = (
        json.loads(earmark("verify", "john.flac", "mix.wav", "--json", *o).out) for o in ([], ["--multi-speaker"])
    )
    assert among["same"] and among["llr"] > plain["llr"] + 2

    Path("trials").write_text("john.flac mix.wav\njohn.flac lj.flac\njohn.flac gone.wav\nlj.flac lj.flac\n")
    done = earmark("score", "trials", "-o", "scores", "--multi-speaker", "--false-accepts", 0.01)
    rows = [line.split() for line in Path("scores").read_text().splitlines()]
    assert done.code == 2 and [row[3] for row in rows] == ["target", "nontarget", "nontarget", "target"]
    assert [float(rows[0][2]), float(rows[2][2])] == pytest.approx([among["llr"], 0], abs=0.01)

    (people := Gallery("people")).enroll("john", "john.flac")
    assert people.verify("john", "mix.wav", multi_speaker=True).llr == pytest.approx(among["llr"], abs=0.01)
    identity = json.loads(earmark("identify", "people", "mix.wav", "--multi-speaker", "--json").out)
    assert (identity["name"], identity["llr"]) == ("john", pytest.approx(among["llr"], abs=0.01))
    assert people.identify("lj.flac", multi_speaker=True).name is None


def test_a_model_keeps_its_multi_speaker_calibration(examples):
    rng, targets = np.random.default_rng(0), np.arange(2000) < 500
    fitted = Calibration.fit(rng.normal(np.where(targets, 9, 1), 3), targets)
    write_model("with", replace(load().data, multi_speaker=fitted))
    write_model("without", replace(load().data, multi_speaker=None))
    pair = examples / "john-1.flac", examples / "john-2.flac"
    own, fallback = (load(Path(name)).verify(*pair, multi_speaker=True).llr for name in ("with", "without"))
    assert own == pytest.approx(fitted.apply(np.array([fallback + np.log(4)])).item())


def test_evaluate_takes_rttm(earmark):
    write_rttm("ref/a.rttm", "a", [Turn(0, 10, "x"), Turn(8, 20, "y")])
    write_rttm("ref/b.rttm", "b", [Turn(0, 3, "x")])
    write_rttm("out/a.rttm", "a", [Turn(0, 12, "1"), Turn(12, 21, "2")])
    Path("out/b.rttm").touch()
    Path("uem").write_text("a 1 0 11\nb 1 0 1\n")

    def parts(*options):
        result = json.loads(earmark("evaluate", "ref", "out", "--json", "--collar", 0, *options).out)
        return [result[name] * result["speech_seconds"] / 100 for name in ("der", "missed", "false_alarm", "confusion")]

    assert parts() == pytest.approx([8, 5, 1, 2])
    assert parts("--no-overlap") == pytest.approx([6, 3, 1, 2])
    assert parts("--uem", "uem") == pytest.approx([4, 3, 0, 1])
    assert "right in 1 of 2" in earmark("evaluate", "ref", "out").out
    assert earmark("evaluate", "ref/a.rttm", "out/b.rttm", "--prior", 0.1).code == 2
