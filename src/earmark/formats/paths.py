"""Find and open the files that users name."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from earmark.errors import FormatError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn a failure to read `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        raise FormatError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise FormatError(
            f"{path}: is not UTF-8 text. Check that it is the right file, and save it as UTF-8."
        ) from error


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (`Path.exists` raises for a name that is too long)


def absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # Unlike `resolve`, this leaves links as they are named.


def find_file(name: str, *folders: Path) -> Path:
    """The file that a list means by `name`: the first that exists under `folders`, or else the one under the first.

    The list may come from Windows, with backslashes, or from macOS, with accents apart from their letters.
    """
    slashed = name.replace("\\", "/")
    spellings = dict.fromkeys([name, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))])
    paths = [folder / spelling for folder in folders for spelling in spellings]
    return paths[0] if len(paths) == 1 else next(filter(exists, paths), None) or folders[0] / slashed


def most_unpacked(path: PathLike) -> int:
    """How many bytes a compressed file may hold. Real data comes nowhere near, and more would fill the memory."""
    return (1 << 26) + 200 * Path(path).stat().st_size
