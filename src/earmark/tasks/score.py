"""Score a list of trials from stored voiceprints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from earmark.backend.arrays import spans
from earmark.backend.calibration import Calibration
from earmark.backend.cohort import TOP, Cohort
from earmark.backend.quality import SPEECH_SECONDS
from earmark.errors import FormatError, ModelError, warn
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.model.folder import ModelData, System

if TYPE_CHECKING:
    from earmark.formats.trials import Trials  # It imports Polars.

Enrolments = Mapping[str, Sequence[str]]  # The clips of each model. An enrolment that is not here is itself a clip.
Embeddings = Voiceprints | Sequence[Voiceprints]
BLOCK = 2**16
CLIPS = "clips"  # The measure that counts the clips on a side.


def score_trials(
    model: ModelData,
    trials: "Trials",
    voiceprints: Embeddings,
    *,
    enrolments: Enrolments | None = None,
    cohort: Voiceprints | None = None,
    top: int | None = TOP,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each trial's score, which is an LLR if the model is calibrated, and whether it could be scored.

    A trial with a clip that has no voiceprint scores 0. For `cohort` and `top`, see `with_cohort`.
    """
    if cohort is not None:
        model = with_cohort(model, cohort, top)
        if shared := set(cohort.ids).intersection([*trials.enrol_ids, *trials.test_ids]):
            warn(f"The cohort has {len(shared):,} of the trials' clips, such as {min(shared)}. Use other speakers.")
    sets = by_system(model, voiceprints)
    raw = raw_scores(model, trials, sets, enrolments)
    scored = ~np.isnan(raw).all(axis=1)
    if model.calibration is None:
        return np.where(scored, raw[:, 0], 0.0), scored
    measures = TrialMeasures.of(model.calibration.terms, trials, sets, enrolments)
    return measures.calibrate(model.calibration, raw), scored


def trial_thresholds(
    model: ModelData,
    trials: "Trials",
    voiceprints: Embeddings,
    false_accepts: float,
    *,
    enrolments: Enrolments | None = None,
) -> np.ndarray:
    """The LLR that each trial must reach. Accept `scored & (llrs >= thresholds)`."""
    calibration = require_calibration(model)
    measures = TrialMeasures.of(calibration.terms, trials, by_system(model, voiceprints), enrolments)
    thresholds = np.empty(len(trials))
    for span in spans(len(trials), BLOCK):
        thresholds[span] = calibration.trial_thresholds(false_accepts, *measures[span])
    return thresholds


def with_cohort(model: ModelData, cohort: Voiceprints, top: int | None = TOP) -> ModelData:
    """The model, normalising against each side's `top` closest voiceprints in `cohort`. None takes them all.

    That changes the scale of the scores, so the model's calibration no longer holds and is left out.
    """
    system = only_system(model)
    check_match(model, system, cohort)
    if model.calibration is not None:
        warn(f"{model.name}: was not calibrated with this cohort, so the scores are not LLRs. See `earmark calibrate`.")
    backend = replace(system.backend, cohort=Cohort(cohort.vectors, top))
    system = replace(system, backend=backend, extractor_id=system.extractor_id or cohort.extractor)
    return replace(model, systems=[system], calibration=None)


def require_calibration(model: ModelData) -> Calibration:
    if model.calibration is None:
        raise ModelError(
            f"{model.name}: has no calibration, so there is no decision. Fit one with `earmark calibrate`."
        )
    return model.calibration


def only_system(model: ModelData) -> System:
    if len(model.systems) != 1:
        raise ModelError(f"{model.name}: fuses {len(model.systems)} systems. Do this to each of them, and fuse again.")
    return model.systems[0]


def check_match(model: ModelData, system: System, voiceprints: Voiceprints) -> None:
    """Refuse voiceprints that another extractor made."""
    if system.extractor_id and voiceprints.extractor not in ("", system.extractor_id):
        raise ModelError(
            f"{model.name}: is for the extractor {system.extractor_id}, but the embeddings come from "
            f"{voiceprints.extractor}. Pass the --model that made them, or embed again with this one."
        )
    if len(voiceprints) and system.backend.dim not in (None, voiceprints.vectors.shape[1]):
        raise ModelError(
            f"{model.name}: takes vectors of {system.backend.dim} values, but the embeddings have "
            f"{voiceprints.vectors.shape[1]}. Pass their --model, or make one with `earmark backend train`."
        )


def by_system(model: ModelData, voiceprints: Embeddings) -> list[Voiceprints]:
    """Give each system its voiceprints: those of its extractor or, where ids do not tell, one set each in order."""
    sets = [voiceprints] if isinstance(voiceprints, Voiceprints) else list(voiceprints)
    ids = [system.extractor_id for system in model.systems]
    if len(ids) > 1 and all(ids) and {each.extractor for each in sets} == set(ids):
        shares = [[each for each in sets if each.extractor == wanted] for wanted in ids]
    else:
        shares = [[each] for each in sets] if len(sets) == len(ids) else [sets] * len(ids)
    joined = []
    for system, share in zip(model.systems, shares, strict=True):
        for each in share:
            check_match(model, system, each)
        share = [each for index, each in enumerate(share) if each not in share[:index]]
        joined.append(Voiceprints.concatenate(share))
        if len(share) > 1 and len(set(joined[-1].ids)) < len(joined[-1]):
            joined[-1].check()  # It names the repeated id.
    return joined


def raw_scores(
    model: ModelData, trials: "Trials", sets: Sequence[Voiceprints], enrolments: Enrolments | None = None
) -> np.ndarray:
    """The (N, S) scores of the S systems before calibration, NaN where a system lacks a clip. See `by_system`."""
    _check_sides(trials)
    scores = np.full((len(trials), len(sets)), np.nan)
    for column, (system, voiceprints) in enumerate(zip(model.systems, sets, strict=True)):
        if system.extractor_id and len(voiceprints) and not voiceprints.extractor:
            warn(f"The embeddings do not say what made them. The scores are right only if it was {model.name}.")
        enrol, test = _Clips.of(trials.enrol_ids, voiceprints, enrolments), _Clips.of(trials.test_ids, voiceprints)
        if not len(enrol.rows) or not len(test.rows):
            continue
        backend = system.backend
        models = backend.enrol(voiceprints.vectors[enrol.rows], enrol.owners)
        tests = backend.test(voiceprints.vectors[test.rows])
        rows, columns = enrol.places[trials.enrol], test.places[trials.test]
        # Place -1 scores the last row, which is cheaper than a copy of the list without those trials.
        scores[:, column] = backend.pairs(models, tests, rows, columns)
        scores[(rows < 0) | (columns < 0), column] = np.nan
    return scores


def pool_measures(
    voiceprints: Voiceprints, owners: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> dict[str, np.ndarray]:
    """The measures of models, where the clip at `rows[i]` belongs to `owners[i]`. Seconds add up and others average."""
    counts = np.bincount(owners)
    means = {name: np.bincount(owners, values[rows]) / counts for name, values in voiceprints.quality.items()}
    return {SPEECH_SECONDS: np.bincount(owners, voiceprints.speech_seconds[rows]), **means, CLIPS: counts.astype(float)}


def pair_measures(voiceprints: Voiceprints, first: np.ndarray, second: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The measures of both sides of trials between single clips, given as rows."""
    measures = pool_measures(voiceprints, np.arange(len(voiceprints)))
    return [{name: values[side] for name, values in measures.items()} for side in (first, second)]


def clip_measures(voiceprint: Voiceprint) -> dict[str, float]:
    """The measures of a side that is one clip."""
    return {SPEECH_SECONDS: voiceprint.speech_seconds, **voiceprint.quality, CLIPS: 1.0}


@dataclass(frozen=True, eq=False)
class TrialMeasures:
    """The quality measures of each trial's two sides. Index it by trials to get what a calibration takes."""

    trials: "Trials"
    enrol: dict[str, np.ndarray]  # A value for each enrolment id.
    test: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, names: Sequence[str], trials: "Trials", sets: Sequence[Voiceprints], enrolments: Enrolments | None = None
    ) -> "TrialMeasures":
        """Take each value from the first set that has it."""
        measures = cls(trials, {}, {})
        for voiceprints in sets:
            columns = {SPEECH_SECONDS: voiceprints.speech_seconds, **voiceprints.quality}
            wanted = [name for name in names if name == CLIPS or not np.isnan(columns.get(name, np.nan)).all()]
            if not wanted:
                continue
            models, tests = (
                _Clips.of(trials.enrol_ids, voiceprints, enrolments),
                _Clips.of(trials.test_ids, voiceprints),
            )
            for side, clips in (measures.enrol, models), (measures.test, tests):
                pooled = pool_measures(voiceprints, clips.owners, clips.rows)
                for name in wanted:
                    values = np.append(pooled[name], np.nan)[clips.places]
                    np.copyto(side.setdefault(name, values), values, where=np.isnan(side[name]))
        return measures

    def __getitem__(self, rows: slice) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        return (
            {name: values[self.trials.enrol[rows]] for name, values in self.enrol.items()},
            {name: values[self.trials.test[rows]] for name, values in self.test.items()},
        )

    def known(self, names: Sequence[str]) -> np.ndarray:
        """Whether each trial has all these measures on both sides."""
        known = np.full(len(self.trials), all(name in self.enrol for name in names))
        for name in self.enrol.keys() & names:
            known &= ~np.isnan(self.enrol[name])[self.trials.enrol] & ~np.isnan(self.test[name])[self.trials.test]
        return known

    def calibrate(self, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
        llrs = np.empty(len(scores))
        for span in spans(len(scores), BLOCK):
            llrs[span] = calibration.apply(scores[span], *self[span])
        return llrs


@dataclass(frozen=True, eq=False)
class _Clips:
    """Where one side's ids find their voiceprints. Only ids that have all of their clips get a number."""

    places: np.ndarray  # The number of each id, or -1.
    rows: np.ndarray  # The voiceprints of those ids.
    owners: np.ndarray  # The number that each row belongs to.

    @classmethod
    def of(cls, ids: Sequence[str], voiceprints: Voiceprints, enrolments: Enrolments | None = None) -> "_Clips":
        row_of = dict(zip(voiceprints.ids, range(len(voiceprints)), strict=True))
        clips, counts = ids, np.ones(len(ids), np.intp)
        if enrolments:
            groups = [dict.fromkeys(enrolments.get(name) or [name]) for name in ids]
            clips, counts = [clip for group in groups for clip in group], np.array([len(g) for g in groups], np.intp)
        rows = np.array([row_of.get(clip, -1) for clip in clips], np.intp)
        whose = np.repeat(np.arange(len(ids)), counts)
        complete = np.bincount(whose[rows < 0], minlength=len(ids)) == 0
        places = np.where(complete, np.cumsum(complete) - 1, -1).astype(np.int32)
        return cls(places, rows[complete[whose]], places[whose[complete[whose]]])


def _check_sides(trials: "Trials") -> None:
    channels = trials.channels()
    if channels is not None and len(both := np.intersect1d(trials.test[channels == 1], trials.test[channels == 2])):
        raise FormatError(
            f"The trials use both sides of {trials.test_ids[both[0]]}, but an id has only one embedding. "
            "Give each side an id of its own, in the list and in the embeddings."
        )
