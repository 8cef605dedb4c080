import numpy as np
import pytest

from earmark.errors import FormatError
from earmark.formats.kaldi_archive import read_archive, write_archive
from earmark.formats.kaldi_objects import read_matrix, read_plda, read_vector, write_array, write_plda

RNG = np.random.default_rng(0)
MATRICES = {"a b": RNG.normal(size=(40, 5)) * [1, 2, 3, 4, 5], "row": RNG.normal(size=(1, 3)), "flat": np.ones((9, 2))}
MATRICES = {key: matrix.astype(np.float32) for key, matrix in MATRICES.items()}
PLDA = RNG.normal(size=3), RNG.normal(size=(3, 3)), np.array([3.0, 2, 1])
ERRORS = {"binary": 0, "text": 1e-6, "CM2": 3e-4, "CM3": 0.06, "CM": 0.1}


def assert_same(found, expected, atol):
    assert list(found) == list(expected)
    for key in expected:
        assert found[key].shape == expected[key].shape
        np.testing.assert_allclose(found[key], expected[key], atol=atol, rtol=0)


@pytest.mark.parametrize("encoding", ERRORS)
def test_matrices_read_back(tmp_path, encoding):
    write_archive(tmp_path / "x.ark", MATRICES.items(), scp=tmp_path / "x.scp", encoding=encoding)
    for name in ("x.ark", "x.scp"):
        assert_same(dict(read_archive(tmp_path / name)), MATRICES, ERRORS[encoding])


@pytest.mark.parametrize("encoding", ERRORS)
def test_kaldi_reads_our_matrices(tmp_path, kaldi, encoding):
    write_archive(tmp_path / "x.ark", MATRICES.items(), scp=tmp_path / "x.scp", encoding=encoding)
    kaldi("copy-feats", f"scp:{tmp_path}/x.scp", f"ark:{tmp_path}/y.ark")
    assert_same(dict(read_archive(tmp_path / "y.ark")), dict(read_archive(tmp_path / "x.ark")), 1e-5)


@pytest.mark.parametrize(("method", "token"), [(2, b"CM "), (3, b"CM2 "), (5, b"CM3 ")])
def test_we_decompress_as_kaldi_does(tmp_path, kaldi, method, token):
    write_archive(tmp_path / "x.ark", MATRICES.items())
    kaldi(
        "copy-feats", "--compress", f"--compression-method={method}", f"ark:{tmp_path}/x.ark", f"ark:{tmp_path}/c.ark"
    )
    kaldi("copy-feats", f"ark:{tmp_path}/c.ark", f"ark:{tmp_path}/y.ark")
    kaldi("copy-feats", f"ark:{tmp_path}/y.ark", f"ark,t:{tmp_path}/t.ark")
    assert b"\0B" + token in (tmp_path / "c.ark").read_bytes()
    for name in ("c.ark", "t.ark"):
        assert_same(dict(read_archive(tmp_path / name)), dict(read_archive(tmp_path / "y.ark")), 1e-5)


def test_ranges_include_both_ends(tmp_path):
    write_archive(tmp_path / "x.ark", [("m", MATRICES["a b"])])
    (tmp_path / "x.scp").write_text("p x.ark:2[3:5]\nq x.ark:2[:,1:2]\n")
    assert_same(dict(read_archive(tmp_path / "x.scp")), {"p": MATRICES["a b"][3:6], "q": MATRICES["a b"][:, 1:3]}, 0)


def test_commands_in_an_scp_file_are_refused(tmp_path):
    (tmp_path / "x.scp").write_text("u copy-vector x.vec - |\n")
    with pytest.raises(FormatError, match=r"line 1.*is a command"):
        list(read_archive(tmp_path / "x.scp"))


@pytest.mark.parametrize("encoding", ERRORS)
def test_every_cut_is_an_error(tmp_path, encoding):
    write_archive(tmp_path / "x.ark", [("key", MATRICES["row"])], encoding=encoding)
    whole = (tmp_path / "x.ark").read_bytes().removesuffix(b"\n")
    for size in range(1, len(whole)):
        (tmp_path / "cut.ark").write_bytes(whole[:size])
        with pytest.raises(FormatError, match="cut off"):
            list(read_archive(tmp_path / "cut.ark"))


@pytest.mark.parametrize("text", [False, True])
def test_model_files_pass_through_kaldi(tmp_path, kaldi, text):
    ours, theirs, encoding = tmp_path / "ours", tmp_path / "theirs", "text" if text else "binary"
    other = f"--binary={str(text).lower()}"
    write_plda(ours, PLDA, text=text)
    kaldi("ivector-copy-plda", other, ours, theirs)
    for found, expected in zip(read_plda(theirs), PLDA, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    for program, read, array in [("copy-vector", read_vector, PLDA[0]), ("copy-matrix", read_matrix, PLDA[1])]:
        write_array(ours, array, encoding)
        kaldi(program, other, ours, theirs)
        np.testing.assert_allclose(read(theirs), array, rtol=1e-5)


def test_a_real_plda_is_written_back_byte_for_byte(tmp_path, data):
    write_plda(tmp_path / "plda", read_plda(data / "vbx/plda"))
    assert (tmp_path / "plda").read_bytes() == (data / "vbx/plda").read_bytes()


def test_the_wrong_model_file_is_named(tmp_path):
    write_array(tmp_path / "mean.vec", PLDA[0])
    write_plda(tmp_path / "plda", (PLDA[0], PLDA[1][:2], PLDA[2]))
    for read, name in [(read_plda, "mean.vec"), (read_matrix, "mean.vec"), (read_vector, "plda"), (read_plda, "plda")]:
        with pytest.raises(FormatError, match=f"{name}: .*not a Kaldi"):
            read(tmp_path / name)
