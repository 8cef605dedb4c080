"""Verify by voice and face together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from earmark.audio.reading import Audio, Part, describe
from earmark.backend.face_calibration import FaceCalibration, fused_thresholds
from earmark.backend.thresholds import check_share
from earmark.backend.tracking import Track
from earmark.errors import AudioError, ModelError
from earmark.formats.boxes import Box
from earmark.formats.clip import Clip
from earmark.formats.paths import PathLike
from earmark.model.faces import face_calibration
from earmark.model.folder import ModelData
from earmark.tasks.clips import clip_of, usable
from earmark.tasks.faces import Watcher, best_cosines
from earmark.tasks.gallery_model import Loaded
from earmark.tasks.multi_speaker import verify_among
from earmark.tasks.observe import Observed, observe
from earmark.tasks.score import Enrolments, require_calibration
from earmark.tasks.shards import Progress
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict, compare, two_parts

if TYPE_CHECKING:
    from earmark.formats.trials import Trials
    from earmark.tasks.audio_visual_trials import AvScored

Boxes = Mapping[str, Sequence[Box]]  # By clip.


@dataclass(frozen=True)
class AvVerdict(Verdict):
    """`llr` fuses the voice's and the face's. It is None if faces were compared by an engine with no calibration."""

    voice_llr: float | None = None  # None unless both sides have speech.
    face_llr: float | None = None  # None unless both have a face.
    face_cosine: float | None = None
    missing: tuple[str, ...] = ()  # What each side lacks, in words.

    def as_json(self) -> dict[str, object]:
        own = {key: getattr(self, key) for key in ("voice_llr", "face_llr", "face_cosine", "missing")}
        return super().as_json() | own


class AudioVisual:
    """A model with a face engine beside it, from `Model.with_faces`. Threads may share one.

    A recording is a video, a photograph or plain audio. Two are compared on what both of them have.
    """

    def __init__(self, model: Loaded, watcher: Watcher) -> None:
        self.model, self.watcher = model, watcher

    @cached_property
    def calibration(self) -> FaceCalibration | None:
        return face_calibration(self.model.data, self.watcher.spec.id, self.watcher.system)

    def require_calibration(self) -> FaceCalibration:
        require_calibration(self.model.data)
        if self.calibration is None:
            raise ModelError(
                f"{self.watcher.spec.source}: has no calibration for --face-system {self.watcher.system}, so faces "
                "give no LLR. Fit one with `earmark faces calibrate`, and pass its --model."
            )
        return self.calibration

    def check(self, false_accepts: float) -> None:
        """Refuse before the work what cannot lead to a decision."""
        require_calibration(self.model.data)
        check_share(false_accepts)

    def people(self, video: Audio, *, start: float = 0.0, end: float | None = None) -> list[Track]:
        """A cluster for each face in a video or a photograph, the most prominent first."""
        return self.watcher.people(clip_of(video, None, start, end))

    def verify(
        self,
        a: Audio,
        b: Audio,
        *,
        boxes: Sequence[Box] = (),
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | tuple[int | None, int | None] | None = None,
        start: float | tuple[float, float] = 0.0,
        end: float | tuple[float | None, float | None] | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> AvVerdict:
        """Say whether the person of `a` is in `b`, which may show others too. `boxes` marks their face in `a`."""
        self.check(false_accepts)
        names = describe(a), describe(b)
        if names[0] == names[1]:  # Boxes and messages go by name, and one file or two file objects share theirs.
            names = f"{names[0]} (A)", f"{names[1]} (B)"
        clips = [Clip(*side) for side in zip(names, (a, b), two_parts(channel, start, end), strict=True)]
        several = [False, multi_speaker]
        enrol, test = map(usable, observe(self.model, self.watcher, clips, several, {clips[0].id: boxes}, vad))
        voice, data = None, self.model.data
        if enrol.voices and test.voices and multi_speaker:
            voice = verify_among(data, test.voices, lambda v, s: compare(data, enrol.voices[0], v, s), false_accepts)
        elif enrol.voices and test.voices:
            voice = compare(data, enrol.voices[0], test.voices[0], false_accepts)
        missing = enrol.missing(enrolling=True)
        return self.verdict(voice, enrol.faces.subject, enrol.speech_seconds, missing, test, false_accepts)

    def verdict(
        self,
        voice: Verdict | None,
        face: np.ndarray | None,
        speech_seconds: float,
        missing: Sequence[str],
        test: Observed,
        false_accepts: float,
    ) -> AvVerdict:
        """Add the enrolled `face` to the verdict on the voices. `missing` is what the enrolled side lacks."""
        missing = (*missing, *test.missing())
        seconds = (speech_seconds, test.speech_seconds) if voice is None else voice.speech_seconds
        if face is None or not test.faces.candidates:
            if voice is None:
                raise AudioError(f"{'; '.join(missing)}. Give two recordings that both have speech, or both a face.")
            return AvVerdict(voice.llr, voice.same, voice.threshold, seconds, voice.score, voice.llr, missing=missing)
        cosine, voice_llr = best_cosines(face[None], test.faces), None if voice is None else voice.llr
        score = cosine.item() if voice is None else voice.score
        if self.calibration is None:
            return AvVerdict(None, None, None, seconds, score, voice_llr, None, cosine.item(), missing)
        face_llr = self.calibration.apply(cosine, len(test.faces.candidates))
        llr = self.calibration.fuse(np.array([voice_llr], float), face_llr).item()
        usual = np.nan if voice is None or voice.threshold is None else voice.threshold
        least = fused_thresholds(usual, face_llr, false_accepts).item()
        return AvVerdict(llr, llr >= least, least, seconds, score, voice_llr, face_llr.item(), cosine.item(), missing)

    def score(
        self,
        trials: "PathLike | Trials",
        *,
        root: PathLike | None = None,
        enrolments: PathLike | Enrolments | None = None,
        boxes: PathLike | Boxes | None = None,
        false_accepts: float | None = None,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> "AvScored":
        """Like `Model.score`, with each trial's `voice` and `face` LLR too. `boxes` marks the faces to enrol."""
        from earmark.tasks.audio_visual_trials import gather
        from earmark.tasks.trial_clips import TrialList

        calibration = self.require_calibration()
        if false_accepts is not None:
            check_share(false_accepts)
        evidence = gather(
            self.model,
            self.watcher,
            TrialList(trials, root, enrolments, Part(channel, start, end)),
            boxes=boxes,
            vad=vad,
            multi_speaker=multi_speaker,
            false_accepts=false_accepts,
            progress=progress,
        )
        return evidence.fused(calibration, false_accepts)

    def calibrate(
        self,
        trials: "PathLike | Trials",
        *,
        root: PathLike | None = None,
        enrolments: PathLike | Enrolments | None = None,
        boxes: PathLike | Boxes | None = None,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> ModelData:
        """The model with a face calibration and a fusion that are fitted to labelled trials."""
        from earmark.tasks.audio_visual_trials import gather
        from earmark.tasks.trial_clips import TrialList

        require_calibration(self.model.data)
        listed = TrialList(trials, root, enrolments, labelled=True)
        evidence = gather(self.model, self.watcher, listed, boxes=boxes, multi_speaker=multi_speaker, progress=progress)
        return evidence.calibrated(self.model.data, self.watcher)
