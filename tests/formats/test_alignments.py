import gzip

import pytest

from earmark.errors import FormatError
from earmark.formats.alignments import read_alignments

TEXT = b"a 3 3 70000 \nb 10 0\n"
LABELS = {"a": [3, 3, 70000], "b": [10, 0]}


def labels_of(path):
    return {key: labels.tolist() for key, labels in read_alignments(path)}


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.strip(),
        gzip.compress(TEXT, mtime=0),
        b"\xef\xbb\xbf" + TEXT.replace(b" ", b"\t").replace(b"\n", b"\r\n"),
    ],
)
def test_text_reads_however_it_was_saved(tmp_path, content):
    (tmp_path / "ali").write_bytes(content)
    assert labels_of(tmp_path / "ali") == LABELS


def test_what_kaldi_writes_reads_unless_it_is_cut(kaldi, tmp_path):
    (tmp_path / "text").write_bytes(TEXT)
    kaldi("copy-int-vector", f"ark:{tmp_path}/text", f"ark:{tmp_path}/ali")
    assert labels_of(tmp_path / "ali") == LABELS
    for cut in (1, 5, 13):
        (tmp_path / "cut").write_bytes((tmp_path / "ali").read_bytes()[:-cut])
        with pytest.raises(FormatError, match="cut off"):
            labels_of(tmp_path / "cut")


@pytest.mark.parametrize(
    "content",
    [b"a sil sil\n", b"a [ 0.5 ]\n", b"a 99999999999\n", b"a \0BFV \x04\0\0\0\0", gzip.compress(TEXT, mtime=0)[:-9]],
)
def test_anything_else_is_refused_by_name(tmp_path, content):
    (tmp_path / "ali").write_bytes(content)
    with pytest.raises(FormatError, match=r"ali.*cut off"):
        labels_of(tmp_path / "ali")
