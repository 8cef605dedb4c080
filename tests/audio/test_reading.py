import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from earmark.audio import reading
from earmark.audio.files import FileSound
from earmark.audio.reading import Part, describe, read, read_blocks
from earmark.errors import AudioError
from tests.audio.media import OTHER, RATE, SPEECH, ffmpeg, patched, sndfile
from tests.garbling import room_for

pytestmark = pytest.mark.filterwarnings("error")

WAV = sndfile("WAV")


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_blocks_join_to_what_soxr_gives_at_once(rate):
    samples = np.random.default_rng(0).uniform(-1, 1, 1_100_000).astype(np.float32)
    blocks = list(read_blocks((samples, rate), RATE))
    assert len(blocks) > 2
    np.testing.assert_array_equal(np.concatenate(blocks), soxr.resample(samples, rate, RATE))


@pytest.mark.parametrize(
    "samples",
    [
        SPEECH.astype(np.float64),
        (SPEECH * 2**15).astype(np.int16),
        (SPEECH * 2**15).astype(">i2"),
        (SPEECH * 2**31).astype(np.int32),
        ((SPEECH + 1) * 2**15).astype(np.uint16),
        SPEECH[None],
        SPEECH[:, None],
        np.stack([SPEECH, SPEECH]),
        np.stack([SPEECH, SPEECH], 1),
        SPEECH.tolist(),
    ],
)
def test_arrays_of_any_type_and_layout(samples):
    np.testing.assert_array_equal(read((samples, RATE), RATE), SPEECH)


def test_the_callers_array_is_not_handed_back():
    assert not np.shares_memory(read((SPEECH, 16000.0), RATE), SPEECH)


@pytest.mark.parametrize("content", [WAV, ffmpeg("matroska", "flac")], ids=["wav", "matroska"])
def test_one_file_object_can_be_read_again_and_by_many_threads(content):
    file = io.BytesIO(content)
    file.seek(0, os.SEEK_END)
    with ThreadPoolExecutor(4) as pool:
        for samples in pool.map(lambda _: read(file, RATE), range(12)):
            np.testing.assert_array_equal(samples, SPEECH)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("opened", [False, True])
def test_a_pipe(opened, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pipe.write_bytes, WAV)
        if opened:
            with pipe.open("rb") as file:
                samples = read(file, RATE)
        else:
            samples = read(pipe, RATE)
    np.testing.assert_array_equal(samples, SPEECH)


@pytest.mark.parametrize("name", ["no suffix", "José à 日本.WAV", "50% a:b.mp3", "-"])
def test_names(name, saved, tmp_path, monkeypatch):
    saved(WAV, name)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(read(name, RATE), SPEECH)


def test_a_name_in_a_message_is_one_printable_line(saved):
    assert describe(Path("José b.wav")) == "José b.wav"
    assert describe("a\nb\udce9.wav") == r"a\nb\udce9.wav"
    with saved(WAV).open("rb") as file:
        assert describe(file).endswith("clip.raw")


LONG = np.concatenate([SPEECH, OTHER, SPEECH[::-1], OTHER[::-1]])


@pytest.mark.parametrize(
    ("write", "rate", "tolerance"),
    [
        (lambda: sndfile("WAV", samples=LONG), RATE, 0),
        (lambda: sndfile("WAV", "GSM610", samples=LONG), RATE, 0),
        (lambda: sndfile("FLAC", samples=LONG), RATE, 0),
        (lambda: sndfile("OGG", samples=LONG), RATE, 1e-5),
        (lambda: sndfile("OGG", "OPUS", samples=LONG), RATE, 0.02),
        (lambda: sndfile("MP3", samples=LONG), RATE, 1e-5),
        (lambda: ffmpeg("mp3", "libmp3lame", samples=LONG, write_xing="0"), RATE, 1e-5),
        (lambda: ffmpeg("ipod", "aac", samples=LONG), RATE, 0.05),  # AAC fills some bands with random noise.
        (lambda: ffmpeg("ogg", "libopus", 48000, LONG), 48000, 0.01),
    ],
    ids=["wav", "gsm", "flac", "vorbis", "opus", "mp3", "bare mp3", "m4a", "opus 48 kHz"],
)
def test_a_part_is_a_slice_of_the_whole(write, rate, tolerance, saved):
    path = saved(write())
    whole = read(path, rate)
    for start, end in [(0, 1.5), (2.25, 4), (13.5, 15), (18, None), (19, 500)]:
        expected = whole[int(start * rate) : end and int(end * rate)]
        np.testing.assert_allclose(read(path, rate, Part(start=start, end=end)), expected, atol=tolerance)
    for start in (21.5, 9e8):
        with pytest.raises(AudioError, match="Start earlier"):
            read(path, rate, Part(start=start))


def test_a_part_of_webm_is_right_to_its_clock_of_one_millisecond(saved):
    samples = read(saved(ffmpeg("webm", "libopus", 48000, LONG)), RATE, Part(start=13, end=15))
    assert len(samples) == 2 * RATE
    starts = range(13 * RATE - 16, 13 * RATE + 17)
    assert max(np.corrcoef(samples, LONG[start : start + 2 * RATE])[0, 1] for start in starts) > 0.95


@pytest.mark.parametrize(
    "fields",
    [
        {"channel": 0},
        {"channel": 1.5},
        {"start": -1},
        {"start": float("nan")},
        {"start": "1"},
        {"start": 2, "end": 2},
        {"end": 1e300},
    ],
)
def test_a_part_that_cannot_be(fields):
    with pytest.raises(AudioError, match=list(fields)[-1]):
        Part(**fields)


def test_a_channel_that_is_not_there(saved):
    with pytest.raises(AudioError, match="no channel 2"):
        read(saved(WAV), RATE, Part(channel=2))


def with_sample(value):
    samples = SPEECH.copy()
    samples[5000] = value
    return samples


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>" * 50, "not audio"),
        (np.random.default_rng(0).bytes(100_000), "not audio"),
        (bytes(100_000), "not audio"),
        (WAV[:20], "damaged"),
        (WAV[:44], "cut off"),
        (sndfile("WAV", samples=SPEECH[:0]), "no samples"),
        (patched(WAV, 24, 1), "rate of 1 Hz"),
        (patched(WAV, 24, 2_000_000_000), "rate of 2000000000 Hz"),
        (patched(WAV, 24, 0), "damaged"),
        (patched(WAV, 22, 0, 2), "damaged"),
        (patched(WAV, 22, 1000, 2), "1000 channels"),
        (patched(WAV, 22, 65535, 2), "damaged"),
        *[(sndfile("WAV", "FLOAT", samples=with_sample(value)), "NaN") for value in (np.nan, np.inf, -1e30)],
        (ffmpeg("matroska", "pcm_f32le", samples=with_sample(np.nan)), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file(content, cause, saved, capfd):
    with pytest.raises(AudioError, match=rf"clip\.raw: .*{cause}"):
        read(saved(content), RATE)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        ("missing.wav", "no such file"),
        ("a\0b", "no such file"),
        (".", "folder"),
        (f"{__file__}/clip.wav", "cannot be read"),
        (SPEECH, r"\(samples, rate\)"),
        (b"RIFF", "BytesIO"),
        (io.StringIO("text"), "binary"),
        ((RATE, SPEECH), r"\(samples, rate\)"),
        ((SPEECH,), r"\(samples, rate\)"),
        ((SPEECH, 44.1), "whole number"),
        ((SPEECH, 0), "rate of 0 Hz"),
        ((SPEECH.astype(complex), RATE), "real numbers"),
        ((np.zeros((2, 2, 2)), RATE), "two axes"),
        ((np.zeros((0, 2)), RATE), "no samples"),
        ((np.zeros((300, 300)), RATE), "300 channels"),
        ((np.full(100, 1e200), RATE), "huge"),
        ((np.stack([SPEECH, with_sample(np.nan)]), RATE), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument(audio, cause):
    with pytest.raises(AudioError, match=cause):
        read(audio, RATE)


def test_a_recording_past_the_limit_is_refused_before_it_is_read():
    endless = (np.broadcast_to(np.float32(0.1), 49 * 3600 * RATE), RATE)
    with pytest.raises(AudioError, match="48 hours"):
        next(read_blocks(endless, RATE))
    assert len(read(endless, RATE, Part(start=48.5 * 3600, end=48.5 * 3600 + 1))) == RATE


@pytest.mark.parametrize(
    "content", [ffmpeg("ipod", "aac"), patched(sndfile("FLAC"), 21, 15 << 36, 5, "big")], ids=["m4a", "endless flac"]
)
def test_a_file_past_the_limit_is_refused_before_its_first_block(content, saved, monkeypatch):
    monkeypatch.setattr(reading, "MAX_HOURS", 0.001)
    monkeypatch.setattr("earmark.audio.ffmpeg.BLOCK", 4096)
    with pytest.raises(AudioError, match="lasts over"):
        next(read_blocks(saved(content), RATE))


def test_the_limit_holds_where_no_header_gives_the_length(saved, monkeypatch):
    monkeypatch.setattr(reading, "MAX_HOURS", 0)
    with pytest.raises(AudioError, match="0 hours"):
        read(saved(ffmpeg("adts", "aac")), RATE)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_long_file_is_never_held_whole(channels, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "KEPT_SAMPLES", 1 << 19)
    samples = np.tile((SPEECH * 2**15).astype(np.int16)[:, None], (120, channels))
    soundfile.write(tmp_path / "long.wav", samples, 48000)
    tracemalloc.start()
    count = sum(map(len, read_blocks(tmp_path / "long.wav", RATE)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(samples) // 3
    assert peak < len(samples) * 4 / 3


@pytest.mark.parametrize(("late", "room", "passes"), [(1, 1 << 30, 1), (-3, 1 << 30, 2), (1, 1000, 2)])
def test_long_stereo_is_decoded_once_unless_its_opening_misleads(late, room, passes, saved, monkeypatch):
    right = np.concatenate([SPEECH, late * LONG]) / 4
    path = saved(sndfile("FLAC", rate=22050, samples=np.stack([np.concatenate([SPEECH, LONG]) / 2, right], 1)))
    monkeypatch.setattr("earmark.audio.files.BLOCK", 1 << 16)
    expected, starts, blocks = read(path, RATE), [], FileSound.blocks
    monkeypatch.setattr(reading, "KEPT_SAMPLES", 1 << 16)
    monkeypatch.setattr(FileSound, "blocks", lambda sound, first: starts.append(first) or blocks(sound, first))
    with room_for(room):
        samples = read(path, RATE)
    np.testing.assert_array_equal(samples, expected)
    assert len(starts) == passes


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_no_file_is_left_open(saved):
    paths = [saved(content, str(n)) for n, content in enumerate([WAV, WAV[:20], b"", ffmpeg("adts", "aac")])]
    before = len(list(Path("/dev/fd").iterdir()))
    for path in paths:
        with suppress(AudioError):
            read(path, RATE)
        with suppress(AudioError):
            next(read_blocks(io.BytesIO(path.read_bytes()), RATE))
    assert len(list(Path("/dev/fd").iterdir())) <= before
