"""Dereverberation by weighted prediction error (Nakatani et al., 2010), for one or more channels.

In each frequency bin, what earlier frames predict of a frame is its late reverberation, and is taken away.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.frontend.spectrum import SMALL_BUFFER

TAPS, DELAY, ROUNDS = 10, 3, 3
HOP_RATE, OVERLAP = 125, 4  # A frame comes every 8 ms and lasts 32 ms.
BLOCK_SECONDS = 20  # A long recording gets new filters this often.
MOST_CHANNELS = 8  # Time grows with their square, so of more only the principal components are used.
FRAMES_PER_WEIGHT = 10  # A filter with more weights than this allows would predict the speech itself.
FAINT = 1e-6  # A component with this share of the strongest one's power holds only rounding.
MOST_GAIN = 2  # A bin whose power would grow more than this is left as it was.
LOADING = 1e-8  # Added to the diagonal, as a share of its mean, so that no system is singular.
CELLS = 2**17  # Numbers worked on at once, so that they stay in the processor's cache.
RUN = 400  # Frames in one product. BLAS multiplies small matrices where they lie, and first copies large ones.


def wpe(spectra: np.ndarray, *, taps: int = TAPS, delay: int = DELAY, rounds: int = ROUNDS) -> np.ndarray:
    """Dereverberate an STFT of shape (bins, channels, frames). Returns that shape in complex64."""
    bins, channels, given = spectra.shape
    runs = -(-given // RUN)
    frames = given + -given % runs
    result = np.zeros((bins, channels, frames), np.complex64)
    result[..., :given] = spectra
    group = max(1, CELLS // ((taps + 1) * channels * frames))
    padded = np.zeros((group, channels, delay + taps - 1 + frames), np.complex64)
    delayed = sliding_window_view(padded, frames, axis=2)[:, :, :taps].swapaxes(1, 2)
    stacked, weighted = np.empty((2, group, (taps + 1) * channels, frames), np.complex64)
    with np.errstate():
        np.setbufsize(SMALL_BUFFER)
        for first in range(0, bins, group):
            now = result[first : first + group]
            count, sounding = len(now), np.asarray(now.any(axis=1))
            padded[:count, :, -frames:] = now if channels == 1 else _decorrelated(now)
            stacked.reshape(group, -1, channels, frames)[:count, :taps] = delayed[:count]
            for _ in range(rounds):
                _improve(now, stacked[:count], weighted[:count], sounding, runs)
            if not sounding[:, :given].all():
                now *= sounding[:, None]
    return result[..., :given]


def _decorrelated(spectra: np.ndarray) -> np.ndarray:
    """Any mixture of the channels predicts the same. An uncorrelated one does so within 32 bits."""
    wide = spectra.astype(np.complex128)
    powers, axes = np.linalg.eigh(wide @ wide.conj().mT)
    scales = np.maximum(powers, FAINT**2 * powers[:, -1:] + 1e-30) ** -0.5
    return (axes.conj().mT * scales[..., None]) @ wide


def _improve(now: np.ndarray, stacked: np.ndarray, weighted: np.ndarray, sounding: np.ndarray, runs: int) -> None:
    """One round, in place on `now` (bins, channels, T). All but the last rows of `stacked` hold its past.

    Predicting what is left gives the same as starting again from the observation, with less rounding.
    """
    (bins, channels, frames), size = now.shape, stacked.shape[1]
    past = size - channels
    stacked[:, past:] = now
    power = np.square(np.abs(now)).sum(axis=1)
    # Digital silence was not recorded in the room. As the quietest frames, it would decide the whole filter.
    weights = sounding / np.maximum(power, 1e-10 * power.max(axis=1, keepdims=True) + 1e-30)
    # A Hermitian matrix is known from the sum of its real and imaginary parts, which takes half the arithmetic.
    np.multiply(stacked, (weights * np.complex64(1 - 1j))[:, None], out=weighted)
    tiles = channels // max(each for each in (1, 2, 3) if not channels % each)
    left, right = (_in_runs(each, runs).reshape(bins, runs, tiles, size // tiles, -1) for each in (weighted, stacked))
    parts = (left[:, :, :, None] @ right[:, :, None].mT).astype(np.float64).sum(axis=1)
    parts = parts.swapaxes(2, 3).reshape(bins, size, size)
    products = np.empty(parts.shape, np.complex128)
    np.add(parts, parts.mT, out=products.real)
    np.subtract(parts, parts.mT, out=products.imag)
    diagonal = np.einsum("bii->bi", products.real)[:, :past]
    diagonal += LOADING * diagonal.mean(axis=1, keepdims=True) + 1e-30
    filters = np.linalg.solve(products[:, :past, :past], products[:, :past, past:]).astype(np.complex64, order="C")
    # The real and the imaginary weights go as rows of one real product, which BLAS runs far faster.
    predicted = np.empty((bins, 2 * channels, frames), np.complex64)
    np.matmul(
        filters.view(np.float32).mT[:, None].copy(), _in_runs(stacked[:, :past], runs), out=_in_runs(predicted, runs)
    )
    now -= predicted[:, 0::2]
    now += 1j * predicted[:, 1::2]


def _in_runs(rows: np.ndarray, runs: int) -> np.ndarray:
    """A view of complex (bins, rows, T) as (bins, runs, rows, 2 T / runs), with real and imaginary parts in turn."""
    return rows.view(np.float32).reshape(*rows.shape[:2], runs, -1).swapaxes(1, 2)


def dereverberate(samples: np.ndarray, rate: int) -> np.ndarray:
    """Take the late reverberation out of (N,) or (N, channels) samples. Returns that shape in float32."""
    columns = np.asarray(samples, np.float32)
    if not columns.size:
        return columns
    blocks = np.array_split(columns.reshape(len(columns), -1), max(1, len(columns) // (BLOCK_SECONDS * rate)))
    return np.concatenate(list(dereverberate_blocks(blocks, rate))).reshape(columns.shape)


def dereverberate_blocks(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Fit filters to each (N, channels) block of a recording. The end of one block predicts the start of the next."""
    hop, before = round(rate / HOP_RATE), None
    for block in blocks:
        samples = block if before is None else np.concatenate([before, block])
        yield block - _reverberation(samples, hop)[-len(block) :]
        before = samples[-(DELAY + TAPS + OVERLAP) * hop :]


def _reverberation(samples: np.ndarray, hop: int) -> np.ndarray:
    """Copies of one channel count as one, so a mono recording saved as stereo gives the same."""
    weights = len(samples) // hop // FRAMES_PER_WEIGHT
    wide = samples.astype(np.float64)
    powers, axes = np.linalg.eigh(wide.T @ wide)
    if not (count := min(int(np.sum(powers > FAINT * powers[-1])), MOST_CHANNELS, weights)):
        return np.zeros_like(samples)
    mixing = axes[:, -count:].T.astype(np.float32)
    spectra = _stft(np.dot(mixing, samples.T), hop)
    dry = wpe(spectra, taps=min(TAPS, weights // count))
    late = spectra - dry
    # A filter is fitted to the quiet frames. After a click or a pure tone, it can make the loud ones far louder.
    late[np.vecdot(dry, dry).real.sum(axis=1) > MOST_GAIN * np.vecdot(spectra, spectra).real.sum(axis=1)] = 0
    return np.dot(_istft(late, hop)[:, : len(samples)].T, mixing)


def _window(hop: int) -> np.ndarray:
    return np.blackman(OVERLAP * hop + 1)[:-1].astype(np.float32)


def _stft(signals: np.ndarray, hop: int) -> np.ndarray:
    """From (channels, N) to (bins, channels, frames), padded so that every sample lies in `OVERLAP` frames."""
    margin = (OVERLAP - 1) * hop
    padded = np.pad(signals, ((0, 0), (margin, margin + -signals.shape[1] % hop)))
    frames = sliding_window_view(padded, OVERLAP * hop, axis=1)[:, ::hop]
    return np.stack([np.fft.rfft(each * _window(hop), norm="ortho").T.copy() for each in frames], axis=1)


def _istft(spectra: np.ndarray, hop: int) -> np.ndarray:
    window, (_, channels, count) = _window(hop).reshape(OVERLAP, hop), spectra.shape
    signals = np.zeros((channels, count - OVERLAP + 1, hop), np.float32)
    for channel, signal in enumerate(signals):
        parts = np.fft.irfft(spectra[:, channel].T.copy(), norm="ortho").reshape(count, OVERLAP, hop)
        parts *= window / np.square(window).sum(axis=0)
        for k in range(OVERLAP):
            signal += parts[OVERLAP - 1 - k : count - k, k]
    return signals.reshape(channels, -1)
