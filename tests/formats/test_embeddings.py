import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from earmark.errors import EarmarkWarning, FormatError, ModelError
from earmark.formats.embeddings import read_embeddings, write_embeddings
from earmark.formats.kaldi_archive import write_archive
from earmark.formats.voiceprint import Voiceprint, Voiceprints

pytestmark = pytest.mark.filterwarnings("error")
SAMPLE = Voiceprints.stack(
    ["al/1.wav", "Zoë/my clip.wav", "bo"],
    [
        Voiceprint(np.float32([1, 2, 3, 4]), "0123abcd", 2.5, {"snr": 20.0, "bandwidth": 4000.0}, "aa11"),
        Voiceprint(np.float32([0.5, -1, 0, 8]), "0123abcd", 0.75, {"snr": -3.0}, "bb22"),
        Voiceprint(np.float32([-4, 0, 0, 0.25]), "0123abcd", np.nan),
    ],
)
BARE = Voiceprints.from_vectors(SAMPLE.ids, SAMPLE.vectors)


def assert_same(found, expected):
    np.testing.assert_equal(*({k: v for k, v in vars(each).items() if k != "_rows"} for each in (found, expected)))
    assert found.vectors.dtype == np.float32


@pytest.mark.parametrize("name", ["version1.npz", "version1.ark", "version1.scp"])
def test_files_of_version_1_open(name):
    """Never write these samples again: they stand for the files that users keep."""
    assert_same(read_embeddings(Path(__file__).parent / "samples" / name), SAMPLE)


@pytest.mark.parametrize("voiceprints", [SAMPLE, BARE])
@pytest.mark.parametrize("name", ["x.npz", "x.NPZ", "x.ark", "x.scp"])
def test_round_trip(tmp_path, name, voiceprints):
    write_embeddings(tmp_path / "a b" / name, voiceprints)
    (tmp_path / "a b").rename(tmp_path / "moved")
    assert_same(read_embeddings(tmp_path / "moved" / name), voiceprints)


def test_plain_numpy_both_ways(tmp_path):
    write_embeddings(tmp_path / "x.npz", SAMPLE)
    with np.load(tmp_path / "x.npz") as file:
        fields = dict(file)
    assert fields["ids"].tolist() == SAMPLE.ids
    np.savez(tmp_path / "more.npz", **fields, later_field=np.arange(7))
    assert_same(read_embeddings(tmp_path / "more.npz"), SAMPLE)
    np.savez_compressed(
        tmp_path / "bare.npz", ids=np.char.encode(fields["ids"]), vectors=fields["vectors"].astype(float)
    )
    assert_same(read_embeddings(tmp_path / "bare.npz"), BARE)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 2, "ids": None}, "version 2.*Upgrade"),
        ({"ids": np.array(["a", "b"], object)}, "Python objects"),
        ({"ids": ["a"]}, "'ids' .* does not fit"),
        ({"ids": ["a", "a"]}, "id a is repeated"),
        ({"vectors": [1.0, 2.0]}, "'vectors' .* does not fit"),
        ({"vectors": [[1.0], [np.nan]]}, "vector of b is NaN"),
        ({"vectors": [[1e300], [1.0]]}, "vector of a is NaN, infinite"),
        ({"vectors": [[0.0], [1.0]]}, "vector of a .* all zero"),
        ({"version": 1, "extractor": "x"}, "has no 'quality_names'"),
    ],
)
def test_bad_npz_files(tmp_path, fields, message):
    np.savez(tmp_path / "x.npz", **{"ids": ["a", "b"], "vectors": np.ones((2, 3))} | fields)
    with pytest.raises(FormatError, match=f"x.npz: .*{message}"):
        read_embeddings(tmp_path / "x.npz")


def test_a_damaged_npz_is_an_error_or_unharmed(tmp_path):
    write_embeddings(tmp_path / "x.npz", SAMPLE)
    whole = (tmp_path / "x.npz").read_bytes()
    for place in range(0, len(whole), 7):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            (tmp_path / "y.npz").write_bytes(damaged)
            try:
                found = read_embeddings(tmp_path / "y.npz")
            except FormatError:
                continue
            assert_same(found, SAMPLE)


def test_nothing_broken_is_written(tmp_path):
    for name, voiceprints in [("x.ark", replace(SAMPLE, vectors=SAMPLE.vectors * np.nan)), ("x.txt", SAMPLE)]:
        with pytest.raises(FormatError):
            write_embeddings(tmp_path / name, voiceprints)
    assert not list(tmp_path.iterdir())


def test_a_stale_side_file_is_not_believed(tmp_path):
    write_embeddings(tmp_path / "x.ark", SAMPLE)
    write_archive(tmp_path / "x.ark", zip(SAMPLE.ids, SAMPLE.vectors + 1, strict=True))
    for name in ("x.ark", "x.scp"):
        with pytest.warns(EarmarkWarning, match="other vectors"):
            assert_same(read_embeddings(tmp_path / name), replace(BARE, vectors=SAMPLE.vectors + 1))


def test_scp_files_may_be_joined_and_filtered(tmp_path):
    def joined(second):
        write_embeddings(tmp_path / "1.ark", SAMPLE.take([0, 1]))
        write_embeddings(tmp_path / "2.ark", second)
        lines = [line for name in ("1.scp", "2.scp") for line in (tmp_path / name).read_bytes().splitlines(True)]
        (tmp_path / "all.scp").write_bytes(lines[1] + lines[2] + lines[0])
        return read_embeddings(tmp_path / "all.scp")

    assert_same(joined(SAMPLE.take([2])), SAMPLE.take([1, 2, 0]))
    with pytest.raises(ModelError, match=r"all\.scp: .*cannot be mixed"):
        joined(replace(SAMPLE.take([2]), extractor="other"))


@pytest.mark.parametrize(
    ("second", "message"), [(np.ones(3), "b has 3 values, but a has 2"), (np.ones((2, 2)), "b is a matrix")]
)
def test_arks_of_other_things(tmp_path, second, message):
    write_archive(tmp_path / "x.ark", [("a", np.ones(2)), ("b", second)], scp=tmp_path / "x.scp")
    for name in ("x.ark", "x.scp"):
        with pytest.raises(FormatError, match=message):
            read_embeddings(tmp_path / name)


def test_a_cut_ark(tmp_path):
    write_embeddings(tmp_path / "x.ark", SAMPLE)
    (tmp_path / "x.ark").write_bytes((tmp_path / "x.ark").read_bytes()[:-1])
    for name in ("x.ark", "x.scp"):
        with pytest.raises(FormatError, match="at 'bo': is cut off"):
            read_embeddings(tmp_path / name)


@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_vectors_pass_through_kaldi(tmp_path, kaldi, form):
    write_embeddings(tmp_path / "x.ark", SAMPLE)
    kaldi("copy-vector", f"scp:{tmp_path}/x.scp", f"{form},scp:{tmp_path}/y.ark,{tmp_path}/y.scp")
    assert_same(read_embeddings(tmp_path / "y.ark"), BARE)
    shutil.copy(tmp_path / "x.ark.info", tmp_path / "y.ark.info")
    assert_same(read_embeddings(tmp_path / "y.scp"), SAMPLE)


def test_rows_and_selection():
    assert SAMPLE["Zoë/my clip.wav"].quality == SAMPLE[1].quality == {"snr": -3.0}
    assert_same(Voiceprints.stack(SAMPLE.ids, SAMPLE), SAMPLE)
    assert_same(SAMPLE.select(["bo", "al/1.wav"]), SAMPLE.take([2, 0]))
    with pytest.raises(FormatError, match="no embedding for x and 1 more"):
        SAMPLE.select(["x", "bo", "y"])
    with pytest.raises(ModelError, match="cannot be mixed"):
        Voiceprints.stack("ab", [SAMPLE[0], replace(SAMPLE[1], extractor="other")])
