"""Embedding files: NumPy's `.npz`, or Kaldi's `.ark` and `.scp` with a side file. docs/formats.md has the fields.

Every release opens every earlier version. Add a field without raising VERSION only if old readers may ignore it.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from earmark.errors import EarmarkError, FormatError, warn
from earmark.formats.kaldi_archive import read_ark_vectors, read_pointed_vectors, read_pointers, write_archive
from earmark.formats.paths import PathLike, most_unpacked, reading
from earmark.formats.voiceprint import Voiceprints
from earmark.output import whole

VERSION = 1
SUFFIXES = (".npz", ".ark", ".scp")


def check_embeddings_name(path: PathLike) -> None:
    """Refuse a name that `write_embeddings` would refuse, before any work is spent."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise FormatError(f"{path}: the name does not say which format to write. End it in .npz or .ark.")


def write_embeddings(path: PathLike, voiceprints: Voiceprints) -> None:
    """Write `x.npz`, or for `x.ark` or `x.scp` both of those and `x.ark.info`."""
    check_embeddings_name(path)
    path, vectors = Path(path), np.ascontiguousarray(voiceprints.vectors, "<f4")
    _check(path, voiceprints)
    fields: dict[str, Any] = {
        "version": VERSION,
        "ids": np.array(voiceprints.ids, dtype=str),
        "extractor": voiceprints.extractor,
        "speech_seconds": np.asarray(voiceprints.speech_seconds, "<f8"),
        "quality_names": np.array(list(voiceprints.quality), dtype=str),
        "quality": np.reshape([*voiceprints.quality.values()], (len(voiceprints.quality), len(vectors))).T.astype(
            "<f8"
        ),
        "clip_hashes": np.array(voiceprints.clip_hashes, dtype=str),
    }
    with ExitStack() as stack:
        if path.suffix.lower() == ".npz":
            np.savez(stack.enter_context(stack.enter_context(whole(path)).open("wb")), **fields, vectors=vectors)
            return
        ark = path if path.suffix.lower() == ".ark" else path.with_suffix(".ark")
        with stack.enter_context(whole(_side_file(ark))).open("wb") as file:
            np.savez(file, **fields, checksums=_checksums(vectors))
        write_archive(ark, zip(voiceprints.ids, vectors, strict=True), scp=ark.with_suffix(".scp"))


def read_embeddings(path: PathLike) -> Voiceprints:
    """Read an npz, ark or scp file. Vectors that come without the rest of the record are of unknown quality."""
    path = Path(path)
    if path.suffix.lower() == ".npz":
        fields = _read_fields(path)
        voiceprints = _record(path, fields, _need(path, fields, "vectors", "fiu", (None, None)))
    elif path.suffix.lower() == ".scp":
        voiceprints = _read_scp(path)
    else:
        voiceprints = _with_side_file(path, *read_ark_vectors(path))
    if not len(voiceprints):
        raise FormatError(f"{path}: holds no embeddings. Check the step that wrote it.")
    _check(path, voiceprints)
    return voiceprints


def _check(path: Path, voiceprints: Voiceprints) -> None:
    try:
        voiceprints.check()
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def _read_fields(path: Path) -> dict[str, np.ndarray]:
    with reading(path), path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if sum(member.file_size for member in ZipFile(file).infolist()) > most_unpacked(path):
                raise FormatError(f"{path}: unpacks to far more than embeddings do. If it is right, use np.savez.")
            version = archive.get("version", np.array(VERSION))
            if version.dtype.kind in "iu" and version.size == 1 and version.item() > VERSION:
                raise FormatError(
                    f"{path}: has format version {version.item()}, and this Earmark reads up to {VERSION}. Upgrade it."
                )
            known = {"ids", "vectors"}
            # Someone else's file may use one of our names. With two it is ours, and must then be complete.
            if len({"version", "extractor", "quality_names", "clip_hashes"} & set(archive)) > 1:
                known |= {"extractor", "speech_seconds", "quality_names", "quality", "clip_hashes", "checksums"}
            return {name: np.asarray(archive[name]) for name in known & set(archive)}
        except FormatError:
            raise
        except Exception as error:  # Damage surfaces from zipfile, zlib and NumPy's header parser, in many types.
            if "allow_pickle" in str(error):
                raise FormatError(
                    f"{path}: holds Python objects, which are not safe to load. Save ids as np.array(ids, dtype=str)."
                ) from error
            raise FormatError(f"{path}: is cut off, damaged or not an npz file. Copy or make it again.") from error


def _need(
    path: Path, fields: Mapping[str, np.ndarray], name: str, kinds: str, shape: tuple[int | None, ...]
) -> np.ndarray:
    """The field `name`, whose type must be one of NumPy's `kinds`. None in `shape` is any size."""
    array = fields.get(name)
    if array is None:
        raise FormatError(
            f"{path}: has no '{name}'. Copy it again, or save it as np.savez(path, ids=..., vectors=...)."
        )
    fits = array.ndim == len(shape) and all(size in (None, got) for size, got in zip(shape, array.shape, strict=True))
    # A header may claim any number of strings of no length, since they take no room.
    if not fits or array.dtype.kind not in kinds or not array.itemsize:
        raise FormatError(
            f"{path}: '{name}' is {array.dtype} of shape {array.shape}, which does not fit. "
            "Save N ids and N x D vectors, with one row for each id in any other field."
        )
    return array


def _strings(array: np.ndarray) -> list[str]:
    return [item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item) for item in array.tolist()]


def _record(path: Path, fields: Mapping[str, np.ndarray], vectors: np.ndarray) -> Voiceprints:
    count = len(vectors)
    with np.errstate(over="ignore"):  # A value too large for float32 becomes infinite, and is refused as that.
        bare = Voiceprints.from_vectors(_strings(_need(path, fields, "ids", "USiu", (count,))), vectors)
    if fields.keys() <= {"ids", "vectors"}:
        return bare
    names = _strings(_need(path, fields, "quality_names", "U", (None,)))
    return replace(
        bare,
        extractor=str(_need(path, fields, "extractor", "U", ())),
        speech_seconds=_need(path, fields, "speech_seconds", "f", (count,)),
        quality=dict(zip(names, _need(path, fields, "quality", "f", (count, len(names))).T, strict=True)),
        clip_hashes=_need(path, fields, "clip_hashes", "U", (count,)).tolist(),
    )


def _side_file(ark: Path) -> Path:
    return ark.with_name(ark.name + ".info")


def _checksums(vectors: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(row) for row in np.ascontiguousarray(vectors, "<f4")], dtype="<u4")


def _with_side_file(ark: Path, ids: list[str], vectors: np.ndarray) -> Voiceprints:
    """Add what the side file knows, if it was written for these very vectors. They may be a subset, in any order."""
    side = _side_file(ark)
    if side.exists():
        fields = _read_fields(side)
        checksums = _need(side, fields, "checksums", "u", (None,))
        known = _record(side, fields, np.empty((len(checksums), 0)))
        if known.ids != ids and all(name in known for name in ids):
            rows = known.rows(ids)
            known, checksums = known.take(rows), checksums[rows]
        if known.ids == ids and np.array_equal(checksums, _checksums(vectors)):
            return replace(known, vectors=vectors)
        warn(f"{side}: was written for other vectors than those in {ark.name}, so their model and quality are unknown.")
    return Voiceprints.from_vectors(ids, vectors)


def _read_scp(path: Path) -> Voiceprints:
    pointers = read_pointers(path)
    by_file = defaultdict(list)
    for pointer in pointers:
        by_file[pointer.file].append(pointer)
    parts = [
        _with_side_file(file, [pointer.key for pointer in group], read_pointed_vectors(group))
        for file, group in by_file.items()
    ]
    try:
        joined = Voiceprints.concatenate(parts)
    except EarmarkError as error:
        raise type(error)(f"{path}: {error}") from None
    ids = [pointer.key for pointer in pointers]
    return joined if joined.ids == ids else joined.select(ids)
