"""Trial lists and keys, in the layouts of Kaldi, VoxCeleb, VOiCES and NIST."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from earmark.errors import FormatError
from earmark.formats.columns import Column, read_columns
from earmark.formats.names import escape
from earmark.formats.paths import PathLike
from earmark.formats.table import Fit, ListKind
from earmark.output import whole

TARGET_WORDS = ("target", "tgt", "tar", "true", "same", "genuine", "yes", "match", "1", "1.0", "+1")
NONTARGET_WORDS = (
    *("nontarget", "non-target", "non_target", "non target", "imp", "non", "false", "different", "diff"),
    *("impostor", "imposter", "no", "nonmatch", "0", "0.0", "-1"),
)
LABELS = dict.fromkeys(TARGET_WORDS, True) | dict.fromkeys(NONTARGET_WORDS, False)
_WRITE_ROWS = 1 << 18


def _label_fit(text: str) -> Fit:
    return Fit.NO if text.lower() not in LABELS else Fit.SURELY if text[0].isalpha() else Fit.MAYBE


_THING = "(utt|utterance|seg|segment|file|filename|path|wav|audio|clip|recording|id|speaker|spk|model|name)"
PAIR_HEADINGS = {
    "enrol": rf"(enroll?(ment)?|model|ref|reference|first|left){_THING}*|{_THING}+[1a]",
    "test": rf"(test|segment|probe|query|verification|com|second|right){_THING}*|{_THING}+[2b]",
    "side": "side",
}
LABEL_HEADING = (
    r"label|(is)?target(type)?|key|(is)?same(speaker|person)?|(ground)?truth|gt|trialtype|class|answer|match"
)
PAIR_CHECKS = {"label": _label_fit, "side": lambda text: Fit(text.lower() in ("a", "b"))}
TRIALS = ListKind(
    example="'enrol test target' or '1 enrol test'",
    headings=PAIR_HEADINGS | {"label": LABEL_HEADING},
    required=("enrol", "test"),
    orders=("enrol test", "enrol test label", "label enrol test", "enrol test side", "enrol test side label"),
    checks=PAIR_CHECKS,
)


@dataclass(frozen=True, eq=False)
class Trials:
    """N trials. Trial i sets `enrol_ids[enrol[i]]` against `test_ids[test[i]]`."""

    enrol_ids: list[str]  # Each once, in order of first appearance.
    test_ids: list[str]
    enrol: np.ndarray  # (N,) int32
    test: np.ndarray  # (N,) int32
    labels: np.ndarray | None = None  # (N,) bool, True for a target trial.
    columns: Mapping[str, Column] = field(default_factory=dict)  # NIST's `side` and partitions, by heading.

    @classmethod
    def from_pairs(cls, enrol: Iterable[str], test: Iterable[str], labels: Iterable[bool] | None = None) -> Self:
        """Make trials from the two ids, and the label, of each."""
        left, right = Column.of(enrol), Column.of(test)
        flags = None if labels is None else np.fromiter(labels, bool)
        return cls(left.values, right.values, left.index, right.index, flags)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Column]) -> Self:
        rest = dict(columns)
        enrol, test, label = rest.pop("enrol"), rest.pop("test"), rest.pop("label", None)
        if side := rest.get("side"):
            rest["side"] = side.renamed([value.lower() for value in side.values])
        labels = None if label is None else np.array([LABELS[value.lower()] for value in label.values])[label.index]
        return cls(enrol.values, test.values, enrol.index, test.index, labels, rest)

    def __post_init__(self) -> None:
        if len(self.test) != len(self.enrol) or (self.labels is not None and len(self.labels) != len(self.enrol)):
            raise FormatError("The enrolments, tests and labels differ in number. Give one of each for every trial.")

    def __len__(self) -> int:
        return len(self.enrol)

    def name(self, row: int) -> str:
        """One trial, for a message."""
        return f"'{escape(self.enrol_ids[self.enrol[row]])} {escape(self.test_ids[self.test[row]])}'"

    def take(self, rows: np.ndarray | slice) -> Self:
        """The trials at `rows`: indices, a mask or a slice."""
        enrol, test = Column(self.enrol_ids, self.enrol).take(rows), Column(self.test_ids, self.test).take(rows)
        labels = None if self.labels is None else self.labels[rows]
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return type(self)(enrol.values, test.values, enrol.index, test.index, labels, columns)

    def channels(self) -> np.ndarray | None:
        """The test recording's channel in each trial, from 1, if the list has NIST's `side`."""
        side = self.columns.get("side")
        return None if side is None else np.array([1 + (value == "b") for value in side.values], np.int8)[side.index]


def read_trials(path: PathLike, *, labelled: bool = False) -> Trials:
    """Read a trial list, with its labels if it has any. With `labelled` it must."""
    trials = Trials.from_columns(read_columns(path, TRIALS)[0])
    if labelled and trials.labels is None:
        others = f" (its other columns are {', '.join(trials.columns)})" if trials.columns else ""
        raise FormatError(
            f"{path}: does not say which trials are targets{others}. "
            "Add a column of target and nontarget, headed 'label' if the list has a header."
        )
    return trials


def write_trials(path: PathLike, trials: Trials) -> None:
    """Write lines `enrol test [target|nontarget]`."""
    write_lines(path, trials, None, trials.labels)


def write_lines(
    path: PathLike, trials: Trials, scores: np.ndarray | None, labels: np.ndarray | None, *, nist: bool = False
) -> None:
    """Write each trial with the score and the label that are given."""
    columns = {"enrol": Column(trials.enrol_ids, trials.enrol), "test": Column(trials.test_ids, trials.test)}
    side = trials.columns.get("side") or Column(["a"], np.zeros(len(trials), np.uint8))
    if nist or len(side.values) > 1:  # Without it, the two sides of one call would look like one trial.
        columns["side"] = side
    texts = {role: pl.Series(list(map(escape, column.values)), dtype=pl.String) for role, column in columns.items()}
    with whole(path) as draft, draft.open("wb") as file:
        file.write(b"modelid\tsegmentid\tside\tLLR\n" if nist else b"")
        for first in range(0, len(trials), _WRITE_ROWS):
            rows = slice(first, first + _WRITE_ROWS)
            cells = {role: texts[role].gather(column.index[rows]) for role, column in columns.items()}
            if scores is not None:
                cells["score"] = pl.Series(scores[rows])
            if labels is not None:
                cells["label"] = pl.Series(["nontarget", "target"]).gather(labels[rows].astype(np.uint8))
            pl.DataFrame(cells).write_csv(
                file, include_header=False, separator="\t" if nist else " ", quote_style="never"
            )
