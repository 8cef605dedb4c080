import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import read_embeddings
from earmark.audio.reading import Part
from earmark.formats.clip import Clip
from earmark.tasks import shards
from earmark.tasks.embed import Embedder

COMMAND = ("embed", "clips", "-o", "out.npz", "--model", "builtin")
KEPT = Path("out.npz.earmark-shards")


@pytest.fixture
def stopped(earmark, examples, tmp_path, monkeypatch):
    """A job of four clips, a shard each, that was stopped after two. Returns the clips embedded since."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    Path("clips").mkdir()
    for name in "abcd":
        shutil.copy(examples / ("john-1.flac" if name in "ac" else "ljspeech-1.flac"), f"clips/{name}.flac")
    embed, embedded, stop = Embedder.embed, [], ["c.flac"]

    def watched(self, clips, **options):
        if clips[0].id in stop:
            stop.clear()
            raise KeyboardInterrupt
        embedded.extend(clip.id[0] for clip in clips)
        return embed(self, clips, **options)

    monkeypatch.setattr(Embedder, "embed", watched)
    assert earmark(*COMMAND).code and not Path("out.npz").exists() and len([*KEPT.iterdir()]) == 2
    embedded.clear()
    return embedded


def test_a_stopped_job_resumes_and_clears_up(earmark, stopped):
    assert earmark(*COMMAND).code == 0 and stopped == ["c", "d"] and not KEPT.exists()
    made = read_embeddings("out.npz")
    assert made.ids == ["a.flac", "b.flac", "c.flac", "d.flac"] and made.quality
    np.testing.assert_array_equal(made.vectors[:2], made.vectors[2:])
    assert made.clip_hashes[:2] == made.clip_hashes[2:] and made.clip_hashes[0] != made.clip_hashes[1]


def test_a_changed_file_is_embedded_again(earmark, stopped):
    shutil.copy("clips/b.flac", "clips/a.flac")
    assert earmark(*COMMAND).code == 0 and stopped == ["a", "c", "d"]


@pytest.mark.parametrize("option", [["--no-vad"], ["--float32"], ["--start", "0.5"]])
def test_other_options_use_no_old_shard(earmark, stopped, option):
    assert earmark(*COMMAND, *option).code == 0 and stopped == [*"abcd"]


def test_a_damaged_shard_is_made_again(earmark, stopped):
    next(KEPT.iterdir()).write_bytes(b"PK")
    assert earmark(*COMMAND).code == 0 and len(stopped) == 3


@given(st.lists(st.integers(1, 30)), st.integers(1, 60))
def test_parts_hold_every_clip_in_order_and_stop_at_their_size(seconds, most):
    clips = [Clip(str(row), Path("absent"), Part(end=end)) for row, end in enumerate(seconds)]
    parts = shards.parts(clips, most * shards.LEAST_BYTES)
    assert [clip for part in parts for clip in part] == clips
    assert all(sum(clip.part.end for clip in part[:-1]) < most for part in parts)
    assert all(sum(clip.part.end for clip in part) >= most for part in parts[:-1])
