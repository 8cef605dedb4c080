"""Trials from labelled clips."""

from collections.abc import Sequence

import numpy as np

from earmark.formats.clip import Clip


def trials(clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair once, as two indices and whether it is a target. Targets span two sessions, if any pair does."""
    speakers = np.unique([clip.speaker or "" for clip in clips], return_inverse=True)[1]
    sessions = np.unique([clip.session or "" for clip in clips], return_inverse=True)[1]
    first, second = np.triu_indices(len(clips), 1)
    same = speakers[first] == speakers[second]
    across = same & (sessions[first] != sessions[second])
    keep = ~same | (across if across.any() else same)
    return first[keep], second[keep], same[keep]
