"""CSV and TSV lists of clips."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from earmark.audio.reading import LATEST, MEDIA_SUFFIXES, Part
from earmark.errors import AudioError, FormatError
from earmark.formats.clip import PHOTO_SUFFIXES, Clip
from earmark.formats.labels import CLIP_HEADING, PATH_HEADING, SPEAKER_HEADING, labels_in_path
from earmark.formats.names import plain_name, unescape
from earmark.formats.paths import absolute, exists, find_file
from earmark.formats.table import DELIMITERS, Fit, Layout, ListKind, read_table
from earmark.formats.text import excerpt, number

CHANNELS = {"a": 1, "b": 2, "left": 1, "right": 2}


def _seconds(text: str) -> float | None:
    """The value of `12.5`, `0:12.5` or `0:00:12.5`."""
    parts = [number(part) for part in text.split(":")]
    values = [part for part in parts if part is not None and 0 <= part < LATEST]
    return sum(value * 60**i for i, value in enumerate(reversed(values))) if len(values) == len(parts) < 4 else None


def _channel(text: str) -> int | None:
    value = number(text) or 0.0
    return int(value) if value >= 1 and value.is_integer() else CHANNELS.get(text.lower())


def _path_fit(text: str, folder: Path) -> Fit:
    """`alice hello.wav` is a speaker and a path, unless a file has that name."""
    if not any(delimiter in text for delimiter in DELIMITERS):
        suffix = "." + text.rpartition(".")[2].lower()
        return Fit.SURELY if suffix in MEDIA_SUFFIXES or suffix in PHOTO_SUFFIXES else Fit(bool(text))
    return Fit.SURELY if exists(find_file(text, folder)) else Fit.MAYBE


_UNIT = "(time)?(s|sec|secs|seconds)?"
CLIPS = ListKind(
    example="'alice/hello.wav,alice'",
    headings={
        "path": PATH_HEADING,
        "id": CLIP_HEADING,
        "speaker": SPEAKER_HEADING,
        "session": "session(id|name)?",
        "channel": "channel|side",
        "start": f"(start|begin|onset){_UNIT}",
        "end": f"(end|stop){_UNIT}",
        "duration": f"(duration|dur){_UNIT}",
    },
    required=("path",),
    orders=("path", "path speaker", "speaker path"),
    checks={
        "channel": lambda text: Fit(not text or _channel(text) is not None),
        "start": lambda text: Fit(not text or _seconds(text) is not None),
        "end": lambda text: Fit(text in ("", "-1") or _seconds(text) is not None),
    },
)


def read_clip_list(path: Path, *, root: Path | None = None) -> list[Clip]:
    """Read a list whose paths start from `root`, or else from the list's own folder."""
    folder = root or path.parent
    checks = {**CLIPS.checks, "path": lambda text: _path_fit(text, folder)}
    layout, rows = read_table(path, replace(CLIPS, checks=checks))
    clips = [_clip(f"{path}, line {line}", layout, fields, folder) for line, fields in rows]
    if "speaker" in layout.roles or "id" in layout.roles:
        return clips
    labels = [labels_in_path(clip.id) for clip in clips]
    if len({speaker for speaker, _ in labels}) < 2:  # One folder, such as `audio/`, is not a person.
        return clips
    return [
        Clip(clip.id, clip.audio, clip.part, speaker, clip.session or session)
        for clip, (speaker, session) in zip(clips, labels, strict=True)
    ]


def _clip(place: str, layout: Layout, fields: list[str], folder: Path) -> Clip:
    row = {role: unescape(text) for role, text in zip(layout.roles, fields, strict=True) if text}
    audio = find_file(row["path"], folder)
    part = _part(place, row)
    inside, base = absolute(audio), absolute(folder)
    name = (inside.relative_to(base) if inside.is_relative_to(base) else Path(row["path"])).as_posix()
    name += f"@{part.channel}" if part.channel else ""
    name += f"@{part.start:.10g}-{f'{part.end:.10g}' if part.end else ''}" if part.start or part.end else ""
    speaker, session = (plain_name(row.get(role, "")) or None for role in ("speaker", "session"))
    return Clip(row.get("id", name), audio, part, speaker, session)


def _part(place: str, row: dict[str, str]) -> Part:
    start, end, duration = (_seconds(row.get(role, "")) for role in ("start", "end", "duration"))
    if end is None and start is not None and duration:
        end = start + duration
    start = start or 0.0
    with suppress(AudioError):
        if not (end and duration and end - start > 1000 * duration):  # Some lists count them in samples.
            return Part(_channel(row.get("channel", "")), start, end)
    span = f"{row.get('start', '0')} to {row.get('end', end)}"
    raise FormatError(f"{place}: {excerpt(span)} is no span of this clip. Give start and end in seconds.")
