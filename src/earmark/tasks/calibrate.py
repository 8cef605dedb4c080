"""Calibrate and fuse score files or models, on a key of labelled trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from earmark.backend.calibration import PRIOR, Calibration
from earmark.errors import FitError, warn
from earmark.formats.columns import Column
from earmark.formats.scores import Scores, join_scores, trial_codes
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.metrics.detection import measure
from earmark.model.folder import ModelData
from earmark.tasks.evaluate import checked_labels
from earmark.tasks.score import Embeddings, Enrolments, TrialMeasures, by_system, raw_scores

FEW_TRIALS = 100
ROUNDING = 1e-6  # Of a score in 32 bits.
STRAY = 10  # A score this many times the range of the others away from them is no score.


@dataclass(frozen=True)
class CalibrationSettings:
    """See `Calibration.fit`."""

    prior: float = PRIOR
    quality: Sequence[str] = ()
    ridge: float = 0.0
    average: bool = False


@dataclass(frozen=True, eq=False)
class Fitted:
    calibration: Calibration
    summary: dict[str, Any]  # The weights, and the measures on the trials of the fit, which flatter it.

    def __str__(self) -> str:
        terms = [
            f"{weight:+.4g} * {name}"
            for weight, name in zip(self.summary["weights"], self.summary["systems"], strict=True)
        ]
        quality = f", then corrected for {' and '.join(self.calibration.terms)}" if self.calibration.terms else ""
        fit = "On the {trials:,} trials of the fit: EER {eer:.2f}%, Cllr {cllr:.3f} (minimum {min_cllr:.3f})."
        return f"LLR = {self.summary['offset']:.4g} {' '.join(terms)}{quality}\n{fit.format(**self.summary)}"


def fit_scores(
    key: Trials,
    systems: Sequence[Scores],
    settings: CalibrationSettings | None = None,
    *,
    voiceprints: Sequence[Voiceprints] = (),
    enrolments: Enrolments | None = None,
) -> Fitted:
    """Fit to one score file, or fuse several. Only quality terms need the `voiceprints`."""
    scores = np.column_stack([join_scores(key, system).values for system in systems])
    return _fit(key, scores, [system.source for system in systems], voiceprints, enrolments, settings)


def apply_to_scores(
    calibration: Calibration,
    systems: Sequence[Scores],
    *,
    voiceprints: Sequence[Voiceprints] = (),
    enrolments: Enrolments | None = None,
) -> Scores:
    """The LLR of every trial that is in any of the files. These are in the same order as in the fit."""
    trials = _union([system.trials for system in systems])
    scores = np.column_stack([join_scores(trials, system).values for system in systems])
    measures = TrialMeasures.of(calibration.terms, trials, voiceprints, enrolments)
    if calibration.terms and (unknown := np.count_nonzero(~measures.known(calibration.terms))):
        warn(f"{unknown:,} of {len(trials):,} trials are of unknown quality, so they get no quality terms.")
    return Scores(trials, measures.calibrate(calibration, scores))


def fit_models(
    key: Trials,
    models: Sequence[ModelData],
    voiceprints: Embeddings,
    settings: CalibrationSettings | None = None,
    *,
    enrolments: Enrolments | None = None,
) -> tuple[ModelData, Fitted]:
    """Score the key with every system of `models`, and join them in one calibrated model."""
    cards = {
        name: list(dict.fromkeys(str(m.card[name]) for m in models if name in m.card)) for name in ("about", "licence")
    }
    model = ModelData("+".join(each.name for each in models), [system for each in models for system in each.systems])
    names = [each.name for each in models for _ in each.systems]
    sets = by_system(model, voiceprints)
    scores = raw_scores(model, key, sets, enrolments)
    for name, own, missing in zip(names, sets, np.isnan(scores).T, strict=True):
        if missing.all():
            raise FitError(
                f"{name}: can score none of the trials: the key has {key.name(0)}, and the embeddings have "
                f"{next(iter(own.ids), 'no ids')}. Spell the ids alike, or give --enrolments."
            )
        if missing.any():
            warn(f"{name}: {missing.sum():,} of {len(key):,} trials lack a clip, first {key.name(missing.argmax())}.")
    fitted = _fit(key, scores, names, sets, enrolments, settings)
    cards["about"].append(f"Calibrated on {fitted.summary['trials']:,} trials.")
    card = {name: " ".join(texts) for name, texts in cards.items() if texts}
    return replace(model, calibration=fitted.calibration, card=card), fitted


def _fit(
    key: Trials,
    scores: np.ndarray,
    names: Sequence[str],
    sets: Sequence[Voiceprints],
    enrolments: Enrolments | None,
    settings: CalibrationSettings | None,
) -> Fitted:
    settings = settings or CalibrationSettings()
    labels, terms = checked_labels("The key", key), list(dict.fromkeys(settings.quality))
    measures = TrialMeasures.of(terms, key, sets, enrolments)
    if absent := [name for name in terms if name not in measures.enrol]:
        raise FitError(
            f"No embedding has a measure named {absent[0]!r}. Give --embeddings from `earmark embed`, and choose from "
            f"{', '.join(dict.fromkeys(['speech_seconds', *(name for each in sets for name in each.quality)]))}."
        )
    for name, own in zip(names, scores.T, strict=True):
        _check_scores(name, own)
    calibration = Calibration.fit(
        scores, labels, *measures[:], terms=terms, prior=settings.prior, ridge=settings.ridge, average=settings.average
    )
    scored = ~np.isnan(scores).all(axis=1)
    llrs, labels = measures.calibrate(calibration, scores)[scored], labels[scored]
    targets = int(labels.sum())
    if min(targets, len(labels) - targets) < FEW_TRIALS:
        warn(f"{targets:,} target and {len(labels) - targets:,} non-target trials give only a rough calibration.")
    for name, slope in zip(names, calibration.slopes, strict=True):
        if slope < 0:
            warn(f"{name}: scores non-targets above targets. Unless these are distances, check the key's labels.")
    summary = {
        "systems": list(names),
        "weights": (calibration.weights * calibration.slopes).tolist(),
        "offset": float(calibration.weights @ calibration.offsets + calibration.bias),
        "quality": terms,
        "trials": len(labels),
        "targets": targets,
    }
    return Fitted(calibration, summary | measure(llrs, labels, settings.prior))


def _check_scores(name: str, scores: np.ndarray) -> None:
    """Refuse those that would give a calibration that says nothing, with no sign of it."""
    if len(scores := scores[~np.isnan(scores)]) < 2:
        return
    values = np.unique(scores)
    if values[-1] - values[0] <= ROUNDING * abs(values[0]):
        raise FitError(f"{name}: gives every trial of the key the score {values[0]:g}. Check how it was made.")
    for end, near in ((0, 1), (-1, -2)) if len(values) >= FEW_TRIALS else ():
        if abs(values[end] - values[near]) > STRAY * (values[-2] - values[1]):
            raise FitError(
                f"{name}: the score {values[end]:g} lies far from all others, and would flatten the calibration. "
                "If it marks a trial that failed, write nan there, or leave the line out."
            )


def _union(lists: Sequence[Trials]) -> Trials:
    """Each trial once, in order of first appearance and without labels."""

    def joined(columns: Sequence[Column]) -> Column:
        starts = np.cumsum([0, *(len(column.values) for column in columns)], dtype=np.int32)
        values = [value for column in columns for value in column.values]
        index = np.concatenate([column.index + start for column, start in zip(columns, starts, strict=False)])
        return Column(values, index).renamed(values)

    columns = {
        "enrol": joined([Column(each.enrol_ids, each.enrol) for each in lists]),
        "test": joined([Column(each.test_ids, each.test) for each in lists]),
    }
    if sided := all("side" in each.columns for each in lists):
        columns["side"] = joined([each.columns["side"] for each in lists])
    trials = Trials.from_columns(columns)
    return trials.take(np.sort(np.unique(trial_codes(trials, trials, sided), return_index=True)[1]))
