"""Labelled trials, with the clips that they name."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np

from earmark.audio.reading import Part
from earmark.errors import FormatError
from earmark.formats.boxes import Box, read_boxes
from earmark.formats.clip import Clip
from earmark.formats.paths import exists
from earmark.formats.trial_speakers import Speakers, find_speakers
from earmark.formats.trials import Trials
from earmark.tasks.evaluate import checked_labels
from earmark.tasks.fingerprints import clips_fingerprint, fingerprint
from earmark.tasks.score import Enrolments
from earmark.tasks.trial_clips import TrialList, clip_ids


@dataclass(frozen=True, eq=False)
class TrialSet:
    source: str  # Where it is from, for people.
    trials: Trials
    clips: Mapping[str, Clip]  # By id, with their speakers where those are known. There may be spare ones.
    enrolments: Enrolments = field(default_factory=dict)
    marks: Mapping[str, Sequence[Part]] = field(default_factory=dict)  # Where the person speaks in an enrolled clip.
    boxes: Mapping[str, Sequence[Box]] = field(default_factory=dict)  # And where they are seen.

    def __str__(self) -> str:
        return f"{self.source} ({self.labels.sum():,} target and {(~self.labels).sum():,} non-target trials)"

    @cached_property
    def labels(self) -> np.ndarray:
        return checked_labels(self.source, self.trials)

    @cached_property
    def enrolled(self) -> list[Clip]:
        return [self.clips[name] for name in clip_ids(replace(self.trials, test_ids=[]), self.enrolments)]

    @cached_property
    def tests(self) -> list[Clip]:
        return [self.clips[name] for name in self.trials.test_ids]

    @cached_property
    def used(self) -> list[Clip]:
        return [self.clips[name] for name in clip_ids(self.trials, self.enrolments)]

    @cached_property
    def known(self) -> dict[str, str] | None:
        """The speaker of each clip, if all are known."""
        speakers = {clip.id: clip.speaker for clip in self.used if clip.speaker}
        return speakers if len(speakers) == len(self.used) else None

    @cached_property
    def speakers(self) -> Speakers:
        return find_speakers(self.trials, self.known)

    @cached_property
    def fingerprint(self) -> str:
        pairs = hashlib.sha256(self.trials.enrol.tobytes() + self.trials.test.tobytes()).hexdigest()
        names = self.trials.enrol_ids, self.trials.test_ids
        return fingerprint(pairs, names, clips_fingerprint(self.used), self.enrolments, self.marks, self.boxes)

    def checked(self) -> Self:
        """Refuse, before any training, a set that could not be measured afterwards."""
        self.labels  # noqa: B018
        for side in self.enrolled, self.tests:
            if all(isinstance(clip.audio, Path) and not exists(clip.audio) for clip in side):
                raise FormatError(f"{self.source}: names files that are not there, such as {side[0].audio}. Check it.")
        return self

    def spoken(self) -> Self:
        """For voices: each mark is an enrolled clip of its own."""
        clips, pieces = dict(self.clips), defaultdict(list)
        for name in self.marks.keys() & clips.keys():
            for part in self.marks[name]:
                pieces[name].append(piece := f"{name}@{part.start:g}-{part.end:g}")
                clips[piece] = replace(clips[name], id=piece, part=part)
        models = {
            model: [piece for name in names for piece in pieces[name] or [name]]
            for model, names in self.enrolments.items()
        }
        return replace(self, clips=clips, enrolments=models, marks={})

    def reduced(self, speakers: int, clips: int) -> Self:
        """The trials among the first `speakers`, who each keep `clips` enrolments and tests. 0 keeps all."""
        if not (speakers or clips):
            return self
        trials, owners = self.trials, self.speakers.enrol
        kept: dict[int, tuple[set[int], set[int]]] = {}
        for enrol, test in zip(trials.enrol[self.labels].tolist(), trials.test[self.labels].tolist(), strict=True):
            if owners[enrol] in kept or len(kept) < (speakers or np.inf):
                for side, number in zip(kept.setdefault(owners[enrol], (set(), set())), (enrol, test), strict=True):
                    if len(side) < (clips or np.inf):
                        side.add(number)
        enrols, tests = ([*set().union(*side)] for side in zip(*kept.values(), strict=True))
        rows = np.isin(trials.enrol, enrols) & np.isin(trials.test, tests)
        return replace(self, source=f"part of {self.source}", trials=trials.take(rows))


def read_trial_list(
    path: Path, root: Path | None = None, enrolments: Path | None = None, boxes: Path | None = None
) -> TrialSet:
    """A key such as `earmark evaluate` takes. Its paths start from `root`, or else from its folder."""
    listed = TrialList(path, root, enrolments, labelled=True)
    found = TrialSet(str(path), listed.keyed, listed.clips, listed.enrolments, {}, read_boxes(boxes) if boxes else {})
    found.labels  # noqa: B018
    return replace(found, clips=listed.clips | {clip.id: clip for clip in _named_by_folder(found)})


def _named_by_folder(found: TrialSet) -> Iterable[Clip]:
    """The enrolled clips with their speakers' names, if one level of folders agrees with the key."""
    clips = [found.clips[found.enrolments.get(name, [name])[0]] for name in found.trials.enrol_ids]
    numbers = found.speakers.enrol.tolist()
    for level in (-3, -2):
        names = [("", "", *PurePosixPath(clip.id).parts)[level] for clip in clips]
        if all(names) and len(set(names)) == len(set(numbers)) == len(set(zip(names, numbers, strict=True))):
            return (replace(clip, speaker=name) for clip, name in zip(clips, names, strict=True))
    return ()
