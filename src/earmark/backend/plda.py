"""Gaussian PLDA in its two-covariance form (Ioffe 2006), as in Kaldi.

A vector is `mean + y + e`, with a speaker y ~ N(0, between) and noise e ~ N(0, within).
"""

from dataclasses import dataclass, replace

import numpy as np

from earmark.backend.arrays import group_means, paired_dots, require
from earmark.backend.side import Side
from earmark.backend.statistics import Labels, SpeakerStatistics, diagonalise, gram


@dataclass(frozen=True, eq=False)
class Plda:
    """Scores by the exact likelihood ratio of the model. The first three fields are those of Kaldi's `plda` file."""

    mean: np.ndarray  # (D,)
    transform: np.ndarray  # (D, D) Its rows make `within` the identity and `between` diagonal.
    psi: np.ndarray  # (D,) That diagonal.
    rescale: bool = False  # Give each vector the length that the model expects, as Kaldi does by default.

    def __post_init__(self) -> None:
        require(
            self.mean.ndim == 1 and self.psi.shape == self.mean.shape and self.transform.shape == self.mean.shape * 2,
            f"The arrays of a PLDA do not fit together: {self.mean.shape}, {self.transform.shape}, {self.psi.shape}",
        )
        require((self.psi >= 0).all(), "A PLDA has a negative speaker variance")

    @classmethod
    def fit(
        cls, vectors: np.ndarray, speakers: Labels, *, iterations: int = 10, shrinkage: float | None = None
    ) -> "Plda":
        """Train on (N, D) vectors by EM. Without shrinkage this is Kaldi's `ivector-compute-plda`."""
        return cls.from_statistics(SpeakerStatistics.of(vectors, speakers), iterations=iterations, shrinkage=shrinkage)

    @classmethod
    def from_statistics(
        cls, statistics: SpeakerStatistics, *, iterations: int = 10, shrinkage: float | None = None
    ) -> "Plda":
        n, mean = statistics.counts[:, None], statistics.means.mean(axis=0)
        means = statistics.means - mean
        # Kaldi starts from the identity. From there EM would never reach vectors of a wholly different scale.
        variance = np.trace(statistics.scatter) / n.sum() / len(mean)
        between = within = np.eye(len(mean)) * np.clip(1, variance / 1000, variance * 1000)
        for _ in range(iterations):
            # Where both covariances are diagonal, so is the posterior of every speaker.
            axes, psi = diagonalise(between, within)
            m = means @ axes.T
            uncertainty = psi / (1 + n * psi)
            y = n * uncertainty * m
            b = np.diag(uncertainty.sum(axis=0)) + gram(y)
            w = np.diag((n * uncertainty).sum(axis=0)) + gram(np.sqrt(n) * (m - y))
            back = np.linalg.inv(axes)
            between, within = back @ b @ back.T / len(n), (statistics.scatter + back @ w @ back.T) / n.sum()
        return cls(mean, *diagonalise(*statistics.regularise(between, within, shrinkage)))

    @property
    def dim(self) -> int:
        return len(self.mean)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Between and within speakers."""
        back = np.linalg.inv(self.transform)
        return (back * self.psi) @ back.T, back @ back.T

    def with_covariances(self, mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> "Plda":
        transform, psi = diagonalise(between, within)
        return replace(self, mean=mean, transform=transform, psi=psi)

    def enrol(self, x: np.ndarray, owners: np.ndarray) -> Side:
        counts = np.bincount(owners)
        sizes, size_of = np.unique(counts, return_inverse=True)
        pull, variance = self._predictive(sizes)
        rows = size_of if len(sizes) > 1 else slice(None)  # One size needs no row of its own for each model.
        expected = self._project(group_means(x, owners), 1 / (self.psi + 1 / sizes[:, None])[rows])
        expected *= pull[rows]
        vectors = expected / variance[rows]
        offsets = np.log((1 + self.psi) / variance).sum(axis=1)[size_of] - np.vecdot(expected, vectors)
        return Side.of(vectors.astype(np.float32), counts, offsets / 2)

    def test(self, x: np.ndarray) -> Side:
        return Side.of(self._project(x, 1 / (self.psi + 1)).astype(np.float32))

    def pairs(self, models: Side, tests: Side, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        terms, size_of = self._test_terms(models, tests)
        scores = paired_dots(models.vectors, tests.vectors, rows, columns)
        scores += models.offsets[rows]
        scores += terms[size_of[rows], columns]
        return scores

    def matrix(self, models: Side, tests: Side) -> np.ndarray:
        terms, size_of = self._test_terms(models, tests)
        scores = models.vectors @ tests.vectors.T
        scores += models.offsets.astype(np.float32)[:, None]
        scores += terms if len(terms) == 1 else terms[size_of]
        return scores

    def _project(self, x: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """Map to the diagonal space, in which the model expects each row to have these `precisions`."""
        u = (x - self.mean) @ self.transform.T
        if self.rescale:
            excess = np.vecdot(u * precisions, u)[:, None] / self.dim
            u *= np.where(excess > 0, excess, 1) ** -0.5
        return u

    def _predictive(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After n clips with mean e, the speaker's next vector is N(pull * e, variance). Returns a row for each n."""
        certainty = sizes[:, None] * self.psi + 1
        return 1 - 1 / certainty, 1 + self.psi / certainty

    def _test_terms(self, models: Side, tests: Side) -> tuple[np.ndarray, np.ndarray]:
        """The part of the score that is quadratic in the test: a row for each size of model, and each model's row."""
        sizes, size_of = np.unique(models.weights, return_inverse=True)
        factors = (1 / (1 + self.psi) - 1 / self._predictive(sizes)[1]) / 2
        return factors.astype(np.float32) @ np.square(tests.vectors).T, size_of
