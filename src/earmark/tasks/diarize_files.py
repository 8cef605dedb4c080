"""Name the RTTM files of a batch, so that none replaces another, or a reference."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from earmark.audio.reading import MEDIA_SUFFIXES
from earmark.errors import EarmarkError
from earmark.formats.clip import Clip
from earmark.formats.names import plain_name
from earmark.formats.paths import absolute, exists
from earmark.formats.rttm import read_rttm
from earmark.output import check_writable


def output_names(clips: Sequence[Clip]) -> list[str]:
    """A relative path with no suffix for each clip: its id or, where those clash, as much more as tells them apart."""
    places = [absolute(clip.audio) if isinstance(clip.audio, Path) else Path(os.sep, clip.id) for clip in clips]
    names = [_inside(clip.id, suffix=False) for clip in clips]
    for suffix in (False, True):
        for rows in _clashes(names):
            root = os.path.commonpath([places[row].parent for row in rows])
            for row in rows:
                longer = places[row].relative_to(root).as_posix()
                names[row] = _inside(str(Path(names[row]).parent / Path(longer).name) if suffix else longer, suffix)
    while clashes := _clashes(names):
        for rows in clashes:
            for number, row in enumerate(rows, 1):
                names[row] += f"-{number}"
    return names


def recording_ids(names: Sequence[str]) -> list[str]:
    """What each RTTM calls its recording: the file's own name, as references do, unless another shares it."""
    counts = Counter(Path(name).name for name in names)
    return [name if counts[Path(name).name] > 1 else Path(name).name for name in names]


def check_replaceable(target: Path, clip: Clip, known: Collection[str]) -> None:
    """An RTTM that lies beside its recording, and has labels that we would not give, is somebody's reference."""
    check_writable(target)
    if isinstance(clip.audio, Path) and exists(target) and target.resolve().parent == clip.audio.parent.resolve():
        labels = {turn.speaker for turns in read_rttm(target).values() for turn in turns}
        if any(label not in known and not re.fullmatch(r"(unknown-)*speaker\d+", label) for label in labels):
            raise EarmarkError(f"{target}: holds other labels, which would be lost. Choose another folder for -o.")


def _inside(name: str, suffix: bool) -> str:
    """A list's ids are any text, and must not lead out of the output folder."""
    parts = [part for part in re.split(r"[/\\\0]", name) if part not in ("", ".", "..")]
    path = Path(*[part.replace(":", "_") for part in parts] or ["recording"])
    return (path.with_suffix("") if not suffix and path.suffix.lower() in MEDIA_SUFFIXES else path).as_posix()


def _clashes(names: Sequence[str]) -> list[list[int]]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(plain_name(name).casefold(), []).append(row)  # Many file systems ignore case.
    return [alike for alike in rows.values() if alike[1:]]
