"""Output that appears whole or not at all, results as JSON, and the folder for caches."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from earmark.errors import EarmarkError


@contextmanager
def whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path for a file or a folder, and move it to `path` if the block succeeds.

    A file replaces a file. A folder never replaces a folder that holds anything.
    """
    target = Path(path)
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target  # A pipe or a device, such as /dev/stdout, must not be replaced.
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".earmark-", dir=target.parent))
        try:
            yield scratch / target.name
            (scratch / target.name).replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise EarmarkError(
            f"{path}: cannot be written ({error.strerror or error}). Choose another path, or make room there."
        ) from error


def check_writable(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Before a long job, refuse an output file that cannot be written or that would replace one of its inputs."""
    target = Path(path)
    if target.is_file() and any(Path(each).exists() and target.samefile(each) for each in inputs if each):
        raise EarmarkError(f"{path}: is also an input, and would be lost. Choose another name for the output.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if target.is_dir() or not (target.exists() or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise EarmarkError(f"{path}: cannot be written as a file. Choose another path.")


def is_taken(path: str | os.PathLike[str]) -> bool:
    """Whether a file, or a folder that holds anything, stands where a new folder is to go."""
    return Path(path).is_file() or (Path(path).is_dir() and any(Path(path).iterdir()))


def json_text(result: object) -> str:
    """One line. JSON has no NaN or infinity, so they become null."""
    try:
        return json.dumps(result, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json_text(json.loads(json.dumps(result), parse_constant=lambda _: None))


def cache_folder() -> Path:
    """Where downloads and compiled graphs are kept."""
    return Path(os.environ.get("EARMARK_CACHE") or platformdirs.user_cache_path("earmark", appauthor=False))
