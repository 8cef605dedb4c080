"""Kaldi's scp files: a key on each line, and where its data is."""

from collections.abc import Iterator
from pathlib import Path

from earmark.errors import FormatError
from earmark.formats.names import unescape
from earmark.formats.paths import PathLike
from earmark.formats.text import excerpt, read_lines


def read_script(path: PathLike) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the key and the rest of each line of an scp file."""
    seen: set[str] = set()
    for line_number, line in read_lines(path):
        if line.startswith("# "):
            continue
        key, *rest = line.strip().split(maxsplit=1)
        if not rest or key in seen:
            cause = f"repeats the key {key}" if rest else f"{excerpt(line)} has one field"
            raise FormatError(f"{path}, line {line_number}: {cause}. Write one line 'key value' for each key.")
        seen.add(key)
        yield line_number, unescape(key), rest[0]


def search_folders(script: Path) -> list[Path]:
    """Kaldi's paths start from where its programs ran: here, or else most likely a little above the scp file."""
    return [Path(), *script.absolute().parents[:4]]
