"""Measure and compare systems on a key."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from earmark.errors import FitError, FormatError, warn
from earmark.formats.labels import read_speakers
from earmark.formats.paths import PathLike
from earmark.formats.scores import Scores, join_scores, read_scores, sort_codes, trial_codes
from earmark.formats.trial_speakers import Speakers, find_speakers
from earmark.formats.trials import Trials, read_trials
from earmark.metrics.bootstrap import DRAWS, Estimate, resample
from earmark.metrics.costs import DEFAULT_PRIOR, PRESETS, Cost, partition_weights
from earmark.metrics.detection import Curve, class_means, measure

Source = PathLike | np.ndarray  # A score file, or scores in the order of the trials.


@dataclass(frozen=True, eq=False)
class System:
    """The results of one system."""

    name: str
    measures: dict[str, float]  # eer (percent), min_dcf, act_dcf, cllr, min_cllr
    decisions: dict[str, float]  # false_accepts and misses (percent), if the score file has decisions.
    counts: dict[str, int]  # Trials `missing` a finite score, and lines that are `repeated` or `extra`.
    intervals: dict[str, Estimate]  # By measure. Empty if the speakers were not resampled.
    differences: dict[str, Estimate]  # This system minus the first.
    scores: np.ndarray  # In the order of the trials, 0 where missing.
    curve: Curve
    draws: Mapping[str, np.ndarray] = field(default_factory=dict)  # By measure, and paired with other systems'.

    @property
    def looks_like_cosine(self) -> bool:
        return bool(self.scores.min() >= -1.001 and self.scores.max() <= 1.001)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The results of all systems on one key."""

    key: str  # Its name.
    labels: np.ndarray
    cost: Cost  # Its partitions are those that were used.
    weights: np.ndarray | None
    resampled: str  # What was drawn for the intervals, in words, or "" if there are none.
    systems: list[System]

    def describe(self) -> str:
        targets, priors = int(self.labels.sum()), " and ".join(f"{prior:g}" for prior in self.cost.priors)
        text = f"{targets:,} target and {len(self.labels) - targets:,} non-target trials. Target prior {priors}."
        if self.cost.partitions:
            text += f" Partitions by {', '.join(self.cost.partitions)} count equally."
        return text + (f" 95% intervals from resampling {self.resampled}." if self.resampled else "")

    def records(self) -> list[dict[str, object]]:
        """One plain record for each system."""
        records = []
        for system in self.systems:
            record: dict[str, object] = {"system": system.name, **system.measures, **system.decisions, **system.counts}
            record |= {"trials": len(self.labels), "targets": int(self.labels.sum()), "priors": [*self.cost.priors]}
            if system.intervals:
                record["intervals"] = {name: [each.low, each.high] for name, each in system.intervals.items()}
            if system.differences:
                record["differences"] = {
                    name: {**vars(each), "significant": each.significant} for name, each in system.differences.items()
                }
            records.append(record)
        return records


def evaluate(
    trials: PathLike | Trials,
    scores: Source | Sequence[Source] | Mapping[str, Source],
    *,
    prior: float | None = None,
    preset: str | Cost | None = None,
    partitions: Sequence[str] = (),
    speakers: PathLike | Mapping[str, str] | None = None,
    intervals: bool = True,
    draws: int = DRAWS,
) -> Evaluation:
    """Measure each system, and compare it with the first. A trial without a finite score gets the LLR 0.

    `preset` names an evaluation whose priors and partitions to use, or gives them. `partitions` are columns of the key.
    `speakers` is an utt2spk file or mapping. Without it, the speakers are found from the key.
    """
    cost = _cost(prior, preset)
    name = "trials" if isinstance(trials, Trials) else os.fspath(trials)
    key = trials if isinstance(trials, Trials) else read_trials(trials, labelled=True)
    labels = checked_labels(name, key)
    cost = replace(cost, partitions=_partitions(name, key, partitions, cost))
    weights = _weights(key, labels, cost.partitions)
    systems = [_system(title, source, key, labels, cost, weights) for title, source in _named(scores)]
    evaluation = Evaluation(name, labels, cost, weights, "", systems)
    if not intervals:
        return evaluation
    known = speakers if speakers is None or isinstance(speakers, Mapping) else read_speakers(speakers)
    try:
        return _with_intervals(evaluation, key, find_speakers(key, known), draws)
    except FitError as error:
        warn(f"{name}: has no confidence intervals. {error}")
        return evaluation


def _cost(prior: float | None, preset: str | Cost | None) -> Cost:
    if isinstance(preset, Cost):
        return preset
    if preset is None:
        return Cost((DEFAULT_PRIOR if prior is None else prior,))
    if preset.lower() not in PRESETS:
        raise FitError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
    if prior is not None:
        raise FitError(f"The preset '{preset}' sets the prior. Give a preset or a prior, not both.")
    return PRESETS[preset.lower()]


def checked_labels(name: str, key: Trials) -> np.ndarray:
    """The labels of `key`, if it has both kinds and does not contradict itself."""
    labels = key.labels
    if labels is None or labels.all() or not labels.any():
        lacking = "labelled" if labels is None else "non-target" if labels.any() else "target"
        raise FitError(f"{name}: has no {lacking} trials. Error rates need both target and non-target trials.")
    order, repeats = sort_codes(trial_codes(key, key, "side" in key.columns))
    again = order[repeats]
    if len(clashes := again[labels[again] != labels[order[repeats - 1]]]):
        raise FormatError(f"{name}: has the trial {key.name(clashes[0])} as a target and as a non-target. Keep one.")
    if len(again):
        warn(f"{name}: {len(again):,} lines repeat a trial, such as {key.name(again[0])}. Every line counts.")
    return labels


def _partitions(name: str, key: Trials, asked: Sequence[str], cost: Cost) -> tuple[str, ...]:
    wanted = [column.lower() for column in asked or cost.partitions]
    if absent := ", ".join(column for column in wanted if column not in key.columns):
        if asked:
            choice = f"Choose from {', '.join(key.columns)}" if key.columns else "Add it, under a header"
            raise FormatError(f"{name}: has no column {absent}. {choice}.")
        warn(f"{name}: has no column {absent}, so the figures are not weighted as the official ones are.")
    return tuple(column for column in wanted if column in key.columns)


def _weights(key: Trials, labels: np.ndarray, partitions: Sequence[str]) -> np.ndarray | None:
    if not partitions:
        return None
    cells = np.zeros(len(key), np.int64)
    for name in partitions:
        column = key.columns[name].renamed([value.lower() for value in key.columns[name].values])
        cells = cells * len(column.values) + column.index
        if cells.max() > len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
    return partition_weights(cells, labels)


def _named(scores: Source | Sequence[Source] | Mapping[str, Source]) -> list[tuple[str, Source]]:
    if isinstance(scores, Mapping):
        return list(scores.items())
    sources = [scores] if isinstance(scores, str | os.PathLike | np.ndarray) else scores
    if not len(sources):
        raise FitError("There are no scores to evaluate. Give a score file, or an array.")
    if isinstance(sources[0], float | int | np.number):
        sources = [np.array(sources)]
    return [(f"system {i}" if isinstance(s, np.ndarray) else Path(s).as_posix(), s) for i, s in enumerate(sources, 1)]


def _system(
    name: str, source: Source, key: Trials, labels: np.ndarray, cost: Cost, weights: np.ndarray | None
) -> System:
    if isinstance(source, str | os.PathLike):
        joined = join_scores(key, read_scores(source))
    elif np.shape(source) == labels.shape:
        joined = join_scores(key, Scores(replace(key, labels=None), np.asarray(source, np.float64), name))
    else:
        raise FitError(
            f"{name}: has shape {np.shape(source)}, and there are {len(key):,} trials. Give a score for each."
        )
    missing = joined.absent + joined.not_finite
    if missing == len(key):
        raise FitError(f"{name}: has no finite score. Score the trials again.")
    if missing:
        warn(f"{name}: the {missing:,} trials without a finite score count with the score 0.")
    scored = np.isfinite(joined.values)
    values = np.nan_to_num(joined.values, copy=False)
    curve = Curve.of(values, labels, weights)
    measures = measure(values, labels, cost.priors, weights, curve=curve)
    decisions = {}
    # A column that never differs from the key was copied from it, unless a threshold on the scores can do as well.
    if joined.accepted is not None and (measures["eer"] == 0 or ((joined.accepted != labels) & scored).any()):
        misses, false_accepts = 100 * class_means(joined.accepted != labels, labels, weights)
        decisions = {"false_accepts": float(false_accepts), "misses": float(misses)}
    counts = {"missing": missing, "repeated": joined.repeated, "extra": joined.extra}
    return System(name, measures, decisions, counts, {}, {}, values, curve)


def _with_intervals(evaluation: Evaluation, key: Trials, speakers: Speakers, count: int) -> Evaluation:
    trials = evaluation.labels, speakers.enrol[key.enrol], speakers.test[key.test]
    draws = [
        resample(system.scores, *trials, evaluation.cost.priors, evaluation.weights, draws=count, curve=system.curve)
        for system in evaluation.systems
    ]
    first, systems = evaluation.systems[0], []
    for system, own in zip(evaluation.systems, draws, strict=True):
        intervals = {name: Estimate.of(value, own[name]) for name, value in system.measures.items()}
        differences = {
            name: Estimate.of(value - first.measures[name], own[name] - draws[0][name])
            for name, value in system.measures.items()
            if system is not first
        }
        systems.append(replace(system, intervals=intervals, differences=differences, draws=own))
    return replace(evaluation, resampled=f"{speakers.count:,} {speakers.source}", systems=systems)
