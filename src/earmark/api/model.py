"""`earmark.load` and the model that it gives. Each method imports its own task, which keeps every start short."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.audio.reading import Audio, Part, describe
from earmark.backend.cohort import TOP
from earmark.backend.face_calibration import FACE_SYSTEM, FaceSystem
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.formats.clip import Clip
from earmark.formats.paths import PathLike
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.model.folder import ModelData, write_model
from earmark.model.names import model_source, open_model, user_path
from earmark.tasks.clips import clip_of, clips_in, usable
from earmark.tasks.embed import Embedded, Embedder, Progress
from earmark.tasks.score import Enrolments
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict, compare, two_parts

if TYPE_CHECKING:
    from earmark.api.gallery import Gallery
    from earmark.backend.speakers import Method
    from earmark.formats.trials import Trials
    from earmark.tasks.adapt import Adaptation
    from earmark.tasks.audio_visual import AudioVisual
    from earmark.tasks.diarize import Diarization
    from earmark.tasks.score_list import Scored


def load(
    model: PathLike | None = None, *, workers: int | None = None, float32: bool = False, cluster: str | None = None
) -> "Model":
    """Open a model by name, or from a folder or a file. The default is `EARMARK_MODEL`, or else `campplus`.

    It uses `workers` cores, by default all. `float32` turns off the 8-bit arithmetic.
    With `cluster`, the address of a Dask scheduler, batches of files go to its workers.
    """
    return Model(open_model(model), workers=workers, float32=float32, source=model_source(model), cluster=cluster)


class Model:
    """Embeds and compares recordings. Threads may share one.

    A recording is a path, a file object or `(samples, rate)`. `channel` counts from 1; `start` and `end` are seconds.
    With `vad=False`, whole recordings are embedded instead of only their speech.
    """

    def __init__(
        self,
        data: ModelData,
        *,
        workers: int | None = None,
        float32: bool = False,
        source: str = "",
        cluster: str | None = None,
    ) -> None:
        self.data, self.source = data, source  # A gallery remembers `source`, the name or path that it was loaded from.
        self._workers, self._float32, self._cluster = workers, float32, cluster

    def __repr__(self) -> str:
        return f"<earmark.Model {self.data.name}>"

    @cached_property
    def embedders(self) -> list[Embedder]:
        """One for each system."""
        specs = [system.extractor for system in self.data.systems if system.extractor]
        if len(specs) < len(self.data.systems):
            raise ModelError(f"{self.data.name}: has no extractor, so it scores only stored --embeddings, not audio.")
        return [Embedder(spec, workers=self._workers, float32=self._float32, cluster=self._cluster) for spec in specs]

    def verify(
        self,
        a: Audio | Voiceprint,
        b: Audio | Voiceprint,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | tuple[int | None, int | None] | None = None,
        start: float | tuple[float, float] = 0.0,
        end: float | tuple[float | None, float | None] | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> Verdict:
        """Say whether `a` and `b` are one speaker or, with `multi_speaker`, whether `a` is among the people in `b`.

        `channel`, `start` and `end` are for both, or a pair for each.
        """
        check_share(false_accepts)
        if multi_speaker and isinstance(b, Voiceprint):
            raise EarmarkError("A voiceprint cannot be split into speakers. Give the recording itself.")
        sides = list(zip((a, b), two_parts(channel, start, end), strict=True))
        clips = [Clip(describe(side), side, part) for side, part in sides if not isinstance(side, Voiceprint)]
        if len(clips) == 2 and a is b and hasattr(a, "read"):
            raise AudioError(f"{clips[0].id}: one file object cannot be read as both sides. Open the file twice.")
        if not multi_speaker:
            enrol, test = self._voices([a, b], clips, vad)
            return compare(self.data, enrol, test, false_accepts)
        from earmark.tasks.multi_speaker import verify_among, voices_of

        judge = partial(compare, self.data, self._voices([a], clips[:-1], vad)[0])
        return verify_among(self.data, voices_of(self.embedders, clips[-1]), judge, false_accepts)

    def embed(
        self,
        audio: Audio,
        *,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
    ) -> Voiceprint:
        """Make the voiceprint of one recording."""
        return self._only_embedder().embed_all([clip_of(audio, channel, start, end)], vad=vad)[0]

    def embed_files(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        root: PathLike | None = None,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        allow_commands: bool = False,
        progress: Progress | None = None,
        shards: PathLike | None = None,
    ) -> Embedded:
        """Embed files, folders, lists and Kaldi data directories. The result has `voiceprints` and `failures`.

        A large job keeps what it has done in the folder `shards`, and resumes from there.
        """
        clips = clips_in(inputs, Part(channel, start, end), root, allow_commands)
        folder = None if shards is None else Path(shards)
        return self._only_embedder().embed_clips(clips, vad=vad, progress=progress, shards=folder)

    def score(
        self,
        trials: "PathLike | Trials",
        *,
        root: PathLike | None = None,
        embeddings: Sequence[PathLike | Voiceprints] | PathLike | Voiceprints = (),
        enrolments: PathLike | Enrolments | None = None,
        cohort: PathLike | Voiceprints | None = None,
        top: int | None = TOP,
        false_accepts: float | None = None,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> "Scored":
        """Score a trial list from `embeddings`, or else from its files, which are each embedded once.

        Paths start from `root`, or else from the list's folder. `enrolments` gives models several clips.
        `cohort` adds score normalisation against each side's `top` closest voiceprints.
        With `multi_speaker`, a test may hold several people.
        """
        from earmark.tasks.score_list import Scoring
        from earmark.tasks.trial_clips import TrialList

        if false_accepts is not None:
            if self.data.calibration is None or cohort is not None:
                raise ModelError(
                    f"{self.data.name}: has no calibration for these scores, so it cannot decide. "
                    "Leave out --false-accepts, or fit one with `earmark calibrate`."
                )
            check_share(false_accepts)
        given = [embeddings] if isinstance(embeddings, str | os.PathLike | Voiceprints) else embeddings
        if given and multi_speaker:
            raise EarmarkError("Stored voiceprints cannot be split into speakers. Leave out --embeddings.")
        if given and (channel or start or end):
            raise EarmarkError(
                "Stored voiceprints cannot be cut. Give --channel, --start and --end to `earmark embed`."
            )
        listed = TrialList(trials, root, enrolments, Part(channel, start, end))
        scoring = Scoring(self.data, listed, None if cohort is None else _voiceprints(cohort), top, false_accepts)
        if given:
            return scoring.of_stored([_voiceprints(each) for each in given])
        return (scoring.among_speakers if multi_speaker else scoring.of_recordings)(self.embedders, vad, progress)

    def diarize(
        self,
        audio: Audio,
        *,
        speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        method: "Method" = "vbx",
        gallery: "Gallery | PathLike | None" = None,
        false_accepts: float = FALSE_ACCEPTS,
        voices: bool = False,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> "Diarization":
        """Find who spoke when. `gallery` names known people. `voices` gives each speaker a `voice` to enrol."""
        from earmark.api.gallery import Gallery
        from earmark.tasks.diarize import Settings, diarize_clips

        if gallery is not None and not (isinstance(gallery, Gallery) and gallery.model is self):
            gallery = Gallery(gallery.path if isinstance(gallery, Gallery) else gallery, self)
        (result,) = diarize_clips(
            self,
            [clip_of(audio, channel, start, end)],
            Settings(speakers, min_speakers, max_speakers, method),
            search=None if gallery is None else gallery.search(),
            false_accepts=false_accepts,
            voices=voices,
        )
        return usable(result)

    def adapt(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        labels: bool = True,
        root: PathLike | None = None,
        channel: int | None = None,
        allow_commands: bool = False,
        progress: Progress | None = None,
    ) -> "tuple[Model, Adaptation]":
        """Fit the back end and calibration to these recordings. Returns the new model, and what it should gain.

        Speaker labels are used where all clips have them, unless `labels` is false.
        """
        from earmark.tasks.adapt import adapt, some_of

        clips = clips_in(inputs, Part(channel), root, allow_commands)
        clips = some_of(clips if labels else [replace(clip, speaker=None) for clip in clips])
        adaptation = adapt(self.data, clips, self._only_embedder().embed_clips(clips, progress=progress))
        return Model(adaptation.model, workers=self._workers, float32=self._float32), adaptation

    def with_faces(self, face_model: PathLike | None = None, *, system: FaceSystem = FACE_SYSTEM) -> "AudioVisual":
        """Verify and score videos and photographs by voice and face.

        `face_model` is `dlib` or a folder. The default is `EARMARK_FACE_MODEL`, or else `dlib`, which is downloaded.
        """
        from earmark.model.faces import open_face_model
        from earmark.tasks.audio_visual import AudioVisual
        from earmark.tasks.faces import Watcher

        return AudioVisual(self, Watcher(open_face_model(face_model), system, self._workers, self._cluster))

    def save(self, path: PathLike) -> None:
        """Write a new model folder that needs no download."""
        write_model(user_path(path), self.data, complete=True)

    def _only_embedder(self) -> Embedder:
        self._require_one_system()
        return self.embedders[0]

    def _voices(self, sides: Sequence[object], clips: Sequence[Clip], vad: bool) -> list[tuple[Voiceprint, ...]]:
        """Each side's voiceprint for each system. `clips` has the sides that are recordings."""
        if len(clips) < len(sides):
            self._require_one_system()
        made = zip(*(each.embed_all(clips, vad=vad) for each in (self.embedders if clips else ())), strict=True)
        return [(side,) if isinstance(side, Voiceprint) else next(made) for side in sides]

    def _require_one_system(self) -> None:
        if len(self.data.systems) > 1:
            raise ModelError(f"{self.data.name}: fuses several systems, and a voiceprint is of one. Give it audio.")


def _voiceprints(source: PathLike | Voiceprints) -> Voiceprints:
    from earmark.formats.embeddings import read_embeddings

    return source if isinstance(source, Voiceprints) else read_embeddings(source)
