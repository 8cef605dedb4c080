from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.cohort import Cohort
from earmark.errors import EarmarkWarning, FormatError, ModelError
from earmark.formats.columns import Column
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData, System
from earmark.tasks.score import score_trials, trial_thresholds

CLIPS = replace(
    Voiceprints.from_vectors("abcd", [[1, 0], [0, 2], [3, 3], [-1, 0]], "one"),
    speech_seconds=np.array([2, 3, 4, np.nan]),
    quality={"snr": np.array([10.0, 20, 5, 5])},
)
COSINE = ModelData("cosine", [System(None, "one", Backend())])
HALF = np.sqrt(0.5)


def trials(text):
    return Trials.from_pairs(*zip(*text.split(), strict=True))


def calibration(systems=1, terms=()):
    rng = np.random.default_rng(0)
    is_target = np.arange(4000) < 1000
    enrol, test = ({"speech_seconds": rng.uniform(1, 9, 4000), "snr": rng.uniform(0, 30, 4000)} for _ in range(2))
    shift = (enrol["snr"] + test["snr"]) / 100 + np.log(enrol["speech_seconds"] * test["speech_seconds"]) / 9
    scores = rng.normal(0, 0.3, (4000, systems)) + (is_target + shift - 0.5)[:, None]
    return Calibration.fit(scores, is_target, enrol, test, terms=terms)


def test_a_trial_without_a_voiceprint_scores_zero_and_leaves_the_rest_alone():
    scores, scored = score_trials(COSINE, trials("xa ac ay ad bc"), CLIPS)
    assert_allclose(scores, [0, HALF, 0, -1, HALF], atol=1e-6)
    assert scored.tolist() == [False, True, False, True, True]
    for clips in CLIPS, Voiceprints.stack([], []):
        scores, scored = score_trials(replace(COSINE, calibration=calibration(1, ["snr"])), trials("xa xy"), clips)
        assert not scores.any() and not scored.any()


def test_a_model_needs_all_of_its_clips_and_counts_each_once():
    enrolments = {"M": ["a", "b", "a"], "N": ["a", "x"]}
    scores, scored = score_trials(COSINE, trials("Nc Mc bc"), CLIPS, enrolments=enrolments)
    assert_allclose(scores, [0, 1, HALF], atol=1e-6)
    assert scored.tolist() == [False, True, True]


def test_quality_is_pooled_over_a_model_and_may_be_unknown():
    fitted = calibration(1, ["speech_seconds", "snr"])
    arguments = replace(COSINE, calibration=fitted), trials("Mc ad"), CLIPS
    llrs, _ = score_trials(*arguments, enrolments={"M": ["a", "b"]})
    pooled = fitted.apply([1.0], {"speech_seconds": 5, "snr": 15}, {"speech_seconds": 4, "snr": 5})
    assert_allclose(llrs, [*pooled, *fitted.apply([-1.0])], atol=1e-5)
    thresholds = trial_thresholds(*arguments, 0.01, enrolments={"M": ["a", "b"]})
    assert thresholds.tolist() == [fitted.threshold(0.01), fitted.thresholds.at(0.01)]


def test_each_system_of_a_fusion_finds_its_own_voiceprints():
    others = Voiceprints.from_vectors("ab", [[1, 1, 1], [1, 1, 1]], "two")
    model = ModelData("both", [*COSINE.systems, System(None, "two", Backend())], calibration(2))
    llrs, scored = score_trials(model, trials("ab ac"), [CLIPS.take([2, 3]), others, CLIPS.take([0, 1])])
    assert_allclose(llrs, model.calibration.apply([[0, 1], [HALF, np.nan]]), atol=1e-5)
    assert scored.all()
    with pytest.raises(ModelError, match="is for the extractor two"):
        score_trials(model, trials("ab"), CLIPS)


def test_a_new_cohort_does_not_pass_through_the_old_calibration():
    cohort = Voiceprints.from_vectors("pqrs", np.random.default_rng(0).normal(size=(4, 2)), "one")
    with pytest.warns(EarmarkWarning, match="not LLRs"):
        scores, _ = score_trials(replace(COSINE, calibration=calibration()), trials("ac"), CLIPS, cohort=cohort, top=3)
    expected = Backend(cohort=Cohort(cohort.vectors, 3)).score(CLIPS.vectors, CLIPS.vectors)[0, 2]
    assert_allclose(scores, expected, atol=1e-5)


def test_doubtful_input_is_reported():
    with pytest.warns(EarmarkWarning, match="cohort has 2 of the trials' clips"):
        score_trials(COSINE, trials("ac"), CLIPS, cohort=CLIPS)
    with pytest.warns(EarmarkWarning, match="do not say what made them"):
        score_trials(COSINE, trials("ac"), replace(CLIPS, extractor=""))


def test_input_that_would_give_a_wrong_score_is_refused():
    foreign = replace(CLIPS, ids=list("pqrs"), extractor="two")
    with pytest.raises(ModelError, match="come from two"):
        score_trials(COSINE, trials("ac"), foreign)
    with pytest.raises(ModelError, match="come from two"):
        score_trials(COSINE, trials("ac"), CLIPS, cohort=foreign)
    with pytest.raises(ModelError, match="come from one"):
        score_trials(ModelData("any", [System(None, "", Backend())]), trials("ac"), CLIPS, cohort=foreign)
    with pytest.raises(FormatError, match="id a is repeated"):
        score_trials(COSINE, trials("ac"), [CLIPS, CLIPS.take([0])])
    with pytest.raises(FormatError, match="both sides of c"):
        score_trials(COSINE, replace(trials("ac bc"), columns={"side": Column.of("ab")}), CLIPS)
    with pytest.raises(ModelError, match="no calibration"):
        trial_thresholds(COSINE, trials("ac"), CLIPS, 0.01)
