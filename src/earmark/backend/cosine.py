"""Cosine scoring."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import group_sums, paired_dots, unit_length
from earmark.backend.side import Side


@dataclass(frozen=True)
class Cosine:
    """Scores by the angle between two vectors. A model of several clips is the mean of their directions."""

    @property
    def dim(self) -> None:
        return None

    def enrol(self, x: np.ndarray, owners: np.ndarray) -> Side:
        return Side.of(unit_length(group_sums(unit_length(x), owners)).astype(np.float32), np.bincount(owners))

    def test(self, x: np.ndarray) -> Side:
        return Side.of(unit_length(x).astype(np.float32))

    def pairs(self, models: Side, tests: Side, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return paired_dots(models.vectors, tests.vectors, rows, columns)

    def matrix(self, models: Side, tests: Side) -> np.ndarray:
        return models.vectors @ tests.vectors.T
