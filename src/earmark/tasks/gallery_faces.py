"""A gallery's faces, beside its voices."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from earmark.audio.reading import Audio, Part, describe
from earmark.backend.arrays import group_sums, spans, unit_length
from earmark.backend.face_calibration import fused_thresholds
from earmark.errors import AudioError, EarmarkError, FormatError, warn
from earmark.formats.boxes import Box, boxes_for
from earmark.formats.clip import Clip
from earmark.formats.gallery import FACE, MODEL_FACTS, VOICE, Entry, reading, writing
from earmark.formats.gallery_names import person_name
from earmark.formats.text import PathLike, exists
from earmark.formats.voiceprint import Voiceprint
from earmark.tasks.audio_visual import AudioVisual, AvVerdict
from earmark.tasks.faces import NO_FACE, best_cosines, mean_face
from earmark.tasks.gallery import BATCH, Enrolled, Gallery, label_of
from earmark.tasks.gallery_search import RUNNERS_UP, Candidate, Identity, Search, Voice
from earmark.tasks.multi_speaker import identify_among, recording_llrs, verify_among
from earmark.tasks.observe import Observed, observe, observe_one
from earmark.tasks.shards import Progress, counting_on
from earmark.tasks.verify import FALSE_ACCEPTS, Verdict


@dataclass(frozen=True)
class AvIdentity(Identity):
    """`llr` fuses the closest person's voice and face LLRs. Each is None unless both sides have that."""

    voice_llr: float | None = None
    face_llr: float | None = None
    missing: tuple[str, ...] = ()  # What the recording lacks, in words.


@dataclass(frozen=True, eq=False)
class _People:
    """Everybody at one revision of the file: those with a voice, in the order of `voices`, and then the others."""

    revision: str
    voices: Search
    names: list[str]
    places: np.ndarray  # (F,) In `names`, of those who have a face.
    faces: np.ndarray  # (F, D)


def remembered_face_model(path: Path) -> str | None:
    """The folder that a gallery's faces were made with, if it is still there. Otherwise the default applies."""
    with reading(path, missing_ok=True) as tables:
        source = Path(tables.fact(MODEL_FACTS[FACE])) if tables.extractors(FACE) else Path()
    return str(source) if source.is_absolute() and exists(source) else None


class FaceGallery:
    """A gallery that uses faces too, from `Gallery.with_faces`. Threads may share one."""

    def __init__(self, gallery: Gallery, judge: AudioVisual) -> None:
        self.gallery, self.judge, self._engine = gallery, judge, judge.watcher.spec.id
        self._people: _People | None = None
        with reading(gallery.path, missing_ok=True) as tables:
            tables.check_extractors([self._engine], FACE)

    def enroll(
        self,
        name: str,
        *recordings: Audio,
        boxes: Sequence[Box] = (),
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
    ) -> Enrolled:
        """Add videos, photographs and audio to a person. `boxes` marks their face in a single recording."""
        if not recordings or (boxes and recordings[1:]):
            raise EarmarkError(f"Give one or more recordings of {person_name(name)}, and with boxes just one.")
        clips = [Clip(describe(each), each, Part(channel, start, end), person_name(name)) for each in recordings]
        return self.enroll_clips(clips, boxes={clips[0].id: boxes}, vad=vad).unless_all_failed(len(clips))

    def enroll_clips(
        self,
        clips: Sequence[Clip],
        *,
        boxes: PathLike | Mapping[str, Sequence[Box]] | None = None,
        vad: bool = True,
        progress: Progress | None = None,
    ) -> Enrolled:
        """Add each clip's voice and face to its `speaker`, and go on past bad ones."""
        result, marked = Enrolled(), boxes_for([clip.id for clip in clips], boxes)
        for batch in self._observed(clips, False, marked, vad, progress):
            voices: list[tuple[str, str, Voice | AudioError]] = []
            faces = []
            for clip, seen in batch:
                try:
                    name, seen = label_of(clip.id, clip.speaker), observe_one(seen)
                    if (face := seen.faces.subject) is None and not seen.voices:
                        raise AudioError(f"{seen.faces.name}: has {seen.faces.why_no_subject}. Give one of them.")
                except (AudioError, FormatError) as error:
                    result.failures.append(error)
                    continue
                for note in seen.surprises(enrolling=True):
                    warn(f"{note}, so only its {FACE if face is not None else VOICE} is enrolled.")
                voices += [(name, seen.faces.name, voice) for voice in seen.voices]
                if face is not None:
                    # A video's face shares the hash of its voice, so that the two are one clip.
                    own = seen.voices[0][0].clip_hash if seen.voices else hashlib.sha256(face.data).hexdigest()[:32]
                    faces.append(Entry(name, seen.faces.name, Voiceprint(face, self._engine, math.nan, {}, own), FACE))
            self.gallery.store(voices, result, faces)
            if faces:
                self._after_storing(faces, result)
        return result

    def verify(
        self,
        name: str,
        recording: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> AvVerdict:
        """Say whether this person is in the recording, judged by all of their clips."""
        self.judge.check(false_accepts)
        entries = self.gallery.clips(name)
        face = mean_face([each.voiceprint.vector for each in entries if each.voiceprint.extractor == self._engine])
        spoken = {e.voiceprint.clip_hash: e.voiceprint.speech_seconds for e in entries if e.modality == VOICE}
        clip = Clip(describe(recording), recording, Part(channel, start, end))
        test, voice = (
            observe_one(*observe(self.judge.model, self.judge.watcher, [clip], [multi_speaker], {}, vad)),
            None,
        )

        def compare(heard: Voice, share: float) -> Verdict:
            return self.gallery.verify(name, heard, false_accepts=share)

        if spoken and test.voices and multi_speaker:
            voice = verify_among(self.judge.model.data, test.voices, compare, false_accepts)
        elif spoken and test.voices:
            voice = compare(test.voices[0], false_accepts)
        lacks = ["no speech"] * (not spoken) + [NO_FACE] * (face is None)
        missing = [f"{person_name(name)}: has {each} in the gallery" for each in lacks]
        return self.judge.verdict(voice, face, sum(spoken.values()), missing, test, false_accepts)

    def identify(
        self,
        recording: Audio,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        channel: int | None = None,
        start: float = 0.0,
        end: float | None = None,
        vad: bool = True,
        multi_speaker: bool = False,
    ) -> AvIdentity:
        """Name the known person who is likeliest to be in the recording."""
        clips = [Clip(describe(recording), recording, Part(channel, start, end))]
        (result,) = self.identify_clips(
            clips, false_accepts=false_accepts, runners_up=runners_up, vad=vad, multi_speaker=multi_speaker
        )
        if isinstance(result, AudioError):
            raise result
        return result

    def identify_clips(
        self,
        clips: Sequence[Clip],
        *,
        false_accepts: float = FALSE_ACCEPTS,
        runners_up: int = RUNNERS_UP,
        vad: bool = True,
        multi_speaker: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[AvIdentity | AudioError]:
        """Yield a result for each clip, or why there is none."""
        self.judge.require_calibration()
        people = self._everybody(self.gallery.checked_search(false_accepts, runners_up))
        identify = partial(self._identify, people, false_accepts, runners_up, multi_speaker)
        for batch in self._observed(clips, multi_speaker, {}, vad, progress):
            yield from (seen if isinstance(seen, AudioError) else identify(seen) for _, seen in batch)

    def _identify(
        self, people: _People, false_accepts: float, runners_up: int, multi_speaker: bool, seen: Observed
    ) -> AvIdentity:
        search, missing = people.voices, tuple(seen.missing())
        if not len(people.faces):
            missing += (f"{self.gallery.path}: has {NO_FACE}",)
        if not seen.voices:
            heard = Identity(None, None, None, 0.0, ())
        elif multi_speaker:
            heard = identify_among(search, seen.voices, false_accepts, runners_up)
        else:
            heard = search.identify(seen.voices[0], false_accepts, runners_up)
        if not (len(people.faces) and seen.faces.candidates):
            return AvIdentity(**vars(heard), voice_llr=heard.llr, missing=missing)
        calibration, (voice, cosines) = self.judge.require_calibration(), np.full((2, len(people.names)), np.nan)
        if seen.voices and search.names:
            best = np.array([search.scores(each)[1] for each in seen.voices]).max(axis=0)
            voice[: len(best)] = recording_llrs(search.model, best) if multi_speaker else best
        cosines[people.places] = best_cosines(people.faces, seen.faces)
        face = calibration.apply(cosines, len(seen.faces.candidates))
        llrs = calibration.fuse(voice, face)
        rows = [row for row in np.argsort(-llrs, kind="stable")[: runners_up + 1] if not np.isnan(llrs[row])]
        closest = [Candidate(people.names[row], llrs[row].item(), cosines[row].item()) for row in rows]
        # Whoever leads only by their face is held to a face's threshold.
        usual = heard.threshold if heard.threshold is not None and rows[0] == np.nanargmax(voice) else np.nan
        llr = llrs[rows[0]].item()
        threshold = fused_thresholds(usual, face[rows[0]], false_accepts / len(people.names)).item()
        name, others = (closest[0].name, closest[1:]) if llr >= threshold else (None, closest[:runners_up])
        voice_llr, face_llr = (None if np.isnan(each[rows[0]]) else each[rows[0]].item() for each in (voice, face))
        return AvIdentity(name, llr, threshold, seen.speech_seconds, tuple(others), voice_llr, face_llr, missing)

    def _everybody(self, search: Search) -> _People:
        with reading(self.gallery.path) as tables:
            revision, people = tables.fact("revision"), self._people
            if people and people.revision == revision and people.voices is search:
                return people
            tables.check_extractors([self._engine], FACE)
            names, (owners, stored) = tables.names(), tables.voiceprints(self._engine, modality=FACE)
        numbers, owners = np.unique(owners, return_inverse=True)
        rows = {name: row for row, name in enumerate(search.names)}
        places = np.array([rows.setdefault(names[number], len(rows)) for number in numbers.tolist()], np.intp)
        faces = unit_length(group_sums(stored.vectors, owners)) if len(stored) else stored.vectors
        self._people = people = _People(revision, search, list(rows), places, faces.astype(np.float32))
        return people

    def _observed(
        self,
        clips: Sequence[Clip],
        several: bool,
        boxes: Mapping[str, Sequence[Box]],
        vad: bool,
        progress: Progress | None,
    ) -> Iterator[list[tuple[Clip, Observed | AudioError]]]:
        for span in spans(len(clips), BATCH):
            report = counting_on(progress, span.start, len(clips))
            batch = clips[span]
            seen = observe(self.judge.model, self.judge.watcher, batch, [several] * len(batch), boxes, vad, report)
            yield list(zip(batch, seen, strict=True))

    def _after_storing(self, faces: Sequence[Entry], result: Enrolled) -> None:
        """Remember the face model, and warn of each face that is unlike its person's others."""
        with writing(self.gallery.path) as tables:
            tables.set_fact(MODEL_FACTS[FACE], self.judge.watcher.spec.source)
            names = {each.name for each in faces}
            stored = {name: tables.voiceprints(self._engine, [tables.person(name)], FACE)[1] for name in names}
        totals = {name: own.vectors.sum(axis=0) for name, own in stored.items() if len(own) > 1}
        for entry in faces:
            face = stored[entry.name][entry.voiceprint.clip_hash].vector
            if face @ entry.voiceprint.vector < self.judge.watcher.spec.link:
                result.doubt(entry, "already had another face, which is kept")
            elif entry.name in totals and self.judge.calibration:
                llr = self.judge.calibration.apply(unit_length((totals[entry.name] - face)[None]) @ face, 1).item()
                if llr < 0:
                    result.doubt(entry, f"does not look like that person's other clips (LLR {llr:.1f})")
