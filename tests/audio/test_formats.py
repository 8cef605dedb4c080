import csv
import subprocess
import sys
from functools import cache, partial

import av
import numpy as np
import pytest
import soundfile

from earmark.audio.reading import Part, read
from earmark.errors import AudioError, EarmarkWarning
from tests.audio.media import OTHER, RATE, SPEECH, WHOLE_WRITERS, WRITERS, ffmpeg, likeness, patched, sndfile
from tests.garbling import garbled_bytes, outcomes

pytestmark = pytest.mark.filterwarnings("error")

ALL = WRITERS | WHOLE_WRITERS
reader = partial(read, rate=RATE)


@cache
def content(kind):
    return ALL[kind]()


@pytest.mark.parametrize("kind", ALL)
def test_a_whole_file_is_read_without_a_word(kind, saved, capfd):
    path = saved(content(kind))
    capfd.readouterr()
    samples = read(path, RATE)
    assert samples.dtype == np.float32
    assert len(samples) / RATE == pytest.approx(len(SPEECH) / RATE, abs=0.15)
    assert likeness(samples, SPEECH) > 0.93
    assert samples.std() == pytest.approx(SPEECH.std(), rel=0.1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_file_is_read_as_far_as_it_goes(kind, saved, capfd):
    whole = read(saved(content(kind)), RATE)
    path = saved(content(kind)[: len(content(kind)) * 7 // 10])
    with pytest.warns(EarmarkWarning, match=r"clip\.raw: .*cut off") as caught:
        samples = read(path, RATE)
    assert len(caught) == 1
    assert 0.45 < len(samples) / len(whole) < 0.8
    np.testing.assert_allclose(samples[:-2000], whole[: len(samples) - 2000], atol=1e-4)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ALL)
def test_a_garbled_file_gives_samples_or_an_error(kind, saved, capfd):
    contents = [garbled_bytes(content(kind)[:9000], seed) for seed in range(12)]
    assert all(np.isfinite(samples).all() for samples, _ in outcomes(reader, saved(b""), contents, capfd))


@pytest.mark.parametrize("kind", ["flac", "vorbis", "opus", "opus 48 kHz", "ogg flac", "mp3", "mp3 44.1 kHz", "webm"])
def test_no_sound_goes_missing_without_a_warning(kind, saved, capfd):
    size = len(content(kind))
    places = [*np.geomspace(150, size / 2, 12).astype(int), size - 1000, size - 50]
    contents = [content(kind)[:at] + b"\x55" * 40 + content(kind)[at + 40 :] for at in places]
    results = outcomes(reader, saved(b""), contents, capfd)
    assert any(warned for _, warned in results)
    assert all(warned or len(samples) > len(SPEECH) - 0.2 * RATE for samples, warned in results)


def test_damage_inside_a_part_is_named(saved):
    path = saved(content("flac")[:20000] + bytes(2000) + content("flac")[22000:])
    with pytest.warns(EarmarkWarning, match="damaged"):
        read(path, RATE, Part(end=3))


def test_a_matroska_file_whose_end_is_blank(saved):
    size = len(content("webm"))
    with pytest.warns(EarmarkWarning, match="damaged"):
        read(saved(content("webm")[: size // 2].ljust(size, b"\0")), RATE)


def test_the_public_files_have_their_stated_lengths(data, capfd):
    rows = list(csv.DictReader((data / "formats/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        rate = int(row["sample_rate"])
        assert len(read(data / "formats" / row["file"], rate)) / rate == pytest.approx(float(row["seconds"]), abs=1e-4)
    assert len(read(data / "video/brbk7n.mpg", RATE)) / RATE == pytest.approx(3, abs=0.05)
    assert capfd.readouterr() == ("", "")


def test_sphere_matches_the_same_recording_as_wav(data, saved):
    reference = soundfile.read(data / "formats/123_1pcle.wav", dtype="float32")[0]
    shorten = data / "formats/123_1pcbe_shn.sph"
    np.testing.assert_array_equal(read(shorten, 20000), reference)
    assert abs(np.corrcoef(read(data / "formats/123_2alaw.sph", 20000), reference)[0, 1]) > 0.999
    with pytest.warns(EarmarkWarning, match="cut off"):
        samples = read(saved(shorten.read_bytes()[:17000]), 20000)
    np.testing.assert_array_equal(samples[:20000], reference[:20000])
    with pytest.raises(AudioError, match="sph2pipe"):
        read(
            saved(shorten.read_bytes().replace(b"-s26 pcm,embedded-shorten-v2.00", b"-s26 ulaw,embedded-shorten-v2.0")),
            RATE,
        )


@pytest.mark.parametrize(
    ("riff", "size"),
    [
        (0, 0),
        (36, 0),
        (8, 0),
        (len(SPEECH) * 2 + 36, 0),
        (2**32 - 1, 2**32 - 1),
        (2**31 - 4060, 2**31 - 4096),
        (8036, 8000),
    ],
)
@pytest.mark.parametrize("endian", ["little", "big"])
def test_a_wav_header_without_the_length(riff, size, endian, saved):
    whole = sndfile("WAV", endian=endian.upper())
    path = saved(patched(patched(whole, 4, riff, order=endian), 40, size, order=endian))
    with pytest.warns(EarmarkWarning, match="does not give its length"):
        np.testing.assert_array_equal(read(path, RATE), SPEECH)


@pytest.mark.parametrize("frames", [0, 2**36 - 1])
def test_a_flac_header_with_no_length_or_an_absurd_one(frames, saved):
    path = saved(patched(content("flac"), 21, 15 << 36 | frames, 5, "big"))
    with pytest.warns(EarmarkWarning):
        np.testing.assert_array_equal(read(path, RATE), SPEECH)


@pytest.mark.parametrize(
    ("kind", "offset", "value", "size"),
    [("aiff", 4, 0, 4), ("au", 8, 2**32 - 1, 4), ("rf64", 28, 0, 8), ("w64", 16, 2**64 - 1, 8)],
)
def test_other_headers_without_the_length(kind, offset, value, size, saved):
    with pytest.warns(EarmarkWarning, match="does not give its length"):
        np.testing.assert_array_equal(read(saved(patched(content(kind), offset, value, size)), RATE), SPEECH)


def test_a_sphere_header_without_the_length(saved):
    with pytest.warns(EarmarkWarning, match="does not give its length"):
        np.testing.assert_array_equal(
            read(saved(content("sphere").replace(b"sample_count", b"other_number")), RATE), SPEECH
        )


def test_a_variable_rate_mp3_without_its_header_is_read_to_the_end(saved):
    # The opening has the highest bit rate, so a length guessed from it is far too short.
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4000).astype(np.float32)
    whole = sndfile("MP3", samples=np.concatenate([noise, np.zeros(10 * RATE, np.float32), SPEECH]))
    assert likeness(read(saved(whole[whole.index(whole[:2], 200) :]), RATE)[-len(SPEECH) - 2000 :], SPEECH) > 0.95


def id3(size):
    return b"ID3\3\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("mp3", id3(3_000_000), b"TAG" + bytes(125)),
        ("mp3 without a header", b"", b"TAG" + b"a title".ljust(125)),
        ("mp3", b"ID3\3\0\0\0\0\0\x0eCOMM\0\0\0\4\0\0\0eng", b""),  # An empty comment
        ("mp3", id3(50), b"APETAGEX" + bytes(2000)),
        ("mp3 without a header", b"", bytes(2000)),
        ("flac", id3(100), b""),
        ("flac", b"", b"TAG" + bytes(125)),
        ("wav PCM_16", id3(100), b""),
        ("wav PCM_16", b"", b"LIST" + (9000).to_bytes(4, "little") + b"INFO" + bytes(8996)),
        ("wav PCM_16", b"", id3(9000)),
        ("wav PCM_16", b"", bytes(300)),
        ("vorbis", b"", b"TAG" + bytes(125)),
        ("m4a", b"", b"trailer of a phone's camera"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_tags_and_padding_change_nothing(kind, before, after, saved, capfd):
    tagged = read(saved(before + content(kind) + after), RATE)
    np.testing.assert_allclose(tagged, read(saved(content(kind)), RATE), atol=1e-5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "writers",
    [
        (lambda: sndfile("OGG"), lambda: sndfile("OGG", samples=OTHER)),
        (lambda: sndfile("OGG", "OPUS"), lambda: sndfile("OGG", "OPUS", samples=OTHER)),
        (lambda: sndfile("MP3"), lambda: ffmpeg("mp3", "libmp3lame", 44100, np.stack([OTHER] * 2, 1), bit_rate=64000)),
    ],
    ids=["vorbis", "opus", "mp3 that changes rate and channels"],
)
def test_files_joined_end_to_end_are_read_to_the_end(writers, saved):
    samples = read(saved(b"".join(write() for write in writers)), RATE)
    assert len(samples) == pytest.approx(2 * len(SPEECH), abs=4000)
    assert likeness(samples[-len(OTHER) - 2000 :], OTHER) > 0.9


@pytest.mark.parametrize("kind", ["flac", "vorbis", "opus", "opus 48 kHz", "mp3 44.1 kHz", "webm"])
def test_reading_goes_on_past_damage(kind, saved):
    middle = len(content(kind)) // 2
    with pytest.warns(EarmarkWarning, match="damaged"):
        samples = read(saved(content(kind)[:middle] + b"\x55" * 2000 + content(kind)[middle + 2000 :]), RATE)
    assert len(samples) > 0.5 * len(SPEECH)
    assert likeness(samples[-2000:], read(saved(content(kind)), RATE)[-2000:]) > 0.9


def test_a_cut_m4a(saved):
    with pytest.raises(AudioError, match="ends before its MP4 index"):
        read(saved(content("m4a")[:20000]), RATE)
    indexed_first = ffmpeg("ipod", "aac", moov_size="4000")
    with pytest.warns(EarmarkWarning, match="cut off"):
        assert likeness(read(saved(indexed_first[:30000]), RATE), SPEECH) > 0.95


def test_a_part_before_the_cut_needs_no_warning(saved):
    np.testing.assert_array_equal(read(saved(content("wav PCM_16")[:50000]), RATE, Part(end=1)), SPEECH[:RATE])


@pytest.mark.parametrize("kind", ["mkv video", "m4a"])
def test_tags_that_are_not_utf8_change_nothing(kind, saved):
    assert b"Lavf" in content(kind)
    odd = read(saved(content(kind).replace(b"Lavf", b"\xff\xfe\xe9f")), RATE)
    np.testing.assert_array_equal(odd, read(saved(content(kind)), RATE))


def test_a_video_without_sound(saved):
    with pytest.raises(AudioError, match="no sound track"):
        read(saved(ffmpeg("mp4", None, video_seconds=1)), RATE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.aac\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{other}\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(name, text, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    playlist = saved(text.format(other=saved(content("aac"), "other.aac")).encode(), name)
    with av.open(playlist) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    with pytest.raises(AudioError, match="not audio"):
        read(playlist, RATE)


def test_a_name_that_looks_like_a_protocol_is_only_a_name(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(content("aac"), "other.aac")
    with pytest.raises(AudioError, match="no such file"):
        read("concat:other.aac", RATE)


@pytest.mark.parametrize("kind", ["wav PCM_16", "flac", "mp3", "mp3 44.1 kHz"])
def test_file_to_features_imports_nothing_heavy(kind, saved):
    script = (
        "import sys; from earmark.audio.reading import read; from earmark.frontend.features import *;"
        "features(read(sys.argv[1], 16000), FeatureSettings()); print({'av', 'scipy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved(content(kind))]).strip() == b"set()"
