import numpy as np
import pytest

from earmark.errors import EarmarkWarning, FormatError
from earmark.formats.scores import join_scores, read_scores, write_scores
from earmark.formats.trials import Trials, read_trials

pytestmark = pytest.mark.filterwarnings("error")
KEY = Trials.from_pairs(["1001", "1001", "1002"], ["7", "8", "7"], [True, False, False])


@pytest.fixture
def join(tmp_path):
    def join(text, key=KEY):
        (tmp_path / "scores").write_text(text, encoding="utf-8")
        return join_scores(key, read_scores(tmp_path / "scores"))

    return join


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{e} {t} {s}"),
        ("", "{s} {e} {t}"),
        ("", "{e} {t} {s:+e} target"),
        ("", "{e} {t} nontarget {s}"),
        ("", "1 {e} {t} {s}"),
        ("", "{e};{t};{comma}"),
        ("", "{e}\t{t}\t{comma}"),
        ("", "{e}, {t}, {s}"),
        ("System 2\nTest,Score,Enrol\n", '{t},"{comma}",{e}'),
        ("modelid\tsegmentid\tside\tLLR\n", "{e}\t{t}\ta\t{s}"),
    ],
)
def test_layouts_join_by_id(join, head, line):
    lines = [("1002", "7", -1.5), ("1001", "7", 2.25), ("1001", "8", 0.125)]
    text = head + "\n".join(line.format(e=e, t=t, s=s, comma=str(s).replace(".", ",")) for e, t, s in lines)
    assert join(text).values.tolist() == [2.25, 0.125, -1.5]


@pytest.mark.parametrize("nothing", ["nan", "NaN", "-inf", "NA", ""])
def test_scores_that_are_no_numbers_are_reported(join, nothing):
    with pytest.warns(EarmarkWarning, match="NaN or infinite score for 1 of 3 trials, first '1001 8'"):
        joined = join(f"1001,7,1.5\n1001,8,{nothing}\n1002,7,0.5\n")
    np.testing.assert_equal(joined.values, [1.5, np.nan, 0.5])
    assert (joined.absent, joined.not_finite) == (0, 1)


def test_missing_repeated_and_extra_lines_are_reported(join):
    with pytest.warns(EarmarkWarning) as caught:
        joined = join("1002 7 0.5 tgt\n1002 8 0.1 tgt\n1001 7 1.5 imp\n9 9 0.2 tgt\n9 8 0.3 tgt\n1002 7 0.5 tgt\n")
    np.testing.assert_equal(joined.values, [1.5, np.nan, 0.5])
    assert joined.accepted.tolist() == [False, False, True]
    assert (joined.absent, joined.not_finite, joined.repeated, joined.extra) == (1, 0, 1, 3)
    assert len(caught) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1001 7 0.5\n1001 7 0.6\n", "'1001 7' is repeated with different scores"),
        ("7 1001 0.5\n", "scores none of the trials: it has '7 1001' where the list has '1001 7'"),
        ("1001 7 0.5\n1001 8 high\n1002 7 0.1\n", "line 2.*'high' as its score"),
        ("1001 7 5\n1002 8 3\n", "may be"),
        ("0.5\n0.6\n", "cannot tell the columns"),
    ],
)
def test_faults(join, text, message):
    with pytest.raises(FormatError, match=message):
        join(text)


@pytest.mark.parametrize("nist", [False, True])
def test_the_sides_of_a_call_are_separate_trials(tmp_path, nist):
    (tmp_path / "key").write_text("modelid segmentid side targettype\nm s a target\nm s b nontarget\n")
    key = read_trials(tmp_path / "key")
    write_scores(tmp_path / "out", key.take(np.array([1, 0])), np.array([-1.5, 2.5]), nist=nist)
    assert join_scores(key, read_scores(tmp_path / "out")).values.tolist() == [2.5, -1.5]
    assert (tmp_path / "out").read_text().startswith("modelid\tsegmentid\tside\tLLR\nm\ts\tb\t-1.5\n") == nist


def test_written_lines(tmp_path):
    trials = Trials.from_pairs(["a/é.wav", "my clip.wav"], ["b%20c.wav", "d,e.wav"])
    write_scores(tmp_path / "out", trials, np.float32([0.1, -2]), np.array([True, False]))
    assert (
        tmp_path / "out"
    ).read_bytes().decode() == "a/é.wav b%20c.wav 0.1 target\nmy\\x20clip.wav d,e.wav -2.0 nontarget\n"
    with pytest.raises(FormatError, match="one for each"):
        write_scores(tmp_path / "out", trials, np.zeros(3))


def test_any_order_gives_the_same_scores_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.formats.trials._WRITE_ROWS", 100)
    rng = np.random.default_rng(1)
    pairs = rng.choice(1600, 950, replace=False)
    trials = Trials.from_pairs((f"e {n // 40}" for n in pairs), (f"t{n % 40}" for n in pairs))
    scores, order = rng.normal(size=950) * 10.0 ** rng.integers(-9, 9, 950), rng.permutation(950)
    write_scores(tmp_path / "out", trials.take(order), scores[order])
    assert join_scores(trials, read_scores(tmp_path / "out")).values.tolist() == scores.tolist()
