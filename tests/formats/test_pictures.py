import io
import os
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from earmark import AudioError, Box, EarmarkWarning, FormatError
from earmark.audio.reading import WHOLE, Part
from earmark.formats.boxes import boxes_for, read_boxes
from earmark.formats.inputs import find_clips
from earmark.formats.pictures import PHOTO_FORMATS, open_pictures
from tests.audio.media import ffmpeg, sndfile
from tests.garbling import garbled_bytes, outcomes

# Six patches, no two alike, so that every turn and mirror shows.
UPRIGHT = np.kron(np.array([[0, 50, 100], [150, 200, 250]], np.uint8)[..., None], np.ones((16, 16, 3), np.uint8))


def video(frames, container="mp4", prepare=lambda stream: None, codec="libx264", pixels="yuv420p"):
    file = io.BytesIO()
    with av.open(file, "w", container) as media:
        stream = media.add_stream(codec, 25, {"g": "10"})
        stream.codec_context.height, stream.codec_context.width = frames[0][1].shape[:2]
        stream.codec_context.time_base, stream.codec_context.pix_fmt = Fraction(1, 1000), pixels
        prepare(stream)
        for time, image in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            media.mux(stream.encode(frame))
        media.mux(stream.encode())
    return file.getvalue()


def numbered(times, container="mp4"):
    """The brightness of a frame is five times its number."""
    return video([(time, np.full((32, 32, 3), 5 * i, np.uint8)) for i, time in enumerate(times)], container)


def sampled(data, rate=1, part=WHOLE):
    with open_pictures(io.BytesIO(data)) as pictures:
        return list(pictures.sample(rate, part))


def numbers(frames):
    return [(round(time, 3), round(image.mean() / 5)) for time, image in frames]


def close(image, wanted):
    return image.shape == wanted.shape and np.abs(image.astype(int) - wanted).mean() < 4


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_turned_as_a_player_turns_it(turns, mirror):
    stored = np.rot90(UPRIGHT[:, ::-1] if mirror else UPRIGHT, -turns)
    data = video([(0, stored)], prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirror))
    assert close(sampled(data)[0][1], UPRIGHT)


def test_wide_pixels_are_made_square():
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert close(sampled(video([(0, UPRIGHT[:, ::2])], prepare=widen))[0][1], UPRIGHT)


def test_ten_bits():
    assert close(sampled(video([(0, UPRIGHT)], pixels="yuv420p10le"))[0][1], UPRIGHT)


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts"])
def test_a_variable_frame_rate_is_sampled_by_the_clock(container):
    times = [0, 0.04, 0.08, 0.12, 3.2, 3.3, 3.4, 3.6, 4.4, 4.6, 4.7]
    assert numbers(sampled(numbered(times, container))) == [(0.5, 3), (3.5, 6), (4.5, 8)]


def test_frames_at_given_times_and_parts():
    data = numbered(np.arange(40) / 2)
    assert numbers(sampled(data, 1, Part(None, 14.1, 16.1))) == [(14.6, 29), (15.6, 31)]
    assert numbers(sampled(data, 1, Part(None, 3, 3.2))) == [(3, 6)]
    assert sampled(data, 1, Part(None, 30)) == []
    with open_pictures(io.BytesIO(data)) as pictures:
        assert numbers(pictures.at([12.5, 12.5, 17.2, 99])) == [(12.5, 25), (12.5, 25), (17.2, 34)]


def test_joined_recordings_run_on():
    assert len(sampled(2 * numbered(np.arange(50) / 25, "mpegts"))) == 4


def test_a_cut_video_gives_what_it_has():
    rng = np.random.default_rng(0)
    data = video([(i / 5, rng.integers(256, size=(64, 64, 3), dtype=np.uint8)) for i in range(30)], "flv")
    with pytest.warns(EarmarkWarning, match="damaged or cut off"):
        assert 2 <= len(sampled(data[: len(data) * 2 // 3])) <= 4


def photo(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_follows_its_exif_orientation(kind, orientation):
    # What the camera stored, by the standard's table of where row 0 and column 0 lie.
    across = UPRIGHT.swapaxes(0, 1)
    stored = [UPRIGHT, UPRIGHT[:, ::-1], UPRIGHT[::-1, ::-1], UPRIGHT[::-1]]
    stored += [across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert close(sampled(photo(Image.fromarray(stored[orientation - 1]), kind, exif=exif))[0][1], UPRIGHT)


def test_photographs_of_any_depth_and_colours_agree():
    image = Image.fromarray(UPRIGHT)
    deep = Image.fromarray(UPRIGHT[..., 0].astype(np.uint16) * 257)
    files = [photo(deep, "PNG"), photo(deep, "PPM"), photo(image.convert("CMYK"), "JPEG"), photo(image, "BMP")]
    files += [photo(image.convert("RGBA"), "PNG"), photo(image.convert("RGBA").quantize(), "PNG")]
    assert all(close(sampled(data)[0][1], UPRIGHT) for data in files)


def test_sound_has_no_pictures_even_with_a_cover():
    cover = b"\0image/png\0\3\0" + photo(Image.fromarray(UPRIGHT), "PNG")
    tag = b"APIC" + len(cover).to_bytes(4) + b"\0\0" + cover
    header = b"ID3\3\0\0\0\0" + bytes([len(tag) >> 7, len(tag) & 127])
    covered = header + tag + ffmpeg("mp3", "libmp3lame", id3v2_version="0")
    with av.open(io.BytesIO(covered)) as media:
        assert media.streams.video
    assert sampled(covered) == sampled(sndfile("WAV")) == sampled(b"") == []


def test_bad_pictures_are_named(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)
    for data, cause in [
        (photo(Image.fromarray(noise), "JPEG")[:2000], "damaged or cut off"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC.*JPEG"),
        (b"P5 9000 9000 255 ", "80 million pixels"),
        (b"P5 90000 90000 255 ", "80 million pixels"),
    ]:
        with pytest.raises(AudioError, match=cause):
            sampled(data)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in ("pipe", "Save it to a file"), ("gone", "no such file"):
        with pytest.raises(AudioError, match=cause), open_pictures(tmp_path / name):
            pass


@pytest.mark.filterwarnings(r"ignore::UserWarning:PIL\.TiffImagePlugin")  # pytest drops the module's own filter.
@pytest.mark.parametrize("kind", [*PHOTO_FORMATS, "mp4", "matroska"])
def test_a_garbled_picture_gives_pixels_or_an_error(kind, tmp_path, capfd):
    def read(path):
        with open_pictures(path) as pictures:
            return [image.shape[2] for _, image in pictures.sample(2, WHOLE)]

    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = 6
    if kind in PHOTO_FORMATS:
        Image.fromarray(UPRIGHT).save(file, kind, exif=exif, **{"compression": "tiff_lzw"} if kind == "TIFF" else {})
    content = file.getvalue() or numbered([0, 0.5, 1], kind)
    results = outcomes(read, tmp_path / "x", [garbled_bytes(content, seed) for seed in range(40)], capfd)
    assert {channels for found, _ in results for channels in found} <= {3}


def test_folders_and_lists_of_photographs(tmp_path):
    for name in "ann.JPG", "ann.wav":
        (tmp_path / name).touch()
    assert [clip.id for clip in find_clips(tmp_path)] == ["ann.wav"]
    assert [clip.id for clip in find_clips(tmp_path, photos=True)] == ["ann.JPG", "ann.wav"]
    (tmp_path / "list.csv").write_text("Ann,ann.JPG\n")
    assert find_clips(tmp_path / "list.csv")[0].speaker == "Ann"


@pytest.mark.parametrize(
    "text",
    [
        "a.mp4 2.5 10 20 110 140\n",
        "\ufeffVideo;Seconds;Left;Top;Right;Bottom\r\na.mp4;2,5;10;20;110;140\r\n",
        "x1,x2,y1,y2,time,file\n10,110,20,140,2.5,a.mp4\n",
    ],
)
def test_lists_of_boxes(tmp_path, text):
    (tmp_path / "boxes").write_bytes(text.encode())
    assert read_boxes(tmp_path / "boxes") == {"a.mp4": [Box.parse("2.5:10, 20,110,140")]}
    with pytest.raises(FormatError, match=r"for a\.mp4, which is not enrolled"):
        boxes_for(["b.mp4"], tmp_path / "boxes")


def test_a_misspelled_clip_among_the_boxes_is_named():
    with pytest.warns(EarmarkWarning, match=r"such as B\.mp4"):
        assert list(boxes_for(["a.mp4", "b.mp4"], {"a.mp4": [], "B.mp4": []})) == ["a.mp4"]


@pytest.mark.parametrize("text", ["1,2,3", "1:200,200,50,50", "-1:0,0,9,9", "nan:0,0,9,9", "a,b,c,d", "0,0,inf,9"])
def test_a_bad_box_is_refused(text):
    with pytest.raises(FormatError, match="The box"):
        Box.parse(text)


@pytest.mark.parametrize(("container", "rate"), [("mp4", 1), ("matroska", 5), ("mpegts", 2)])
def test_skipping_b_frames_changes_no_sample(container, rate):
    rng = np.random.default_rng(rate)
    times = np.cumsum(rng.choice([0.02, 0.04, 0.7], 120, p=[0.5, 0.45, 0.05]))
    texture = rng.integers(256, size=(8, 24, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    data = video([(time, texture[:, i : i + 64]) for i, time in enumerate(times)], container)
    with av.open(io.BytesIO(data)) as media:
        every = list(media.decode(video=0))
        assert sum(frame.pict_type == av.video.frame.PictureType.B for frame in every) > 30
    starts = [frame.time - every[0].time for frame in every]
    samples = sampled(data, rate, Part(start=0.001))
    assert len(samples) >= 4
    for time, image in samples:
        assert (image == every[np.searchsorted(starts, time) - 1].to_ndarray(format="rgb24")).all()
