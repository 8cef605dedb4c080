"""The public Python face. The package re-exports it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from earmark.audio.reading import Audio, Part, describe
from earmark.backend.cohort import TOP
from earmark.backend.face_calibration import FACE_SYSTEM, FaceSystem
from earmark.backend.speakers import Method
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.formats.clip import Clip
from earmark.formats.embeddings import read_embeddings
from earmark.formats.embeddings import write_embeddings as write_embeddings
from earmark.formats.gallery import UnknownPersonError as UnknownPersonError
from earmark.formats.inputs import find_clips
from earmark.formats.labels import read_enrolments
from earmark.formats.text import PathLike
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.model.folder import ModelData, write_model
from earmark.model.names import open_model
from earmark.tasks import gallery
from earmark.tasks import multi_speaker as multi
from earmark.tasks.closed_set import Identifier as Identifier
from earmark.tasks.closed_set import Ranking as Ranking
from earmark.tasks.diarize import Diarization as Diarization
from earmark.tasks.diarize import Settings, diarize_clips
from earmark.tasks.embed import Embedded, Embedder, Progress
from earmark.tasks.gallery import Enrolled as Enrolled
from earmark.tasks.gallery_model import model_source
from earmark.tasks.gallery_search import RUNNERS_UP
from earmark.tasks.gallery_search import Identity as Identity
from earmark.tasks.score import Enrolments, require_calibration, score_trials, trial_thresholds, with_cohort
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict, compare, two_parts

if TYPE_CHECKING:
    from earmark.formats.trials import Trials
    from earmark.tasks.adapt import Adaptation
    from earmark.tasks.audio_visual import AudioVisual
    from earmark.tasks.gallery_faces import FaceGallery


def load(
    model: PathLike | None = None, *, workers: int | None = None, float32: bool = False, cluster: str | None = None
) -> "Model":
    """Open a model by name, or from a folder or a file. The default is `EARMARK_MODEL`, or else `campplus`.

    It uses `workers` cores, by default all. `float32` turns off the 8-bit arithmetic.
    With `cluster`, the address of a Dask scheduler, batches of files go to its workers.
    """
    return Model(open_model(model), workers=workers, float32=float32, source=model_source(model), cluster=cluster)


@dataclass(frozen=True, eq=False)
class Scored:
    """The outcome of N trials. A trial with a clip that failed scores 0 and is rejected."""

    trials: "Trials"
    scores: np.ndarray  # (N,) LLRs, if the model is calibrated.
    accepted: np.ndarray | None  # (N,) bool, if `false_accepts` was given.
    failures: dict[str, EarmarkError]  # By clip.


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
        sides = list(zip((a, b), two_parts(channel, start, end), strict=True))
        clips = [Clip(describe(side), side, part) for side, part in sides if not isinstance(side, Voiceprint)]
        if len(clips) == 2 and a is b and hasattr(a, "read"):
            raise AudioError(f"{clips[0].id}: one file object cannot be read as both sides. Open the file twice.")
        if multi_speaker:
            if isinstance(b, Voiceprint):
                raise EarmarkError("A voiceprint cannot be split into speakers. Give the recording itself.")
            own = [e.embed_all(clips[:1], vad=vad)[0] for e in self.embedders] if clips[1:] else None
            judge = partial(compare, self.data, self._stored(a) if isinstance(a, Voiceprint) else own or ())
            return multi.verify_among(self.data, multi.voices_of(self.embedders, clips[-1]), judge, false_accepts)
        made = zip(*(embedder.embed_all(clips, vad=vad) for embedder in self.embedders), strict=True) if clips else None
        enrol, test = (
            self._stored(side) if isinstance(side, Voiceprint) else next(made or iter(())) for side in (a, b)
        )
        return compare(self.data, enrol, test, false_accepts)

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
        return self._only_embedder().embed_all([Clip(describe(audio), audio, Part(channel, start, end))], vad=vad)[0]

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
        part = Part(channel, start, end)
        clips = [within(clip, part) for clip in find_clips(inputs, root=root, allow_commands=allow_commands)]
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
    ) -> Scored:
        """Score a trial list from `embeddings`, or else from its files, which are each embedded once.

        Paths start from `root`, or else from the list's folder. `enrolments` gives models several clips.
        `cohort` adds score normalisation against each side's `top` closest voiceprints.
        With `multi_speaker`, a test may hold several people.
        """
        from earmark.formats.trials import Trials, read_trials
        from earmark.tasks.trial_clips import by_channel, clip_ids, find_trial_clips

        if false_accepts is not None:
            if self.data.calibration is None or cohort is not None:
                raise ModelError(
                    f"{self.data.name}: has no calibration for these scores, so it cannot decide. "
                    "Leave out --false-accepts, or fit one with `earmark calibrate`."
                )
            check_share(false_accepts)
        folder = Path(root or ("" if isinstance(trials, Trials) else Path(trials).parent))
        listed = keyed = trials if isinstance(trials, Trials) else read_trials(trials)
        models = read_enrolments(enrolments) if isinstance(enrolments, str | os.PathLike) else enrolments
        impostors = None if cohort is None else _voiceprints(cohort)
        given = [embeddings] if isinstance(embeddings, str | os.PathLike | Voiceprints) else embeddings
        failures: dict[str, EarmarkError] = {}
        if given and multi_speaker:
            raise EarmarkError("Stored voiceprints cannot be split into speakers. Leave out --embeddings.")
        if sets := [_voiceprints(each) for each in given]:
            stored = set().union(*(each.ids for each in sets))
            for name in clip_ids(listed, models):
                if name not in stored:
                    failures[name] = EarmarkError(f"{name}: has no embedding. Embed it, under exactly that id.")
        else:
            keyed, sides = by_channel(listed)
            clips = find_trial_clips(clip_ids(keyed, models), sides, folder, Part(channel, start, end))
            wanted = set(clip_ids(replace(keyed, test_ids=[]) if multi_speaker else keyed, models))
            for embedder in self.embedders:
                embedded = embedder.embed_clips([c for c in clips if c.id in wanted], vad=vad, progress=progress)
                sets.append(embedded.voiceprints)
                failures |= embedded.failures
            if multi_speaker:
                data = self.data if impostors is None else with_cohort(self.data, impostors, top)
                tests = find_trial_clips(keyed.test_ids, sides, folder, Part(channel, start, end))
                found = dict(zip(keyed.test_ids, multi.voices_in(self.embedders, tests, progress), strict=True))
                failures |= {name: each for name, each in found.items() if isinstance(each, AudioError)}
                voices = {name: each for name, each in found.items() if not isinstance(each, AudioError)}
                results = multi.score_among(data, keyed, sets, voices, enrolments=models, false_accepts=false_accepts)
                return Scored(listed, *results, failures)
        scores, scored = score_trials(self.data, keyed, sets, enrolments=models, cohort=impostors, top=top)
        if false_accepts is None:
            return Scored(listed, scores, None, failures)
        thresholds = trial_thresholds(self.data, keyed, sets, false_accepts, enrolments=models)
        return Scored(listed, scores, scored & (scores >= thresholds), failures)

    def diarize(
        self,
        audio: Audio,
        *,
        speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        method: Method = "vbx",
        gallery: "Gallery | PathLike | None" = None,
        false_accepts: float = FALSE_ACCEPTS,
        voices: bool = False,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> Diarization:
        """Find who spoke when. `gallery` names known people. `voices` gives each speaker a `voice` to enrol."""
        if gallery is not None and not (isinstance(gallery, Gallery) and gallery.model is self):
            gallery = Gallery(gallery.path if isinstance(gallery, Gallery) else gallery, self)
        (result,) = diarize_clips(
            self,
            [Clip(describe(audio), audio, Part(channel, start, end))],
            Settings(speakers, min_speakers, max_speakers, method),
            search=None if gallery is None else gallery.search(),
            false_accepts=false_accepts,
            voices=voices,
        )
        if isinstance(result, AudioError):
            raise result
        return result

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

        clips = [within(clip, Part(channel)) for clip in find_clips(inputs, root=root, allow_commands=allow_commands)]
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
        write_model(path, self.data, complete=True)

    def _only_embedder(self) -> Embedder:
        self._require_one_system()
        return self.embedders[0]

    def _stored(self, voiceprint: Voiceprint) -> tuple[Voiceprint, ...]:
        self._require_one_system()
        return (voiceprint,)

    def _require_one_system(self) -> None:
        if len(self.data.systems) > 1:
            raise ModelError(f"{self.data.name}: fuses several systems, and a voiceprint is of one. Give it audio.")


class Gallery(gallery.Gallery):
    """Known people, kept in one file that the first enrolment makes. Threads and programs may share one.

    It uses the model that it remembers, unless `model` gives a name, a path or a loaded model.
    """

    def __init__(
        self,
        path: PathLike,
        model: Model | PathLike | None = None,
        *,
        workers: int | None = None,
        float32: bool = False,
        cluster: str | None = None,
    ) -> None:
        super().__init__(path, model, partial(load, workers=workers, float32=float32, cluster=cluster))

    def with_faces(self, face_model: PathLike | None = None, *, system: FaceSystem = FACE_SYSTEM) -> "FaceGallery":
        """Enrol, verify and identify by voice and face. By default it uses the face model that it remembers."""
        from earmark.tasks.gallery_faces import FaceGallery, remembered_face_model

        model = cast(Model, self.model)
        return FaceGallery(self, model.with_faces(face_model or remembered_face_model(self.path), system=system))

    def verify_among(
        self,
        name: str,
        audio: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> Verdict:
        """Say whether this person is among those who speak in a recording."""
        voices = multi.voices_of(self.model.embedders, Clip(describe(audio), audio, Part(channel, start, end)))
        return multi.verify_among(
            self.model.data, voices, lambda voice, share: self.verify(name, voice, false_accepts=share), false_accepts
        )

    def identify_among(
        self,
        audio: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> Identity:
        """Name the known person who is likeliest to be among those who speak in a recording."""
        require_calibration(self.model.data)
        search = self.checked_search(false_accepts, runners_up)
        voices = multi.voices_of(self.model.embedders, Clip(describe(audio), audio, Part(channel, start, end)))
        return multi.identify_among(search, voices, false_accepts, runners_up)


def within(clip: Clip, part: Part) -> Clip:
    """Apply `part` to a clip, unless its list already chose a channel or a span."""
    span = clip.part if clip.part.start or clip.part.end else part
    return replace(clip, part=Part(clip.part.channel or part.channel, span.start, span.end))


def _voiceprints(source: PathLike | Voiceprints) -> Voiceprints:
    return source if isinstance(source, Voiceprints) else read_embeddings(source)
