"""From the share of impostors that may be accepted to a threshold on the LLR."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require
from earmark.errors import EarmarkError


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
        if not 0 < false_accepts < 1:
            raise EarmarkError(
                f"The share of false accepts is {false_accepts}, but must lie between 0 and 1. For 1%, give 0.01."
            )
        bound = -np.log(false_accepts)
        return float(min(bound, np.interp(-bound, np.log(self.rates), self.llrs, left=bound)))
