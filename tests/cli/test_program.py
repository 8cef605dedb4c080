"""The installed program under signals, closed pipes and full disks, and what all its commands share."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import earmark as library
from earmark.cli.app import make_app

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals, limits and /dev/full")

# The signal comes while the output is half written, or while a worker is busy for good.
WHILE_WRITING = "import numpy; numpy.savez = lambda file, **_: (file.write(b'half'), signal.raise_signal({0}))"
WHILE_WORKING = """
from earmark.tasks.speech import Speech
Speech._listen = lambda *_: (signal.pthread_kill(threading.main_thread().ident, 2), threading.Event().wait())
"""


@pytest.fixture(autouse=True)
def home(tmp_path, examples, monkeypatch):
    for name, source in {"a": "john-1", "b": "john-2", "zoë": "ljspeech-1"}.items():
        shutil.copy(examples / f"{source}.flac", tmp_path / f"{name}.flac")
    (tmp_path / "key").write_text("a.flac b.flac target\na.flac zoë.flac nontarget\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_MODEL", "builtin")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def program(words, before="", **settings):
    start = "import os, resource, signal, threading; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{start}\n{before}\nfrom earmark.cli.main import run; run()"
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
    return subprocess.run([sys.executable, "-c", script, *words.split()], text=True, **settings)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_old_output_and_no_draft(stop):
    Path("out.npz").write_bytes(b"old")
    before, done = files(), program("embed a.flac -o out.npz", WHILE_WRITING.format(stop.value))
    assert (done.returncode, done.stderr, files()) == (-stop, f"Stopped by {stop.name}.\n", before)


def test_a_signal_does_not_wait_for_a_busy_worker():
    done = program("verify a.flac b.flac", WHILE_WORKING)
    assert done.returncode in (130, -signal.SIGINT) and (done.stdout, done.stderr) == ("", "Stopped by SIGINT.\n")


def test_a_closed_pipe_is_no_decision_and_loses_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = program("verify a.flac b.flac", stdout=pipe)
        assert (done.returncode, done.stderr) == (141, "")
        assert program("diarize a.flac b.flac lost.flac -o turns", stdout=pipe, stderr=pipe).returncode == 2
    assert sorted(path.name for path in Path("turns").iterdir()) == ["a.rttm", "b.rttm"]


def test_a_full_disk_is_an_error_and_loses_nothing(earmark):
    with Path("/dev/full").open("wb") as full:
        done = program("verify a.flac b.flac", stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "Standard output" in done.stderr
    earmark("enroll", "people.db", "John", "a.flac")
    before = files()
    for words in "embed a.flac -o out.ark", "enroll people.db John b.flac", "model download -o copy":
        done = program(words, "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))")
        assert (done.returncode, done.stderr.count("\n"), files()) == (2, 1, before) and "room" in done.stderr


def test_a_library_that_ends_the_process_gives_no_decision():
    failing = "import ctypes, earmark.tasks.speech as s; s.Speech._listen = lambda *_: ctypes.CDLL(None).exit(1)"
    assert program("verify a.flac b.flac", failing).returncode == 2


def test_json_is_valid_in_any_encoding(earmark):
    earmark("enroll", "people.db", "Zoë 😀", "zoë.flac")
    done = program("identify people.db zoë.flac --json", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(done.stdout).items() >= {"file": "zoë.flac", "name": "Zoë 😀"}.items()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["verfy"], "See `earmark --help`"),
        (["verify", "a.flac"], "See `earmark verify --help`"),
        (["verify", "a.flac", "b.flac", "--false-accepts", "nan"], "between 0 and 1"),
        (["verify", "a.flac", "two\nlines\x1b.flac"], r"two\nlines\x1b.flac"),
        (["enroll", "people.db", "John", ""], "Argument 4 is empty"),
        (["identify", "~nobody-at-all/people.db", "a.flac"], "does not exist"),
        (["score", "key", "-o", "scores", "--embeddings", "x.npz", "--channel", "2"], "cannot be cut"),
        (["adapt", ".", "-o", "a.flac/model"], "cannot be written"),
    ],
)
def test_a_mistake_gets_one_line(earmark, words, cause):
    before, done = files(), earmark(*words)
    assert (done.code, done.out, done.err.count("\n"), files()) == (2, "", 1, before) and cause in done.err


def test_no_output_replaces_what_the_command_reads_unasked(earmark):
    Path("data").mkdir()
    Path("data/wav.scp").write_text("a ../a.flac\n")
    for words in "model download -o model", "embed . -o stored.ark", "score key -o scores":
        assert earmark(*words.split()).code == 0
    before = files()
    for words in [
        "embed data -o data/wav.ark",
        "embed a.flac --model model -o model/scoring.npz",
        "score key --model model -o model/model.json",
        "score key --embeddings stored.scp -o stored.ark",
        "evaluate key scores --report scores",
    ]:
        assert (earmark(*words.split()).code, files()) == (2, before), words


def test_score_prints_what_it_writes(earmark):
    rows = map(json.loads, earmark("score", "key", "-o", "scores", "--false-accepts", 0.01, "--json").out.splitlines())
    for row, line in zip(rows, Path("scores").read_text(encoding="utf-8").splitlines(), strict=True):
        enrol, test, llr, decision = line.split()
        llr = pytest.approx(float(llr), abs=1e-4)
        assert row == {"enrol": enrol, "test": test, "llr": llr, "same": decision == "target"}


def test_every_command_has_json_and_explains_every_option():
    def commands(command):
        inner = getattr(command, "commands", {}).values()
        return [leaf for each in inner for leaf in commands(each)] or [command]

    for command in commands(typer.main.get_command(make_app())):
        assert command.help and all(each.help for each in command.params), command.name
        assert ("json" in [each.name for each in command.params]) == (command.name != "serve"), command.name


def test_every_public_name_is_there(earmark):
    assert all(getattr(library, name).__name__ == name for name in library.__all__)
    assert earmark("--version").out == f"earmark {library.__version__}\n"


def test_python_enrols_a_labelled_set_as_the_command_does(earmark):
    for name, file in ("John", "a.flac"), ("Zoë", "zoë.flac"):
        Path("set", name).mkdir(parents=True)
        shutil.copy(file, Path("set", name))
    earmark("enroll", "command.db", "--from", "set")
    assert library.Gallery("python.db").enroll_from("set").added == {"John": 1, "Zoë": 1}
    assert library.Gallery("python.db").people() == library.Gallery("command.db").people()
