import pytest

from earmark.errors import FormatError
from earmark.formats.rttm import Turn, read_rttm, read_uem, write_rttm


def test_names_with_spaces_read_back(tmp_path):
    turns = [Turn(0.5, 2.0, "Zoë van Dam"), Turn(1.25, 3.0, "7")]
    write_rttm(tmp_path / "a.rttm", "my talk", turns)
    assert {len(line.split()) for line in (tmp_path / "a.rttm").read_text(encoding="utf-8").splitlines()} == {10}
    assert read_rttm(tmp_path / "a.rttm") == {"my talk": turns}


@pytest.mark.parametrize(
    ("text", "speaker"),
    [
        ("\ufeffSPEAKER\tf\t1\t1.5\t2\t<NA>\t<NA>\tann\t<NA>\t<NA>\r\n\r\n", "ann"),
        (";; note\nSPKR-INFO f 1 <NA> <NA> <NA> unknown ann <NA>\nspeaker  f 1 1,5 2,0 <NA> <NA> ann <NA>", "ann"),
        ("SPEAKER f 1 1.5 2 <NA> <NA> ann 0.93 <NA>", "ann"),
        ("SPEAKER f 1 1.5 2 <NA> <NA> 3", "3"),
        ("SPEAKER f 1 1.5 2 <NA> <NA> Speaker 2 <NA> <NA>", "Speaker 2"),
        ("SPEAKER f 1 1.5 2 <NA> <NA> Ann Lee <NA>", "Ann Lee"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, speaker):
    (tmp_path / "a.rttm").write_bytes(text.encode())
    assert read_rttm(tmp_path / "a.rttm") == {"f": [Turn(1.5, 3.5, speaker)]}


@pytest.mark.parametrize(
    ("read", "line"),
    [
        (read_rttm, "SPEAKER f 1 1.5 -2 <NA> <NA> ann <NA> <NA>"),
        (read_rttm, "SPEAKER f 1 nan 2 <NA> <NA> ann <NA> <NA>"),
        (read_rttm, "SPEAKER talk 2 1 1.5 2 <NA> <NA> ann <NA> <NA>"),
        (read_rttm, "SPEAKR f 1 1.5 2 <NA> <NA> ann <NA> <NA>"),
        (read_rttm, "SPEAKER f 1 1.5"),
        (read_uem, "f 1 9 3"),
        (read_uem, "f 0 30"),
    ],
)
def test_a_bad_line_is_named(tmp_path, read, line):
    (tmp_path / "a").write_text(f"\n{line}\n")
    with pytest.raises(FormatError, match="line 2"):
        read(tmp_path / "a")
