"""Work that is kept on disk, so that a stopped run goes on. What is found damaged is named, and done again."""

import json
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError, warn
from earmark.output import is_taken, whole

CONTENTS, FAILURES = ".contents", "failures.json"
CHECKED_BYTES = 4096  # Of each file, besides its size. A corpus is too large to read through at every start.


def kept(folder: Path, make: Callable[[Path], object]) -> Path:
    """Return `folder`, which `make` fills unless it has done so before. Its name must stand for all that it needs."""
    if _is_damaged(folder):
        warn(f"{folder}: is damaged, so it is made again.")
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            raise EarmarkError(f"{folder}: is damaged, and cannot be removed. Delete it, or name another --work.")
    if not is_taken(folder):
        try:
            with whole(folder) as draft:
                draft.mkdir()
                make(draft)
                files = {file.relative_to(draft).as_posix(): _mark(file) for file in draft.rglob("*") if file.is_file()}
                (draft / CONTENTS).write_text(json.dumps(files))
        except EarmarkError:
            if not is_taken(folder):  # Or else another run has made it meanwhile.
                raise
    return folder


def _is_damaged(folder: Path) -> bool:
    try:
        files = json.loads((folder / CONTENTS).read_text()) if (folder / CONTENTS).exists() else {}
        return any(_mark(folder / name) != mark for name, mark in files.items())
    except (FileNotFoundError, ValueError):
        return True
    except OSError as error:  # It may be whole, and have taken days.
        raise EarmarkError(f"{folder}: cannot be read ({error.strerror}). Mend that, or name another --work.") from None


def _mark(path: Path) -> list[int]:
    with path.open("rb") as file:
        return [path.stat().st_size, zlib.crc32(file.read(CHECKED_BYTES))]


def note_failures(folder: Path, messages: Sequence[str]) -> None:
    """Keep a stage's bad files in its folder, so that every run that uses it names them."""
    (folder / FAILURES).write_text(json.dumps(messages))


def failures_in(folder: Path) -> list[str]:
    return json.loads((folder / FAILURES).read_text()) if (folder / FAILURES).exists() else []


def write_checkpoint(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with whole(path) as draft:
        # Zip checks each array, but a damaged index can silently lose some.
        np.savez(draft, allow_pickle=False, count=len(arrays), **arrays)


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """Empty if there is none to go on from."""
    if not path.exists():
        return {}
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        if arrays.pop("count") == len(arrays):
            return arrays
    except (PermissionError, MemoryError) as error:  # It may be whole, and have taken days.
        raise EarmarkError(f"{path}: cannot be read ({error}). Mend that, or name another --work.") from None
    except Exception:  # Zip and NumPy have many kinds between them.
        pass
    warn(f"{path}: is damaged, so the steps that it held are taken again.")
    return {}
