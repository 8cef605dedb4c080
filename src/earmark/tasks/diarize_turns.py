"""From a speaker for each step to turns, with changes placed between the steps."""

import numpy as np

from earmark.backend.arrays import group_means
from earmark.tasks.diarize_steps import STEP_FRAMES, Steps

BRIDGE_FRAMES = 50  # A pause up to this long does not end a turn.
PAD_FRAMES = 4
# People who take turns leave a lull between them. If the frames AROUND a change are on average less than LULL nats
# under the loud speech BESIDE it, one has cut in, and both are marked for OVERLAP frames on each side.
AROUND, BESIDE, LULL, OVERLAP = 30, 150, 0.2, 15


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
            frame = _change(steps, at, means[labels[before]], means[labels[at]])
            room = (min(at - before, end - at) - 1) * STEP_FRAMES // 4  # Two turns of one speaker must not meet.
            overlap = min(OVERLAP, room) if _cuts_in(steps.loudness, frame) else 0
            stop, start = frame + overlap, frame - overlap
        else:
            pad = min(PAD_FRAMES, (start - stop) // 2)
            stop, start = stop + pad, start - pad
        turns[-1][1] = stop
        turns.append([start, 0, int(labels[at])])
    turns[-1][1] = int(steps.spans[-1, 1]) + PAD_FRAMES
    return np.array([turn for turn in turns if turn[1] > turn[0]])


def _change(steps: Steps, at: int, old: np.ndarray, new: np.ndarray) -> int:
    """The frame between the middles of steps `at - 1` and `at` where the vectors cross from `old` to `new`."""
    before, after = (steps.vectors[at - 1 : at + 1] - (old + new) / 2) @ (new - old)
    return round(np.interp(-before / max(after - before, 1e-9), [0, 1], steps.spans[at - 1 : at + 1].mean(axis=1)))


def _cuts_in(loudness: np.ndarray, frame: int) -> bool:
    sides = loudness[max(frame - BESIDE, 0) : frame], loudness[frame : frame + BESIDE]
    loud = min(np.quantile(side, 0.8) for side in sides)
    return bool(loudness[max(frame - AROUND, 0) : frame + AROUND].mean() > loud - LULL)
