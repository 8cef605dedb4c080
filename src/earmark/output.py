"""Output that appears whole or not at all, and the folder for caches."""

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


def cache_folder() -> Path:
    """Where downloads and compiled graphs are kept."""
    return Path(os.environ.get("EARMARK_CACHE") or platformdirs.user_cache_path("earmark", appauthor=False))
