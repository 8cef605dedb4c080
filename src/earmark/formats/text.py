"""Lines, fields and numbers of text files."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from earmark.errors import FormatError
from earmark.formats.paths import PathLike, reading

Line = tuple[int, str]  # Its number, from 1, and its text.

LONGEST_LINE = 1 << 24  # A speaker with 200,000 clips still fits on one line of spk2utt.
_FILLERS = ',;"\x1a' + "".join(filter(str.isspace, map(chr, range(0x3001))))
_BLOCK = 1 << 23
_QUOTED_OR_WORD = re.compile(
    r"""(?:"((?:[^"]|"")*)"|'([^']*)'|\u201c([^\u201c\u201d]*)\u201d)(?![^ \t])|([^ \t]+)""",
)


def read_blocks(path: PathLike) -> Iterator[str]:
    """Yield the text in blocks of whole lines."""
    with reading(path), Path(path).open(encoding="utf-8-sig") as file:
        while block := file.read(_BLOCK):
            rest = file.readline(LONGEST_LINE)
            if "\0" in block or len(rest) == LONGEST_LINE:
                raise FormatError(f"{path}: is not a text list. Check that it is the right file, and save it as UTF-8.")
            yield block + rest


def block_lines(block: str, first: int = 1) -> Iterator[Line]:
    """Yield the lines that hold more than delimiters. `first` is the number of the block's first line."""
    # Files that were joined with `cat` have byte-order marks in the middle.
    lines = block.replace("\ufeff", "").split("\n")
    return ((number, line) for number, line in enumerate(lines, first) if line.strip(_FILLERS))


def read_lines(path: PathLike) -> Iterator[Line]:
    first = 1
    for block in read_blocks(path):
        yield from block_lines(block, first)
        first += block.count("\n")


def split_fields(line: str, delimiter: str) -> list[str]:
    """Split at `delimiter`, where " " means any run of spaces and tabs. Quotes and empty last fields are dropped."""
    if delimiter == " ":
        fields = [
            double.replace('""', '"') or single or curly or word
            for double, single, curly, word in _QUOTED_OR_WORD.findall(line)
        ]
    elif '"' in line and len(line) < csv.field_size_limit():
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def number(field: str) -> float | None:
    """The value of `field`, which may have a decimal comma or a typeset minus sign. None if it is no number."""
    try:
        return None if "_" in field else float(field.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


def excerpt(text: str) -> str:
    """`text` as it is quoted in a message."""
    return repr(text if len(text) <= 100 else text[:97] + "...")
