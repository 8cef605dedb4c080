"""Kaldi's vectors and matrices as bytes, and its model files: `mean.vec`, `transform.mat` and `plda`."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from earmark.errors import FormatError
from earmark.formats.paths import PathLike, reading
from earmark.output import whole

Bytes = bytes | mmap.mmap
# The last three are for matrices: a byte a value with a scale per column, two bytes a value, and one byte a value.
Encoding = Literal["binary", "text", "CM", "CM2", "CM3"]

BINARY = b"\0B"
_TOKEN = re.compile(rb"([FD][VM]|CM[23]?) ")
_TEXT = re.compile(rb"\s*\[([^\]]*)\][ \t\r]*\n?")
_KNOTS = np.array([0, 64, 192, 255])  # The bytes that stand for a CM column's minimum, quartiles and maximum.


class KaldiPlda(NamedTuple):
    """With u = transform @ (x - mean), the within-speaker covariance is I and the between-speaker one is diag(psi)."""

    mean: np.ndarray  # (D,)
    transform: np.ndarray  # (D, D)
    psi: np.ndarray  # (D,)


def load(path: PathLike) -> Bytes:
    """The bytes of a file. Archives may be larger than memory, so they are mapped."""
    with reading(path), Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if Path(path).stat().st_size else file.read()


@contextmanager
def parsing(place: PathLike, what: str) -> Iterator[None]:
    """Turn a failure to parse into an error for the user."""
    try:
        yield
    except (ValueError, struct.error) as error:
        raise FormatError(f"{place}: is cut off, damaged or not {what}. Copy or make it again.") from error


def decode(data: Bytes, at: int, *, binary: bool | None = None) -> tuple[np.ndarray, int]:
    """Return the object at byte `at`, and where it ends. Unless told `binary`, look for the binary mark there."""
    if binary is None:
        binary = data[at : at + 2] == BINARY
        at += 2 * binary
    match = (_TOKEN if binary else _TEXT).match(data, at)
    if not match:
        raise ValueError("no object")
    at = match.end()
    if not binary:
        rows = [row.split() for row in match[1].splitlines() if row.strip()]
        is_matrix = len(rows) > 1 or b"\n" in match[1].rstrip()
        return np.array(rows if is_matrix else match[1].split(), dtype=np.float64), at
    if match[1].startswith(b"CM"):
        return _decompress(data, at, match[1])
    sizes = struct.Struct("<bi" if match[1].endswith(b"V") else "<bibi")
    header = sizes.unpack_from(data, at)
    if set(header[::2]) != {4}:
        raise ValueError("no size")
    return _take(data, at + sizes.size, "<f4" if match[1].startswith(b"F") else "<f8", header[1::2])


def _take(data: Bytes, at: int, dtype: str, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    if min(shape) < 0:
        raise ValueError("negative size")
    end = at + shape[0] * (shape[1] if shape[1:] else 1) * np.dtype(dtype).itemsize
    return np.frombuffer(data[at:end], dtype).reshape(shape).copy(), end


def _decompress(data: Bytes, at: int, token: bytes) -> tuple[np.ndarray, int]:
    low, span, rows, columns = struct.unpack_from("<ffii", data, at)
    if token != b"CM":
        codes, end = _take(data, at + 16, "<u2" if token == b"CM2" else "u1", (rows, columns))
        return (low + span / np.iinfo(codes.dtype).max * codes).astype(np.float32), end
    quartiles, at = _take(data, at + 16, "<u2", (columns, 4))
    codes, end = _take(data, at, "u1", (columns, rows))
    shares = np.array([np.interp(np.arange(256), _KNOTS, knot) for knot in np.eye(4)])  # (4, 256)
    tables = ((low + span / 65535 * quartiles) @ shares).astype(np.float32)  # The value of each byte, per column.
    return np.ascontiguousarray(np.take_along_axis(tables, codes, axis=1).T), end


def encode(array: np.ndarray, encoding: Encoding = "binary") -> bytes:
    """Spell a vector or a matrix, with the binary mark if it needs one. Only float64 is kept as doubles."""
    array = np.asarray(array)
    array = array.astype("<f8" if array.dtype == np.float64 else "<f4", copy=False)
    compressed = encoding.startswith("CM")
    if array.ndim not in (1, 2) or (compressed and (array.ndim == 1 or not np.isfinite(array).all())):
        needed = "a finite matrix" if compressed else "a vector or a matrix"
        raise FormatError(f"An array of shape {array.shape} cannot be written as {encoding}. Pass {needed}.")
    if encoding == "text":
        digits = 17 if array.itemsize == 8 else 9  # Enough to read back the same number.
        rows = [" ".join(f"{value:.{digits}g}" for value in row) for row in np.atleast_2d(array).tolist()]
        return (" [" + ("\n  " if array.ndim == 2 else " ") + "\n  ".join(rows) + " ]\n").encode()
    if compressed and array.size:
        return BINARY + f"{encoding} ".encode() + _compress(array, encoding)
    token = ("D" if array.itemsize == 8 else "F") + ("V " if array.ndim == 1 else "M ")
    return BINARY + token.encode() + b"".join(struct.pack("<bi", 4, size) for size in array.shape) + array.tobytes()


def _compress(matrix: np.ndarray, encoding: Encoding) -> bytes:
    low = float(np.float32(matrix.min()))
    span = float(np.float32(matrix.max() - low)) or 1.0
    header = struct.pack("<ffii", low, span, *matrix.shape)
    unit = np.clip((matrix.astype(float) - low) / span, 0, 1)
    if encoding != "CM":
        dtype = np.dtype("<u2" if encoding == "CM2" else "u1")
        return header + np.rint(unit * np.iinfo(dtype).max).astype(dtype).tobytes()
    quartiles = np.rint(np.quantile(unit, [0, 0.25, 0.75, 1], axis=0).T * 65535)
    codes = [np.interp(column, knots, _KNOTS) for column, knots in zip(unit.T * 65535, quartiles, strict=True)]
    return header + quartiles.astype("<u2").tobytes() + np.rint(codes).astype("u1").tobytes()


def _read_model(path: PathLike, ndim: int) -> np.ndarray:
    with parsing(path, f"a Kaldi {'vector' if ndim == 1 else 'matrix'}"):
        array, _ = decode(load(path), 0)
        if array.ndim != ndim or not np.isfinite(array).all():
            raise ValueError("another object")
    return array.astype(np.float64)


def read_vector(path: PathLike) -> np.ndarray:
    """Read a file such as `mean.vec`."""
    return _read_model(path, 1)


def read_matrix(path: PathLike) -> np.ndarray:
    """Read a file such as `transform.mat`, whose last column is an offset if it has one more than the input."""
    return _read_model(path, 2)


def write_array(path: PathLike, array: np.ndarray, encoding: Encoding = "binary") -> None:
    """Write a file such as `mean.vec` or `transform.mat`."""
    with whole(path) as draft:
        draft.write_bytes(encode(array, encoding))


def read_plda(path: PathLike) -> KaldiPlda:
    data = load(path)
    with parsing(path, "a Kaldi PLDA model"):
        opening = re.match(rb"(\0B)?\s*<Plda> ?", data)
        if not opening:
            raise ValueError("no opening token")
        at, parts = opening.end(), []
        for _ in KaldiPlda._fields:
            array, at = decode(data, at, binary=bool(opening[1]))
            parts.append(array.astype(np.float64))
        size = len(parts[0])
        sound = [part.shape for part in parts] == [(size,), (size, size), (size,)]
        if not (sound and all(np.isfinite(part).all() for part in parts) and data[at:].strip() == b"</Plda>"):
            raise ValueError("wrong parts")
    return KaldiPlda(*parts)


def write_plda(path: PathLike, plda: tuple[np.ndarray, np.ndarray, np.ndarray], *, text: bool = False) -> None:
    """Write `(mean, transform, psi)`."""
    parts = [encode(np.asarray(part, np.float64), "text" if text else "binary").removeprefix(BINARY) for part in plda]
    with whole(path) as draft:
        draft.write_bytes((b"" if text else BINARY) + b"<Plda> " + b"".join(parts) + b"</Plda> ")
