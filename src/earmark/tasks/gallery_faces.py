"""A gallery's faces, beside its voices."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.backend.arrays import group_sums, unit_length
from earmark.backend.face_calibration import fused_thresholds
from earmark.errors import AudioError, FormatError, warn
from earmark.formats.clip import Clip
from earmark.formats.gallery import reading, writing
from earmark.formats.gallery_records import FACE, MODEL_FACTS, VOICE, Entry
from earmark.formats.paths import exists
from earmark.formats.voiceprint import Voiceprint
from earmark.tasks.audio_visual import AudioVisual
from earmark.tasks.clips import usable
from earmark.tasks.faces import NO_FACE, best_cosines
from earmark.tasks.gallery_enrol import Enrolled, label_of, store
from earmark.tasks.gallery_search import Candidate, Identity, Search, Voice
from earmark.tasks.multi_speaker import identify_among, recording_llrs
from earmark.tasks.observe import Observed


@dataclass(frozen=True)
class AvIdentity(Identity):
    """`llr` fuses the closest person's voice and face LLRs. Each is None unless both sides have that."""

    voice_llr: float | None = None
    face_llr: float | None = None
    missing: tuple[str, ...] = ()  # What the recording lacks, in words.


class FaceSearch:
    """Everybody at one revision of the file: those with a voice, in the order of `voices`, and then the others."""

    def __init__(self, path: Path, judge: AudioVisual, voices: Search) -> None:
        self.voices, self._path, self._calibration = voices, path, judge.require_calibration()
        with reading(path) as tables:
            tables.check_extractors([engine := judge.watcher.spec.id], FACE)
            names, (owners, stored) = tables.names(), tables.voiceprints(engine, modality=FACE)
        numbers, owners = np.unique(owners, return_inverse=True)
        rows = {name: row for row, name in enumerate(voices.names)}
        # (F,) In `_names`, of those who have a face.
        self._places = np.array([rows.setdefault(names[number], len(rows)) for number in numbers.tolist()], np.intp)
        faces = unit_length(group_sums(stored.vectors, owners)) if len(stored) else stored.vectors
        self._names, self._faces = list(rows), faces.astype(np.float32)

    def identify(self, seen: Observed, *, false_accepts: float, runners_up: int, several: bool) -> AvIdentity:
        search, missing = self.voices, tuple(seen.missing())
        if not len(self._faces):
            missing += (f"{self._path}: has {NO_FACE}",)
        if not seen.voices:
            heard = Identity(None, None, None, 0.0, ())
        elif several:
            heard = identify_among(search, seen.voices, false_accepts, runners_up)
        else:
            heard = search.identify(seen.voices[0], false_accepts, runners_up)
        if not (len(self._faces) and seen.faces.candidates):
            return AvIdentity(**vars(heard), voice_llr=heard.llr, missing=missing)
        voice, cosines = np.full((2, len(self._names)), np.nan)
        if seen.voices and search.names:
            best = np.array([search.scores(each)[1] for each in seen.voices]).max(axis=0)
            voice[: len(best)] = recording_llrs(search.model, best) if several else best
        cosines[self._places] = best_cosines(self._faces, seen.faces)
        face = self._calibration.apply(cosines, len(seen.faces.candidates))
        llrs = self._calibration.fuse(voice, face)
        rows = [row for row in np.argsort(-llrs, kind="stable")[: runners_up + 1] if not np.isnan(llrs[row])]
        closest = [Candidate(self._names[row], llrs[row].item(), cosines[row].item()) for row in rows]
        # Whoever leads only by their face is held to a face's threshold.
        usual = heard.threshold if heard.threshold is not None and rows[0] == np.nanargmax(voice) else np.nan
        llr = llrs[rows[0]].item()
        threshold = fused_thresholds(usual, face[rows[0]], false_accepts / len(self._names)).item()
        name, others = (closest[0].name, closest[1:]) if llr >= threshold else (None, closest[:runners_up])
        voice_llr, face_llr = (None if np.isnan(each[rows[0]]) else each[rows[0]].item() for each in (voice, face))
        return AvIdentity(name, llr, threshold, seen.speech_seconds, tuple(others), voice_llr, face_llr, missing)


def remembered_face_model(path: Path) -> str | None:
    """The folder that a gallery's faces were made with, if it is still there. Otherwise the default applies."""
    with reading(path, missing_ok=True) as tables:
        source = Path(tables.fact(MODEL_FACTS[FACE])) if tables.extractors(FACE) else Path()
    return str(source) if source.is_absolute() and exists(source) else None


def store_observed(
    path: Path, judge: AudioVisual, batch: Sequence[tuple[Clip, Observed | AudioError]], result: Enrolled
) -> None:
    """Add each clip's voice and face to its `speaker`."""
    voices: list[tuple[str, str, Voice | AudioError]] = []
    faces, engine = [], judge.watcher.spec.id
    for clip, seen in batch:
        try:
            name, seen = label_of(clip.id, clip.speaker), usable(seen)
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
            faces.append(Entry(name, seen.faces.name, Voiceprint(face, engine, math.nan, {}, own), FACE))
    store(path, judge.model, voices, result, faces)
    if faces:
        _after_storing(path, judge, faces, result)


def _after_storing(path: Path, judge: AudioVisual, faces: Sequence[Entry], result: Enrolled) -> None:
    """Remember the face model, and warn of each face that is unlike its person's others."""
    with writing(path) as tables:
        tables.set_fact(MODEL_FACTS[FACE], judge.watcher.spec.source)
        names = {each.name for each in faces}
        stored = {name: tables.voiceprints(judge.watcher.spec.id, [tables.person(name)], FACE)[1] for name in names}
    totals = {name: own.vectors.sum(axis=0) for name, own in stored.items() if len(own) > 1}
    for entry in faces:
        face = stored[entry.name][entry.voiceprint.clip_hash].vector
        if face @ entry.voiceprint.vector < judge.watcher.spec.link:
            result.doubt(entry, "already had another face, which is kept")
        elif entry.name in totals and judge.calibration:
            llr = judge.calibration.apply(unit_length((totals[entry.name] - face)[None]) @ face, 1).item()
            if llr < 0:
                result.doubt(entry, f"does not look like that person's other clips (LLR {llr:.1f})")
