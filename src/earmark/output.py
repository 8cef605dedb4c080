"""Output that appears whole or not at all."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from earmark.errors import EarmarkError

_SCRATCH = ".earmark-"
_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}


@contextmanager
def whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path for a file or a folder, and move it to `path` if the block succeeds.

    A file replaces a file. A folder never replaces a folder that holds anything. A pipe gets a copy of the draft.
    """
    with writing(path):
        stream, target = _stream(path), Path(os.path.realpath(path))
        if stream is None:
            _check_rights(target)
            target.parent.mkdir(parents=True, exist_ok=True)
        # A folder that is already there is filled and not replaced: it may be a mount point, or the working directory.
        place = None if stream is not None else target if target.is_dir() else target.parent
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=place, ignore_cleanup_errors=True) as scratch:
            yield (draft := Path(scratch, Path(path).name if stream is not None else target.name))
            if stream is None:
                _move(draft, target)
                return
            with draft.open("rb") as file, open(stream, "wb", closefd=not isinstance(stream, int)) as sink:
                shutil.copyfileobj(file, sink)


def check_writable(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Before a long job, refuse an output file that cannot be written or that would replace one of its inputs."""
    with writing(path):
        target = Path(os.path.realpath(path))
        if target.is_file() and any(os.path.exists(each) and target.samefile(each) for each in inputs if each):  # noqa: PTH110
            raise EarmarkError(f"{path}: is also an input, and would be lost. Choose another name for the output.")
        if target.is_dir():
            raise EarmarkError(f"{path}: cannot be written as a file. Choose another path.")
        if _stream(path) is None:
            _check_rights(target)
            tempfile.TemporaryFile(dir=next(parent for parent in target.parents if parent.exists())).close()


def is_taken(path: str | os.PathLike[str]) -> bool:
    """Whether a file, or a folder that holds more than drafts, stands where a new folder is to go."""
    with writing(path):
        target = Path(path)
        return target.is_file() or (
            target.is_dir() and any(not each.name.startswith(_SCRATCH) for each in target.iterdir())
        )


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to write at `path` into an error for the user."""
    try:
        yield
    except BrokenPipeError:  # The reader has had enough, as with `| head`.
        raise
    except OSError as error:
        cause = error.strerror or str(error).partition(" (os error")[0]  # Polars gives only text.
        raise EarmarkError(f"{path}: cannot be written ({cause}). Choose another path, or make room there.") from error


def _stream(path: str | os.PathLike[str]) -> int | Path | None:
    """What to open if `path` must not be replaced. Behind /dev/stdout may lie a file that the shell appends to."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", name := os.fspath(path)):
        return int(numbered[1])
    if name in _DESCRIPTORS:
        return _DESCRIPTORS[name]
    target = Path(path)
    return target if target.exists() and not (target.is_file() or target.is_dir()) else None


def _check_rights(target: Path) -> None:
    """A rename would replace even a file that its owner has protected."""
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")


def _move(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.is_dir() and not is_taken(target):
        for each in list(draft.iterdir()):
            each.replace(target / each.name)
        return
    if draft.is_file() and target.is_file():  # What was private stays so.
        draft.chmod(draft.stat().st_mode & target.stat().st_mode & 0o777)
    draft.replace(target)
