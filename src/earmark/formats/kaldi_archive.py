"""Kaldi's `ark` archives, and the `scp` files that point into them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.errors import FormatError
from earmark.formats.kaldi_objects import Bytes, Encoding, decode, encode, load, parsing
from earmark.formats.kaldi_script import read_script, search_folders
from earmark.formats.names import escape, unescape
from earmark.formats.paths import PathLike, exists, find_file
from earmark.formats.text import excerpt
from earmark.output import whole

_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
_VECTOR_HEADER = re.compile(rb"\0B([FD])V \x04(....)", re.DOTALL)
_TARGET = re.compile(r"(.+?)(?::(\d{1,18}))?(?:\[((?:\d+:\d+|:)(?:,(?:\d+:\d+|:))?)\])?")
_ARCHIVE = "a Kaldi archive of vectors or matrices"


class Pointer(NamedTuple):
    """One line of an scp file."""

    key: str
    file: Path
    offset: int
    span: tuple[slice, ...]


def read_archive(path: PathLike) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each key and array of an ark file, or of an scp file if the name ends in `.scp`."""
    if Path(path).suffix.lower() != ".scp":
        yield from entries(path, load(path))
        return
    opened = lru_cache(maxsize=64)(load)
    for pointer in read_pointers(path):
        yield pointer.key, _follow(pointer, opened(pointer.file))


def entries(
    path: PathLike, data: Bytes, decode: Callable[[Bytes, int], tuple[np.ndarray, int]] = decode, what: str = _ARCHIVE
) -> Iterator[tuple[str, np.ndarray]]:
    """Walk an archive. `decode` gives the object at a byte and its end, and `what` names the archive in errors."""
    at = 0
    while match := _KEY.match(data, at):
        key = _key(match[1])
        with parsing(f"{path}, at {excerpt(key)}", what):
            array, at = decode(data, match.end())
        yield key, array
    with parsing(path, what):
        if data[at:].strip():
            raise ValueError("bytes left over")


def _key(raw: bytes) -> str:
    return unescape(raw.decode(errors="surrogateescape"))


def read_pointers(path: PathLike) -> list[Pointer]:
    folders = search_folders(Path(path))

    @cache
    def find(name: str) -> Path:
        # An archive that has moved along with its scp file is found beside it.
        found, beside = find_file(name, *folders), Path(path).parent / PureWindowsPath(name).name
        if not (exists(found) or exists(beside)):
            raise FormatError(f"{path}: points into {excerpt(name)}, which does not exist. Put that file beside it.")
        return found if exists(found) else beside

    pointers = []
    for line, key, value in read_script(path):
        match = _TARGET.fullmatch(value)
        if not match or value.endswith("|"):
            raise FormatError(f"{path}, line {line}: {excerpt(value)} is a command. Write its output to an ark file.")
        pointers.append(Pointer(key, find(match[1]), int(match[2] or 0), _span(match[3]) if match[3] else ()))
    return pointers


def _span(text: str) -> tuple[slice, ...]:
    ends = [part.split(":") for part in text.split(",")]
    return tuple(slice(int(first), int(last) + 1) if first else slice(None) for first, last in ends)


def _follow(pointer: Pointer, data: Bytes) -> np.ndarray:
    with parsing(f"{pointer.file}, at {excerpt(pointer.key)}", "the archive that the scp file was made for"):
        array, _ = decode(data, pointer.offset)
        if len(pointer.span) > array.ndim or (pointer.span and not array[pointer.span].size):
            raise ValueError("range outside the object")
    return array[pointer.span]


@np.errstate(over="ignore")  # A value too large for float32 becomes infinite, and is refused as that.
def read_ark_vectors(path: PathLike) -> tuple[list[str], np.ndarray]:
    """Read an archive of N vectors as their keys and one (N, D) float32 array."""
    data = load(path)
    first = _KEY.match(data)
    if first and (header := _VECTOR_HEADER.match(data, first.end())) and (size := _record_size(header)) < len(data):
        # Records differ only in their keys, so one pattern walks them all. It gives "" for whatever else it meets.
        record = re.compile(rb"(\S+) %s.{%d}|.+" % (re.escape(header[0]), size - len(header[0])), re.DOTALL)
        if all(keys := record.findall(data)):
            offsets = np.cumsum([len(key) + 1 + size for key in keys]) - size
            if (vectors := _gather(data, offsets)) is not None:
                return [_key(key) for key in keys], vectors
    found = list(entries(path, data))
    return [key for key, _ in found], _stack(path, found)


@np.errstate(over="ignore")
def read_pointed_vectors(pointers: Sequence[Pointer]) -> np.ndarray:
    """Read the vectors of `pointers`, which all point into one file, as an (N, D) float32 array."""
    data = load(pointers[0].file)
    plain = not any(pointer.span for pointer in pointers)
    if plain and (vectors := _gather(data, np.array([pointer.offset for pointer in pointers]))) is not None:
        return vectors
    return _stack(pointers[0].file, [(pointer.key, _follow(pointer, data)) for pointer in pointers])


def _record_size(header: re.Match[bytes]) -> int:
    return len(header[0]) + int.from_bytes(header[2], "little") * (4 if header[1] == b"F" else 8)


def _gather(data: Bytes, offsets: np.ndarray) -> np.ndarray | None:
    """The binary vectors at `offsets` in one step, or None unless all are there with one type and length."""
    header = _VECTOR_HEADER.match(data, int(offsets[0]))
    if not header or offsets.max() + (size := _record_size(header)) > len(data):
        return None
    raw, skip = np.frombuffer(data, np.uint8), len(header[0])
    if (sliding_window_view(raw, skip)[offsets] != np.frombuffer(header[0], np.uint8)).any():
        return None
    values = sliding_window_view(raw, size - skip)[offsets + skip].view("<f4" if header[1] == b"F" else "<f8")
    return values.astype(np.float32, copy=False)


def _stack(path: PathLike, entries: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    for key, array in entries:
        if array.shape[:-1] not in ((), (1,)):
            raise FormatError(f"{path}: {key} is a matrix of shape {array.shape}. Pass embeddings, not features.")
        if array.size != entries[0][1].size:
            raise FormatError(
                f"{path}: {key} has {array.size} values, but {entries[0][0]} has {entries[0][1].size}. "
                "Embed every clip with one model."
            )
    return np.array([array.ravel() for _, array in entries], np.float32) if entries else np.empty((0, 0), np.float32)


def write_archive(
    path: PathLike,
    entries: Iterable[tuple[str, np.ndarray]],
    *,
    scp: PathLike | None = None,
    encoding: Encoding = "binary",
) -> None:
    """Write each key and array to an ark file and, if asked, an scp file that points into it."""
    archive, lines, at = Path(path).absolute(), [], 0
    with ExitStack() as stack:
        script = stack.enter_context(whole(scp)) if scp else None
        file = stack.enter_context(stack.enter_context(whole(path)).open("wb"))
        for key, array in entries:
            if not key:
                raise FormatError(f"{path}: an entry has an empty key. Give each one a name.")
            name = escape(key)
            at += file.write(f"{name} ".encode())
            lines.append(f"{name} {archive}:{at}\n")
            at += file.write(encode(array, encoding))
        if script:
            script.write_bytes("".join(lines).encode(errors="surrogateescape"))
