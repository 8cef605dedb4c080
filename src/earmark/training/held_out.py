"""Speakers who are kept out of training, to validate and calibrate on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import TypeVar

import numpy as np

from earmark.errors import FitError, warn
from earmark.formats.inputs import Clip
from earmark.tasks.pairs import trials

FEWEST_HELD, ENOUGH_HELD, MOST_HELD = 3, 10, 100  # Speakers.
MOST_CLIPS = 1000  # Every pair of them is a trial.

Item = TypeVar("Item")


def by_speaker(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        if not clip.speaker:
            raise FitError(
                f"{clip.audio}: has no speaker. Arrange the clips as <speaker>/<session>/clip or <speaker>/clip, "
                "or give a list with a speaker column."
            )
        groups[clip.speaker].append(clip)
    return groups


def split(clips: Sequence[Clip], validation: Sequence[Clip] | None = None) -> tuple[list[Clip], list[Clip]]:
    """Return the clips to train on and those to validate on: `validation`, or else a tenth of the speakers."""
    speakers = by_speaker(clips)
    if validation is None:
        held = _choose(speakers)
    elif shared := (held := by_speaker(validation)).keys() & speakers.keys():
        raise FitError(
            f"{held[min(shared)][0].audio}: its speaker {min(shared)} is also in the training clips, so the model "
            "would be too sure of itself. Validate on other people, or rename them if they are."
        )
    # A few clips each from as many speakers as fit, and from their sessions in turn.
    each = max(4, MOST_CLIPS // max(len(held), 1))
    kept = [clip for own in held.values() for clip in islice(sessions_in_turn(own), each)][:MOST_CLIPS]
    if not trials(kept)[2].any() or len(held) < FEWEST_HELD:
        raise FitError(
            f"Validation needs {FEWEST_HELD} speakers or more, some with two clips, who are not trained on. "
            f"There are {len(speakers)} speakers to train on and {len(held)} to spare. Add speakers, or --validation."
        )
    if not any(map(_has_sessions, held.values())):
        warn("No held-out speaker has two sessions, so the error rate and the calibration will be too hopeful.")
    elif len(held) < ENOUGH_HELD:
        warn(f"Only {len(held)} speakers are held out, so the error rate and the calibration will be rough.")
    return [clip for clip in clips if clip.speaker not in held], kept


def _choose(speakers: dict[str, list[Clip]]) -> dict[str, list[Clip]]:
    able = [name for name, own in speakers.items() if _has_sessions(own)]
    if len(able) < FEWEST_HELD:
        able = [name for name, own in speakers.items() if len(own) > 1]
    count = min(max(len(speakers) // 10, ENOUGH_HELD), MOST_HELD, max(len(speakers) // 4, FEWEST_HELD))
    if not able or len(speakers) < count + 2:
        raise FitError(
            f"Training needs {FEWEST_HELD + 2} speakers or more, {FEWEST_HELD} of them with two clips, but there are "
            f"{len(speakers)} and {len(able)}. Add recordings, or give other people with --validation."
        )
    return {name: speakers[name] for name in sorted(np.random.default_rng(0).permutation(sorted(able))[:count])}


def _has_sessions(clips: Sequence[Clip]) -> bool:
    return len({clip.session for clip in clips}) > 1


def sessions_in_turn(clips: Sequence[Clip]) -> list[Clip]:
    sessions = defaultdict(list)
    for clip in clips:
        sessions[clip.session].append(clip)
    return in_turn(sessions.values())


def evenly(clips: Sequence[Clip], most: int) -> list[Clip]:
    """Up to `most` clips, taking from each speaker in turn."""
    return in_turn(by_speaker(clips).values())[:most]


def in_turn(groups: Iterable[Iterable[Item]]) -> list[Item]:
    """The first of each group, then the second of each, and so on."""
    return [item for turn in zip_longest(*groups) for item in turn if item is not None]
