import json
from pathlib import Path

import numpy as np
import pytest

from earmark.formats.scores import write_scores
from earmark.formats.trials import Trials, write_trials
from earmark.metrics.costs import PRESETS
from earmark.metrics.detection import measure

ENROL, TEST = np.divmod(np.arange(400), 20)
LABELS = ENROL // 2 == TEST // 2
SCORES = np.random.default_rng(0).normal(np.where(LABELS, 3, -3), 3)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key = Trials.from_pairs((f"s {n // 2}/{n}" for n in ENROL), (f"s {n // 2}/{n}" for n in TEST), LABELS)
    write_trials("key", key)
    write_scores("a", key, SCORES, SCORES > 1)
    write_scores("b", key.take(slice(2, None)), -SCORES[2:], LABELS[2:])


def test_json(earmark):
    result = earmark("evaluate", "key", "a", "b", "--json", "--prior", 0.01)
    a, b = map(json.loads, result.out.splitlines())
    expected = measure(SCORES, LABELS, 0.01)
    assert result.code == 0 and {name: a[name] for name in expected} == expected
    assert a["false_accepts"] == pytest.approx(100 * np.mean(SCORES[~LABELS] > 1))
    assert (a["missing"], b["missing"], b["differences"]["eer"]["significant"]) == (0, 2, True)
    assert "misses" not in b  # Its fourth column is a copy of the key.
    assert "b: has no score for 2 of 400 trials" in result.err


def test_text_and_report(earmark):
    result = earmark("evaluate", "key", "a", "b", "--report", "out/report.html")
    assert (
        f"{measure(SCORES, LABELS)['eer']:.2f}" in result.out and "worse" in result.out and "10 speakers" in result.out
    )
    assert "DET curves" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("arguments", [("key", "absent"), ("a", "key"), (".", "a"), ("key", "--report", "a", "b")])
def test_errors_are_one_line_and_harm_nothing(earmark, arguments):
    before = Path("a").read_bytes()
    result = earmark("evaluate", *arguments)
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert Path("a").read_bytes() == before


def test_help_names_every_preset(earmark):
    text = "".join(earmark("evaluate", "--help").out.split())
    assert all(name in text for name in PRESETS)
