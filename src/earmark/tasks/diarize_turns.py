"""From a speaker for each step to turns, with changes placed between the steps."""

import numpy as np

from earmark.backend.arrays import group_means
from earmark.tasks.diarize_steps import Steps

BRIDGE_FRAMES = 40  # A pause up to this long does not end a turn.
PAD_FRAMES = 3
DIP_FRAMES, DIP_DEPTH = 20, 2.0  # A change moves this far to a lull, if that is so many nats under both sides.
MIXED, MIXED_STEPS = 0.25, 2  # Two people overlap where each has this share of so many steps in a row.
REACH = 6  # Steps on each side of a change that are looked at.


def find_turns(steps: Steps, labels: np.ndarray) -> np.ndarray:
    """Rows of first frame, end frame and speaker, in order. Turns of two speakers may overlap."""
    means = group_means(steps.vectors, labels)
    firsts = np.union1d(steps.starts, np.flatnonzero(np.diff(labels)) + 1)
    ends = np.append(firsts[1:], len(labels))
    turns = [[int(steps.spans[0, 0]) - PAD_FRAMES, 0, int(labels[0])]]
    for before, at, end in zip(firsts.tolist(), firsts[1:].tolist(), ends[1:].tolist(), strict=False):
        stop, start = int(steps.spans[at - 1, 1]), int(steps.spans[at, 0])
        if labels[at] == labels[before] and start - stop <= BRIDGE_FRAMES:
            continue
        if start == stop:
            near = slice(max((before + at) // 2, at - REACH), min((at + end + 1) // 2, at + REACH))
            stop, start = _change(steps, near, at, means[labels[before]], means[labels[at]])
        else:
            pad = min(PAD_FRAMES, (start - stop) // 2)
            stop, start = stop + pad, start - pad
        turns[-1][1] = stop
        turns.append([start, 0, int(labels[at])])
    turns[-1][1] = int(steps.spans[-1, 1]) + PAD_FRAMES
    return np.array([turn for turn in turns if turn[1] > turn[0]])


def _change(steps: Steps, near: slice, at: int, old: np.ndarray, new: np.ndarray) -> tuple[int, int]:
    """The frames at which the old speaker stops and the new one starts, for a change at step `at` with no pause."""
    spans, way = steps.spans[near], new - old
    shares = np.clip((steps.vectors[near] - old) @ way / max(way @ way, 1e-9), 0, 1)  # From 0, all old, to 1, all new.
    left, right = at - near.start - 1, at - near.start
    crossing = (0.5 - shares[left]) / max(shares[right] - shares[left], 1e-9)
    frame = round(np.interp(crossing, [0, 1], spans[left : right + 1].mean(axis=1)))
    first, end = max(frame - DIP_FRAMES, spans[0, 0]), min(frame + DIP_FRAMES, spans[-1, 1])
    lull = first + int(np.convolve(steps.loudness[first:end], np.ones(5), "valid").argmin()) + 2
    sides = steps.loudness[spans[0, 0] : lull].max(), steps.loudness[lull : spans[-1, 1]].max()
    if steps.loudness[lull - 2 : lull + 3].mean() < min(sides) - DIP_DEPTH:
        return lull, lull
    mixed = np.abs(shares - 0.5) < 0.5 - MIXED
    back, on = (int(np.cumprod(side).sum()) for side in (mixed[:right][::-1], mixed[right:]))
    if back + on >= MIXED_STEPS:
        return int(spans[left + on, 1]), int(spans[right - back, 0])
    return frame, frame
