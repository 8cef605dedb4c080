"""Heavy-tailed PLDA, with the fast scoring and training of Brümmer, Silnova, Burget and Stafylakis (2018).

A vector is `mean + F z + e`, with a speaker z ~ N(0, I) and noise e ~ N(0, within / λ). Each clip draws its own
λ ~ Gamma(dof / 2, dof / 2). What a clip holds outside the span of F reveals its λ, so noisy clips count for less.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from earmark.backend.arrays import group_sums, require, spans
from earmark.backend.plda import Plda
from earmark.backend.side import Side
from earmark.backend.statistics import Labels, SpeakerStatistics, diagonalise, gram, matrix_power
from earmark.errors import FitError, warn

CELLS = 2**16  # Numbers worked on at once, so that they stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class HeavyTailedPlda:
    """No matrix product gives its scores, so all against all is far slower than with `Plda`."""

    mean: np.ndarray  # (D,)
    loading: np.ndarray  # (D, d) F, with d < D.
    within: np.ndarray  # (D, D) A covariance.
    dof: float = 2.0  # Degrees of freedom. As they grow, the model becomes Gaussian.

    def __post_init__(self) -> None:
        require(
            self.loading.ndim == 2
            and self.mean.shape == self.loading.shape[:1]
            and self.within.shape == self.mean.shape * 2
            and 0 < self.loading.shape[1] < len(self.mean),
            f"A heavy-tailed PLDA's arrays do not fit: {self.mean.shape}, {self.loading.shape}, {self.within.shape}",
        )
        require(np.trace(self.within) > 0, "A heavy-tailed PLDA has no noise variance")
        require(0 < self.dof < np.inf, f"The degrees of freedom are {self.dof}, but must be finite and above 0")

    @classmethod
    def fit(
        cls,
        vectors: np.ndarray,
        speakers: Labels,
        *,
        rank: int | None = None,
        dof: float = 2.0,
        iterations: int = 10,
        shrinkage: float | None = None,
    ) -> "HeavyTailedPlda":
        """Train on (N, D) vectors, starting from the Gaussian model. `rank` is d, by default two thirds of D."""
        statistics = SpeakerStatistics.of(vectors, speakers)
        dim = statistics.means.shape[1]
        rank = 2 * dim // 3 if rank is None else rank
        if not 0 < rank < dim:
            raise FitError(f"Heavy-tailed PLDA needs a rank above 0 and below its {dim} dimensions, not {rank}.")
        if len(statistics.counts) <= rank:
            warn(
                f"{len(statistics.counts)} speakers cannot show the {rank} directions that heavy-tailed PLDA keeps, "
                "so it may score worse than cosine. Add speakers, or use Gaussian PLDA."
            )
        start = Plda.from_statistics(statistics, shrinkage=shrinkage)
        between, within = start.covariances()
        model = cls(start.mean, _factor(between, within, rank), within, dof)
        for _ in range(iterations):
            model = model._improved(np.asarray(vectors), statistics, shrinkage)
        return model

    @property
    def dim(self) -> int:
        return len(self.mean)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Between and within speakers."""
        return self.loading @ self.loading.T, self.within

    def with_covariances(self, mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> "HeavyTailedPlda":
        return replace(self, mean=mean, loading=_factor(between, within, self.loading.shape[1]), within=within)

    def enrol(self, x: np.ndarray, owners: np.ndarray) -> Side:
        a, b = self._natural(x)
        a, b = group_sums(a, owners).astype(np.float32), np.bincount(owners, b).astype(np.float32)
        return Side.of(a, b, -self._evidence(a.copy(), b))

    def test(self, x: np.ndarray) -> Side:
        return self.enrol(x, np.arange(len(x)))

    def pairs(self, models: Side, tests: Side, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        scores = np.empty(len(rows))
        for span in spans(len(rows), CELLS // self.dim):
            m, t = models[rows[span]], tests[columns[span]]
            scores[span] = self._evidence(m.vectors + t.vectors, m.weights + t.weights) + (m.offsets + t.offsets)
        return scores

    def matrix(self, models: Side, tests: Side) -> np.ndarray:
        scores = np.empty((len(models), len(tests)), np.float32)
        for columns in spans(len(tests), CELLS // self.dim):
            t = tests[columns]
            for rows in spans(len(models), CELLS // t.vectors.size):
                a, b = models.vectors[rows, None] + t.vectors, models.weights[rows, None] + t.weights
                scores[rows, columns] = self._evidence(a, b) + (models.offsets[rows, None] + t.offsets)
        return scores

    @cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray]:
        """(D, D) axes that whiten the noise, of which the first d span F, and the (d,) gains of z along those."""
        whitener = matrix_power(self.within, -0.5)
        axes, gains, _ = np.linalg.svd(whitener @ self.loading)
        return whitener @ axes, gains

    def _natural(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A clip's likelihood of z is exp(a·z - b·Σ (gain·z)² / 2). Returns a (N, d) and b (N,), its expected λ."""
        axes, gains = self._basis
        inside, outside = np.split((x - self.mean) @ axes, [len(gains)], axis=1)
        b = (self.dof + outside.shape[1]) / (self.dof + np.vecdot(outside, outside))
        return b[:, None] * inside * gains, b

    def _evidence(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The log of that likelihood's mean over all speakers. Overwrites `a`."""
        precision = b[..., None] * np.square(self._basis[1], dtype=np.float32)
        precision += 1
        a *= a
        a /= precision
        a -= np.log(precision, out=precision)
        return a @ np.full(a.shape[-1], 0.5, np.float32)

    def _improved(self, x: np.ndarray, statistics: SpeakerStatistics, shrinkage: float | None) -> "HeavyTailedPlda":
        """One round of variational Bayes, in the coordinates of z that make F' W⁻¹ F diagonal."""
        axes, gains = self._basis
        owners, speakers = statistics.owners, len(statistics.counts)
        b = np.concatenate([self._natural(x[span])[1] for span in spans(len(x), 2048)])
        scatter = sum(gram((x[span] - self.mean) * np.sqrt(b[span, None])) for span in spans(len(x), 2048))
        n = np.bincount(owners, b)[:, None]
        sums = group_sums(x, owners, b) - n * self.mean
        variances = 1 / (1 + n * gains**2)
        z = variances * gains * (sums @ axes[:, : len(gains)])
        cross = z.T @ sums
        loading = np.linalg.solve(np.diag((n * variances).sum(axis=0)) + (n * z).T @ z, cross).T
        explained = loading @ cross
        within = (scatter - (explained + explained.T) / 2) / b.sum()
        # Minimum divergence: fold the spread of z into F, so that z is standard again.
        between = loading @ (np.diag(variances.sum(axis=0)) + gram(z)) @ loading.T / speakers
        return self.with_covariances(self.mean, *statistics.regularise(between, within, shrinkage))


def _factor(between: np.ndarray, within: np.ndarray, rank: int) -> np.ndarray:
    """The (D, rank) matrix F whose F F' keeps the directions of `between` that stand out most from `within`."""
    axes, variances = diagonalise(between, within)
    return np.linalg.inv(axes)[:, :rank] * np.sqrt(variances[:rank])
