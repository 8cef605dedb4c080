"""Probabilities from a closed-set network's mean logits.

The windows of one recording share its voice and its microphone, so the sum of their log posteriors is far too sure
of itself. The mean logits are scaled instead, by a factor that grows with the seconds of speech and levels off.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Certainty:
    scale: float  # For endless speech.
    half_seconds: float  # So much speech gets half of it.

    @classmethod
    def fit(cls, logits: np.ndarray, seconds: np.ndarray, speakers: np.ndarray, recordings: int) -> Self:
        """Fit on N held-out crops, cut from so many `recordings`: `logits` is (N, S), and the others are (N,)."""
        from scipy.optimize import minimize

        # No error in R recordings does not show that there are none. Half a recording is taken to be someone else's.
        stray = 0.5 / (recordings + 1)

        def loss(logs: np.ndarray) -> float:
            found = cls(*np.exp(logs)).log_probabilities(logits, seconds)
            own = found[np.arange(len(found)), speakers]
            return -np.mean((1 - stray) * own + stray * (found.sum(axis=1) - own) / (found.shape[1] - 1))

        best = minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=np.log([(1e-3, 1e3), (1e-2, 10)]))
        return cls(*np.exp(best.x).tolist())

    def log_probabilities(self, logits: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
        """`logits` is (..., S) and `seconds` is (...). Every speaker is taken to be equally likely beforehand."""
        factor = self.scale * np.asarray(seconds) / (seconds + self.half_seconds)
        scaled = (logits - logits.max(axis=-1, keepdims=True)) * factor[..., None]
        return scaled - np.log(np.exp(scaled).sum(axis=-1, keepdims=True))
