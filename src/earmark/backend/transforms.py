"""Maps that vectors pass through before they are scored. Each takes and returns (N, D) arrays."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require, unit_length


@dataclass(frozen=True, eq=False)
class Centre:
    """Subtracts a mean."""

    mean: np.ndarray  # (D,)

    def __post_init__(self) -> None:
        require(self.mean.ndim == 1, f"A mean must be a vector, not of shape {self.mean.shape}")

    @property
    def dims(self) -> tuple[int, int]:
        return len(self.mean), len(self.mean)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x - self.mean


@dataclass(frozen=True, eq=False)
class Affine:
    """Computes `x @ matrix + offset`. Whitening and LDA are of this kind."""

    matrix: np.ndarray  # (D, K)
    offset: np.ndarray  # (K,)

    def __post_init__(self) -> None:
        require(
            self.matrix.ndim == 2 and self.offset.shape == self.matrix.shape[1:],
            f"A matrix of shape {self.matrix.shape} does not go with an offset of shape {self.offset.shape}",
        )

    @property
    def dims(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x @ self.matrix + self.offset


@dataclass(frozen=True)
class LengthNorm:
    """Scales each vector to length sqrt(D), as Kaldi does, so that a dimension has about unit variance."""

    @property
    def dims(self) -> None:
        return None

    def apply(self, x: np.ndarray) -> np.ndarray:
        return unit_length(x) * np.sqrt(x.shape[1])


Transform = Centre | Affine | LengthNorm
