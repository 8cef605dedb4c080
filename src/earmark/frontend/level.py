"""How loud a recording is."""

import numpy as np

USUAL_LEVEL = 0.15  # Of read speech, by `level`.


def level(samples: np.ndarray, rate: int) -> float:
    """The root mean square that the loudest 0.2 s all reach. Neither a click nor any length of silence moves it."""
    size = rate // 50
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    if len(frames) < 10:
        return 0.0
    power = np.einsum("ij,ij->i", frames, frames, dtype=np.float64) / size - frames.mean(axis=1, dtype=np.float64) ** 2
    return float(np.sqrt(max(np.partition(power, -10)[-10], 0)))
