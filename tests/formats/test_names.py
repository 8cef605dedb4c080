import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.formats.names import escape, find_names, unescape
from earmark.formats.text import split_fields

PIECES = ["\\", "x", "20", "5c", "u", "202f", " ", "\t", "\n", '"', "'", "#", "é", "\u202f", "\ufeff", "\udce9", "%20"]


@settings(derandomize=True, database=None, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_any_name_is_one_field_that_reads_back(name):
    field = escape(name)
    assert unescape(field) == name
    assert field.encode().decode().split() == [field]
    assert split_fields(f"{field} {field}", " ") == [field, field]


@pytest.mark.parametrize("name", ["a/b.wav", "Zoë,1;2.wav", "a%20b.wav", "O'Neil", r"set\x86\user.wav", "#1.wav"])
def test_names_without_spaces_stay(name):
    assert escape(name) == name == unescape(name)


def test_the_documented_spelling():
    assert escape("my clip.wav") == r"my\x20clip.wav"


def test_names_match_however_their_accents_are_stored():
    assert find_names(["Zoe\u0308", "Ren\xe9", "Zoe"], {"Zo\xeb": 0, "Rene\u0301": 1}) == [0, 1, -1]
    assert find_names(["Zoe\u0308", "Zo\xeb", "x"], {"Zo\xeb": 0, "Zoe\u0308": 1}) == [1, 0, -1]
