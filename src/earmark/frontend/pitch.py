"""Pitch by the method of Ghahremani et al. (2014), which is Kaldi's: every frame gets one, voiced or not.

Kaldi searches lags that lie 0.5% apart. Here they lie 3% apart, and the best is then moved to the nearest peak.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

RATE = 8000
LOW_RATE, LENGTH, SHIFT = 4000, 100, 40  # Correlations are taken at this rate, on frames of 25 ms every 10 ms.
LOWEST_HZ, HIGHEST_HZ, SOFT_LOWEST_HZ = 50, 400, 10
BALLAST = 7000  # Shrinks the correlations of quiet frames, so that the track passes straight through them.
PENALTY = 0.1  # On the squared change of log pitch between frames.
COARSE, FINE = 70, 6  # Steps over the whole range of lags, and within each of those.
LAGS = np.arange(8, 83)  # In samples: the range, and room to interpolate.


def track_pitch(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each 25 ms frame of mono `samples` at 8 kHz: the pitch in Hz, and the correlation at that period."""
    if (count := 1 + (len(samples) - 2 * LENGTH) // (2 * SHIFT)) <= 0:
        return np.empty(0, np.float32), np.empty(0, np.float32)
    steps = np.arange(-3, 4)
    lowpass = np.sinc(steps / 4) * np.hanning(9)[1:-1]  # Gentle, at 1 kHz.
    signal = np.convolve(samples, lowpass)[3:-3:2]
    signal = (signal - signal.mean()) / max(signal.std(), 1e-10)
    products, energies = _correlations(np.pad(signal, (0, LAGS[-1])).astype(np.float32), count)
    periods, interpolation = _fine_grid()
    damped = products / np.sqrt(energies + BALLAST * LENGTH**2)
    best = FINE * _best_path(damped @ (interpolation * (1 - SOFT_LOWEST_HZ * periods))[:, ::FINE])
    nearby = np.clip(best[:, None] + np.arange(-FINE // 2, FINE // 2 + 1), 0, len(periods) - 1)
    correlations = np.take_along_axis(products / np.sqrt(energies + 1e-10) @ interpolation, nearby, axis=1)
    frames, peaks = np.arange(count), correlations.argmax(axis=1)
    return 1 / periods[nearby[frames, peaks]], correlations[frames, peaks].clip(-1, 1)


def pitch_features(samples: np.ndarray) -> np.ndarray:
    """(T, 2): log pitch, and Kaldi's measure of voicing, which is lowest where a frame is most voiced."""
    hertz, correlation = track_pitch(samples)
    return np.column_stack([np.log(hertz), (1.0001 - correlation) ** 0.15 - 1])


def _correlations(signal: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each frame with itself at each lag, as (T, lags): the inner product, and the product of the two energies."""
    spans = sliding_window_view(signal, LENGTH + LAGS[-1])[::SHIFT][:count]
    spans = spans - spans[:, :LENGTH].mean(axis=1, keepdims=True)
    frames, lagged = spans[:, None, :LENGTH], sliding_window_view(spans, LENGTH, axis=1)[:, LAGS[0] :]
    return np.vecdot(frames, lagged), np.vecdot(frames, frames) * np.vecdot(lagged, lagged)


@cache
def _fine_grid() -> tuple[np.ndarray, np.ndarray]:
    """Periods in seconds, and the (lags, periods) matrix that interpolates correlations to them."""
    periods = np.geomspace(1 / HIGHEST_HZ, 1 / LOWEST_HZ, COARSE * FINE + 1)
    gaps = LAGS[:, None] - periods * LOW_RATE
    interpolation = np.sinc(gaps) * np.cos(np.pi / 10 * gaps.clip(-5, 5)) ** 2
    return periods.astype(np.float32), interpolation.astype(np.float32)


def _best_path(gains: np.ndarray) -> np.ndarray:
    """Viterbi over (T, states). It keeps totals and no pointers, which only the one path back needs."""
    logs = np.log(_fine_grid()[0][::FINE])
    moves = -PENALTY * np.square(logs[:, None] - logs)
    totals, options = gains - gains.max(axis=1, keepdims=True), np.empty_like(moves)
    for before, now in zip(totals[:-1, :, None], totals[1:], strict=True):
        now += np.maximum.reduce(np.add(before, moves, out=options))
    path = [totals[-1].argmax()]
    for before in totals[-2::-1]:
        path.append((before + moves[path[-1]]).argmax())
    return np.array(path[::-1])
