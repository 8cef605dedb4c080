"""Operations along time on features (T, F): deltas and sliding normalisation."""

import numpy as np

BLOCK = 4096  # Frames at a time, so that the sums in doubles stay small for a recording of any length.


def _slope(values: np.ndarray) -> np.ndarray:
    """The least-squares slope over five frames. The result is four frames shorter."""
    return (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10


def _extend(values: np.ndarray, frames: int) -> np.ndarray:
    return np.pad(values, ((frames, frames), (0, 0)), mode="edge")


def add_deltas(values: np.ndarray, order: int, *, htk: bool = False) -> np.ndarray:
    """Append deltas (`order` 1), or deltas and double deltas (2).

    Past the ends Kaldi repeats the static features, while HTK repeats the deltas too.
    """
    columns = [values, _slope(_extend(values, 2))]
    if order == 2:
        columns.append(_slope(_extend(columns[1], 2) if htk else _slope(_extend(values, 4))))
    return np.hstack(columns)


def normalise_sliding(values: np.ndarray, window: int = 300, *, variance: bool = False) -> np.ndarray:
    """Normalise each frame by the `window` frames around it. At either end the window slides inward."""
    window = min(window, len(values))
    starts = np.clip(np.arange(len(values)) - window // 2, 0, len(values) - window)
    result = np.empty(values.shape, np.float32)
    for first in range(0, len(values), BLOCK):
        block = slice(first, first + BLOCK)
        offsets = starts[block] - starts[first]
        context = values[starts[first] : starts[block][-1] + window].astype(np.float64)
        mean = _moving_mean(context, window)
        centred = values[block] - mean[offsets]
        if variance:
            centred /= np.sqrt(np.maximum(_moving_mean(context**2, window) - mean**2, 1e-10))[offsets]
        result[block] = centred
    return result


def _moving_mean(values: np.ndarray, window: int) -> np.ndarray:
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, out=sums[1:])
    return (sums[window:] - sums[:-window]) / window
