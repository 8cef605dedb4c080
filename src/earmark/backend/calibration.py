"""Calibration and fusion: from the scores of one or more systems to one log-likelihood ratio (LLR)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earmark.backend.arrays import require
from earmark.backend.logistic import fit_logistic
from earmark.backend.quality import Measures, QualityTerms
from earmark.backend.thresholds import Thresholds
from earmark.errors import EarmarkError, FitError, ModelError

PRIOR = 0.05
LARGEST = 1e100  # Of a score. Its square must not overflow.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Calibrates each system, fuses them, and corrects the result for the quality of the clips.

    Scores are (N,) for one system or (N, S) for S systems, with NaN where a system has no score. A missing system
    counts as LLR 0. A trial that only one system scored gets that system's own LLR, and one that none scored gets 0.
    A trial of unknown quality skips the correction, and so is calibrated for the mix of conditions in the fit.
    """

    slopes: np.ndarray  # (S,) With `offsets`, each system's own calibration.
    offsets: np.ndarray  # (S,)
    weights: np.ndarray  # (S,) With `bias`, the fusion of those LLRs, already calibrated again.
    bias: float
    thresholds: Thresholds  # Of the LLRs before any correction for quality.
    quality: QualityTerms | None = None

    def __post_init__(self) -> None:
        require(
            self.slopes.ndim == 1
            and self.slopes.size
            and self.slopes.shape == self.offsets.shape == self.weights.shape,
            "A calibration needs one slope, one offset and one weight for each system",
        )

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        is_target: np.ndarray,
        enrol: Measures | None = None,
        test: Measures | None = None,
        *,
        terms: Sequence[str] = (),
        prior: float = PRIOR,
        ridge: float = 0.0,
        average: bool = False,
        conditions: np.ndarray | None = None,
    ) -> "Calibration":
        """Fit by logistic regression, weighted as if a share `prior` of the trials were targets.

        `terms` names the measures in `enrol` and `test` to correct for. `ridge` shrinks the fusion's weights, and
        `average` makes them equal. `conditions` labels each trial, so that `threshold` holds in the worst condition.
        """
        scores, is_target = _columns(scores), np.asarray(is_target, dtype=bool)
        if is_target.shape != scores.shape[:1]:
            raise FitError(f"There are {len(scores)} trials but {is_target.size} labels. Give one label per trial.")
        if not 1e-9 <= prior <= 1 - 1e-9:
            raise FitError(f"The prior is {prior}, but must lie between 0 and 1. For 5%, give 0.05.")
        if not 0 <= ridge <= 1000:
            raise FitError(f"The ridge is {ridge}. Give 0 to 1000.")
        present = ~np.isnan(scores)
        slopes, offsets = np.empty((2, scores.shape[1]))
        for system, rows in enumerate(present.T):
            if not _has_both(is_target[rows]):
                raise FitError(
                    f"System {system + 1} scored {is_target[rows].sum()} target and {(~is_target[rows]).sum()} "
                    "impostor trials. Calibration needs trials of both kinds."
                )
            (slopes[system],), offsets[system] = fit_logistic(scores[rows, system, None], is_target[rows], prior)

        # Systems that never met in the fit are averaged, which claims no more than either does alone.
        weights, bias = np.full(len(slopes), 1 / len(slopes)), 0.0
        shared = present.sum(axis=1) > 1
        if _has_both(is_target[shared]):
            own = np.nan_to_num(scores[shared] * slopes + offsets)
            if not average:
                weights, _ = fit_logistic(own, is_target[shared], prior, ridge)
            (scale,), bias = fit_logistic((own @ weights)[:, None], is_target[shared], prior)
            weights = weights * scale

        llrs = _fuse(scores * slopes + offsets, weights, bias)
        impostors = ~is_target & ~np.isnan(llrs)
        conditions = None if conditions is None else np.asarray(conditions)
        thresholds = Thresholds.fit(llrs[impostors], None if conditions is None else conditions[impostors])
        plain = cls(slopes, offsets, weights, bias, thresholds)
        if not terms:
            return plain
        quality = QualityTerms.fit(llrs, is_target, terms, enrol or {}, test or {}, prior=prior, conditions=conditions)
        return replace(plain, quality=quality)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the measures that it uses."""
        return () if self.quality is None else self.quality.names

    def apply(self, scores: np.ndarray, enrol: Measures | None = None, test: Measures | None = None) -> np.ndarray:
        """Return (N,) LLRs. `enrol` and `test` hold each side's measures, as (N,) arrays or single numbers."""
        scores = _columns(scores)
        if scores.shape[1] != len(self.slopes):
            raise ModelError(
                f"The calibration takes the scores of {len(self.slopes)} system(s), but got {scores.shape[1]}. "
                "Give the systems that it was fitted on, in the same order."
            )
        llrs = _fuse(scores * self.slopes + self.offsets, self.weights, self.bias)
        if self.quality is not None:
            corrected = self.quality.apply(llrs, enrol or {}, test or {})
            llrs = np.where(np.isnan(corrected), llrs, corrected)
        return np.nan_to_num(llrs)

    def threshold(self, false_accepts: float) -> float:
        """The LLR from which to accept, so that this share of impostors gets in, for clips of known quality."""
        return (self.quality or self).thresholds.at(false_accepts)

    def trial_thresholds(self, false_accepts: float, enrol: Measures, test: Measures) -> np.ndarray:
        """Like `threshold`, but suited to each trial's quality, known or not. The result broadcasts to the trials."""
        plain = self.thresholds.at(false_accepts)
        if self.quality is None:
            return np.array(plain)
        unknown = np.isnan(self.quality.apply(0.0, enrol, test))
        return np.where(unknown, plain, self.quality.trial_thresholds(false_accepts, enrol, test))


def _columns(scores: np.ndarray) -> np.ndarray:
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim not in (1, 2):
        raise EarmarkError(f"The scores have shape {scores.shape}. Pass (trials,) or (trials, systems).")
    if (np.abs(scores) > LARGEST).any():
        raise EarmarkError(f"A score is infinite, or beyond {LARGEST:g}. Give finite ones, or NaN for a missing one.")
    return scores[:, None] if scores.ndim == 1 else scores


def _has_both(is_target: np.ndarray) -> bool:
    return bool(is_target.any() and not is_target.all())


def _fuse(own: np.ndarray, weights: np.ndarray, bias: float) -> np.ndarray:
    """Fuse (N, S) LLRs into (N,), which is NaN where all are."""
    if own.shape[1] == 1:
        return own[:, 0]
    count, own = (~np.isnan(own)).sum(axis=1), np.nan_to_num(own)
    return np.select([count > 1, count == 1], [own @ weights + bias, own.sum(axis=1)], np.nan)
