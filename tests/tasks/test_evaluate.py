import numpy as np
import pytest

from earmark.errors import EarmarkError, EarmarkWarning
from earmark.formats.trials import Trials
from earmark.metrics.detection import act_dcf, measure
from earmark.tasks.evaluate import evaluate

pytestmark = pytest.mark.filterwarnings("error")
ENROL, TEST = np.divmod(np.arange(1600), 40)
LABELS = ENROL // 4 == TEST // 4
KEY = Trials.from_pairs((f"s{n // 4}/e{n}" for n in ENROL), (f"s{n // 4}/t{n}" for n in TEST), LABELS)
SCORES = np.random.default_rng(0).normal(np.where(LABELS, 4, -4), 3)


def test_the_published_figures_of_voxceleb1_o(data):
    evaluation = evaluate(data / "scores/voxceleb1-o.trials", data / "scores/voxceleb1-o.scores")
    (system,) = evaluation.systems
    assert (round(system.measures["eer"], 2), round(system.measures["min_dcf"], 3)) == (1.56, 0.104)
    assert evaluation.resampled.startswith("40 speakers") and system.looks_like_cosine


def test_named_arrays_are_compared_with_the_first():
    first, second = evaluate(KEY, {"good": SCORES, "shifted": SCORES + 5}, prior=0.1).systems
    assert first.measures == measure(SCORES, LABELS, 0.1)
    assert first.intervals["eer"].low < first.measures["eer"] < first.intervals["eer"].high
    assert not first.differences and not second.differences["eer"].significant and second.differences["cllr"].low > 0


def test_a_missing_score_counts_as_0():
    scores = np.where(np.arange(1600) < 3, np.nan, SCORES)
    with pytest.warns(EarmarkWarning, match="3 "):
        (system,) = evaluate(KEY, scores, intervals=False).systems
    assert system.counts["missing"] == 3 and np.isnan(scores[0])
    assert system.measures == measure(np.nan_to_num(scores), LABELS)


def test_nist_partitions_count_equally(tmp_path):
    female = ENROL < 8
    lines = [
        f"m{e}\tt{t}\ta\t{'target' if y else 'nontarget'}\t1\tN\t{'female' if f else 'male'}\tpstn\n"
        for e, t, y, f in zip(ENROL, TEST, LABELS, female, strict=True)
    ]
    header = "modelid\tsegmentid\tside\ttargettype\tnum_enroll_segs\tphone_num_match\tgender\tsource_type\n"
    (tmp_path / "key").write_text(header + "".join(lines))
    scores = SCORES + 4 * female
    (system,) = evaluate(tmp_path / "key", scores, preset="sre19-cts").systems
    parts = [act_dcf(scores[part], LABELS[part], prior) for part in (female, ~female) for prior in (0.01, 0.005)]
    assert system.measures["act_dcf"] == pytest.approx(np.mean(parts))
    with pytest.warns(EarmarkWarning, match="not weighted"):
        evaluate(KEY, scores, preset="sre19-cts", intervals=False)


def test_repeats_in_the_key():
    rows = np.r_[np.arange(1600), 0]
    key = KEY.take(rows)
    with pytest.warns(EarmarkWarning, match="repeat a trial"):
        assert evaluate(key, SCORES[rows], intervals=False).systems[0].measures == measure(SCORES[rows], LABELS[rows])
    key.labels[-1] = False
    with pytest.raises(EarmarkError, match="as a target and as a non-target"):
        evaluate(key, SCORES[rows])


def test_few_speakers_give_figures_without_intervals():
    with pytest.warns(EarmarkWarning, match="no confidence intervals"):
        (system,) = evaluate(Trials.from_pairs("aa", "bc", [True, False]), [2.0, 1.0]).systems
    assert system.measures["eer"] == 0 and not system.intervals


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "sre"}, "Choose from sre19-cts"),
        ({"preset": "voices", "prior": 0.1}, "not both"),
        ({"prior": 5}, "between 0 and 1"),
        ({"partitions": ["gender"]}, "no column gender"),
        ({"scores": SCORES[1:]}, "1,600 trials"),
        ({"trials": KEY.take(LABELS)}, "no non-target"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(EarmarkError, match=message):
        evaluate(**{"trials": KEY, "scores": SCORES} | options)
