import numpy as np
import pytest

from earmark.backend.certainty import Certainty


def test_the_fit_finds_the_scale_that_made_the_labels():
    rng = np.random.default_rng(0)
    logits, seconds = rng.normal(size=(6000, 10)), rng.choice([0.5, 1.5, 8], 6000)
    speakers = (logits * (4 * seconds / (seconds + 2))[:, None] + rng.gumbel(size=logits.shape)).argmax(axis=1)
    fitted = Certainty.fit(logits, seconds, speakers, 6000)
    assert (fitted.scale, fitted.half_seconds) == pytest.approx((4, 2), rel=0.12)


@pytest.mark.parametrize("recordings", [4, 100])
def test_a_few_right_answers_do_not_make_it_certain(recordings):
    speakers = np.arange(recordings) % 4
    fitted = Certainty.fit(5 * np.eye(4)[speakers], np.full(recordings, 3.0), speakers, recordings)
    probabilities = np.exp(fitted.log_probabilities(5 * np.eye(4)[0], 3.0))
    assert probabilities.sum() == pytest.approx(1)
    assert 1 - probabilities[0] == pytest.approx(0.5 / (recordings + 1), rel=0.05)
