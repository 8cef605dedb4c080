import numpy as np
import pytest

from earmark.errors import FitError
from earmark.metrics.bootstrap import Estimate, compare, resample
from earmark.metrics.detection import measure


def simulate(rng, speakers=30, each=4):
    """Some speakers are harder to verify than others, and some are easier to imitate."""
    enrol, test = np.divmod(np.arange(speakers**2), speakers)
    enrol, test = (np.repeat(side, np.where(enrol == test, 8 * each, each)) for side in (enrol, test))
    hard, common = rng.normal(size=(2, speakers))
    labels = enrol == test
    means = np.where(labels, 3 + 1.2 * hard[enrol], -3 + 0.6 * (common[enrol] + common[test]))
    return rng.normal(means, 1.5), labels, enrol, test


def test_each_draw_is_the_measure_of_the_drawn_speakers(monkeypatch):
    monkeypatch.setattr("earmark.metrics.bootstrap._BLOCK_VALUES", 90)
    scores, labels, enrol, test = simulate(np.random.default_rng(1), 12)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(scores))
    draws, rng = resample(scores, labels, enrol, test, (0.05, 0.2), weights, draws=10), np.random.default_rng(0)
    for draw in range(10):
        counts = np.bincount(rng.integers(12, size=12), minlength=12)
        rows = np.repeat(np.arange(len(scores)), counts[enrol] * np.where(labels, 1, counts[test]))
        expected = measure(scores[rows], labels[rows], (0.05, 0.2), weights[rows])
        assert {name: values[draw] for name, values in draws.items()} == pytest.approx(expected, rel=1e-4)


def test_intervals_cover_the_truth_and_are_not_much_too_wide():
    rng = np.random.default_rng(0)
    sets = [simulate(rng) for _ in range(60)]
    truth = measure(*(np.concatenate([each[i] for each in sets]) for i in (0, 1)))
    values, draws = [measure(*each[:2]) for each in sets], [resample(*each, draws=150) for each in sets]
    for name in truth:
        estimates = [Estimate.of(value[name], own[name]) for value, own in zip(values, draws, strict=True)]
        assert np.mean([each.low <= truth[name] <= each.high for each in estimates]) >= 0.8, name
        assert np.mean([own[name].std() for own in draws]) < 1.5 * np.std([value[name] for value in values]), name


def test_pairing_finds_a_difference_smaller_than_either_interval():
    rng = np.random.default_rng(0)
    scores, labels, *speakers = simulate(rng)
    names = [np.char.add("speaker", side.astype(str)) for side in speakers]
    change = compare(scores, scores + rng.normal(0, 0.7, len(scores)), labels, *names)["min_cllr"]
    alone = Estimate.of(measure(scores, labels)["min_cllr"], resample(scores, labels, *names)["min_cllr"])
    assert change.significant and 0 < change.low < change.value < (alone.high - alone.low) / 2
    rescaled = compare(scores, 9 * scores, labels, *names)
    assert [name for name in ("eer", "min_dcf", "min_cllr", "cllr") if rescaled[name].significant] == ["cllr"]


def test_too_few_speakers():
    with pytest.raises(FitError, match="3 speakers are too few"):
        resample(*simulate(np.random.default_rng(0), 3))
    scores, labels, enrol, test = simulate(np.random.default_rng(0))
    with pytest.raises(FitError, match="one or two speakers"):
        resample(scores, labels & (enrol == 0), enrol, test)
