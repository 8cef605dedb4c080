import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from earmark.cache import cache_folder
from earmark.errors import EarmarkError
from earmark.formats.embeddings import write_embeddings
from earmark.formats.scores import write_scores
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.output import check_writable, is_taken, whole
from tests.garbling import room_for

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and modes")
IDS = [f"clip{number}" for number in range(2000)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text="new"):
    check_writable(path)
    with whole(path) as draft:
        draft.write_text(text)


def left():
    return {str(path): path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("name", ["x.npz", "x.ark", "scores"])
def test_a_full_disk_leaves_the_old_file(name):
    write(name, "old")
    with room_for(10_000), pytest.raises(EarmarkError, match=rf"^{name}.*cannot be written.*make room"):
        if name == "scores":
            write_scores(name, Trials.from_pairs(IDS, IDS), np.zeros(len(IDS)))
        else:
            write_embeddings(name, Voiceprints.from_vectors(IDS, np.ones((len(IDS), 8))))
    assert left() == {name: "old"}


@pytest.mark.parametrize("name", ["out", "/dev/stdout"])
def test_ctrl_c_leaves_nothing(name, capfd):
    write("out", "old")
    with pytest.raises(KeyboardInterrupt), whole(name) as draft:
        draft.write_text("half")
        signal.default_int_handler(signal.SIGINT, None)
    assert left() == {"out": "old"} and capfd.readouterr().out == ""


def test_a_link_is_written_through_and_a_private_file_stays_private():
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    write("link")
    assert Path("link").is_symlink() and left() == {"link": "new", "real": "new"}
    assert Path("real").stat().st_mode & 0o777 == 0o600
    with pytest.raises(EarmarkError, match="also an input"):
        check_writable("link", None, "absent", "real")


def test_a_descriptor_is_added_to_and_not_replaced(capfd):
    write("log", "old ")
    with Path("log").open("a") as file:
        write(f"/dev/fd/{file.fileno()}")
    os.write(1, b"before ")
    write("/dev/stdout")
    os.write(1, b" after")
    assert left() == {"log": "old new"} and capfd.readouterr().out == "before new after"


def test_pipes():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        text = pool.submit(Path("pipe").read_text)
        write("pipe")
        assert text.result() == "new" and Path("pipe").is_fifo()
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError):
        write(f"/dev/fd/{writer}")
    os.close(writer)


def test_an_empty_folder_is_filled_where_it_stands_and_a_full_one_is_kept():
    def fill(name):
        with whole(".") as draft:
            draft.mkdir()
            (draft / name).write_text("new")
            assert is_taken(".") == (name == "second")

    fill("first")
    with pytest.raises(EarmarkError, match="cannot be written"):
        fill("second")
    assert left() == {"first": "new"}


@pytest.mark.parametrize("path", ["/", ".", "file/out", "x" * 300, "/dev/null/out"], ids=lambda path: path[:20])
def test_an_impossible_place_is_refused_before_the_work(path):
    write("file")
    with pytest.raises(EarmarkError, match="cannot be written"):
        check_writable(path)


def test_a_protected_file_is_kept(monkeypatch):
    write("out", "old")
    monkeypatch.setattr("os.access", lambda *_: False)  # A mode would not stop root.
    for attempt in check_writable, lambda path: whole(path).__enter__():
        with pytest.raises(EarmarkError, match="read-only"):
            attempt("out")
    assert left() == {"out": "old"}


def test_no_home_folder_means_no_cache(monkeypatch):
    for name in "EARMARK_CACHE", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with pytest.raises(EarmarkError, match="cannot be written"):
        write(cache_folder() / "graph")
    assert not left()
