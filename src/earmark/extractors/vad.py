"""The neural voice detector. It runs in NumPy, on the filter bank that CAM++ needs anyway.

`networks/vad.py` holds the same network in torch, and `recipes/vad.py` trains it.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from earmark.frontend.features import FeatureSettings

SETTINGS = FeatureSettings(kind="fbank", bands=80, scale=1)
WEIGHTS = Path(__file__).with_name("vad.npz")
STEP = 4  # Frames in one step of the network.
DILATIONS = (1, 2, 4, 8, 16)  # In steps.
LEVEL_STEPS = 32  # The span in which the loudest step sets the level. A power of two.
DEPTH = 12  # Whatever lies this many nats (52 dB) under that level is all one silence.

# A stretch lasts while the probability is above LIKELY, and spans pauses of up to PAUSE_FRAMES. It is speech if
# PEAK_FRAMES of it are LIKELY, and as many within REACH_FRAMES of it are SURE.
LIKELY, SURE = 0.7, 0.985
PAUSE_FRAMES, PEAK_FRAMES, REACH_FRAMES = 35, 12, 1000

# A stretch is someone in another room if it is UNDER decibels below speech within REACH_FRAMES, and less than OVER
# above the noise there. The second test spares the quiet side of a call.
UNDER, OVER = 25, 20

_VOICE_BANDS = slice(10, 56)  # 300 to 3,400 Hz, which every channel passes.
# Averages one step over those bands.
_LEVEL = np.tile(np.pad(np.full(46, 1 / (46 * STEP), np.float32), (10, 24)), STEP)
_SILENCE = np.full(STEP * SETTINGS.bands, -DEPTH, np.float32)


def network_input(fbank: np.ndarray) -> np.ndarray:
    """Make `fbank` (..., T, 80) relative to its level nearby. Returns (..., T / STEP, STEP * 80).

    T is a multiple of `STEP`. Nothing depends on the whole clip, so neither gain nor padding changes the result.
    """
    steps = fbank.reshape(*fbank.shape[:-2], -1, STEP * SETTINGS.bands)
    level = np.full((*steps.shape[:-2], steps.shape[-2] + LEVEL_STEPS - 1), -np.inf, np.float32)
    level[..., LEVEL_STEPS // 2 : 1 - LEVEL_STEPS // 2] = steps @ _LEVEL
    for doubling in range(LEVEL_STEPS.bit_length() - 1):  # A sliding maximum.
        level = np.maximum(level[..., : -(1 << doubling)], level[..., 1 << doubling :])
    relative = steps - level[..., None]
    return np.maximum(relative, _SILENCE, out=relative)


def load_weights(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return {name: file[name].astype(np.float32) for name in file}


@cache
def _shipped_weights() -> dict[str, np.ndarray]:
    return load_weights(WEIGHTS)


def _rectify(values: np.ndarray, bias: np.ndarray) -> np.ndarray:
    values += bias
    return np.maximum(values, np.zeros(values.shape, np.float32), out=values)  # NumPy is slower with a plain 0.


def speech_probabilities(fbank: np.ndarray, weights: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
    """The probability of speech (T,) in each frame of `fbank` (T, 80), made with `SETTINGS` and not normalised."""
    count, weights = len(fbank), weights or _shipped_weights()
    if not count:
        return np.zeros(0, np.float32)
    if count % STEP:
        fbank = np.concatenate([fbank, *[fbank[-1:]] * (-count % STEP)])
    steps = network_input(fbank.astype(np.float32, copy=False))
    halves = _rectify(steps.reshape(2 * len(steps), -1) @ weights["half"], weights["half_bias"])
    hidden = _rectify(halves.reshape(len(steps), -1) @ weights["join"], weights["join_bias"])
    for block, dilation in enumerate(DILATIONS):
        before, now, after = hidden @ weights[f"block{block}"]
        now[dilation:] += before[:-dilation]
        now[:-dilation] += after[dilation:]
        hidden += _rectify(now, weights[f"block{block}_bias"])
    logits = (hidden @ weights["out"] + weights["out_bias"]).ravel()[:count]
    return 0.5 + 0.5 * np.tanh(0.5 * logits)  # The logistic function, with no overflow.


def runs(marked: np.ndarray, pause: int = 0) -> np.ndarray:
    """The (start, stop) of each run of True in `marked`, as (N, 2). Gaps of up to `pause` frames do not end a run."""
    padded = np.zeros(len(marked) + 2, bool)
    padded[1:-1] = marked
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    kept = np.ones(len(edges), bool)
    kept[1:-1:2] = kept[2::2] = edges[2::2] - edges[1:-1:2] > pause
    return edges[kept].reshape(-1, 2)


def decide(probabilities: np.ndarray) -> np.ndarray:
    """Turn probabilities (T,) into decisions.

    A faint "yes" and a bark can score alike. Near sure speech it is probably the first, and alone the second.
    """
    speech, likely, sure = np.zeros(len(probabilities), bool), probabilities > LIKELY, probabilities > SURE
    for start, stop in runs(likely, PAUSE_FRAMES).tolist():
        nearby = sure[max(0, start - REACH_FRAMES) : stop + REACH_FRAMES]
        speech[start:stop] = min(np.count_nonzero(likely[start:stop]), np.count_nonzero(nearby)) >= PEAK_FRAMES
    return speech


def without_background(speech: np.ndarray, fbank: np.ndarray) -> np.ndarray:
    """Unmark, in place, the stretches of `speech` (T,) that are faint voices behind those who are being recorded."""
    if len(stretches := runs(speech)) < 2:
        return speech
    decibels = 10 * np.log10(np.exp(fbank[:, _VOICE_BANDS]).sum(axis=1))
    levels = np.array([np.sort(decibels[start:stop])[-PEAK_FRAMES] for start, stop in stretches.tolist()])
    for index in np.flatnonzero(levels < levels.max() - UNDER):
        start, stop = stretches[index]
        first, last = max(0, start - REACH_FRAMES), stop + REACH_FRAMES
        loudest = levels[(stretches[:, 1] > first) & (stretches[:, 0] < last)].max()
        speech[start:stop] = levels[index] > min(loudest - UNDER, np.percentile(decibels[first:last], 5) + OVER)
    return speech


def speech_frames(fbank: np.ndarray) -> np.ndarray:
    """Mark the frames of `fbank` (T, 80) that hold speech or a short pause within it. Returns bool (T,)."""
    return without_background(decide(speech_probabilities(fbank)), fbank)
