"""Encode audio for a web page."""

import io
from collections.abc import Iterable

import numpy as np
import soundfile

RATE = 16000


def encode_mp3(blocks: Iterable[np.ndarray]) -> bytes:
    """Take mono samples at `RATE`. Every browser plays MP3, and seeks exactly in one of constant rate."""
    encoded = io.BytesIO()
    with soundfile.SoundFile(
        encoded, "w", RATE, 1, format="MP3", bitrate_mode="CONSTANT", compression_level=0.84
    ) as file:
        for block in blocks:
            file.write(block / max(1, np.abs(block).max(initial=0)))
    return encoded.getvalue()
