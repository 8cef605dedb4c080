"""`verify`, `embed` and `score`, as users run them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from earmark.tasks.speech import Speech


@pytest.fixture(autouse=True)
def offline_model(monkeypatch):
    monkeypatch.setenv("EARMARK_MODEL", "builtin")


@pytest.fixture
def people(tmp_path, examples):
    for name, source in [("zoë b/a.flac", "ljspeech-1"), ("zoë b/b c.flac", "ljspeech-2"), ("jo/a.flac", "john-1")]:
        (tmp_path / "people" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(examples / f"{source}.flac", tmp_path / "people" / name)
    return tmp_path / "people"


@pytest.mark.parametrize("model", ["builtin", "checkpoint"])
@pytest.mark.parametrize(("other", "same"), [("john-2", True), ("ljspeech-2", False)])
def test_the_exit_status_is_the_decision(earmark, examples, request, model, other, same):
    model = request.getfixturevalue(model) if model == "checkpoint" else model
    done = earmark("verify", examples / "john-1.flac", examples / f"{other}.flac", "--json", "--model", model)
    result = json.loads(done.out)
    assert (done.code, result["same"], result["llr"] > 0) == (1 - same, same, same)
    assert all(3 < seconds < 6 for seconds in result["speech_seconds"])


def test_each_side_can_have_its_own_channel(earmark, examples, tmp_path):
    john, rate = soundfile.read(examples / "john-1.flac", frames=60000)
    other, _ = soundfile.read(examples / "ljspeech-1.flac", frames=60000)
    soundfile.write(call := tmp_path / "call.wav", np.c_[john, other], rate)
    assert earmark("verify", call, call, "--channel", 2).code == 0
    assert earmark("verify", call, call, "--channel", 1, "--channel", 2).code == 1


BAD = {
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("not audio\n" * 100),
    "missing": lambda path: None,
    "silence": lambda path: soundfile.write(path, np.zeros(32000), 16000),
    "nan": lambda path: soundfile.write(path, np.r_[np.sin(np.arange(32000)), np.nan], 16000, "FLOAT"),
    "noise": lambda path: soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 32000), 16000),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_gets_one_line(earmark, tmp_path, kind):
    BAD[kind](path := tmp_path / "bad.wav")
    done = earmark("verify", path, path)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert done.err.startswith(f"error: {path}: ")


def test_a_fault_of_ours_is_not_reported_as_different(earmark, examples, monkeypatch):
    monkeypatch.setattr(Speech, "pieces", lambda *_: 1 / 0)
    done = earmark("verify", examples / "john-1.flac", examples / "john-2.flac")
    assert done.code == 2 and "Traceback" not in done.err


def test_a_batch_goes_on_past_a_bad_file(earmark, people, tmp_path):
    BAD["silence"](people / "jo/quiet.wav")
    done = earmark("embed", people, "-o", tmp_path / "out.npz")
    assert done.code == 2 and "quiet.wav" in done.err
    stored = np.load(tmp_path / "out.npz")
    assert stored["ids"].tolist() == ["jo/a.flac", "zoë b/a.flac", "zoë b/b c.flac"]
    assert earmark("embed", people / "jo/a.flac", "-o", tmp_path / "one.npz").code == 0
    np.testing.assert_allclose(np.load(tmp_path / "one.npz")["vectors"][0], stored["vectors"][0], atol=1e-3)


@pytest.mark.parametrize("stored", [None, "out.npz", "out.ark"])
def test_scores_equal_verify_and_a_bad_trial_is_rejected(earmark, people, tmp_path, monkeypatch, stored):
    (trials := people / "trials").write_text(
        '"zoë b/a.flac" "zoë b/b c.flac"\n"zoë b/a.flac" jo/a.flac\njo/a.flac jo/lost.flac\n', encoding="utf-8"
    )
    wanted = json.loads(earmark("verify", people / "zoë b/a.flac", people / "jo/a.flac", "--json").out)["llr"]
    if stored:
        assert earmark("embed", people, "-o", tmp_path / stored).code == 0
    opened, pieces = [], Speech.pieces
    monkeypatch.setattr(Speech, "pieces", lambda self, audio, part: opened.append(audio) or pieces(self, audio, part))
    options = ["--embeddings", tmp_path / stored] if stored else []
    done = earmark("score", trials, "-o", tmp_path / "scores", "--false-accepts", 0.01, *options)
    assert done.code == 2 and "lost.flac" in done.err
    assert len(opened) == len(set(opened)) == (0 if stored else 4)
    rows = [line.split() for line in (tmp_path / "scores").read_text(encoding="utf-8").splitlines()]
    assert [row[3] for row in rows] == ["target", "nontarget", "nontarget"]
    assert [float(row[2]) for row in rows[1:]] == pytest.approx([wanted, 0], abs=0.01)


def test_the_output_never_replaces_an_input(earmark, people):
    (trials := people / "trials").write_text("jo/a.flac jo/a.flac\n")
    for victim in (trials, people / "jo/a.flac"):
        before = victim.read_bytes()
        assert earmark("score", trials, "-o", victim).code == 2
        assert victim.read_bytes() == before


WATCHED = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "socket.sendto") and os._exit(9))
from earmark.cli.main import main
for arguments in {commands!r}:
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, arguments
    if arguments[0] == "verify":
        assert not {{"torch", "scipy", "polars", "av", "matplotlib", "openvino_telemetry"}} & set(sys.modules)
        assert not {{"sqlite3", "earmark.tasks.diarize", "earmark.cli.train"}} & set(sys.modules)
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to see what libraries in C do")
def test_no_command_opens_a_connection(examples, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # OpenVINO reports nothing where this is set.
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "key").write_text("john-1.flac john-2.flac target\njohn-1.flac ljspeech-1.flac nontarget\n")
    commands = [
        ["verify", str(examples / "john-1.flac"), str(examples / "john-2.flac")],
        ["embed", str(examples), "-o", "out.npz"],
        ["score", "key", "--root", str(examples), "-o", "scores"],
        ["evaluate", "key", "scores", "--report", "report.html"],
        ["enroll", "people.db", "John", str(examples / "john-1.flac")],
        ["identify", "people.db", str(examples / "john-2.flac")],
        ["model", "list"],
    ]
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,execve", "-o", "calls"]
    subprocess.run([*trace, sys.executable, "-c", WATCHED.format(commands=commands)], cwd=tmp_path, check=True)
    calls = (tmp_path / "calls").read_text()
    assert "execve" in calls and "AF_INET" not in calls
