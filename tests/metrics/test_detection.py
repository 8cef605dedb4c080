import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss, roc_curve

from earmark.errors import FitError
from earmark.metrics.costs import Cost, partition_weights
from earmark.metrics.detection import act_dcf, cllr, eer, measure, min_dcf


def by_scikit_learn(scores, labels, prior, weights):
    false_accepts, hits, _ = roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)
    misses, odds = 1 - hits, (1 - prior) / prior
    balanced = weights / np.where(labels, weights[labels].sum(), weights[~labels].sum())
    best = IsotonicRegression().fit_transform(scores, labels, sample_weight=balanced)
    accepted, scale = scores > np.log(odds), min(1, odds)
    return {
        "eer": 100 * np.interp(0, false_accepts - misses, misses),
        "min_dcf": (misses + odds * false_accepts).min() / scale,
        "act_dcf": (balanced[labels & ~accepted].sum() + odds * balanced[~labels & accepted].sum()) / scale,
        "cllr": log_loss(labels, 1 / (1 + np.exp(-scores)), sample_weight=balanced) / np.log(2),
        "min_cllr": log_loss(labels, best.clip(0, 1), sample_weight=balanced) / np.log(2),
    }


@pytest.mark.parametrize("seed", range(60))
def test_against_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[True, False, rng.random(rng.choice([0, 3, 30, 500])) < rng.uniform(0.05, 0.95)]
    scores = rng.normal(labels * rng.uniform(-1, 6), 2).round(rng.choice([-1, 0, 8]))  # Rounding makes ties.
    prior, weights = rng.choice([0.01, 0.05, 0.5, 0.9]), rng.uniform(0.1, 3, len(labels)) if seed % 2 else None
    expected = by_scikit_learn(scores, labels, prior, np.ones(len(labels)) if weights is None else weights)
    assert measure(scores, labels, prior, weights) == pytest.approx(expected, abs=1e-7)


def test_against_kaldi(tmp_path, kaldi):
    labels = np.arange(4000) < 2000
    scores = np.random.default_rng(0).normal(2.0 * labels)
    lines = (f"{score} {'target' if label else 'nontarget'}\n" for score, label in zip(scores, labels, strict=True))
    (tmp_path / "scores").write_text("".join(lines))
    assert eer(scores, labels) == pytest.approx(float(kaldi("compute-eer", tmp_path / "scores")), abs=100 / 2000 + 1e-9)


def test_the_extremes():
    labels = np.array([1, 1, 0, 0, 0])
    assert measure(np.zeros(5), labels) == pytest.approx(
        {"eer": 50, "min_dcf": 1, "act_dcf": 1, "cllr": 1, "min_cllr": 1}
    )
    assert set(measure(np.where(labels, np.inf, -np.inf), labels).values()) == {0}
    assert cllr(np.where(labels, -1e6, 1e6), labels) == pytest.approx(1e6 / np.log(2))


def test_nist_averages_over_partitions_and_priors():
    rng = np.random.default_rng(0)
    parts = rng.choice(3, 6000, p=[0.8, 0.15, 0.05])
    labels = (rng.random(6000) < 0.3) & (parts != 2)  # The last partition has no targets, as some of NIST's have not.
    scores = rng.normal(6.0 * labels + parts, 2)
    weights, priors = partition_weights(parts, labels), (0.01, 0.005)

    def cost(threshold, prior):
        misses = np.mean([np.mean(scores[labels & (parts == p)] <= threshold) for p in (0, 1)])
        return misses + (1 / prior - 1) * np.mean(
            [np.mean(scores[~labels & (parts == p)] > threshold) for p in range(3)]
        )

    assert act_dcf(scores, labels, priors, weights) == pytest.approx(
        np.mean([cost(np.log(1 / p - 1), p) for p in priors])
    )
    lowest = [min(cost(t, p) for t in np.sort(scores[~labels])[-100:]) for p in priors]
    assert min_dcf(scores, labels, priors, weights) == pytest.approx(np.mean(lowest))


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([1, np.nan], [1, 0], "NaN"),
        ([1, 2], [1, 1], "no non-target"),
        ([], [], "no target"),
        ([1, 2], [1], "shape"),
        ([1, 2], [1, -1], "True or False"),
    ],
)
def test_refusals(scores, labels, message):
    with pytest.raises(FitError, match=message):
        eer(scores, labels)


@pytest.mark.parametrize("prior", [0, 1, 5, np.nan])
def test_a_prior_is_a_share(prior):
    for use in (lambda: Cost((prior,)), lambda: min_dcf([1, 0], [1, 0], prior), lambda: act_dcf([1, 0], [1, 0], prior)):
        with pytest.raises(FitError, match="between 0 and 1"):
            use()
