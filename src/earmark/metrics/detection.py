"""Error rates of a detector. `labels` is True for a target trial, and `weights` says how much each trial counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.errors import FitError
from earmark.metrics.costs import DEFAULT_PRIOR, Cost, bayes_threshold

Priors = float | Sequence[float]


@dataclass(frozen=True, eq=False)
class Curve:
    """The ROC in K steps of rising score. Neighbouring scores of one class are one step, as no threshold gains there.

    Point k rejects the first k steps, so there are K + 1 points, from accepting all to rejecting all.
    """

    starts: np.ndarray  # (K,) the lowest score of each step.
    targets: np.ndarray  # (K,) the share of the target trials in each step.
    nontargets: np.ndarray  # (K,)

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Self:
        scores, labels = checked(scores, labels)
        classes = [_ranked(scores[mask], None if weights is None else weights[mask]) for mask in (labels, ~labels)]
        # A step starts at each score of the rarer class, and at the next higher score of the other.
        rare, common = sorted((ranked for ranked, _ in classes), key=len)
        after = np.searchsorted(common, rare, side="right")
        starts = np.unique(np.concatenate([rare, common[:1], common[after[after < len(common)]]]))
        targets, nontargets = (_shares(ranked, totals, starts) for ranked, totals in classes)
        kind = (targets > 0) + 2 * (nontargets > 0)
        runs = np.flatnonzero(np.r_[True, (kind[1:] != kind[:-1]) | (kind[1:] == 3)])
        return cls(starts[runs], np.add.reduceat(targets, runs), np.add.reduceat(nontargets, runs))

    @cached_property
    def misses(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.targets)]

    @cached_property
    def false_accepts(self) -> np.ndarray:
        return np.r_[np.cumsum(self.nontargets[::-1])[::-1], 0]

    def eer(self) -> float:
        """In percent, where the line between neighbouring points has as many misses as false accepts."""
        return 100 * float(np.interp(0, self.misses - self.false_accepts, self.misses))

    def min_dcf(self, prior: Priors = DEFAULT_PRIOR) -> float:
        return float(np.mean([dcf(self.misses, self.false_accepts, each).min() for each in each_prior(prior)]))

    def hull(self) -> Self:
        """The convex hull: steps are pooled until the ratio of targets to non-targets only rises."""
        from scipy.optimize import isotonic_regression

        filled = np.flatnonzero(self.targets + self.nontargets)
        both = (self.targets + self.nontargets)[filled]
        blocks = filled[isotonic_regression(self.targets[filled] / both, weights=both).blocks[:-1]]
        return type(self)(self.starts[blocks], *(np.add.reduceat(v, blocks) for v in (self.targets, self.nontargets)))

    def min_cllr(self) -> float:
        hull = self.hull()
        mixed = (hull.targets > 0) & (hull.nontargets > 0)  # A step of one class gets an infinite LLR and costs 0.
        targets, nontargets = hull.targets[mixed], hull.nontargets[mixed]
        return float(targets @ np.log2(1 + nontargets / targets) + nontargets @ np.log2(1 + targets / nontargets)) / 2


def _ranked(scores: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The sorted scores, and the weight that lies below each place."""
    if weights is None:
        return np.sort(scores), None
    order = np.argsort(scores)
    return scores[order], np.r_[0, np.cumsum(weights[order])]


def _shares(ranked: np.ndarray, totals: np.ndarray | None, starts: np.ndarray) -> np.ndarray:
    edges = np.r_[np.searchsorted(ranked, starts), len(ranked)]
    below = edges if totals is None else totals[edges]
    return np.diff(below) / below[-1]


def checked(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`scores` as float64 and `labels` as bool, if error rates can be measured from them."""
    scores, labels = np.asarray(scores, np.float64), np.asarray(labels)
    if scores.ndim != 1 or scores.shape != labels.shape:
        raise FitError(f"The scores have shape {scores.shape} and the labels {labels.shape}. Give one of each a trial.")
    if labels.dtype != bool and not np.isin(labels, (0, 1)).all():
        raise FitError("The labels are not all True or False. Give True for a target trial and False for any other.")
    if (count := np.isnan(scores).sum()) > 0:
        raise FitError(f"{count:,} of {len(scores):,} scores are NaN. Give those trials a score, such as the LLR 0.")
    labels = labels.astype(bool, copy=False)
    if labels.all() or not labels.any():
        lacking = "non-target" if labels.any() else "target"
        raise FitError(f"There are no {lacking} trials, and error rates need both kinds. Add some.")
    return scores, labels


def each_prior(prior: Priors) -> tuple[float, ...]:
    return Cost(tuple(np.atleast_1d(prior).tolist())).priors


def dcf(misses: np.ndarray, false_accepts: np.ndarray, prior: float) -> np.ndarray:
    """The detection cost, scaled so that the better of always and never accepting costs 1."""
    return (prior * misses + (1 - prior) * false_accepts) / min(prior, 1 - prior)


def class_means(values: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of `values` over the target trials, and over the others."""
    means = [np.average(values[mask], weights=None if weights is None else weights[mask]) for mask in (labels, ~labels)]
    return np.array(means)


def log_losses(llrs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What each trial adds to Cllr, in bits."""
    losses = np.where(labels, -llrs, llrs)
    np.logaddexp(0, losses, out=losses)
    losses /= np.log(2)
    return losses


def eer(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The interpolated equal error rate, in percent."""
    return Curve.of(scores, labels, weights).eer()


def min_dcf(
    scores: np.ndarray, labels: np.ndarray, prior: Priors = DEFAULT_PRIOR, weights: np.ndarray | None = None
) -> float:
    """The detection cost at the best threshold. For several priors, the mean of their costs."""
    return Curve.of(scores, labels, weights).min_dcf(prior)


def act_dcf(
    llrs: np.ndarray, labels: np.ndarray, prior: Priors = DEFAULT_PRIOR, weights: np.ndarray | None = None
) -> float:
    """The detection cost of accepting above the Bayes threshold."""
    llrs, labels = checked(llrs, labels)
    priors = each_prior(prior)
    errors = [class_means((llrs > bayes_threshold(each)) != labels, labels, weights) for each in priors]
    return float(np.mean([dcf(rates[0], rates[1], each) for rates, each in zip(errors, priors, strict=True)]))


def cllr(llrs: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The log-likelihood-ratio cost, in bits. LLRs of 0 cost 1."""
    llrs, labels = checked(llrs, labels)
    return float(class_means(log_losses(llrs, labels), labels, weights).mean())


def min_cllr(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Cllr after the best calibration that keeps the order of the scores."""
    return Curve.of(scores, labels, weights).min_cllr()


def measure(
    scores: np.ndarray,
    labels: np.ndarray,
    prior: Priors = DEFAULT_PRIOR,
    weights: np.ndarray | None = None,
    *,
    curve: Curve | None = None,
) -> dict[str, float]:
    """All five measures, by name. Pass the `curve` of these scores if you have it, to save sorting them again."""
    curve = curve or Curve.of(scores, labels, weights)
    return {
        "eer": curve.eer(),
        "min_dcf": curve.min_dcf(prior),
        "act_dcf": act_dcf(scores, labels, prior, weights),
        "cllr": cllr(scores, labels, weights),
        "min_cllr": curve.min_cllr(),
    }
