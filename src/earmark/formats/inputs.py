"""What a command takes as INPUT: files, folders, Kaldi data directories and lists."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.audio.reading import MEDIA_SUFFIXES, WHOLE
from earmark.errors import FormatError
from earmark.formats.clip import PHOTO_SUFFIXES, Clip
from earmark.formats.clip_list import read_clip_list
from earmark.formats.kaldi_data import read_data_directory
from earmark.formats.labels import labels_in_path
from earmark.formats.paths import PathLike, absolute, reading

__all__ = ["Clip", "find_clips"]

LIST_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".list", ".lst"})


def find_clips(
    inputs: PathLike | Iterable[PathLike],
    *,
    root: PathLike | None = None,
    allow_commands: bool = False,
    photos: bool = False,
) -> list[Clip]:
    """Find the clips of `inputs`, in order. No audio is opened, so a bad file fails later and alone.

    An id is a path from `root`. Without one it starts from the input folder, the list's folder or, for loose files,
    the nearest folder that holds them all. Kaldi's keys and a list's `id` column are ids as they stand.
    With `photos`, folders are searched for photographs too.
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if "" in names:  # It would mean the working folder.
        raise FormatError("An input's name is empty. Name a file, a folder or a list.")
    paths = [Path(name) for name in names]
    base = None if root is None else Path(root)
    suffixes = MEDIA_SUFFIXES | PHOTO_SUFFIXES if photos else MEDIA_SUFFIXES
    found = [_expand(path, base, allow_commands, suffixes) for path in paths]
    loose = [absolute(path).parent for path, clips in zip(paths, found, strict=True) if clips is None]
    shared = Path(os.path.commonpath(loose)) if loose else Path()
    by_id: dict[str, Clip] = {}
    for path, clips in zip(paths, found, strict=True):
        if clips is None:
            name = _relative(path, base or shared)
            clips = [Clip(name, path, WHOLE, *labels_in_path(name if base else ""))]
        if not clips:
            raise FormatError(
                f"{path}: holds no recordings. Check the path, and that the files end in .wav, .mp3 or so."
            )
        for clip in clips:
            if (first := by_id.setdefault(clip.id, clip)) is not clip:
                fix = "Name it once" if first.audio == clip.audio else "Pass a --root above both, or rename one"
                raise FormatError(f"{path}: the id {clip.id} is repeated ({first.audio} and {clip.audio}). {fix}.")
    return list(by_id.values())


def _expand(path: Path, root: Path | None, allow_commands: bool, suffixes: frozenset[str]) -> list[Clip] | None:
    """The clips that `path` holds, or None if it is itself a recording."""
    with reading(path):
        script = path / "wav.scp" if path.is_dir() else path
        if script.suffix == ".scp" and script.exists():
            return read_data_directory(script, root=root, allow_commands=allow_commands)
        if path.is_dir():
            prefix = _relative(path, root) if root else "."
            return [
                Clip(Path(prefix, name).as_posix(), path / name, WHOLE, *labels_in_path(name))
                for name in _media_under(path, "", frozenset(), suffixes)
            ]
        return read_clip_list(path, root=root) if path.suffix.lower() in LIST_SUFFIXES else None


def _media_under(folder: Path, prefix: str, ancestors: frozenset[Path], suffixes: frozenset[str]) -> Iterator[str]:
    """Yield the relative paths of media files in sorted order. Links are followed, except in a circle."""
    with reading(folder):
        real = folder.resolve()
        entries = [] if real in ancestors else sorted(os.scandir(folder), key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "$RECYCLE.BIN"):
                continue
            if entry.is_dir():
                yield from _media_under(folder / entry.name, f"{prefix}{entry.name}/", ancestors | {real}, suffixes)
            elif Path(entry.name).suffix.lower() in suffixes:
                yield prefix + entry.name


def _relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
