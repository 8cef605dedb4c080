"""Every reader, given damaged files."""

import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from earmark.errors import FormatError
from earmark.formats.alignments import read_alignments
from earmark.formats.boxes import read_boxes
from earmark.formats.embeddings import read_embeddings
from earmark.formats.gallery import reading
from earmark.formats.gallery_export import read_export
from earmark.formats.inputs import find_clips
from earmark.formats.kaldi_objects import encode, read_matrix, read_plda
from earmark.formats.labels import read_enrolments, read_speakers
from earmark.formats.rttm import read_rttm, read_uem
from earmark.formats.scores import read_scores
from earmark.formats.trials import read_trials
from tests.garbling import garbled_bytes, garbled_text, outcomes

SAMPLES = Path(__file__).with_name("samples")
MATRIX = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
ALIGNMENT = b"u1 \0B\4\2\0\0\0\4\1\0\0\0\4\2\0\0\0"


def sample(suffix):
    return (SAMPLES / f"version1.{suffix}").read_bytes()


def alignments(path):
    return list(read_alignments(path))


def gallery(path):
    with reading(path) as tables:
        assert np.isfinite(tables.voiceprints("one")[1].vectors).all()
        return json.dumps([*map(vars, tables.people()), *(entry.as_json() for entry in tables.entries())])


TEXTS = {
    "key": (read_trials, b"a/1.wav a/2.wav target\na/1.wav b/1.wav nontarget\n"),
    "scores": (read_scores, b"enrol,test,score\na,b,1.5\na,c,-2\n"),
    "clips.csv": (find_clips, b"path,speaker,start,end,channel\na.wav,Al,0.5,1:02,1\nb.wav,Bo,3,4,2\n"),
    "enrolments": (read_enrolments, b"model,clip\nm1,u1\nm1,u2\n"),
    "utt2spk": (read_speakers, b"u1 al\nu2 bo\n"),
    "boxes": (read_boxes, b"a.mp4 2.5 410 96 530 240\nb.mp4 0 1 2 30 40\n"),
    "rttm": (read_rttm, b"SPEAKER f 1 1.5 2 <NA> <NA> al <NA> <NA>\n" * 2),
    "uem": (read_uem, b"f 1 0.5 30\ng 1 0 12\n"),
    "wav.scp": (find_clips, b"r1 a.wav\nr2 sph2pipe -f wav -c 2 b.sph |\n"),
    "segments": (lambda path: find_clips(path.parent), b"u1 r1 0.5 2.5\nu2 r1 1 -1 0\n"),
    "text.ali": (alignments, b"u1 1 2 3\nu2 4 5\n"),
    "text.ark": (read_embeddings, b"u1 [ 1.5 2 ]\nu2 [ 4 -6 ]\n"),
    "version1.scp": (read_embeddings, sample("scp")),
    "export.jsonl": (read_export, sample("jsonl")),
    "plda": (read_plda, b"<Plda> [ 1 2 ]\n [\n 1 0\n 0 1 ]\n [ 3 4 ]\n</Plda> "),
}
BINARIES = {
    "x.npz": (read_embeddings, sample("npz")),
    "version1.ark": (read_embeddings, sample("ark")),
    "version1.ark.info": (lambda path: read_embeddings(path.with_suffix("")), sample("ark.info")),
    "doubles.ark": (read_embeddings, b"".join(b"u%d " % i + encode(np.ones(4)) for i in range(3))),
    **{f"{kind}.mat": (read_matrix, encode(MATRIX, kind)) for kind in ("binary", "CM", "CM2", "CM3")},
    "binary.ali": (alignments, ALIGNMENT * 2),
    "ali.gz": (alignments, gzip.compress(ALIGNMENT * 2, mtime=0)),
    "people.db": (gallery, sample("gallery")),
}


@pytest.mark.parametrize("name", TEXTS | BINARIES)
def test_damage_gives_a_result_or_an_error_that_names_the_file(name, tmp_path, capfd):
    (tmp_path / "wav.scp").write_text("r1 a.wav\n")
    for suffix in "ark", "ark.info":
        shutil.copy(SAMPLES / f"version1.{suffix}", tmp_path)
    (read, content), garbled = (TEXTS[name], garbled_text) if name in TEXTS else (BINARIES[name], garbled_bytes)
    assert len(outcomes(read, tmp_path / name, [content], capfd)) == 1
    assert len(outcomes(read, tmp_path / name, [garbled(content, seed) for seed in range(80)], capfd)) < 80


def test_a_small_file_cannot_fill_the_memory(tmp_path):
    np.savez_compressed(tmp_path / "zeros.npz", ids=["a"], vectors=np.zeros((1, 25_000_000), np.float32))
    (tmp_path / "ali.gz").write_bytes(gzip.compress(b"0 " * 500_000) * 100)
    for read, name in (read_embeddings, "zeros.npz"), (read_alignments, "ali.gz"):
        with pytest.raises(FormatError, match="unpacks to far more"):
            read(tmp_path / name)


@pytest.mark.parametrize(("kind", "width"), [("<U0", 0), ("<U1", 0), ("<U0", 192)])
def test_an_npz_header_that_claims_an_absurd_number_of_rows(tmp_path, kind, width):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        for name, descr, shape in ("ids", kind, (10**12,)), ("vectors", "<f4", (10**12, width)):
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": shape})
            archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(FormatError, match=r"x\.npz: "):
        read_embeddings(tmp_path / "x.npz")
