"""RTTM, which says who spoke when, and UEM, which says what to score."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from earmark.audio.reading import LATEST
from earmark.errors import FormatError
from earmark.formats.names import escape, unescape
from earmark.formats.paths import PathLike, reading
from earmark.formats.text import excerpt, number, read_lines, split_fields
from earmark.output import whole

# NIST's other records. Anything else is a slip, and to skip it would lose a turn.
OTHER_RECORDS = frozenset(
    "A/P CB EDIT FILLER IP LEXEME NO_RT_METADATA NON-LEX NON-SPEECH NOSCORE SEGMENT SPKR-INFO SU".split()  # noqa: SIM905
)


class Turn(NamedTuple):
    """One person's stretch of speech, in seconds from the start of the file."""

    start: float
    end: float
    speaker: str


def read_rttm(path: PathLike) -> dict[str, list[Turn]]:
    """The turns of each recording in the file."""
    layout = "SPEAKER file channel onset duration <NA> <NA> speaker <NA> <NA>"
    recordings: dict[str, list[Turn]] = {}
    for place, fields in _records(path):
        if (kind := fields[0].upper()) in OTHER_RECORDS:
            continue
        # A name with spaces runs on to the two fields after it, which hold <NA> or numbers.
        name = fields[7:8] if len(fields) <= 8 else fields[7:]
        for _ in range(2):
            if name[1:] and (name[-1].upper() in ("<NA>", "NA") or (len(name) <= 3 and number(name[-1]) is not None)):
                name.pop()
        if kind != "SPEAKER" or not name or not fields[5].startswith(("<", "NA", "na")):
            raise _unreadable(place, fields, layout)
        start, duration = _times(place, fields, fields[3:5], layout)
        recordings.setdefault(unescape(fields[1]), []).append(Turn(start, start + duration, unescape(" ".join(name))))
    return recordings


def rttm_text(recording: str, turns: Iterable[Turn], channel: int = 1) -> str:
    return "".join(
        f"SPEAKER {escape(recording)} {channel} {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"<NA> <NA> {escape(speaker)} <NA> <NA>\n"
        for start, end, speaker in turns
    )


def write_rttm(path: PathLike, recording: str, turns: Iterable[Turn], channel: int = 1) -> None:
    with whole(path) as draft:
        draft.write_text(rttm_text(recording, turns, channel), encoding="utf-8", newline="\n")


def read_uem(path: PathLike) -> dict[str, list[tuple[float, float]]]:
    """The regions to score in each recording."""
    layout = "file channel onset offset"
    regions: dict[str, list[tuple[float, float]]] = {}
    for place, fields in _records(path):
        if len(fields) != 4:
            raise _unreadable(place, fields, layout)
        start, end = _times(place, fields, fields[2:], layout)
        if end < start:
            raise FormatError(f"{place}: ends at {end:g} s, before its start. The last field is a time, not a length.")
        regions.setdefault(unescape(fields[0]), []).append((start, end))
    return regions


def is_rttm(path: Path) -> bool:
    """Whether `path` is RTTM by its name or its first record, or is a folder, which may hold some."""
    with reading(path):
        if path.suffix.lower() == ".rttm" or path.is_dir():
            return True
        first = next(_records(path), ("", []))[1] if path.is_file() else []  # A pipe cannot be read twice.
    return len(first) >= 8 and first[0] in ("SPEAKER", "SPKR-INFO")


def _records(path: PathLike) -> Iterator[tuple[str, list[str]]]:
    for line, text in read_lines(path):
        if not text.lstrip().startswith((";", "# ")) and (fields := split_fields(text.replace("\xa0", " "), " ")):
            yield f"{path}, line {line}", fields


def _times(place: str, fields: list[str], texts: list[str], layout: str) -> tuple[float, float]:
    first, second = map(number, texts)
    if first is None or second is None:
        raise _unreadable(place, fields, layout)
    if not (0 <= first < LATEST and 0 <= second < LATEST):
        raise FormatError(f"{place}: has the times {first:g} and {second:g}. Give seconds, 0 or more.")
    return first, second


def _unreadable(place: str, fields: list[str], layout: str) -> FormatError:
    return FormatError(rf"{place}: {excerpt(' '.join(fields))} is not `{layout}`. Write a space in a name as \x20.")
