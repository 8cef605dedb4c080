"""How far a measure would move with other speakers.

Trials that share a speaker are not independent, so speakers are drawn, with replacement, and not trials. If speakers a
and b are drawn m and n times, a trial between them counts m * n times, and a trial of a with a counts m times.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.errors import FitError
from earmark.metrics.costs import DEFAULT_PRIOR, bayes_threshold
from earmark.metrics.detection import Curve, Priors, checked, dcf, each_prior, log_losses, measure

DRAWS = 1000
CONFIDENCE = 0.95
MIN_SPEAKERS = 5
_THRESHOLDS = 256  # Tried in each draw, besides the corners of the whole set's convex hull.
_BLOCK_VALUES = 1 << 23
_MOST_DRAWN = 20_000_000  # Over all draws. With so many speakers the intervals are narrow, and 200 draws are enough.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Estimate:
    """A measure, or the difference of two, with its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, draws: np.ndarray) -> "Estimate":
        low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return cls(value, min(float(low), value), max(float(high), value))

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > _ROUNDING or self.high < -_ROUNDING


def compare(
    baseline: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    enrol_speakers: np.ndarray,
    test_speakers: np.ndarray,
    prior: Priors = DEFAULT_PRIOR,
) -> dict[str, Estimate]:
    """Each measure of `scores` minus that of `baseline`, on the same trials. Below 0, `scores` is better."""
    before, after = (resample(each, labels, enrol_speakers, test_speakers, prior) for each in (baseline, scores))
    old, new = measure(baseline, labels, prior), measure(scores, labels, prior)
    return {name: Estimate.of(new[name] - old[name], after[name] - before[name]) for name in old}


def resample(
    scores: np.ndarray,
    labels: np.ndarray,
    enrol_speakers: np.ndarray,
    test_speakers: np.ndarray,
    prior: Priors = DEFAULT_PRIOR,
    weights: np.ndarray | None = None,
    *,
    draws: int = DRAWS,
    curve: Curve | None = None,
) -> dict[str, np.ndarray]:
    """The five measures in each draw. The speakers of each trial are names or numbers.

    The draws depend on the speakers alone, so the results of two systems on the same trials are paired.
    """
    scores, labels = checked(scores, labels)
    enrol, test, speakers = _numbered(np.asarray(enrol_speakers), np.asarray(test_speakers), len(scores))
    priors = each_prior(prior)
    bayes = np.nextafter([bayes_threshold(each) for each in priors], np.inf)  # Only a score above it is accepted.
    starts = np.union1d(_thresholds(curve or Curve.of(scores, labels, weights)), bayes)
    test = np.where(enrol == test, np.int32(speakers), test)  # One more speaker, who is always drawn once.

    tallies = []
    for is_target in (True, False):
        mask = labels == is_target
        own, pair = scores[mask], (enrol[mask], test[mask], speakers + 1)
        weight = np.ones(len(own), np.float32) if weights is None else weights[mask].astype(np.float32)
        tallies.append(_tally(np.searchsorted(starts, own, side="right") - 1, len(starts), weight, *pair))
        tallies.append(_tally(np.zeros(len(own), np.int32), 1, weight * log_losses(own, np.asarray(is_target)), *pair))
    batches = [[tally(counts) for tally in tallies] for counts in _draw(speakers, draws)]
    targets, target_loss, nontargets, nontarget_loss = (np.hstack(sums) for sums in zip(*batches, strict=True))
    with np.errstate(invalid="ignore"):  # A draw may lack a class. It is left out below.
        shares = [steps / steps.sum(axis=0) for steps in (targets, nontargets)]
        losses = [target_loss[0] / targets.sum(axis=0), nontarget_loss[0] / nontargets.sum(axis=0)]

    usable = np.isfinite(shares[0][0] + shares[1][0])
    if usable.mean() < 0.9:
        raise FitError("Nearly all target or non-target trials come from one or two speakers. Add other speakers.")
    curves = [Curve(starts, *pair) for pair in zip(shares[0].T[usable], shares[1].T[usable], strict=True)]
    points = list(zip(np.searchsorted(starts, bayes), priors, strict=True))
    return {
        "eer": np.array([each.eer() for each in curves]),
        "min_dcf": np.array([each.min_dcf(prior) for each in curves]),
        "act_dcf": np.mean([[dcf(c.misses[k], c.false_accepts[k], p) for k, p in points] for c in curves], axis=1),
        "cllr": np.mean(losses, axis=0)[usable],
        "min_cllr": np.array([each.min_cllr() for each in curves]),
    }


def mean_over_speakers(values: np.ndarray, speakers: np.ndarray) -> Estimate:
    """The mean of values that each belong to one speaker. That of two systems' differences is paired."""
    numbers, _, count = _numbered(speakers, speakers, len(values))
    sums = np.array([np.bincount(numbers, values), np.bincount(numbers)])
    totals, sizes = np.hstack([sums @ counts[:-1] for counts in _draw(count, DRAWS)])
    return Estimate.of(float(np.mean(values)), totals / sizes)


def _numbered(enrol: np.ndarray, test: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The speakers of both sides as numbers from 0, and their count."""
    if enrol.shape != (trials,) or test.shape != (trials,):
        raise FitError(f"The speakers do not match the {trials:,} trials. Give the two speakers of each trial.")
    names = np.union1d(np.unique(enrol), np.unique(test))
    if len(names) < MIN_SPEAKERS:
        raise FitError(f"{len(names)} speakers are too few to resample. Use trials with {MIN_SPEAKERS} or more.")
    if not np.array_equal(names, np.arange(len(names))):
        enrol, test = np.searchsorted(names, enrol), np.searchsorted(names, test)
    return enrol.astype(np.int32, copy=False), test.astype(np.int32, copy=False), len(names)


def _thresholds(curve: Curve) -> np.ndarray:
    """Enough of the curve's thresholds to give its own measures exactly. Most lie where the classes mix."""
    last = len(curve.starts) - 1
    crossing = np.searchsorted(curve.misses - curve.false_accepts, 0)
    steps = np.r_[np.linspace(0, last, _THRESHOLDS).round().astype(int), crossing - 1, min(crossing, last)]
    return np.r_[-np.inf, curve.starts[steps], curve.hull().starts]


def _draw(speakers: int, draws: int) -> Iterator[np.ndarray]:
    """Yield how often each speaker is drawn, in batches of shape (speakers + 1, some draws)."""
    rng, batch = np.random.default_rng(0), max(8, _BLOCK_VALUES // speakers)
    draws = min(draws, max(200, _MOST_DRAWN // speakers))
    for first in range(0, draws, batch):
        counts = np.ones((min(batch, draws - first), speakers + 1), np.float32)
        for row in counts:
            row[:-1] = np.bincount(rng.integers(speakers, size=speakers), minlength=speakers)
        yield np.ascontiguousarray(counts.T)


def _tally(
    steps: np.ndarray, size: int, weights: np.ndarray, enrol: np.ndarray, test: np.ndarray, speakers: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function of `counts` that sums `weights * counts[enrol] * counts[test]` over each of `size` steps."""
    from scipy.sparse import csr_array

    # Trials with the same step and speakers merge, and those with the same step and enrolled speaker form one row.
    cells = steps.astype(np.int64) * speakers + enrol
    if size * speakers < len(cells):  # A table is then cheaper than a sort.
        used = np.bincount(cells) > 0
        rows, cells = np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[cells]
    else:
        rows, cells = np.unique(cells, return_inverse=True)
    pairs = csr_array((weights, (cells, test)), shape=(len(rows), speakers))

    def add_up(counts: np.ndarray) -> np.ndarray:
        sums, block = np.zeros((size, counts.shape[1])), max(1, _BLOCK_VALUES // counts.shape[1])
        for first in range(0, len(rows), block):
            step, speaker = np.divmod(rows[first : first + block], speakers)
            terms = pairs[first : first + block] @ counts
            terms *= counts[speaker]
            sums += (
                csr_array((np.ones(len(step), terms.dtype), (step, np.arange(len(step)))), (size, len(step))) @ terms
            )
        return sums

    return add_up
