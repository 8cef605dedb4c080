"""Kaldi's voice detector, which looks at loudness alone."""

import numpy as np


def energy_vad(
    log_energy: np.ndarray,
    *,
    threshold: float = 5.5,
    mean_scale: float = 0.5,
    context: int = 2,
    proportion: float = 0.12,
) -> np.ndarray:
    """Mark the frames that hold speech, given `Frames.log_energy` (T,). The defaults are those of the SRE16 recipe.

    A frame is loud above `threshold + mean_scale * mean(log_energy)`. It is speech if at least `proportion` of the
    frames within `context` of it are loud.
    """
    if not len(log_energy):
        return np.zeros(0, bool)
    loud = log_energy > threshold + mean_scale * log_energy.mean(dtype=np.float64)
    loud_before = np.concatenate([[0], np.cumsum(loud)])
    frames = np.arange(len(loud))
    first, stop = np.maximum(frames - context, 0), np.minimum(frames + context + 1, len(loud))
    # In float32, as in Kaldi, so that a share of exactly `proportion` falls on the same side.
    return loud_before[stop] - loud_before[first] >= (stop - first).astype(np.float32) * np.float32(proportion)
