"""Means and covariances of embeddings, in float64, and what keeps them usable when the data is scarce."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import as_rows, group_means, spans
from earmark.errors import FitError

Labels = Sequence[str] | np.ndarray

AMPLE = 4  # Samples per dimension from which an estimate is used as it is.
FLOOR = 1e-6  # The smallest eigenvalue, as a share of the largest. Kaldi's LDA uses the same.
MOST_DIMENSIONS = 4096  # A fit's time grows with their cube.


def scarcity(samples: float, dim: int) -> float:
    """How far to pull an estimate towards its fallback: 1 with no samples, falling smoothly to 0 with ample ones."""
    return max(0.0, 1 - samples / (AMPLE * dim)) ** 2


def count_samples(vectors: np.ndarray, speakers: Labels | None) -> int:
    """How many independent samples there are: speakers if they are known, and otherwise vectors."""
    return len(vectors if speakers is None else set(speakers))


def shrink(covariance: np.ndarray, samples: float, shrinkage: float | None) -> np.ndarray:
    """Pull a covariance towards the sphere of the same total variance. None chooses how far from the `samples`."""
    dim = len(covariance)
    share = scarcity(samples, dim) if shrinkage is None else check_share(shrinkage, "shrinkage")
    return (1 - share) * covariance + share * np.trace(covariance) / dim * np.eye(dim)


def check_share(value: float, name: str) -> float:
    if not 0 <= value <= 1:
        raise FitError(f"The {name} is {value}. Give a number from 0 to 1.")
    return value


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance (divided by N) of (N, D) vectors."""
    x = _fittable(vectors)
    if len(x) < 2 or (x == x[0]).all():
        raise FitError("A covariance needs at least two different vectors. Give more embeddings.")
    mean = x.mean(axis=0, dtype=np.float64)
    scatter = sum((gram(x[span] - mean) for span in spans(len(x), 2048)), start=np.zeros((len(mean),) * 2))
    return mean, scatter / len(x)


def _fittable(vectors: np.ndarray) -> np.ndarray:
    x = as_rows(vectors)
    if x.shape[1] > MOST_DIMENSIONS:
        raise FitError(
            f"The vectors have {x.shape[1]:,} dimensions, and a fit takes at most {MOST_DIMENSIONS:,}. "
            "Check that each row is one embedding."
        )
    return x


def gram(x: np.ndarray) -> np.ndarray:
    return x.T @ x


def matrix_power(covariance: np.ndarray, power: float) -> np.ndarray:
    """A symmetric power of a covariance, with its eigenvalues floored."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.maximum(variances, FLOOR * variances[-1]) ** power) @ axes.T


def diagonalise(covariance: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find A and falling variances v, so that A @ unit @ A.T is I and A @ covariance @ A.T is diag(v)."""
    whitener = matrix_power(unit, -0.5)
    variances, axes = np.linalg.eigh(whitener @ covariance @ whitener)
    return axes[:, ::-1].T @ whitener, np.maximum(variances[::-1], 0)


def number_speakers(speakers: Labels, count: int) -> np.ndarray:
    """Turn `count` labels into numbers from 0."""
    if len(speakers) != count:
        raise FitError(f"There are {count} vectors but {len(speakers)} speaker labels. Give one label per vector.")
    return np.unique(speakers, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class SpeakerStatistics:
    """What N labelled vectors say about their S speakers."""

    owners: np.ndarray  # (N,) The speaker of each vector.
    counts: np.ndarray  # (S,)
    means: np.ndarray  # (S, D)
    scatter: np.ndarray  # (D, D) Summed about each speaker's own mean.

    @classmethod
    def of(cls, vectors: np.ndarray, speakers: Labels) -> "SpeakerStatistics":
        x = _fittable(vectors)
        owners = number_speakers(speakers, len(x))
        counts = np.bincount(owners)
        if len(counts) < 2:
            raise FitError(f"The vectors come from {len(counts)} speaker(s). This fit needs two or more.")
        means = group_means(x, owners)
        scatter = np.zeros((x.shape[1],) * 2)
        for span in spans(len(x), 2048):
            scatter += gram(x[span] - means[owners[span]])
        if np.trace(scatter) <= 1e-20 * np.vdot(means, means):
            raise FitError(
                f"None of the {len(counts)} speakers has two different clips, so nothing shows how a voice varies. "
                "Add clips, check the speaker labels, or use cosine scoring without LDA."
            )
        if not np.ptp(means, axis=0).any():
            raise FitError("All speakers have the same mean vector. Check the speaker labels.")
        return cls(owners, counts, means, scatter)

    def regularise(
        self, between: np.ndarray, within: np.ndarray, shrinkage: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shrink both covariances by the number of speakers that they rest on.

        More clips of the same few people share their voices and rooms, and say little about anyone else's.
        """
        repeated = int(np.count_nonzero(self.counts > 1))
        return shrink(between, len(self.counts) - 1, shrinkage), shrink(within, repeated, shrinkage)
