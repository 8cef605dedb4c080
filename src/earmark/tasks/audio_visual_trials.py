"""Score a list of trials by voice and face."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from earmark.backend.face_calibration import FaceCalibration, fused_thresholds
from earmark.errors import AudioError, EarmarkError, FitError, warn
from earmark.formats.boxes import Box, boxes_for
from earmark.formats.paths import PathLike
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.faces import Faces, Watcher, best_cosines, mean_face
from earmark.tasks.gallery_model import Loaded
from earmark.tasks.multi_speaker import scores_and_thresholds
from earmark.tasks.observe import Observed, observe
from earmark.tasks.score import Enrolments, score_trials, trial_thresholds
from earmark.tasks.score_list import Scored
from earmark.tasks.shards import Progress
from earmark.tasks.trial_clips import TrialList


@dataclass(frozen=True, eq=False)
class AvScored(Scored):
    """`scores` are the fused LLRs. A trial whose sides have nothing in common scores 0 and is rejected."""

    voice: np.ndarray  # (N,) LLRs, NaN where a side has no speech.
    face: np.ndarray  # (N,) LLRs, NaN where a side has no face.
    missing: list[str]  # What each video lacks, in words.


@dataclass(frozen=True, eq=False)
class Evidence:
    """N trials before the faces are calibrated. NaN marks what a trial lacks."""

    trials: Trials
    voice: np.ndarray  # (N,) LLRs
    voice_thresholds: np.ndarray  # (N,)
    cosines: np.ndarray  # (N,)
    chances: np.ndarray  # (N,) How many candidates each cosine is the best of.
    failures: dict[str, EarmarkError]
    missing: list[str]

    def fused(self, calibration: FaceCalibration, false_accepts: float | None) -> AvScored:
        face = calibration.apply(self.cosines, self.chances)
        llrs, accepted = calibration.fuse(self.voice, face), None
        if false_accepts is not None:
            accepted = llrs >= fused_thresholds(self.voice_thresholds, face, false_accepts)
        return AvScored(self.trials, np.nan_to_num(llrs), accepted, self.failures, self.voice, face, self.missing)

    def calibrated(self, model: ModelData, watcher: Watcher) -> ModelData:
        """The model with a calibration of these faces, and their fusion with its voices."""
        if (labels := self.trials.labels) is None:
            raise FitError("The trials do not say which are targets. Give them labels.")
        for error in self.failures.values():
            warn(f"{error} Its trials are left out.")
        fitted = FaceCalibration.fit(watcher.spec.id, watcher.system, self.cosines, self.chances, labels)
        fitted = fitted.with_fusion(self.voice, fitted.apply(self.cosines, self.chances), labels)
        kept = [each for each in model.faces if (each.engine, each.system) != (fitted.engine, fitted.system)]
        return replace(model, faces=(*kept, fitted))


def gather(
    model: Loaded,
    watcher: Watcher,
    listed: TrialList,
    *,
    boxes: PathLike | Mapping[str, Sequence[Box]] | None = None,
    vad: bool = True,
    multi_speaker: bool = False,
    false_accepts: float | None = None,
    progress: Progress | None = None,
) -> Evidence:
    """Watch and hear each file of the trials once, and compare the sides."""
    keyed, clips, enrol_ids = listed.keyed, listed.clips, listed.enrolled_ids
    # Each is a clip and whether it is split into speakers.
    roles = list(dict.fromkeys([*((i, False) for i in enrol_ids), *((i, multi_speaker) for i in keyed.test_ids)]))
    chosen, several = [clips[name] for name, _ in roles], [split for _, split in roles]
    results = dict(
        zip(roles, observe(model, watcher, chosen, several, boxes_for(enrol_ids, boxes), vad, progress), strict=True)
    )
    failures: dict[str, EarmarkError] = {i: each for (i, _), each in results.items() if isinstance(each, AudioError)}
    enrolled, tests = (
        {name: each for name in ids if isinstance(each := results[name, split], Observed)}
        for ids, split in ((enrol_ids, False), (keyed.test_ids, multi_speaker))
    )
    missing = [note for each in enrolled.values() for note in each.surprises(enrolling=True)]
    missing += [note for each in tests.values() for note in each.surprises()]
    # A model with a bad clip is not scored at all, as without faces.
    groups = {name: listed.enrolments.get(name) or [name] for name in keyed.enrol_ids}
    groups = {name: group if all(clip in enrolled for clip in group) else [] for name, group in groups.items()}
    voice, thresholds = _voice_llrs(model.data, keyed, groups, enrolled, tests, multi_speaker, false_accepts)
    seen = {name: each.faces for name, each in (*enrolled.items(), *tests.items())}
    cosines, chances = face_cosines(keyed, seen, groups)
    missing = [f"{note}, so its trials are scored on the rest" for note in missing]
    if lost := int(np.sum(np.isnan(voice) & np.isnan(cosines))):
        missing.append(f"{lost:,} of the trials have neither speech nor a face on both sides, and get LLR 0")
    return Evidence(listed.trials, voice, thresholds, cosines, chances, failures, list(dict.fromkeys(missing)))


def face_cosines(
    trials: Trials, seen: Mapping[str, Faces | AudioError], enrolments: Enrolments | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's best cosine, NaN where a side has no face, and the number of candidates that it is the best of."""
    good = {name: faces for name, faces in seen.items() if isinstance(faces, Faces)}
    subjects = (
        [good[clip].subject for clip in dict.fromkeys((enrolments or {}).get(name, [name])) if clip in good]
        for name in trials.enrol_ids
    )
    means = [mean_face([face for face in faces if face is not None]) for faces in subjects]
    cosines, chances = np.full(len(trials), np.nan), np.zeros(len(trials), int)
    if known := [mean for mean in means if mean is not None]:
        enrolled = np.array([np.full_like(known[0], np.nan) if mean is None else mean for mean in means])
        order = np.argsort(trials.test, kind="stable")
        ends = np.cumsum(np.bincount(trials.test, minlength=len(trials.test_ids)))
        for name, rows in zip(trials.test_ids, np.split(order, ends[:-1]), strict=True):
            if faces := good.get(name):
                cosines[rows], chances[rows] = best_cosines(enrolled[trials.enrol[rows]], faces), len(faces.candidates)
    return cosines, chances


def _voice_llrs(
    model: ModelData,
    trials: Trials,
    groups: Enrolments,
    enrolled: Mapping[str, Observed],
    tests: Mapping[str, Observed],
    multi_speaker: bool,
    false_accepts: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's LLR and threshold, NaN where a side has no speech."""
    spoken = {name: [clip for clip in group if enrolled[clip].voices] for name, group in groups.items()}
    voices = {name: each.voices for name, each in tests.items() if each.voices}
    has = np.array([bool(spoken[name]) for name in trials.enrol_ids])[trials.enrol]
    has &= np.array([name in voices for name in trials.test_ids])[trials.test]
    llrs, thresholds = np.full((2, len(trials)), np.nan)
    if has.any():
        trials, heard = trials.take(has), {**({} if multi_speaker else tests), **enrolled}
        single = {name: each.voices[0] for name, each in heard.items() if each.voices}
        sets = [Voiceprints.stack(single, column) for column in zip(*single.values(), strict=True)]
        if multi_speaker:
            llrs[has], thresholds[has] = scores_and_thresholds(model, trials, sets, voices, spoken, false_accepts)
        else:
            llrs[has], _ = score_trials(model, trials, sets, enrolments=spoken)
            if false_accepts is not None:
                thresholds[has] = trial_thresholds(model, trials, sets, false_accepts, enrolments=spoken)
    return llrs, thresholds
