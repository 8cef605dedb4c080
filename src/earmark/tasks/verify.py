"""Compare two recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.reading import Part
from earmark.backend.cosine import Cosine
from earmark.errors import ModelError
from earmark.formats.voiceprint import Voiceprint, Voiceprints, same_extractor
from earmark.model.folder import ModelData
from earmark.tasks.score import check_match, clip_measures

FALSE_ACCEPTS = 0.01


@dataclass(frozen=True)
class Verdict:
    """How two recordings compare. A model without a calibration gives only `score`."""

    llr: float | None  # The natural log of how much likelier the pair is from one speaker than from two.
    same: bool | None  # Whether `llr` reaches `threshold`.
    threshold: float | None
    speech_seconds: tuple[float, float]
    score: float  # Of the first system, before calibration.

    def __bool__(self) -> bool:
        """`if model.verify(a, b):` must not let everybody in."""
        if self.same is None:
            raise ModelError("This model has no calibration, so it cannot decide. Fit one with `earmark calibrate`.")
        return self.same

    def as_json(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("llr", "same", "threshold", "speech_seconds")}


def compare(
    model: ModelData, enrol: Sequence[Voiceprint], test: Sequence[Voiceprint], false_accepts: float = FALSE_ACCEPTS
) -> Verdict:
    """Each side has one voiceprint for each of the model's systems."""
    scores = []
    for system, a, b in zip(model.systems, enrol, test, strict=True):
        same_extractor(a.extractor, b.extractor)
        for side in (a, b):
            check_match(model, system, one := Voiceprints.stack(["the voiceprint"], [side]))
            one.check()
        pair = system.backend.enrol(a.vector[None]), system.backend.test(b.vector[None])
        scores.append(float(system.backend.pairs(*pair, np.zeros(1, int), np.zeros(1, int))[0]))
    seconds = enrol[0].speech_seconds, test[0].speech_seconds
    if model.calibration is None:
        return Verdict(None, None, None, seconds, scores[0])
    measures = clip_measures(enrol[0]), clip_measures(test[0])
    llr = model.calibration.apply(np.array([scores]), *measures).item()
    threshold = model.calibration.trial_thresholds(false_accepts, *measures).item()
    return Verdict(llr, llr >= threshold, threshold, seconds, scores[0])


def two_parts(
    channel: int | tuple[int | None, int | None] | None,
    start: float | tuple[float, float],
    end: float | tuple[float | None, float | None] | None,
) -> list[Part]:
    """The part of each of two recordings. A value is for both, or a pair for each."""
    channels = channel if isinstance(channel, tuple) else (channel, channel)
    starts = start if isinstance(start, tuple) else (start, start)
    ends = end if isinstance(end, tuple) else (end, end)
    return [Part(*values) for values in zip(channels, starts, ends, strict=True)]


def score_name(model: ModelData) -> str:
    """What to call the model's scores, so that nobody takes a raw one for an LLR."""
    if model.calibration:
        return "llr"
    backend = model.systems[0].backend
    return "cosine" if isinstance(backend.scorer, Cosine) and backend.cohort is None else "score"
