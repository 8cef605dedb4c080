"""Find the recordings that a list of trials names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.audio.reading import Part
from earmark.formats.clip import Clip
from earmark.formats.clip_list import find_file
from earmark.formats.trials import Trials
from earmark.tasks.score import Enrolments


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
