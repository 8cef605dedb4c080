"""Score files, and joining them to a trial list by id."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.errors import FormatError, warn
from earmark.formats.columns import read_columns
from earmark.formats.names import find_names
from earmark.formats.paths import PathLike
from earmark.formats.table import Fit, ListKind
from earmark.formats.text import number
from earmark.formats.trials import LABEL_HEADING, PAIR_CHECKS, PAIR_HEADINGS, Trials, write_lines

NO_SCORE = ("", "na", "n/a", "#n/a", "none", "null")
# Two runs of one system differ by rounding. Scores that are further apart come from different systems.
SAME_SCORE = 1e-4


def _score_fit(text: str) -> Fit:
    if number(text) is None:
        return Fit(text.lower() in NO_SCORE)
    return Fit.MAYBE if text.isdigit() else Fit.SURELY


SCORES = ListKind(
    example="'enrol test 0.53' or '0.53 enrol test'",
    headings=PAIR_HEADINGS
    | {
        "score": r"\w*(score|llr)s?|cos(ine)?|(cosine)?sim(ilarity)?|loglikelihoodratio",
        "label": f"decision|{LABEL_HEADING}",
    },
    required=("enrol", "test", "score"),
    orders=(
        *("enrol test score", "score enrol test", "enrol test side score", "enrol test side score label"),
        *("enrol test score label", "enrol test label score", "label enrol test score"),
        *("score enrol test label", "score label enrol test", "label score enrol test"),
    ),
    checks=PAIR_CHECKS | {"score": _score_fit},
)


@dataclass(frozen=True, eq=False)
class Scores:
    """The lines of a score file. `trials.labels` is its column of target and nontarget, if it has one."""

    trials: Trials
    values: np.ndarray  # (N,) float64, NaN where a line has no score.
    source: str = "the scores"  # For messages.


@dataclass(frozen=True, eq=False)
class Joined:
    """Scores in the order of a trial list, with a count of all that did not match one to one."""

    values: np.ndarray  # (N,) float64, NaN for a trial without a finite score.
    accepted: np.ndarray | None  # (N,) bool: the file's decisions. A trial that it lacks is rejected.
    absent: int  # Trials with no line.
    not_finite: int  # Trials whose score is NaN or infinite.
    repeated: int  # Lines that repeat an earlier trial, with the same score.
    extra: int  # Lines for trials that are not in the list.


def read_scores(path: PathLike) -> Scores:
    """Read a score file, with the score first or last, or in NIST's layout."""
    columns, values = read_columns(path, SCORES)
    assert values is not None
    return Scores(Trials.from_columns(columns), values, str(Path(path)))


def write_scores(
    path: PathLike, trials: Trials, scores: np.ndarray, accepted: np.ndarray | None = None, *, nist: bool = False
) -> None:
    """Write lines `enrol test score [target|nontarget]`, or with `nist` NIST's table, which has no decisions."""
    if np.shape(scores) != (len(trials),) or (accepted is not None and np.shape(accepted) != (len(trials),)):
        raise FormatError(
            f"{path}: the scores or decisions do not match the {len(trials):,} trials. Give one for each."
        )
    values = np.asarray(scores)
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    write_lines(path, trials, values, None if nist or accepted is None else np.asarray(accepted, bool), nist=nist)


def join_scores(trials: Trials, scores: Scores) -> Joined:
    """Find the score of each trial by its ids. Warns of every line and trial that has no single partner."""
    lines, source = scores.trials, scores.source
    sided = "side" in trials.columns and "side" in lines.columns
    wanted, given = trial_codes(trials, trials, sided), trial_codes(lines, trials, sided)
    order, repeats = sort_codes(given)
    _check_repeats(scores, order[repeats - 1], order[repeats])
    rows: slice | np.ndarray
    if np.array_equal(wanted, given):
        rows, found, extra = np.s_[:], np.ones(len(trials), bool), 0
    else:
        rows, found, extra = _match(wanted, given, order)
    if not found.any():
        raise FormatError(
            f"{source}: scores none of the trials: it has {lines.name(0)} where the list has {trials.name(0)}. "
            "Spell the ids alike in both, with the enrolment first."
        )
    values = scores.values[rows]
    usable = found & np.isfinite(values)
    counts = {"absent": ~found, "not_finite": found & ~usable}
    for mask, cause in zip(counts.values(), ("no score", "a NaN or infinite score"), strict=True):
        if mask.any():
            first = trials.name(int(mask.argmax()))
            warn(f"{source}: has {cause} for {mask.sum():,} of {len(trials):,} trials, first {first}.")
    if extra:
        warn(f"{source}: {extra:,} of its {len(lines):,} lines are for trials outside the list, and are not used.")
    accepted = None if lines.labels is None else lines.labels[rows] & found
    absent, not_finite = (int(mask.sum()) for mask in counts.values())
    return Joined(np.where(usable, values, np.nan), accepted, absent, not_finite, len(repeats), extra)


def trial_codes(trials: Trials, reference: Trials, sided: bool) -> np.ndarray:
    """One integer for each trial, from the places of its ids in `reference`. It is -1 if an id is not there."""

    def places(ids: list[str], known: list[str]) -> np.ndarray:
        if ids is known:
            return np.arange(len(ids), dtype=np.int32)
        return np.array(find_names(ids, {name: i for i, name in enumerate(known)}), np.int32)

    enrol = places(trials.enrol_ids, reference.enrol_ids)[trials.enrol]
    test = places(trials.test_ids, reference.test_ids)[trials.test]
    codes = enrol.astype(np.int64)
    codes *= len(reference.test_ids)
    codes += test
    if sided:
        codes *= 2
        codes += trials.channels() == 2
    codes[(enrol < 0) | (test < 0)] = -1
    return codes


def sort_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts `codes`, and the places in it of trials that repeat the one before."""
    order = np.argsort(codes)
    ranked = codes[order]
    return order, 1 + np.flatnonzero((ranked[1:] == ranked[:-1]) & (ranked[1:] >= 0))


def _check_repeats(scores: Scores, first: np.ndarray, again: np.ndarray) -> None:
    one, other = scores.values[first], scores.values[again]
    if (differ := ~np.isclose(one, other, SAME_SCORE, SAME_SCORE, equal_nan=True)).any():
        row = differ.argmax()
        raise FormatError(
            f"{scores.source}: the trial {scores.trials.name(first[row])} is repeated with different scores "
            f"({one[row]:g} and {other[row]:g}). Keep one line for each trial."
        )
    if len(again):
        warn(f"{scores.source}: {len(again):,} lines repeat a trial and score, first {scores.trials.name(again[0])}.")


def _match(wanted: np.ndarray, given: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """For each wanted code its row in `given` and whether it has one, and the number of rows that nobody wants."""
    ranked, asked = given[order], np.argsort(wanted)  # Searching in sorted order keeps to the cache.
    places = np.empty(len(wanted), np.intp)
    places[asked] = np.searchsorted(ranked, wanted[asked])
    np.minimum(places, len(ranked) - 1, out=places)
    found = ranked[places] == wanted
    used = np.zeros(len(ranked), bool)
    used[places[found]] = True
    starts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])
    return order[places], found, int(np.diff(starts, append=len(ranked))[~used[starts]].sum())
