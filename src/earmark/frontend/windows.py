"""What a closed-set network hears: windows of samples, or of scattering frames."""

import math
from dataclasses import dataclass

import numpy as np

from earmark.frontend.scattering import ScatteringSettings, log_scattering

RATE = 16_000


@dataclass(frozen=True)
class Windows:
    """Training and inference both go from samples to rows, and from rows to windows, through this."""

    seconds: float
    hop: float  # About the most seconds between the starts of two windows, at inference.
    scattering: ScatteringSettings | None = None  # None leaves the samples as they are.

    @property
    def rows_per_second(self) -> float:
        return RATE / (self.scattering.step if self.scattering else 1)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of one window."""
        return self.count(self.seconds), self.scattering.paths if self.scattering else 1

    def count(self, seconds: float) -> int:
        """The rows that last so long, and at least one."""
        return max(1, round(seconds * self.rows_per_second))

    def rows(self, samples: np.ndarray) -> np.ndarray:
        return log_scattering(samples, self.scattering) if self.scattering else samples[:, None]

    def starts(self, rows: int) -> np.ndarray:
        """Of evenly spaced windows from the first row to the last."""
        last = max(rows - self.shape[0], 0)
        return np.linspace(0, last, math.ceil(last / self.count(self.hop)) + 1).round().astype(int)

    def cut(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(len(starts), *shape) float32. Too few rows for one window are repeated."""
        rows = np.resize(rows, self.shape) if len(rows) < self.shape[0] else rows
        return np.lib.stride_tricks.sliding_window_view(rows, self.shape)[starts, 0].astype(np.float32, copy=False)


def middle(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[max(len(rows) - count, 0) // 2 :][:count]
