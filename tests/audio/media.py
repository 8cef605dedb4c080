"""Recordings for the tests, written by the libraries' own encoders."""

import io

import av
import numpy as np
import soundfile
import soxr

from tests.conftest import ROOT

RATE = 16000
SPEECH = soundfile.read(ROOT / "examples/ljspeech-2.flac", dtype="float32")[0]
OTHER = np.resize(soundfile.read(ROOT / "examples/john-1.flac", dtype="float32")[0], len(SPEECH))


def at_rate(samples, rate):
    return samples if rate == RATE else soxr.resample(samples, RATE, rate)


def sndfile(container, subtype=None, rate=RATE, samples=SPEECH, endian=None):
    file = io.BytesIO()
    soundfile.write(file, at_rate(samples, rate), rate, subtype, endian, container)
    return file.getvalue()


def ffmpeg(container, codec, rate=RATE, samples=SPEECH, video_seconds=0, bit_rate=None, **options):
    file = io.BytesIO()
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[samples[0].size]
    with av.open(file, "w", format=container, options=options) as media:
        picture = media.add_stream("mpeg4", rate=5, width=32, height=32) if video_seconds else None
        if codec:
            sound = media.add_stream(codec, rate=rate, layout=layout)
            sound.codec_context.bit_rate = bit_rate or 64000 * samples[0].size
            frame = av.AudioFrame.from_ndarray(at_rate(samples, rate).reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate, 0
            media.mux(sound.encode(frame) + sound.encode(None))
        for index in range(5 * video_seconds):
            media.mux(picture.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), index, np.uint8), "rgb24")))
    return file.getvalue()


def patched(content, offset, value, size=4, order="little"):
    return content[:offset] + value.to_bytes(size, order) + content[offset + size :]


def likeness(samples, reference):
    """The correlation at the best lag, since some codecs add a delay that their container does not record."""
    size = 1 << (len(samples) + len(reference)).bit_length()
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(reference, size).conj())
    return products.max() / np.linalg.norm(samples) / np.linalg.norm(reference[: len(samples)])


# Each of these says how long it is, or shows where it was cut.
WRITERS = {
    **{
        f"wav {subtype}": lambda subtype=subtype: sndfile("WAV", subtype)
        for subtype in soundfile.available_subtypes("WAV")
        if subtype != "MPEG_LAYER_III"
    },
    "wav extensible": lambda: sndfile("WAVEX", "PCM_24", 44100),
    "wav big-endian": lambda: sndfile("WAV", endian="BIG"),
    "wav mp3": lambda: ffmpeg("wav", "libmp3lame"),
    "rf64": lambda: sndfile("RF64"),
    "w64": lambda: sndfile("W64"),
    "aiff": lambda: sndfile("AIFF"),
    "au": lambda: sndfile("AU"),
    "caf": lambda: sndfile("CAF"),
    "flac": lambda: sndfile("FLAC"),
    "flac 96 kHz": lambda: sndfile("FLAC", "PCM_24", 96000),
    "sphere": lambda: sndfile("NIST"),
    "sphere big-endian": lambda: sndfile("NIST", endian="BIG"),
    "sphere mu-law": lambda: sndfile("NIST", "ULAW"),
    "sphere a-law": lambda: sndfile("NIST", "ALAW"),
    "vorbis": lambda: sndfile("OGG"),
    "opus": lambda: sndfile("OGG", "OPUS"),
    "opus 48 kHz": lambda: ffmpeg("ogg", "libopus", 48000),
    "ogg flac": lambda: ffmpeg("ogg", "flac"),
    "mp3": lambda: sndfile("MP3"),
    "mp3 44.1 kHz": lambda: ffmpeg("mp3", "libmp3lame", 44100),
    "mp3 without a header": lambda: ffmpeg("mp3", "libmp3lame", write_xing="0"),
    "aac": lambda: ffmpeg("adts", "aac"),
    "m4a in fragments": lambda: ffmpeg("ipod", "aac", movflags="empty_moov", frag_duration="1000000"),
    "webm": lambda: ffmpeg("webm", "libopus", 48000),
    "mkv video": lambda: ffmpeg("matroska", "flac", video_seconds=8),
    "avi video": lambda: ffmpeg("avi", "pcm_s16le", video_seconds=5),
}
# Of these, a part cannot be read or cannot be told from the whole.
WHOLE_WRITERS = {
    "m4a": lambda: ffmpeg("ipod", "aac", 44100),
    "m4a lossless": lambda: ffmpeg("ipod", "alac"),
    "mp4 video": lambda: ffmpeg("mp4", "aac", video_seconds=8),
    "webm from a browser": lambda: ffmpeg("webm", "libopus", 48000, live="1"),
    "wma": lambda: ffmpeg("asf", "wmav2"),
    "transport stream": lambda: ffmpeg("mpegts", "aac"),
}
