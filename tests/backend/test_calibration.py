import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from earmark.backend.calibration import Calibration
from earmark.errors import EarmarkError, FitError, ModelError

IS_TARGET = np.arange(60_000) < 15_000


def true_llrs(mean=4.0, seed=0, is_target=IS_TARGET):
    """Gaussian scores with mean ±m and variance 2m are their own LLRs."""
    return np.where(is_target, mean, -mean) + np.sqrt(2 * mean) * np.random.default_rng(seed).normal(
        size=len(is_target)
    )


def cllr(llrs, is_target=IS_TARGET):
    return (np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()) / (2 * np.log(2))


@pytest.fixture(scope="module")
def by_duration():
    """Short clips score lower and separate worse."""
    enrol, test = ({"speech_seconds": s} for s in np.exp(np.random.default_rng(1).uniform(0, 3, (2, len(IS_TARGET)))))
    shorter = np.log(np.minimum(enrol["speech_seconds"], test["speech_seconds"]))
    truth = true_llrs(1 + 2 * shorter)
    scores = (truth + 4 * shorter) / (1 + shorter)
    return Calibration.fit(scores, IS_TARGET, enrol, test, terms=["speech_seconds"]), scores, enrol, test, truth


@pytest.mark.parametrize("prior", [0.01, 0.5])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0.5), (-300, 1e6)])
def test_true_llrs_are_recovered_from_any_linear_disguise(prior, scale, shift):
    calibration = Calibration.fit(true_llrs() * scale + shift, IS_TARGET, prior=prior)
    assert_allclose(calibration.apply(np.array([-4, 0, 4]) * scale + shift), [-4, 0, 4], atol=0.15)


@pytest.mark.parametrize("prior", [0.05, 0.5])
@pytest.mark.parametrize("systems", [1, 3])
def test_the_chain_equals_one_regression_by_scikit_learn(prior, systems):
    scores = np.column_stack([true_llrs(1, 0) * 2 + 1, true_llrs(1, 0) + true_llrs(0.5, 1), true_llrs(0.3, 2)])
    scores = scores[:, :systems]
    weights = np.where(IS_TARGET, prior / IS_TARGET.mean(), (1 - prior) / (~IS_TARGET).mean())
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(scores, IS_TARGET, weights)
    expected = theirs.decision_function(scores) - np.log(prior / (1 - prior))
    assert_allclose(Calibration.fit(scores, IS_TARGET, prior=prior).apply(scores), expected, rtol=2e-3, atol=3e-3)


def test_a_long_list_that_starts_from_a_sample_gets_the_same_fit(monkeypatch):
    scores = np.column_stack([true_llrs(1, 0), true_llrs(2, 1) + 5, np.ones(len(IS_TARGET))])
    whole = Calibration.fit(scores, IS_TARGET).apply(scores)
    monkeypatch.setattr("earmark.backend.logistic.SAMPLE", 100)
    assert_allclose(Calibration.fit(scores, IS_TARGET).apply(scores), whole, atol=1e-3)


@pytest.mark.parametrize("options", [{"average": True}, {"ridge": 10.0}])
def test_a_plain_or_shrunken_fusion_is_calibrated_again(options):
    a, b = true_llrs(2, 0), true_llrs(2, 1)
    scores = np.column_stack([a * 10, b + 3])
    assert cllr(Calibration.fit(scores, IS_TARGET, **options).apply(scores)) == pytest.approx(cllr(a + b), abs=0.003)


def test_a_copy_of_a_system_or_a_constant_one_adds_nothing():
    llrs = true_llrs()
    scores = np.column_stack([llrs, llrs, np.full(len(llrs), 0.1)])
    assert_allclose(
        Calibration.fit(scores, IS_TARGET).apply(scores), Calibration.fit(llrs, IS_TARGET).apply(llrs), 0, 1e-3
    )


def test_a_trial_that_systems_miss_keeps_the_evidence_of_the_rest():
    a = true_llrs(3, 0)
    scores = np.column_stack([a, a + np.random.default_rng(1).normal(0, 0.1, len(a))])  # Twins share their weight.
    scores[::3, 0] = np.nan
    scores[1::3, 1] = np.nan
    llrs = Calibration.fit(scores, IS_TARGET).apply([[4, 4], [4, np.nan], [np.nan, 4], [np.nan, np.nan]])
    assert_allclose(llrs, [4, 4, 4, 0], atol=0.2)


@pytest.mark.parametrize(("targets", "impostors"), [(3, 3), (10, 1000), (1000, 1000)])
def test_scores_that_separate_claim_no_more_than_their_number_shows(targets, impostors):
    is_target = np.arange(targets + impostors) < targets
    low, high = Calibration.fit(is_target * 1.0, is_target).apply([0.0, 1.0])
    assert_allclose([low, high], [-np.log(2 * targets), np.log(2 * impostors)], atol=0.3)


def test_quality_terms_come_near_the_true_llrs(by_duration):
    calibration, scores, enrol, test, truth = by_duration
    assert cllr(calibration.apply(scores, enrol, test)) < cllr(truth) + 0.005 < cllr(calibration.apply(scores)) - 0.05


def test_quality_terms_are_symmetric_and_held_within_what_was_seen(by_duration):
    calibration, scores, enrol, test, _ = by_duration
    assert (calibration.apply(scores, enrol, test) == calibration.apply(scores, test, enrol)).all()
    hour, minute = {"speech_seconds": 3600.0}, {"speech_seconds": 60.0}
    assert calibration.apply([1.0], hour, hour) == calibration.apply([1.0], minute, minute)


def test_unknown_quality_gets_the_plain_calibration_and_its_threshold(by_duration):
    calibration, scores, enrol, test, _ = by_duration
    plain = Calibration.fit(scores, IS_TARGET)
    unknown = {"speech_seconds": np.full(len(scores), np.nan)}
    for other in unknown, {}:
        assert_allclose(calibration.apply(scores, enrol, other), plain.apply(scores))
        assert_allclose(calibration.trial_thresholds(0.01, enrol, other), plain.threshold(0.01))
    assert_allclose(calibration.trial_thresholds(0.01, enrol, test), calibration.threshold(0.01))
    assert calibration.apply([np.nan], {"speech_seconds": 3.0}, {"speech_seconds": 3.0}) == 0


def test_thresholds_keep_their_rate_on_unseen_impostors():
    calibration = Calibration.fit(true_llrs(), IS_TARGET)
    rates = np.geomspace(1e-13, 0.999, 300)
    thresholds = np.array([calibration.threshold(rate) for rate in rates])
    real = norm(-4, np.sqrt(8)).sf((thresholds - calibration.offsets) / calibration.slopes)
    assert (real <= 1.1 * rates).all()
    assert (real[rates > 0.005] > 0.8 * rates[rates > 0.005]).all()
    assert (np.diff(thresholds) <= 0).all()
    assert (thresholds <= -np.log(rates)).all()
    assert calibration.threshold(1e-6) == pytest.approx(np.log(1e6))


def test_tied_impostors_are_not_all_let_in():
    scores = np.round(true_llrs() / 4)
    calibration = Calibration.fit(scores, IS_TARGET)
    for rate in 0.3, 0.05, 0.01:
        assert (calibration.apply(scores[~IS_TARGET]) >= calibration.threshold(rate)).mean() <= rate


def test_the_rate_holds_in_the_worst_condition():
    hard = np.arange(len(IS_TARGET)) % 5 == 0
    scores = true_llrs(np.where(hard, 2, 12))
    for conditions, within in (None, False), (hard, True):
        calibration = Calibration.fit(scores, IS_TARGET, conditions=conditions)
        accepted = calibration.apply(scores[hard & ~IS_TARGET]) >= calibration.threshold(0.01)
        assert (accepted.mean() <= 0.01) == within


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Calibration.fit([1, 2], [True, True]), FitError, "2 target and 0 impostor"),
        (lambda: Calibration.fit([[1, np.nan], [2, 3]], [False, True]), FitError, "System 2"),
        (lambda: Calibration.fit([1, np.inf], [False, True]), EarmarkError, "infinite"),
        (lambda: Calibration.fit([1, 2], [False, True], prior=5), FitError, "For 5%, give 0.05"),
        (lambda: Calibration.fit([1, 2], [False, True], terms=["snr"]), FitError, "known snr"),
        (lambda: Calibration.fit([1, 2], [False, True]).apply([[1, 2]]), ModelError, "got 2"),
        (lambda: Calibration.fit([1, 2], [False, True]).threshold(1), EarmarkError, "between 0 and 1"),
        (lambda: Calibration.fit([1, 2], [False, True]).threshold(np.nan), EarmarkError, "between 0 and 1"),
    ],
)
def test_misuse_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
