"""Fit a model's back end and calibration to the user's own audio, with or without speaker labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.domain import moved, recalibrated
from earmark.backend.statistics import number_speakers
from earmark.errors import AudioError, FitError, warn
from earmark.formats.clip import Clip
from earmark.formats.voiceprint import Voiceprints
from earmark.metrics.detection import cllr, eer, min_cllr
from earmark.model.folder import ModelData
from earmark.tasks.embed import Embedded
from earmark.tasks.pairs import trials
from earmark.tasks.score import only_system, pair_measures
from earmark.tasks.verify import FALSE_ACCEPTS

FEWEST_SPEAKERS, FEWEST_CLIPS = 8, 30
MOST_CLIPS = 2000  # Every pair of them is a trial. More would take longer and change little.
SPLITS, HELD_SHARE = 12, 0.4
METHODS = [(0.0, 0.0), (0.5, 0.0), (0.0, 0.2), (0.5, 0.2), (0.5, 0.5)]  # Damping and whitening.
SAME_PERSON = 2.0  # Without labels, groups of clips whose mean LLR is above this are taken for one person.
CHANCE_EER = 40  # Percent. A calibration fitted to such labels would say nothing of anybody.
CLEAR_GAIN = 0.85  # Those groups flatter the old model, so a Cllr under this share of its own is a real gain.


@dataclass(frozen=True, eq=False)
class Adaptation:
    model: ModelData
    labelled: bool
    speakers: int  # Estimated, without labels.
    damping: float
    whitening: float
    # On speakers left out of the fit, before and after: `eer`, `cllr` and `accepted`, the percent of impostors who get
    # in at the default rate. Without labels they take the estimated speakers as right, and there is no `eer`.
    expected: dict[str, tuple[float, float]]
    failures: dict[str, AudioError]

    def __str__(self) -> str:
        steps = {"damped": self.damping, "whitened": self.whitening, "recalibrated": self.labelled}
        done = ", ".join(step for step, taken in steps.items() if taken).capitalize()
        source = f"{self.speakers} speakers" if self.labelled else f"about {self.speakers} unlabelled speakers"
        names = {"eer": "EER %", "cllr": "Cllr", "accepted": "Impostors accepted %"}
        lines = [f"  {names[key]:22}{before:7.2f} -> {after:.2f}" for key, (before, after) in self.expected.items()]
        head = f"{done}, from {source}." if done else f"No change clearly helps {source}, so none was made."
        return "\n".join([head, "Expected on other speakers like these:", *lines])


@dataclass(frozen=True, eq=False)
class _Tried:
    """The trials among each split's held-out speakers, scored by a back end that was fitted to the others."""

    scores: np.ndarray
    same: np.ndarray
    splits: np.ndarray
    enrol: dict[str, np.ndarray]
    test: dict[str, np.ndarray]

    def llrs(self, calibration: Calibration | None) -> np.ndarray:
        return calibration.apply(self.scores, self.enrol, self.test) if calibration else self.scores

    def accepted(self, calibration: Calibration) -> float:
        thresholds = calibration.trial_thresholds(FALSE_ACCEPTS, self.enrol, self.test)
        return 100 * float(np.mean((self.llrs(calibration) >= thresholds)[~self.same]))

    def cllr(self, calibration: Calibration | None) -> float:
        return cllr(self.llrs(calibration), self.same) if calibration else np.nan

    def losses(self, calibration: Calibration | None) -> np.ndarray:
        llrs, splits = self.llrs(calibration), (self.splits == split for split in np.unique(self.splits))
        return np.array([min_cllr(llrs[rows], self.same[rows]) for rows in splits])


def some_of(clips: Sequence[Clip]) -> list[Clip]:
    """At most `MOST_CLIPS`. With labels they are of few enough speakers that each keeps several."""
    order = [clips[row] for row in np.random.default_rng(0).permutation(len(clips))]
    speakers = set(list(dict.fromkeys(clip.speaker for clip in order))[: MOST_CLIPS // 5])
    kept = {clip.id for clip in [clip for clip in order if clip.speaker in speakers][:MOST_CLIPS]}
    return [clip for clip in clips if clip.id in kept]


def adapt(model: ModelData, clips: Sequence[Clip], embedded: Embedded) -> Adaptation:
    system, old = only_system(model), model.calibration
    clips, voiceprints = _different_clips(clips, embedded)
    if not (labelled := all(clip.speaker for clip in clips)):
        if any(clip.speaker for clip in clips):
            warn(f"{next(c.id for c in clips if not c.speaker)}: has no speaker, so no clip's label is used.")
        clips = _guess_speakers(model, clips, voiceprints)
    speakers = _count_speakers(clips, labelled)

    def attempt(method: tuple[float, float]) -> _Tried:
        return _cross_validate(system.backend, clips, voiceprints, method)

    before, new = attempt(METHODS[0]), old
    if labelled:
        tried = {METHODS[0]: before} | {method: attempt(method) for method in METHODS[1:]}
        method = _clearly_best({method: each.losses(old) for method, each in tried.items()})
        after = tried[method]
        if (errors := eer(after.llrs(old), after.same)) > CHANCE_EER:
            raise FitError(
                f"Clips with one label sound no more alike than others do (EER {errors:.0f}%), so the labels are not "
                "speakers. Check them, or pass --no-labels."
            )
        new = recalibrated(old, after.scores, after.same, after.enrol, after.test, speakers)
    else:
        assert old is not None
        method, after = METHODS[1], attempt(METHODS[1])
        if after.cllr(old) > CLEAR_GAIN * before.cllr(old):
            method, after = METHODS[0], before
    assert new is not None
    expected = {"accepted": (before.accepted(old) if old else np.nan, after.accepted(new))}
    expected["cllr"] = before.cllr(old), after.cllr(new)
    if labelled:
        expected["eer"] = eer(before.llrs(old), before.same), eer(after.llrs(new), after.same)
    # The card's error rates were of another back end.
    card = {key: value for key, value in model.card.items() if key == "licence"}
    card["about"] = f"{model.name}, adapted to {len(clips)} clips."
    systems = [replace(system, backend=_fitted(system.backend, clips, voiceprints, method))]
    adapted = replace(model, name=f"{model.name}-adapted", systems=systems, calibration=new, card=card)
    return Adaptation(adapted, labelled, speakers, *method, expected, embedded.failures)


def _different_clips(clips: Sequence[Clip], embedded: Embedded) -> tuple[list[Clip], Voiceprints]:
    voiceprints = embedded.voiceprints
    # A clip that is there twice would be a perfect target trial.
    voiceprints = voiceprints.take(sorted({h or row: row for row, h in enumerate(voiceprints.clip_hashes)}.values()))
    by_id = {clip.id: clip for clip in clips}
    clips = [by_id[name] for name in voiceprints.ids]
    if len(clips) < FEWEST_CLIPS:
        cause = f" ({next(iter(embedded.failures.values()))})" if embedded.failures else ""
        raise FitError(
            f"Only {len(clips)} different clips hold speech{cause}. Adapting needs {FEWEST_CLIPS}; add more."
        )
    return clips, voiceprints


def _count_speakers(clips: Sequence[Clip], labelled: bool) -> int:
    """Refuses too few."""
    counts = Counter(clip.speaker for clip in clips)
    if (enough := sum(count > 1 for count in counts.values()) if labelled else len(counts)) < FEWEST_SPEAKERS:
        raise FitError(
            f"The clips {f'have {enough} speakers with two or more' if labelled else f'sound like {enough} people'}, "
            f"but adapting needs {FEWEST_SPEAKERS}. Add speakers"
            + (", or pass --no-labels if the folders are not people." if labelled else ".")
        )
    if labelled and len({(clip.speaker, clip.session) for clip in clips}) == len(counts):
        warn("No speaker has two sessions. If each was recorded only once, the new model will be too strict.")
    return len(counts)


def _fitted(backend: Backend, clips: Sequence[Clip], voiceprints: Voiceprints, method: tuple[float, float]) -> Backend:
    if not any(method):
        return backend
    speakers = number_speakers([clip.speaker or "" for clip in clips], len(clips))
    return moved(backend, voiceprints.vectors, speakers, damping=method[0], whitening=method[1])


def _cross_validate(
    backend: Backend, clips: Sequence[Clip], voiceprints: Voiceprints, method: tuple[float, float]
) -> _Tried:
    rng, parts = np.random.default_rng(0), []
    speakers = number_speakers([clip.speaker or "" for clip in clips], len(clips))
    # Speakers with several clips are dealt first, so that both sides of a split get their share.
    several = np.bincount(speakers) > 1
    for split in range(SPLITS):
        held = np.zeros(len(several), bool)
        for kind in (np.flatnonzero(several), np.flatnonzero(~several)):
            held[rng.permutation(kind)[: round(HELD_SHARE * len(kind))]] = True
        rows, rest = np.flatnonzero(held[speakers]), np.flatnonzero(~held[speakers])
        fitted = _fitted(backend, [clips[row] for row in rest.tolist()], voiceprints.take(rest), method)
        first, second, same = trials([clips[row] for row in rows.tolist()])
        if not same.any():
            continue
        keep = same | (rng.random(len(same)) < 50_000 / len(same))
        scores = fitted.score(voiceprints.vectors[rows], voiceprints.vectors[rows])[first[keep], second[keep]]
        parts.append(
            (scores.astype(float), same[keep], np.full(keep.sum(), split), rows[first[keep]], rows[second[keep]])
        )
    if not parts:
        raise FitError("Too few clips sound like one person, so no gain can be checked. Add more clips of each.")
    scores, same, splits, first, second = map(np.concatenate, zip(*parts, strict=True))
    return _Tried(scores, same, splits, *pair_measures(voiceprints, first, second))


def _clearly_best(losses: dict[tuple[float, float], np.ndarray]) -> tuple[float, float]:
    """The method with the least loss, among those that beat leaving the back end alone in three splits of four."""
    alone = losses[METHODS[0]]
    clear = [method for method, loss in losses.items() if np.mean(loss < 0.95 * alone) >= 0.75]
    return min(clear, key=lambda method: losses[method].mean(), default=METHODS[0])


def _guess_speakers(model: ModelData, clips: Sequence[Clip], voiceprints: Voiceprints) -> list[Clip]:
    from scipy.cluster.hierarchy import fcluster, linkage

    if model.calibration is None:
        raise FitError(f"{model.name}: has no calibration, so it cannot tell who is who. Give labelled clips.")
    first, second = np.triu_indices(len(clips), 1)
    scores = model.systems[0].backend.score(voiceprints.vectors, voiceprints.vectors)[first, second]
    llrs = model.calibration.apply(scores, *pair_measures(voiceprints, first, second))
    groups = fcluster(linkage(llrs.max() - llrs, "average"), llrs.max() - SAME_PERSON, "distance")
    return [replace(clip, speaker=str(group), session=None) for clip, group in zip(clips, groups, strict=True)]
