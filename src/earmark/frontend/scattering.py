"""Wavelet scattering of orders one and two (Andén and Mallat, 2014), with the filters and the frames of Kymatio 0.3.

    S0 = x * phi        S1 = |x * psi_i| * phi        S2 = ||x * psi_i| * psi_k| * phi

Frequencies are in cycles per sample. A filter is only ever multiplied with the bins that its subsampled output keeps.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from earmark.errors import EarmarkError

MARGIN = 10  # Frames on each side of a block. Three filters in a row reach no further.
BLOCKS = (40, 48, 64, 80, 96, 128)  # In frames. A long signal takes the largest, and its end the smallest that fits.
FLOOR = 1e-6
LANES = 4  # NumPy transforms so many rows at once, in about the time that it takes for one row alone.
GROUP_VALUES = 2**15  # Rows are filtered in groups of about this size, which stay in the cache.


@dataclass(frozen=True)
class ScatteringSettings:
    octaves: int = 9  # J. There is a frame every 2^J samples.
    first: int = 8  # Q1: wavelets per octave of the first order.
    second: int = 1  # Q2. With 0 there is no second order.

    def __post_init__(self) -> None:
        for name, (low, high) in {"octaves": (6, 12), "first": (1, 48), "second": (0, 4)}.items():
            if not low <= getattr(self, name) <= high:
                raise EarmarkError(f"The setting {name} is {getattr(self, name)!r}. Make it {low} to {high}.")

    @property
    def step(self) -> int:
        return 1 << self.octaves

    @property
    def paths(self) -> int:
        """Of orders one and two."""
        return len(_tree(self).gains) - 1


class Wavelet(NamedTuple):
    centre: float
    width: float

    @property
    def level(self) -> int:
        """Its output may be subsampled by 2^level."""
        return math.floor(-math.log2(min(self.centre + 5 * self.width, 0.5))) - 1


class _Tree(NamedTuple):
    """Columns are S0, then S1, then S2 by parent."""

    first: list[Wavelet]
    second: list[Wavelet]
    columns: dict[tuple[int, int], int]  # Of S2, by the numbers of its two wavelets.
    gains: np.ndarray  # Kymatio's filters lose half their gain with each subsampling of their input.


def scatter(samples: np.ndarray, settings: ScatteringSettings) -> np.ndarray:
    """Kymatio's coefficients of (N,) samples, as (frames, 1 + paths) float32. One frame lies on the middle sample."""
    return _scatter(samples, settings)[:, :-1] * _tree(settings).gains


def log_scattering(samples: np.ndarray, settings: ScatteringSettings) -> np.ndarray:
    """(frames, paths): ln(S1 / (|x| * phi)) and ln(S2 / its parent S1). Neither depends on the gain of the samples."""
    tree = _tree(settings)
    values = np.maximum(_scatter(samples, settings), 0)  # Rounding leaves tiny negative values.
    parents = [-1] * len(tree.first) + [1 + parent for parent, _ in tree.columns]
    return np.log(values[:, 1:-1] / (values[:, parents] + FLOOR) + FLOOR)


def wavelets(octaves: int, per_octave: int) -> list[Wavelet]:
    """From high to low: a constant ratio of centre to width, and then a constant width."""
    if not per_octave:
        return []
    ratio, narrowest = 2 ** (1 / per_octave), 0.1 / 2**octaves
    centre = max(0.35, 1 / (1 + ratio**3))
    bank = [Wavelet(centre, centre * (ratio - 1) / (ratio + 1) / math.sqrt(math.log(2)))]
    while bank[-1].width > narrowest * ratio:
        bank.append(Wavelet(bank[-1].centre / ratio, bank[-1].width / ratio))
    return bank + [Wavelet(bank[-1].centre * n / per_octave, narrowest) for n in range(per_octave - 1, 0, -1)]


@cache
def _tree(settings: ScatteringSettings) -> _Tree:
    first, second = wavelets(settings.octaves, settings.first), wavelets(settings.octaves, settings.second)
    pairs = [(i, k) for i, a in enumerate(first) for k, b in enumerate(second) if b.level > a.level]
    halvings = [0, *(each.level for each in first), *(first[i].level + second[k].level for i, k in pairs)]
    columns = {pair: column for column, pair in enumerate(pairs, 1 + len(first))}
    return _Tree(first, second, columns, np.exp2(-np.array(halvings, np.float32)))


def _scatter(samples: np.ndarray, settings: ScatteringSettings) -> np.ndarray:
    """All columns at their true gain, and then |x| * phi."""
    step, most = settings.step, BLOCKS[-1] - 2 * MARGIN
    offset = (len(samples) + 1) // 2 % step
    frames = -(-(len(samples) - offset) // step)
    result = np.empty((frames, settings.paths + 2), np.float32)
    if frames:
        padded = np.pad(np.asarray(samples, np.float32), (MARGIN * step, BLOCKS[-1] * step), "reflect")[offset:]
    for start in range(0, frames, most):
        count = min(most, frames - start)
        size = next(size for size in BLOCKS if size >= count + 2 * MARGIN)
        block = _scatter_block(padded[start * step : (start + size) * step], settings)
        result[start : start + count] = block[:, MARGIN : MARGIN + count].T
    return result


def _scatter_block(samples: np.ndarray, settings: ScatteringSettings) -> np.ndarray:
    """Treats the block as a circle. Returns (columns, frames)."""
    tree, frames = _tree(settings), len(samples) // settings.step
    groups, seconds = _filters(settings, len(samples))
    bins = frames // 2 + 1
    lowest = np.empty((settings.paths + 2, bins), np.complex64)  # All that phi lets through.
    spectrum, envelope = _spectra(_in_lanes([samples, np.abs(samples)]))[:2]
    lowest[0], lowest[-1] = spectrum[:bins], envelope[:bins]
    for numbers, filters in groups:
        parents = _modulus_spectra(spectrum[None], filters)
        lowest[1 + numbers[0] : 2 + numbers[-1]] = parents[: len(numbers), :bins]
        for k, second in enumerate(seconds):
            if (numbers[0], k) in tree.columns:
                children = _modulus_spectra(parents, second[None])
                lowest[[tree.columns[i, k] for i in numbers]] = children[: len(numbers), :bins]
    phi = frames * np.exp(-0.5 * (np.arange(bins, dtype=np.float32) / (0.1 * frames)) ** 2)
    return np.fft.irfft(lowest * phi, frames)


def _in_lanes(rows: list[np.ndarray]) -> np.ndarray:
    return np.stack(rows + [np.zeros_like(rows[0])] * (-len(rows) % LANES))


def _spectra(signals: np.ndarray) -> np.ndarray:
    """Scaled so that they do not change when a signal is subsampled."""
    return np.fft.rfft(signals, norm="forward")


def _modulus_spectra(spectra: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """The half spectra of |signal * filter|, at the filters' rate. One of the two arguments has a single row."""
    half = filters.shape[1] // 2
    product = np.empty((max(len(spectra), len(filters)), 2 * half), np.complex64)
    np.multiply(spectra[:, :half], filters[:, :half], out=product[:, :half])
    np.multiply(spectra[:, half:0:-1].conj(), filters[:, half:], out=product[:, half:])
    return _spectra(np.abs(np.fft.ifft(product, out=product)))


@lru_cache(2 * len(BLOCKS))
def _filters(settings: ScatteringSettings, size: int) -> tuple[list[tuple[list[int], np.ndarray]], list[np.ndarray]]:
    """The first wavelets in groups of one level, with their numbers, and the second ones."""
    tree = _tree(settings)
    groups = []
    for level, same in groupby(range(len(tree.first)), lambda i: tree.first[i].level):
        most = LANES * max(1, (GROUP_VALUES << level) // (LANES * size))
        while numbers := list(islice(same, most)):
            groups.append((numbers, _in_lanes([_response(tree.first[i], size) for i in numbers])))
    return groups, [_response(each, size) for each in tree.second]


def _response(wavelet: Wavelet, size: int) -> np.ndarray:
    """The size / 2^level lowest bins of a Morlet wavelet of unit L1 norm, scaled to undo the inverse FFT's division."""
    stride = 1 << wavelet.level
    reach = math.ceil(1 / wavelet.width / stride)  # In strides. Over six deviations.
    time = np.arange(-reach * stride, reach * stride + 1)
    bell, wave = np.exp(-2 * (np.pi * wavelet.width * time) ** 2), np.exp(2j * np.pi * wavelet.centre * time)
    taps = bell * (wave - np.average(wave, weights=bell))
    circle = np.zeros(size // stride, complex)
    circle[np.arange(-reach, reach + 1)] = taps[::stride] / np.abs(taps).sum()
    return (size * np.fft.fft(circle).real).astype(np.complex64)
