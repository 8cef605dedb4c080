"""Things from outside the repository. A test that lacks one skips, except in CI, where it fails."""

import os
import subprocess
from pathlib import Path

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
def kaldi():
    """Run one of Kaldi's programs and return what it printed."""
    programs = outside("EARMARK_TEST_KALDI", ROOT / ".cache/kaldi", "Kaldi's programs (make oracles)") / "bin"

    def run(program, *arguments):
        done = subprocess.run([programs / program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
