"""Kaldi's framing and mel spectrum: the part that all features share, and where their time goes."""

import threading

import numpy as np

LEAK = 1 - 0.97  # Pre-emphasis is x[i] - 0.97 x[i - 1].
SMALL_BUFFER = 64  # NumPy copies rows that are shorter than its buffer before it works on them.
BLOCK = 1024  # Frames at a time: a few megabytes of buffers, and few calls that need the GIL.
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


def _frames(signal: np.ndarray, count: int, length: int, shift: int) -> np.ndarray:
    """Overlapping rows of `signal`, with no copy. `sliding_window_view` costs as much as ten frames do."""
    return np.ndarray((count, length), signal.dtype, signal, strides=(shift * signal.itemsize, signal.itemsize))


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Floats that start on a cache line, which makes a pass over them faster."""
    room = np.zeros(rows * columns + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


class Analyser(threading.local):
    """The tables for one choice of settings, and buffers, of which each thread gets its own.

    Asking the system for fresh buffers for every clip would take as long as all the arithmetic.
    """

    def __init__(self, rate: int, bands: int, low_hz: float, high_hz: float, window: str, scale: float) -> None:
        self._bands = bands
        self._length, self._shift, padded = length, shift, _ = frame_sizes(rate)
        taper = np.hanning(length) ** 0.85 if window == "povey" else np.hamming(length)
        # NumPy keeps to its float32 FFT only when it is given a norm. The window makes up for that division.
        self._window = _aligned_zeros(1, padded)[0]
        self._window[:length] = taper * scale * padded
        self._ones = np.ones(length, np.float32)
        filters = mel_filters(rate, bands, low_hz, high_hz).astype(np.float32)
        self._groups = []
        for first in range(0, bands, GROUP):
            columns = slice(first, first + GROUP)
            used = np.flatnonzero(filters[:, columns].any(axis=1))
            rows = slice(used[0], used[-1] + 1)
            self._groups.append((rows, columns, filters[rows, columns].copy()))
        self._emphasised, self._lagged = _aligned_zeros(2, BLOCK * shift + padded)
        self._windowed = _aligned_zeros(BLOCK, padded)
        self._spectra: np.ndarray = _aligned_zeros(BLOCK, padded + 2).view(np.complex64)
        self._power = _aligned_zeros(BLOCK, padded // 2 + 1)

    def mel_spectrum(self, samples: np.ndarray, *, snip_edges: bool, magnitude: bool) -> tuple[np.ndarray, np.ndarray]:
        """Band sums of the power (or magnitude) as (T, bands) float32, and the energy of unscaled frames as (T,)."""
        length, shift = self._length, self._shift
        samples = np.ascontiguousarray(samples, np.float32)
        total = max(0, 1 + (len(samples) - length) // shift) if snip_edges else (len(samples) + shift // 2) // shift
        if total and not snip_edges:
            samples = np.pad(samples, (length // 2 - shift // 2, length), mode="symmetric")
        bands, energy = np.empty((total, self._bands), np.float32), np.empty(total, np.float32)
        with np.errstate():
            np.setbufsize(SMALL_BUFFER)
            for first in range(0, total, BLOCK):
                block = slice(first, min(first + BLOCK, total))
                piece = samples[first * shift : (block.stop - 1) * shift + length]
                power = self._power_of(self._prepare(piece, energy[block]))
                if magnitude:
                    np.sqrt(power, out=power)
                for rows, columns, weights in self._groups:
                    np.matmul(power[:, rows], weights, out=bands[block, columns])
        return bands, energy

    def _prepare(self, samples: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Frames without their mean, pre-emphasised, windowed and padded. Fills `energy`."""
        count, size, length = len(energy), len(samples), self._length
        raw = _frames(samples, count, length, self._shift)
        mean, squares = np.vecdot(raw, self._ones) / length, np.vecdot(raw, raw)
        np.subtract(squares, length * mean * mean, out=energy)
        if (drowned := energy < squares / 32).any():  # Under a DC offset, that difference has few digits left.
            mean[drowned] = raw[drowned].mean(axis=1, dtype=np.float64)
            energy[drowned] = np.square(raw[drowned] - mean[drowned, None]).sum(axis=1)
        # Frames overlap, so emphasise the signal once. Taking the plain difference first loses the fewest digits.
        emphasised = np.subtract(samples[1:], samples[:-1], out=self._emphasised[1:size])
        emphasised += np.multiply(samples[:-1], LEAK, out=self._lagged[1:size])
        frames = self._windowed[:count]
        np.subtract(_frames(self._emphasised, count, length, self._shift), LEAK * mean[:, None], out=frames[:, :length])
        if self._window[0]:
            frames[:, 0] = LEAK * (raw[:, 0] - mean)  # A frame's first sample is its own predecessor.
        frames *= self._window
        return frames

    def _power_of(self, frames: np.ndarray) -> np.ndarray:
        parts = np.fft.rfft(frames, norm="forward", out=self._spectra[: len(frames)]).view(np.float32).ravel()
        np.square(parts, out=parts)
        power = self._power[: len(frames)]
        np.add(parts[0::2], parts[1::2], out=power.ravel())
        return power
