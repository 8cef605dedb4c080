"""Kaldi's framing and mel spectrum: the part that all features share, and where their time goes."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

PRE_EMPHASIS = 0.97
BLOCK = 128  # Frames at a time, so that every pass finds its input in the processor's cache.
GROUP = 16  # Bands per matrix product. Neighbouring bands share few bins, so most zeros are never multiplied.


def frame_sizes(rate: int) -> tuple[int, int, int]:
    """Samples in a frame, between two frames, and in a frame padded for the FFT."""
    length = rate // 40
    return length, rate // 100, 1 << (length - 1).bit_length()


def _mel(hz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(hz / 700)


def band_centres(bands: int, low_hz: float, high_hz: float) -> np.ndarray:
    """The peak of each band, in Hz."""
    return 700 * np.expm1(np.linspace(_mel(low_hz), _mel(high_hz), bands + 2)[1:-1] / 1127)


def mel_filters(rate: int, bands: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Triangles in mel, as (bins, bands). The bin at half the rate is left out."""
    points, step = np.linspace(_mel(low_hz), _mel(high_hz), bands + 2, retstep=True)
    bins = _mel(np.fft.rfftfreq(frame_sizes(rate)[2], 1 / rate)[:-1])
    return np.maximum(1 - np.abs(bins[:, None] - points[1:-1]) / step, 0)


@dataclass(frozen=True, eq=False)
class Analyser:
    """The tables for one choice of settings."""

    rate: int
    bands: int
    window: np.ndarray  # (frame length,), times the sample scale and the FFT size
    groups: list[tuple[slice, slice, np.ndarray]]  # Bins, bands and the weights between them

    @classmethod
    @cache
    def of(cls, rate: int, bands: int, low_hz: float, high_hz: float, window: str, scale: float) -> Self:
        length, _, padded = frame_sizes(rate)
        taper = np.hanning(length) ** 0.85 if window == "povey" else np.hamming(length)
        filters = mel_filters(rate, bands, low_hz, high_hz).astype(np.float32)
        groups = []
        for first in range(0, bands, GROUP):
            columns = slice(first, first + GROUP)
            used = np.flatnonzero(filters[:, columns].any(axis=1))
            rows = slice(used[0], used[-1] + 1)
            groups.append((rows, columns, filters[rows, columns].copy()))
        return cls(rate, bands, (taper * scale * padded).astype(np.float32), groups)


def _frames(signal: np.ndarray, count: int, length: int, shift: int) -> np.ndarray:
    """Overlapping rows of `signal`, with no copy, at a tenth of the cost of `sliding_window_view`."""
    return np.ndarray((count, length), signal.dtype, signal, strides=(shift * signal.itemsize, signal.itemsize))


def mel_spectrum(
    samples: np.ndarray, analyser: Analyser, *, snip_edges: bool, magnitude: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Band sums of the power (or magnitude) as (T, bands) float32, and the energy of unscaled frames as (T,)."""
    length, shift, padded = frame_sizes(analyser.rate)
    total = max(0, 1 + (len(samples) - length) // shift) if snip_edges else (len(samples) + shift // 2) // shift
    if total and not snip_edges:
        samples = np.pad(samples, (length // 2 - shift // 2, length), mode="symmetric")
    bands, energy = np.empty((total, analyser.bands), np.float32), np.empty(total)
    windowed = np.zeros((min(BLOCK, total), padded), np.float32)
    ones = np.ones(length)
    for first in range(0, total, BLOCK):
        count = min(BLOCK, total - first)
        block = slice(first, first + count)
        # Frames overlap, so whatever can be is done once per sample. Doubles keep a DC offset from drowning the rest.
        signal = samples[first * shift : (first + count - 1) * shift + length].astype(np.float64)
        raw = _frames(signal, count, length, shift)
        mean = np.vecdot(raw, ones) / length
        energy[block] = np.vecdot(raw, raw) - length * mean**2
        emphasised = np.zeros(len(signal), np.float32)
        emphasised[1:] = signal[1:] - PRE_EMPHASIS * signal[:-1]
        frames = windowed[:count, :length]
        offset = ((1 - PRE_EMPHASIS) * mean).astype(np.float32)
        np.subtract(_frames(emphasised, count, length, shift), offset[:, None], out=frames)
        frames[:, 0] = (1 - PRE_EMPHASIS) * (raw[:, 0] - mean)
        frames *= analyser.window
        # NumPy keeps to its fast float32 code only when it is given a norm. The window makes up for the division.
        parts = np.fft.rfft(windowed[:count], norm="forward").view(np.float32)
        np.square(parts, out=parts)
        power = parts[:, 0::2] + parts[:, 1::2]
        if magnitude:
            np.sqrt(power, out=power)
        for rows, columns, weights in analyser.groups:
            np.matmul(power[:, rows], weights, out=bands[block, columns])
    return bands, energy
