"""Vectors that are ready to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class Side:
    """N enrolled models or N tests, in the scorer's own space. Only the back end that made it can use it."""

    vectors: np.ndarray  # (N, K)
    weights: np.ndarray  # (N,) How much evidence a row holds: its count of clips, or the sum of their precisions.
    offsets: np.ndarray  # (N,) The part of a score that depends on this row alone.
    cohort_scores: np.ndarray  # (N, 2) Mean and deviation of the scores against the cohort; (N, 0) without one.

    @classmethod
    def of(cls, vectors: np.ndarray, weights: np.ndarray | None = None, offsets: np.ndarray | None = None) -> "Side":
        count = len(vectors)
        weights = np.ones(count) if weights is None else weights
        return cls(vectors, weights, np.zeros(count) if offsets is None else offsets, np.empty((count, 0)))

    @classmethod
    def join(cls, sides: Sequence["Side"]) -> "Side":
        return cls(*(np.concatenate([getattr(side, field.name) for side in sides]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: slice | np.ndarray) -> "Side":
        return Side(self.vectors[rows], self.weights[rows], self.offsets[rows], self.cohort_scores[rows])
