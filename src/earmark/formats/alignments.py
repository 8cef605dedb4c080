"""Kaldi's frame alignments: an archive with a whole number for each frame of each clip."""

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from earmark.errors import FormatError
from earmark.formats.kaldi_archive import entries
from earmark.formats.kaldi_objects import BINARY, Bytes, load
from earmark.formats.paths import PathLike, most_unpacked

_INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])
_LINE = re.compile(rb"[^\n]*")


def read_alignments(path: PathLike) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each key and its int32 labels from what `ali-to-pdf` writes: binary or text, and gzipped or not."""
    data = load(path)
    if data[:2] == b"\x1f\x8b":
        try:
            with gzip.open(path) as file:
                data = b"".join(islice(iter(partial(file.read, 1 << 20), b""), most_unpacked(path) >> 20))
                if file.read(1):
                    raise FormatError(f"{path}: unpacks to far more than alignments do. If it is right, gunzip it.")
        except (OSError, EOFError, zlib.error) as error:
            raise FormatError(f"{path}: is a gzip file that is cut off or damaged. Copy it again.") from error
    return entries(path, data, _decode, "a Kaldi archive of alignments, with a whole number for each frame")


def _decode(data: Bytes, at: int) -> tuple[np.ndarray, int]:
    if data[at : at + 2] != BINARY:
        line = _LINE.match(data, at)
        assert line
        try:
            return np.array(line[0].split(), np.int32), line.end()
        except OverflowError as error:
            raise ValueError("too large a label") from error
    count = int.from_bytes(data[at + 3 : at + 7], "little")
    end = at + 2 + (count + 1) * _INTEGER.itemsize
    integers = np.frombuffer(data[at + 2 : end], _INTEGER)
    if len(integers) != count + 1 or (integers["size"] != 4).any():
        raise ValueError("not a vector of integers")
    return integers["value"][1:].copy(), end
