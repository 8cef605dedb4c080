"""The samples of a recording's speech, for networks that take no filter bank."""

from collections.abc import Iterator

import numpy as np

from earmark.audio.reading import read_blocks
from earmark.extractors.vad import SETTINGS
from earmark.formats.clip import Clip
from earmark.frontend.level import USUAL_LEVEL, level
from earmark.frontend.windows import RATE
from earmark.tasks.speech import (
    FRAME_RATE,
    LEAST_FRAMES,
    SILENT,
    SPAN_SECONDS,
    analyse_span,
    regroup,
    too_little_speech,
)

HOP = RATE // FRAME_RATE
PIECE = 10 * RATE


def spoken(clip: Clip, *, vad: bool = True) -> Iterator[np.ndarray]:
    """Yield the speech at the usual level and without its pauses, in pieces of under 20 s, so memory stays flat."""
    count, least = 0, LEAST_FRAMES * HOP
    with clip.open() as audio:
        spans = regroup(read_blocks(audio, RATE, clip.part), SPAN_SECONDS * RATE, SPAN_SECONDS * RATE)
        for piece in regroup((_speech(span, vad) for span in spans), PIECE, PIECE):
            if (count := count + len(piece)) >= least:
                yield piece
        if count < least:
            raise too_little_speech(audio, count / RATE, "a closed-set model", vad)


def _speech(samples: np.ndarray, vad: bool) -> np.ndarray:
    if (loudness := level(samples, RATE)) <= SILENT:
        return samples[:0]
    if vad:
        speech = analyse_span(samples, RATE, SETTINGS).speech
        samples = samples[HOP : HOP + len(speech) * HOP].reshape(-1, HOP)[speech].ravel()  # Each frame's middle.
    return (samples - samples.sum() / max(len(samples), 1)) * np.float32(USUAL_LEVEL / loudness)
