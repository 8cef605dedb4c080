"""Run each page's examples in order, in one scratch folder, as a reader would."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pooch
import pytest

from earmark.model.download import CAMPPLUS_SOURCES
from tests.conftest import outside
from tests.docs.layouts import LAYOUTS, put, usual
from tests.docs.manual import PAGES, blocks
from tests.service.serving import as_program

pytestmark = pytest.mark.filterwarnings("ignore::earmark.EarmarkWarning")

# These install, or run for long. test_text.py parses them, and tests/recipes runs each recipe.
ONLY_PARSED = ("pip ", "make ", "python ", "earmark recipe ")
USUAL_ADDRESS = "localhost:8000"


def commands_to_run(block):
    return [command for command in block.commands if not " ".join(command.words).startswith(ONLY_PARSED)]


def blocks_to_run(page):
    wanted = [block for block in blocks(page) if "not run" not in block.marks]
    return [block for block in wanted if block.language == "python" or commands_to_run(block)]


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """A scratch folder, and a cache that shares its compiled graphs but not its downloads."""
    (graphs := Path(os.environ["EARMARK_CACHE"], "graphs")).mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache/downloads").mkdir(parents=True)
    (tmp_path / "cache/graphs").symlink_to(graphs.resolve())
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("EARMARK_MODEL", "builtin")
    monkeypatch.setattr(pooch, "retrieve", lambda url, *_, **__: pytest.fail(f"An example tried to download {url}."))
    monkeypatch.chdir(tmp_path)


class Terminal:
    def __init__(self, earmark, stack):
        self._earmark, self._stack, self._address = earmark, stack, None

    def run(self, words):
        """Return what the command printed."""
        assert "--cluster" not in words and "--host" not in words, "Mark an example that needs a network as not run."
        match words:
            case ["earmark", "serve", *options]:
                self._address = self._stack.enter_context(as_program(*options))[1].removesuffix("/")
                return ""
            case ["curl", url, *options]:
                assert self._address and url.startswith(f"{USUAL_ADDRESS}/")
                url = url.replace(USUAL_ADDRESS, self._address)
                curl = outside("EARMARK_TEST_CURL", shutil.which("curl") or "curl", "curl")
                return subprocess.check_output([curl, "--noproxy", "*", "-sSf", url, *options], text=True)
            case ["earmark", command, *arguments]:
                spread = [each for word in arguments for each in (sorted(Path().glob(word)) if "*" in word else [word])]
                done = self._earmark(command, *spread, *["--scale", "smoke"] * (command == "train"))
                assert done.code == 0 or (command, done.code) == ("verify", 1), done.err
                return done.out + done.err
        pytest.fail(f"No test can run {words[0]}. Mark its block as not run.")


def words_of(text):
    """Numbers and drawings may differ from one processor to the next."""
    return set(re.findall(r"[A-Za-z]+", text))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_to_run(page)])
def test_the_examples_run(page, request, earmark):
    usual(request.getfixturevalue)
    variables = (LAYOUTS[page](request.getfixturevalue) if page in LAYOUTS else None) or {}
    for block in blocks(page):
        if "file" in block.marks:
            put(block.marks["file"], block.text)
    if any("campplus" in block.text for block in blocks_to_run(page)):
        CAMPPLUS_SOURCES[0].path.symlink_to(request.getfixturevalue("checkpoint"))
    with ExitStack() as stack:
        terminal = Terminal(earmark, stack)
        for block in blocks_to_run(page):
            if block.language == "python":
                exec(compile("\n" * block.line + block.text, page, "exec"), variables)
            for command in commands_to_run(block):
                printed = terminal.run(command.words)
                assert words_of(command.shown) <= words_of(printed), f"{command.line}\n{printed}"
