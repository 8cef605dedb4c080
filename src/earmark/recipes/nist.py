"""NIST's SRE16, SRE18 and SRE19 sets as the LDC distributes them: lists in `docs/` and media in `data/`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from earmark.audio.reading import Part
from earmark.errors import EarmarkError, FormatError
from earmark.formats.boxes import Box
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.table import Fit, ListKind, read_table
from earmark.formats.text import number
from earmark.formats.trials import read_trials
from earmark.recipes.corpora import only
from earmark.recipes.trial_set import TrialSet
from earmark.tasks.trial_clips import by_channel

SEGMENT = {"segment": "segment(id)?"}
NUMBER = {role: lambda text: Fit(number(text) is not None) for role in ("start", "end")}
SEGMENTS = ListKind("'segmentid subjectid'", SEGMENT | {"subject": "subject(id)?"}, ("segment",), ())
MODELS = ListKind("'modelid segmentid'", SEGMENT | {"model": "modelid"}, ("model", "segment"), ("model segment",))
MARKS = ListKind(
    "'segmentid target 1.5 9.2'",
    SEGMENT | {"kind": "speakertype", "start": "start", "end": "end"},
    ("segment", "start", "end"),
    ("segment kind start end",),
    NUMBER,
)
SPEAKERS_OF_CALLS = ListKind(
    "'call_id subject_id'", {"call": "callid", "subject": "subjectid"}, ("call", "subject"), ()
)
CALLS = ListKind("'segment call_id'", SEGMENT | {"call": "callid"}, ("segment", "call"), ())
BOXES = ListKind(
    "'segmentid target 4.2 410,96,530,240'",
    SEGMENT | {"time": r"\w*(sec|time)\w*", "box": r"\w*box\w*"},
    ("segment", "time", "box"),
    (),
)
SOURCES = {"cmn2": (".sph",), "vast": (".flac", ".mp4")}  # SRE18 holds both, and its files' formats tell them apart.


@dataclass(frozen=True)
class _Release:
    path: Path
    part: str  # `dev` or `eval` in a release that holds both, or else "".
    source: str

    def __post_init__(self) -> None:
        if self.source and self.source not in SOURCES:
            raise FormatError(f"{self.path}: has no source {self.source!r}. Choose {' or '.join(SOURCES)}.")
        if not self.part and (self.path / "docs/dev").is_dir():
            raise FormatError(f'{self.path}: holds two parts. Add part = "dev" or part = "eval" beside its path.')
        if not (folder := self.path / "data" / self.part).is_dir():
            raise FormatError(f"{folder}: is missing. Name the folder of the release, which holds data and docs.")

    @cached_property
    def files(self) -> dict[str, Path]:
        """By segment id, which lists give with its suffix or without."""
        found = [Path(str(clip.audio)) for clip in find_clips(self.path / "data" / self.part)]
        return {name: file for file in found for name in (file.stem, file.name)}

    @cached_property
    def speakers(self) -> dict[str, str]:
        if any((self.path / "metadata").glob("call_sides.tsv")):  # SRE16 goes by calls.
            sides = _rows(self.path / "metadata/call_sides.tsv", SPEAKERS_OF_CALLS)
            of_call = {row["call"]: row["subject"] for row in sides}
            return {row["segment"]: of_call.get(row["call"], "") for row in self.rows("segment_key", CALLS)}
        labelled = (row for row in self.rows("segment_key", SEGMENTS) if row.get("partition") != "unlabeled")
        return {row["segment"]: row.get("subject", "") for row in labelled}

    def table(self, name: str) -> Path:
        return only(self.path / "docs" / self.part, f"*_{name}.tsv")

    def rows(self, name: str, kind: ListKind) -> Iterator[dict[str, str]]:
        """Those of a list that not every release has."""
        if any((self.path / "docs" / self.part).glob(f"[!.]*_{name}.tsv")):
            yield from _rows(self.table(name), kind)

    def clip(self, name: str) -> Clip:
        file = self.files.get(name, self.path / "data" / self.part / name)
        speaker = self.speakers.get(file.name) or self.speakers.get(file.stem) or None
        # A person's segments come from different calls.
        return Clip(name, file, Part(1 if file.suffix == ".sph" else None), speaker, file.stem)

    def holds(self, name: str) -> bool:
        return not self.source or self.files.get(name, Path(name)).suffix in SOURCES[self.source]

    def marks(self) -> dict[str, list[Part]]:
        marks = defaultdict(list)
        for row in self.rows("enrollment_diarization", MARKS):
            start, end = number(row["start"]) or 0.0, number(row["end"]) or 0.0
            if row.get("kind", "target") == "target" and end > start:
                marks[row["segment"]].append(Part(None, start, end))
        return dict(marks)


def read_nist_clips(path: Path, part: str = "", source: str = "") -> list[Clip]:
    """Every segment, with its speaker unless it is unlabelled. Of a marked one, only the longest turn is taken."""
    release = _Release(path, part, source)
    marks = {
        Path(name).stem: max(parts, key=lambda p: (p.end or 0) - p.start) for name, parts in release.marks().items()
    }
    clips = [release.clip(name) for name, file in release.files.items() if name == file.stem and release.holds(name)]
    return [replace(clip, part=marks.get(clip.id, clip.part)) for clip in clips]


def read_nist_trials(path: Path, part: str = "", source: str = "") -> TrialSet:
    release = _Release(path, part, source)
    trials = read_trials(release.table("trial_key"), labelled=True)
    if not (wanted := np.array([release.holds(name) for name in trials.test_ids])).any():
        raise FormatError(f"{path}: has no {source} trials. Check the path, or take out the source.")
    trials = trials.take(wanted[trials.test])
    clips = {name: release.clip(name) for name in trials.test_ids}
    if (channels := trials.channels()) is not None and (channels == 2).any():
        keyed, sides = by_channel(trials)
        clips = {
            name: replace(clips[file], id=name, part=Part(side), speaker=None) for name, (file, side) in sides.items()
        }
        trials = replace(keyed, columns={name: each for name, each in trials.columns.items() if name != "side"})
    models = defaultdict(list)
    for row in _rows(release.table("enrollment"), MODELS):
        models[row["model"]].append(row["segment"])
        clips[row["segment"]] = release.clip(row["segment"])
    if absent := [name for name in trials.enrol_ids if name not in models]:
        raise FormatError(f"{release.table('enrollment')}: lacks the model {absent[0]} of the key. Copy both again.")
    boxes = defaultdict(list)
    for row in release.rows("enrollment_boundingbox", BOXES):
        try:
            boxes[row["segment"]].append(Box.parse(f"{row['time']}:{row['box']}"))
        except EarmarkError as error:
            raise FormatError(f"{release.table('enrollment_boundingbox')}: {error}") from None
    name = f"{release.table('trial_key').name.removesuffix('_trial_key.tsv')} {source}".strip()
    return TrialSet(name, trials, clips, dict(models), release.marks(), dict(boxes))


def _rows(path: Path, kind: ListKind) -> Iterator[dict[str, str]]:
    layout, rows = read_table(path, kind)
    return (dict(zip(layout.roles, fields, strict=True)) for _, fields in rows)
