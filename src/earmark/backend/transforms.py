"""Maps that vectors pass through before they are scored. Each takes and returns (N, D) arrays."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require, unit_length
from earmark.backend.statistics import (
    Labels,
    SpeakerStatistics,
    count_samples,
    diagonalise,
    gram,
    matrix_power,
    moments,
    shrink,
)
from earmark.errors import FitError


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


@dataclass(frozen=True, eq=False)
class Denoiser:
    """Adds a small network's correction to each vector: affine layers with a ReLU between them."""

    layers: tuple[Affine, ...]

    def __post_init__(self) -> None:
        sizes = [layer.dims for layer in self.layers]
        require(
            sizes and all(before[1] == after[0] for before, after in zip(sizes, sizes[1:] + sizes[:1], strict=True)),
            f"A denoiser's layers must chain and end at the size that they start from, not {sizes}",
        )

    @property
    def dims(self) -> tuple[int, int]:
        return self.layers[0].dims[0], self.layers[-1].dims[1]

    def apply(self, x: np.ndarray) -> np.ndarray:
        hidden = x
        for layer in self.layers[:-1]:
            hidden = np.maximum(layer.apply(hidden), 0)
        return x + self.layers[-1].apply(hidden)


Transform = Centre | Affine | LengthNorm | Denoiser


def fit_whitening(vectors: np.ndarray, speakers: Labels | None = None, *, shrinkage: float | None = None) -> Affine:
    """Map (N, D) vectors to zero mean and unit covariance. Shrinks by default if vectors or speakers are few."""
    mean, covariance = moments(vectors)
    matrix = matrix_power(shrink(covariance, count_samples(vectors, speakers) - 1, shrinkage), -0.5)
    return Affine(matrix, -mean @ matrix)


def fit_lda(vectors: np.ndarray, speakers: Labels, dim: int, *, shrinkage: float | None = None) -> Affine:
    """Keep the `dim` directions that best tell speakers apart, scaled to unit variance within a speaker.

    Without shrinkage this is Kaldi's `ivector-compute-lda`, up to the sign of each direction.
    """
    statistics = SpeakerStatistics.of(vectors, speakers)
    counts, means = statistics.counts, statistics.means
    if not 1 <= dim <= means.shape[1]:
        raise FitError(f"LDA cannot keep {dim} of {means.shape[1]} dimensions. Choose from 1 to {means.shape[1]}.")
    if shrinkage == 0 and dim >= len(counts):
        raise FitError(
            f"{len(counts)} speakers give LDA only {len(counts) - 1} directions, not {dim}. "
            "Keep fewer, or allow shrinkage."
        )
    mean = counts @ means / counts.sum()
    between = gram((means - mean) * np.sqrt(counts)[:, None])
    axes, _ = diagonalise(*statistics.regularise(between / counts.sum(), statistics.scatter / counts.sum(), shrinkage))
    return Affine(axes[:dim].T, -axes[:dim] @ mean)
