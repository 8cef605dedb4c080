"""Things from outside the repository. A test that lacks one skips, except in CI, where it fails."""

import os
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parent.parent


def outside(variable, default, what):
    path = Path(os.environ.get(variable, default))
    if not path.exists():
        give_up = pytest.fail if os.environ.get("EARMARK_TEST_ALL") else pytest.skip
        give_up(f"needs {what} at {path} (or set {variable})")
    return path.resolve()


@pytest.fixture(scope="session")
def data():
    return outside("EARMARK_TEST_DATA", ROOT.parent / "shared/data", "the public test data")


@pytest.fixture(scope="session")
def checkpoint():
    return outside("EARMARK_TEST_CAMPPLUS", ROOT / ".cache/campplus.pt", "the test copy of CAM++ (make oracles)")


@pytest.fixture(scope="session")
def dlib_weights():
    return outside("EARMARK_TEST_DLIB", ROOT / ".cache/dlib", "the test copy of dlib's face weights (make oracles)")


@pytest.fixture(scope="session")
def kaldi():
    """Run one of Kaldi's programs and return what it printed."""
    programs = outside("EARMARK_TEST_KALDI", ROOT / ".cache/kaldi", "Kaldi's programs (make oracles)") / "bin"

    def run(program, *arguments):
        done = subprocess.run([programs / program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the tests away from the user's downloads and choice of model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", os.environ.get("EARMARK_TEST_CACHE") or str(tmp_path_factory.mktemp("cache")))
        patch.delenv("EARMARK_MODEL", raising=False)
        patch.delenv("EARMARK_FACE_MODEL", raising=False)
        yield


@pytest.fixture(scope="session")
def campplus(checkpoint):
    from earmark import load

    return load(checkpoint)


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture
def earmark(capsys, monkeypatch):
    """Run the command line in this process. The result has `code`, `out` and `err`."""
    from earmark.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["earmark", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=printed.out, err=printed.err)

    return run
