"""From the share of impostors that may be accepted to a threshold on the LLR."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require
from earmark.errors import EarmarkError

GRADES = 6


def check_share(false_accepts: float) -> None:
    if not 0 < false_accepts < 1:
        raise EarmarkError(
            f"The share of false accepts is {false_accepts}, but must lie between 0 and 1. For 1%, give 0.01."
        )


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The threshold for each false-accept rate, as the impostors of a fit showed it.

    A true LLR reaches ln(1 / rate) for at most that share of impostors (Markov's inequality, since the mean of
    their likelihood ratios is 1). That bound caps every threshold, and stands in where too few impostors were seen.
    """

    rates: np.ndarray  # (R,) Rising.
    llrs: np.ndarray  # (R,)

    def __post_init__(self) -> None:
        require(
            self.rates.ndim == 1 and len(self.rates) and self.llrs.shape == self.rates.shape,
            "A table of thresholds needs one LLR for each rate",
        )
        require((np.diff(self.rates, prepend=0) > 0).all(), "The rates in a table of thresholds must rise from 0")

    @classmethod
    def fit(cls, impostors: np.ndarray, conditions: np.ndarray | None = None) -> "Thresholds":
        """Tabulate from (N,) impostor LLRs. With a label for each, the rate holds in every condition on its own."""
        rates = np.logspace(-9, 0, 9 * 40 + 1)
        groups = [impostors] if conditions is None else [impostors[conditions == c] for c in np.unique(conditions)]
        tables = []
        for group in groups:
            # A count of k varies by sqrt(k), so stay two such deviations short of the count that is allowed.
            ranks = (np.maximum(np.sqrt(rates * len(group)) - 1, 0) ** 2).astype(int)
            highest = np.append(np.inf, np.sort(group)[::-1])[ranks]
            tables.append(np.minimum(highest + 1e-6, -np.log(rates)))  # Just above, or ties would all be accepted.
        return cls(rates, np.max(tables, axis=0))

    def at(self, false_accepts: float) -> float:
        check_share(false_accepts)
        bound = -np.log(false_accepts)
        return float(min(bound, np.interp(-bound, np.log(self.rates), self.llrs, left=bound)))


@dataclass(frozen=True, eq=False)
class GradedThresholds:
    """Thresholds that follow a trial's quality. Good audio puts impostors far lower, so it can afford a lower one.

    For quality terms q, `close + q @ slopes` is the LLR, before those terms, that one impostor in 100 reaches.
    A trial's grade is that LLR after them. Trials of like grade share a table.
    """

    close: float
    slopes: np.ndarray  # (2Q,)
    grades: np.ndarray  # (G,) Rising.
    tables: tuple[Thresholds, ...]

    def __post_init__(self) -> None:
        require(self.tables and self.grades.shape == (len(self.tables),), "Each grade needs one table of thresholds")

    @classmethod
    def fit(cls, q: np.ndarray, llrs: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> "GradedThresholds":
        """Take a row for each impostor trial, whose final LLR is `gain * llrs + shift`."""
        step = 1 + len(llrs) // 200_000
        close, slopes = _upper_quantile(q[::step], llrs[::step], 0.01)
        grades, impostors = gain * (close + q @ slopes) + shift, gain * llrs + shift
        groups = np.array_split(np.argsort(grades, kind="stable"), GRADES)
        tables = [Thresholds.fit(impostors[rows]) for rows in groups]
        return cls(close, slopes, np.array([np.median(grades[rows]) for rows in groups]), tuple(tables))

    def at(self, false_accepts: float, grades: np.ndarray) -> np.ndarray:
        return np.interp(grades, self.grades, [table.at(false_accepts) for table in self.tables])


def _upper_quantile(x: np.ndarray, y: np.ndarray, share: float) -> tuple[float, np.ndarray]:
    """Find b and w so that `share` of y lies above `b + x @ w`, by Newton's method on a smoothed pinball loss."""
    x, width = np.column_stack([np.ones(len(y)), x]), 0.1 * y.std() + 1e-9
    weights = np.append(np.quantile(y, 1 - share), np.zeros(x.shape[1] - 1))
    for _ in range(30):
        above = 0.5 + 0.5 * np.tanh((y - x @ weights) / width)
        curvature = (x.T * (2 * above * (1 - above))) @ x + 0.001 * len(y) * share * np.eye(len(weights))
        change = np.linalg.solve(curvature, x.T @ (above - share))
        weights += width * change / max(1, np.abs(change).max())
    return float(weights[0]), weights[1:]
