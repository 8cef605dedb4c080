"""From mel band sums (T, bands) to cepstra (T, count). Each function may overwrite its input."""

from functools import cache

import numpy as np

FLOOR = float(np.finfo(np.float32).eps)
PLP_BLOCK = 1024  # Frames at a time, to stay in the processor's cache.


def floored_log(values: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    return np.log(values.clip(floor, np.inf, out=values), out=values)  # Twice as fast as np.maximum


def _lifter(count: int) -> np.ndarray:
    return 1 + 11 * np.sin(np.pi * np.arange(count) / 22)


@cache
def _liftered_dct(bands: int, count: int) -> np.ndarray:
    """DCT-II as (bands, count), with the scale sqrt(2 / bands) on every column."""
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    return (np.sqrt(2 / bands) * cosines * _lifter(count)).astype(np.float32)


def mfcc(bands: np.ndarray, count: int) -> np.ndarray:
    """Kaldi's MFCC. Column 0 is for the caller to fill with the log energy."""
    return floored_log(bands) @ _liftered_dct(bands.shape[1], count)


def htk_mfcc(bands: np.ndarray, count: int) -> np.ndarray:
    """HTK floors the band magnitudes at 1 and stores c0 last."""
    return floored_log(bands, 1) @ np.roll(_liftered_dct(bands.shape[1], count), -1, axis=1)


def plp(bands: np.ndarray, count: int, centres_hz: np.ndarray) -> np.ndarray:
    """Kaldi's PLP, of order 12 or as much more as `count` needs. Column 0 is for the caller to fill."""
    order, size = max(12, count - 1), len(centres_hz)
    squared = centres_hz**2
    equal_loudness = (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)
    # The inverse cosine transform of the bands, with the first and the last repeated at half weight.
    cosines = np.cos(np.pi / (size + 1) * np.outer(np.arange(order + 1), np.arange(size + 2)))
    cosines[:, [1, -2]] += cosines[:, [0, -1]] / 2
    to_autocorrelation = cosines[:, 1:-1] * equal_loudness**0.33333
    values = np.empty((len(bands), count), np.float32)
    for first in range(0, len(bands), PLP_BLOCK):
        block = slice(first, first + PLP_BLOCK)
        # Kaldi has no floor here, and gives NaN for digital silence.
        loudness = np.exp(0.33333 * floored_log(bands[block], 1e-30))
        predictor = _levinson(to_autocorrelation @ loudness.T)
        values[block] = _lpc_cepstra(predictor, count).T * _lifter(count)
    return values


def _levinson(autocorrelation: np.ndarray) -> np.ndarray:
    """The coefficients of A(z) = 1 + sum a_k z^-k, for all frames at once. Both arrays are (order + 1, T)."""
    predictor = np.zeros_like(autocorrelation)
    predictor[0] = 1
    error = autocorrelation[0].copy()
    for n in range(1, len(predictor)):
        reflection = -np.einsum("kt,kt->t", predictor[:n], autocorrelation[n:0:-1]) / error
        predictor[1 : n + 1] += reflection * predictor[n - 1 :: -1]
        error *= np.maximum(1 - reflection**2, 1e-5)
    return predictor


def _lpc_cepstra(predictor: np.ndarray, count: int) -> np.ndarray:
    """The cepstrum of 1 / A(z) as (count, T), by n c_n = -n a_n - sum_k a_k (n - k) c_(n-k). Row 0 is zero."""
    weighted = np.zeros((count, predictor.shape[1]))
    for n in range(1, count):
        weighted[n] = -n * predictor[n] - np.einsum("kt,kt->t", predictor[1:n], weighted[n - 1 : 0 : -1])
    weighted[1:] /= np.arange(1, count)[:, None]
    return weighted
