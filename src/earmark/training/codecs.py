"""Send audio through a lossy codec and back, with its length and timing kept."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile
import soxr

PEAK = 0.7  # Codecs work on 16-bit integers. This fills their range and leaves room for overshoot.
OPTIONS = {"libopus": {"compression_level": "0"}, "libmp3lame": {"compression_level": "9"}}  # The quickest searches.


@dataclass(frozen=True)
class Codec:
    name: str  # A libsndfile subtype (upper case) or an FFmpeg encoder (lower case).
    rate: int
    bit_rate: int = 0


TELEPHONE_CODECS = {
    "gsm": Codec("GSM610", 8000),
    "mulaw": Codec("ULAW", 8000),
    "alaw": Codec("ALAW", 8000),
    "g726": Codec("g726", 8000, 32000),
    "opus-narrow": Codec("libopus", 8000, 8000),
}
WIDEBAND_CODECS = {
    "g722": Codec("g722", 16000, 64000),
    "opus": Codec("libopus", 16000, 16000),
    "mp3": Codec("libmp3lame", 16000, 24000),
}
CODECS = TELEPHONE_CODECS | WIDEBAND_CODECS


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def transcode(samples: np.ndarray, rate: int, name: str) -> np.ndarray:
    """Encode and decode float32 `samples` with one of `CODECS`. The rate, length and level stay as they were."""
    return _round_trip(samples, rate, CODECS[name])[_delay(rate, CODECS[name]) :][: len(samples)]


@cache
def _delay(rate: int, codec: Codec) -> int:
    """Measured on a probe, since how much of its delay a decoder removes depends on the version of FFmpeg."""
    probe = np.random.default_rng(0).standard_normal(rate // 2, dtype=np.float32)
    return int(np.correlate(_round_trip(probe, rate, codec), probe, "valid").argmax())


def _round_trip(samples: np.ndarray, rate: int, codec: Codec) -> np.ndarray:
    gain = PEAK / max(float(np.abs(samples).max(initial=0)), 1e-9)
    padded = np.pad(samples * gain, (0, rate // 5))  # The tail flushes the codec's delay and its last block.
    pcm = (resample(padded, rate, codec.rate).clip(-1, 1) * 32767).astype(np.int16)
    decoded, decoded_rate = (_through_libsndfile if codec.name.isupper() else _through_ffmpeg)(pcm, codec)
    return resample(decoded, decoded_rate, rate) / np.float32(gain)


def _through_libsndfile(pcm: np.ndarray, codec: Codec) -> tuple[np.ndarray, int]:
    file = io.BytesIO()
    soundfile.write(file, pcm, codec.rate, codec.name, format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")


def _through_ffmpeg(pcm: np.ndarray, codec: Codec) -> tuple[np.ndarray, int]:
    import av

    encoder = av.CodecContext.create(codec.name, "w")
    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    for context in (encoder, decoder):
        context.sample_rate, context.layout, context.bit_rate = codec.rate, "mono", codec.bit_rate
    encoder.format, encoder.options = (encoder.codec.audio_formats or [])[0], dict(OPTIONS.get(codec.name, {}))
    decoder.options = {"bits_per_coded_sample": str(codec.bit_rate // codec.rate)} if codec.name == "g726" else {}
    frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
    frame.sample_rate = codec.rate
    frames = [out for packet in encoder.encode(frame) + encoder.encode(None) for out in decoder.decode(packet)]
    decoded = np.concatenate([out.to_ndarray()[0] for out in frames])
    return decoded.astype(np.float32) / (32768 if decoded.dtype == np.int16 else 1), frames[0].sample_rate
