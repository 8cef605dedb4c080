import numpy as np
import pytest

from earmark.errors import EarmarkWarning, FormatError
from earmark.formats.trials import Trials, read_trials, write_trials

pytestmark = pytest.mark.filterwarnings("error")
ROWS = [("al/1.wav", "al/2.wav", True), ("al/1.wav", "bo/é.wav", False), ("bo/3.wav", "al/2.wav", False)]


def rows(trials):
    labels = [None] * len(trials) if trials.labels is None else trials.labels.tolist()
    return [
        (trials.enrol_ids[e], trials.test_ids[t], y) for e, t, y in zip(trials.enrol, trials.test, labels, strict=True)
    ]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "list").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_trials(tmp_path / "list", **options)

    return read


@pytest.mark.parametrize(
    ("head", "line", "words"),
    [
        ("", "{e} {t} {y}\n", "target nontarget"),
        ("", "{y} {e} {t}\n", "1 0"),
        ("", "{e} {t} {y}\n", "tgt imp"),
        ("\ufeff", "{e}\t{t}\t{y}\r\n", "Target NONTARGET"),
        ("", "{e} {t} {y}\r", "TRUE FALSE"),
        ("", "  {e}   {t}\t{y} \n\n", "target non-target"),
        ("", "{e}, {t}, {y}\n", "same different"),
        ("", "{e};{t};{y};;\n;;;;\n", "yes no"),
        ("", '"{e}","{t}","{y}"\n', "target nontarget"),
        ("", "\ufeff{e} '{t}' {y}\n# a remark\n", "target nontarget"),
        ("enrol test target\n", "{e} {t} {y}\n", "target nontarget"),
        ("# enrol test label\n", "{e} {t} {y}\n", "target nontarget"),
        ("a,b,label\n", "{e},{t},{y}\n", "1 0"),
        ("file1,file2,target\n", "{e},{t},{y}\n", "1 0"),
        ("Trials of May, second try\n\nLabel,Test file,Enrolment file\n", "{y},{t},{e}\n", "1.0 0.0"),
        ("sep=;\n;enroll;test;label;note\n", "7;{e};{t};{y};\n", "target nontarget"),
        ("", "enrol test label\n{e} {t} {y}\n", "target nontarget"),
        ("modelid\tsegmentid\tside\ttargettype\tgender\n", "{e}\t{t}\ta\t{y}\tmale\n", "target nontarget"),
    ],
)
def test_lists_as_people_save_them(read, head, line, words):
    text = head + "".join(line.format(e=e, t=t, y=words.split()[not y]) for e, t, y in ROWS)
    assert rows(read(text)) == rows(read(text.rstrip("\r\n"))) == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"my a.wav" b.wav target\n', [("my a.wav", "b.wav", True)]),
        ("my a.wav\tmy b.wav\ttarget\n", [("my a.wav", "my b.wav", True)]),
        ("my a.wav,my b.wav\n", [("my a.wav", "my b.wav", None)]),
        ("my\\x20a.wav b%20c.wav 0\n", [("my a.wav", "b%20c.wav", False)]),
        ("a,1.wav b,2.wav target\n", [("a,1.wav", "b,2.wav", True)]),
        ("enrol.wav test.wav\n", [("enrol.wav", "test.wav", None)]),
        ("utt1 utt2\n", [("utt1", "utt2", None)]),
        ("utt1 utt2 target\nutt3 utt4 nontarget\n", [("utt1", "utt2", True), ("utt3", "utt4", False)]),
        ("enrol test nontarget\nx y target\n", [("enrol", "test", False), ("x", "y", True)]),
        ("1 007 target\n0 7 nontarget\n", [("1", "007", True), ("0", "7", False)]),
        ("NA null target\n#1 nan nontarget\n", [("NA", "null", True), ("#1", "nan", False)]),
    ],
)
def test_awkward_names(read, text, expected):
    assert rows(read(text)) == expected


def test_a_title_without_a_header_is_named(read):
    with pytest.warns(EarmarkWarning, match="line 1: took 'My trials' for a title"):
        assert rows(read("My trials\na b target\n")) == [("a", "b", True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("enrol,test,label\n", "nothing below"),
        ("a b target\nc d maybe\n", "line 2.*'maybe' as its label"),
        ("a b targt\na d target\n", "line 1.*'targt' as its label"),
        ("my x.wav b target\nc d target\ne f imp\n", "line 1.*4 fields, not 3.*quotes"),
        ("a b target\n\nc d\ne f imp\n", "line 3.*2 fields"),
        ("a b target\nc d target x\ne f imp\n", "line 2.*4 fields"),
        ("enrol,test,label\na,,1\n", "line 2.*no test"),
        ("a,b,target\nc, ,imp\ne,f,imp\n", "only spaces as its test"),
        ('enrol,test,label,note\na,b,1,"two\nlines"\nc,d,0,\n', "line 2.*quote"),
        ("1 a 0\n0 b 1\n", "may be 'enrol test label' or 'label enrol test'"),
        ("enrol,test,label\na,b,1\na,#N/A,0\n", "line 3: has #N/A as its test"),
        ("a b 0.5\n", "cannot tell the columns"),
        ("a b\n", "does not say which trials are targets"),
        ("é b target\n".encode("latin-1"), "UTF-8"),
        ("a b target\n".encode("utf-16"), "UTF-8"),
        ("a b target\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(FormatError, match=message):
        read(text, labelled=True)


def test_blocks_agree_and_lines_are_counted_across_them(read, monkeypatch):
    monkeypatch.setattr("earmark.formats.text._BLOCK", 500)
    rng = np.random.default_rng(0)
    expected = [(f"e{a}", f"t{b}", bool(a == b)) for a, b in rng.integers(30, size=(600, 2))]
    forms = rng.choice(["{} {} {}", '"{}" {} {}', "{}  {} {}", "{} {} {} "], len(expected), p=[0.97, 0.01, 0.01, 0.01])
    lines = ["enrol test label", *(form.format(e, t, int(y)) for form, (e, t, y) in zip(forms, expected, strict=True))]
    trials = read("\n".join(lines))
    assert rows(trials) == expected
    assert trials.enrol_ids == list(dict.fromkeys(e for e, _, _ in expected))
    assert trials.enrol.dtype == trials.test.dtype == np.int32
    for place in range(400, 460):  # Some of these open a block.
        for damage in ("a b", "a b 1 1"):
            with pytest.raises(FormatError, match=f"line {place + 1}:"):
                read("\n".join([*lines[:place], damage, *lines[place:]]))


def test_nist_columns(read):
    trials = read("modelid\tsegmentid\tside\tGender\nm\ts\tA\tmale\nm\ts\tb\tfemale\n")
    assert trials.channels().tolist() == [1, 2]
    assert trials.take(np.array([1])).columns["gender"].values == ["female"]


def test_write_and_take(tmp_path):
    expected = [("a b", '"c"', True), ("d", "#", False), ("a b", "e\tf", False)]
    write_trials(tmp_path / "out", Trials.from_pairs(*zip(*expected, strict=True)))
    trials = read_trials(tmp_path / "out")
    assert rows(trials) == expected
    assert rows(trials.take(~trials.labels)) == expected[1:]
    assert trials.take(slice(1, 2)).enrol_ids == ["d"]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_the_fast_reader_agrees_with_the_plain_one(read, monkeypatch, delimiter):
    rng = np.random.default_rng(0)
    pieces = ["x", "x", "x", '"', '"', " ", "#", "'", "\n", "\t", delimiter]
    lines = [delimiter.join(["".join(rng.choice(pieces, rng.integers(1, 5))), "t", "1"]) for _ in range(150)]
    clean = delimiter.join(["e", "t", "0"]) + "\n"
    texts = [delimiter.join(["enrol", "test", "label"]) + f"\n{clean * 3}{line}\n{clean}" for line in lines]

    def outcome(text):
        try:
            return rows(read(text))
        except FormatError:
            return None

    fast = [outcome(text) for text in texts]
    monkeypatch.setattr("earmark.formats.columns._read_tidy", lambda *_: None)
    assert 10 < fast.count(None) < 140
    for text, found in zip(texts, fast, strict=True):
        assert found == outcome(text), text
