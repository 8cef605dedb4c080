import numpy as np
import pytest

from earmark.errors import EarmarkError
from earmark.formats.scores import Scores
from earmark.formats.trials import Trials
from earmark.tasks.calibrate import fit_scores

LABELS = np.arange(400) % 2 == 0
KEY = Trials.from_pairs([f"e{row}" for row in range(400)], [f"t{row}" for row in range(400)], LABELS)
GOOD = np.random.default_rng(0).normal(2 * LABELS)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros(400), "every trial of the key the score 0"),
        (11 + GOOD * 1e-7, "every trial of the key the score 11"),
        (GOOD * 1e200, "beyond"),
        (np.where(np.arange(400) % 9, GOOD, -9999), "score -9999 lies far from all others"),
        (np.append(GOOD[:-1], 1e10), "far from all others"),
    ],
)
@pytest.mark.parametrize("others", [[], [Scores(KEY, GOOD)]])
def test_scores_that_say_nothing_are_refused(values, message, others):
    with pytest.raises(EarmarkError, match=message):
        fit_scores(KEY, [*others, Scores(KEY, values)])


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_the_scale_of_the_scores_does_not_matter(scale, shift):
    plain, moved = (fit_scores(KEY, [Scores(KEY, values)]).summary for values in (GOOD, scale * GOOD + shift))
    assert moved["cllr"] == pytest.approx(plain["cllr"])
