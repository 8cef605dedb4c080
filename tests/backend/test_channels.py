from dataclasses import replace

import numpy as np
import pytest

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.channels import ChannelMap
from earmark.backend.cohort import Cohort
from earmark.backend.store import from_data, to_data
from earmark.metrics.detection import eer

DIM = 24


def clips(seed, people=300):
    """Two clips of each person, clean and through a line that bends and shifts them."""
    rng, line = np.random.default_rng(seed), np.random.default_rng(0)
    clean = rng.normal(size=(people, DIM)).repeat(2, axis=0) + rng.normal(0, 0.4, (2 * people, DIM))
    bend = 0.4 * np.eye(DIM) + line.normal(0, 0.15, (DIM, DIM))
    return clean, clean @ bend + line.normal(0, 1.5, DIM) + rng.normal(0, 0.1, clean.shape)


@pytest.fixture(scope="module")
def mapped():
    clean, phone = clips(1)
    return ChannelMap.fit(np.r_[clean, phone], np.r_[clean, clean], np.arange(2).repeat(len(clean)), ridge=0.1)


def error(backend, enrol, test):
    return eer(backend.score(enrol[::2], test[1::2]).ravel(), np.eye(len(enrol) // 2, dtype=bool).ravel())


def test_it_undoes_a_channel_and_leaves_clean_clips_alone(mapped):
    clean, phone = clips(2)
    assert error(Backend((mapped,)), clean, phone) < error(Backend(), clean, phone) / 4
    kept = mapped.apply(clean)
    assert np.median(np.vecdot(kept, clean) / np.linalg.norm(kept, axis=1) / np.linalg.norm(clean, axis=1)) > 0.9999


def test_it_is_stored_whole_also_when_whitened(mapped):
    clean, phone = clips(2)
    backend = Backend((mapped.whitened(np.r_[clean, phone], np.arange(2 * len(clean)) % len(clean) // 2, 0.3),))
    again = from_data(Backend, *to_data(backend, "b"), "file")
    assert np.array_equal(again.score(clean, phone), backend.score(clean, phone))
    assert error(again, clean, phone) < error(Backend(), clean, phone) / 4


def test_a_floor_keeps_a_voice_unlike_the_cohort_from_scoring_high():
    rng = np.random.default_rng(0)
    cohort, (a, b) = Cohort(rng.normal(size=(50, 8)) * [1, 1, 1, 1, 0, 0, 0, 0], None), np.eye(8)[[6, 7]] + 0.01
    free, floored = (
        Backend(cohort=c).score(a[None], b[None]).item() for c in (cohort, replace(cohort, least_deviation=0.4))
    )
    assert floored < 0.1 < 1 < free


def test_thresholds_follow_quality_and_keep_their_rate():
    def draw(seed, count=240_000):
        rng = np.random.default_rng(seed)
        same, seconds = rng.random(count) < 0.2, np.exp(rng.uniform(0, 2, count))
        return rng.normal(size=count) + same * (2 + 1.2 * np.log(seconds)), same, {"speech_seconds": seconds}

    scores, same, measures = draw(0)
    fitted = Calibration.fit(scores, same, measures, measures, terms=["speech_seconds"])
    calibration = from_data(Calibration, *to_data(fitted, "c"), "file")
    scores, same, measures = draw(1)
    accepted = calibration.apply(scores, measures, measures) >= calibration.trial_thresholds(0.01, measures, measures)
    for rows in (measures["speech_seconds"] < 1.5, measures["speech_seconds"] > 5):
        assert 0.007 < accepted[rows & ~same].mean() < 0.012
    assert calibration.trial_thresholds(1e-8, measures, measures) == pytest.approx(np.log(1e8))
