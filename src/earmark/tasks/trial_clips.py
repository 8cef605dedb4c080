"""Find the recordings that a list of trials names."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from earmark.audio.reading import WHOLE, Part
from earmark.formats.clip import Clip
from earmark.formats.labels import read_enrolments
from earmark.formats.paths import PathLike, find_file
from earmark.formats.trials import Trials, read_trials
from earmark.tasks.score import Enrolments


class TrialList:
    """Trials with their enrolments and recordings. Paths start from `root`, or else from the list's folder."""

    def __init__(
        self,
        trials: PathLike | Trials,
        root: PathLike | None = None,
        enrolments: PathLike | Enrolments | None = None,
        part: Part = WHOLE,
        *,
        labelled: bool = False,
    ) -> None:
        self.trials = trials if isinstance(trials, Trials) else read_trials(trials, labelled=labelled)
        self.enrolments = read_enrolments(enrolments) if isinstance(enrolments, str | os.PathLike) else enrolments or {}
        self._folder, self._part = Path(root or ("" if isinstance(trials, Trials) else Path(trials).parent)), part

    @cached_property
    def _by_channel(self) -> tuple[Trials, dict[str, tuple[str, int]]]:
        return by_channel(self.trials)

    @property
    def keyed(self) -> Trials:
        """The trials, with the ids of `clips`: each side of a call has its own."""
        return self._by_channel[0]

    @property
    def enrolled_ids(self) -> list[str]:
        return clip_ids(replace(self.keyed, test_ids=[]), self.enrolments)

    @cached_property
    def clips(self) -> dict[str, Clip]:
        found = find_trial_clips(clip_ids(self.keyed, self.enrolments), self._by_channel[1], self._folder, self._part)
        return {clip.id: clip for clip in found}


def by_channel(trials: Trials) -> tuple[Trials, dict[str, tuple[str, int]]]:
    """Give each side of a call a test id of its own. Also returns the file and the channel of each new id."""
    channels = trials.channels()
    if channels is None:
        return trials, {}
    codes, index = np.unique(2 * trials.test.astype(np.int64) + channels - 1, return_inverse=True)
    sides = [(trials.test_ids[code // 2], 1 + code % 2) for code in codes.tolist()]
    ids = {f"{name}@{channel}": (name, channel) for name, channel in sides}
    return replace(trials, test_ids=list(ids), test=index.astype(np.int32), columns={}), ids


def clip_ids(trials: Trials, enrolments: Enrolments | None) -> list[str]:
    """Every clip that the trials need, once."""
    enrolled = [clip for name in trials.enrol_ids for clip in (enrolments or {}).get(name) or [name]]
    return list(dict.fromkeys([*enrolled, *trials.test_ids]))


def find_trial_clips(ids: list[str], sides: dict[str, tuple[str, int]], folder: Path, part: Part) -> list[Clip]:
    files = {name: sides.get(name, (name, part.channel)) for name in ids}
    return [Clip(name, find_file(file, folder), replace(part, channel=side)) for name, (file, side) in files.items()]
