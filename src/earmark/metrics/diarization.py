"""The diarization error rate (DER) and its parts."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csc_array

from earmark.errors import EarmarkError

Turns = Iterable[tuple[float, float, str]]  # Start, end and speaker.
COLLAR = 0.25
TOLERANCE = 1e-6  # Times this close are one time. An RTTM's end is a sum, and so is rounded.


@dataclass(frozen=True)
class Errors:
    """Seconds of each error, and of reference speech. A second in which two people speak counts twice."""

    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0
    speech: float = 0.0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def percent(self, seconds: float) -> float:
        """Where the reference has no speech, any error is 100%."""
        return 100 * seconds / self.speech if self.speech else 100.0 * (seconds > 0)

    @property
    def der(self) -> float:
        return self.percent(self.missed + self.false_alarm + self.confusion)

    def rates(self) -> dict[str, float]:
        """DER and its parts, in percent."""
        parts = {name: self.percent(getattr(self, name)) for name in ("missed", "false_alarm", "confusion")}
        return {"der": self.der, **parts}


def diarization_errors(
    reference: Turns,
    system: Turns,
    *,
    collar: float = COLLAR,
    overlap: bool = True,
    regions: Sequence[tuple[float, float]] | None = None,
) -> Errors:
    """Score one recording, with the system's speakers mapped one to one onto the reference's at their best.

    Not scored: `collar` seconds on each side of a reference boundary, what lies outside `regions`, and, without
    `overlap`, whenever the reference has several people speaking.
    """
    if not 0 <= collar < np.inf:
        raise EarmarkError(f"The collar is {collar}. Give 0 or more seconds.")
    truth, guess = _by_speaker(reference), _by_speaker(system)
    collars = _merged((time - collar, time + collar) for spans in truth for time in spans.ravel().tolist())
    scored = _merged(regions or ())
    edges = np.unique(np.concatenate([*truth, *guess, collars, scored]))
    if not len(edges):
        return Errors()
    # Between two edges nothing changes.
    real, found = _activity(truth, edges), _activity(guess, edges)
    people, voices = real.sum(axis=1), found.sum(axis=1)
    seconds = np.diff(edges) * (1 - _activity([collars], edges).sum(axis=1)) * (overlap | (people < 2))
    if regions is not None:
        seconds *= _activity([scored], edges).sum(axis=1)
    seconds[seconds < TOLERANCE] = 0
    shared = ((real.T * seconds) @ found).toarray()
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return Errors(
        float(seconds @ np.maximum(people - voices, 0)),
        float(seconds @ np.maximum(voices - people, 0)),
        max(float(seconds @ np.minimum(people, voices) - right), 0.0),
        float(seconds @ people),
    )


def _by_speaker(turns: Turns) -> list[np.ndarray]:
    spans: dict[str, list[tuple[float, float]]] = {}
    for start, end, speaker in turns:
        spans.setdefault(speaker, []).append((start, end))
    return [_merged(own) for own in spans.values()]


def _merged(spans: Iterable[tuple[float, float]]) -> np.ndarray:
    """The union of `spans`, as (N, 2) in order."""
    union: list[list[float]] = []
    for start, end in sorted(span for span in spans if span[1] - span[0] > TOLERANCE):
        if union and start <= union[-1][1] + TOLERANCE:
            union[-1][1] = max(union[-1][1], end)
        else:
            union.append([start, end])
    return np.array(union, float).reshape(-1, 2)


def _activity(speakers: Sequence[np.ndarray], edges: np.ndarray) -> csc_array:
    """1 where a speaker (column) talks between two edges (row)."""
    rows = [[row for span in np.searchsorted(edges, spans).tolist() for row in range(*span)] for spans in speakers]
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.array([row for own in rows for row in own], np.intp)
    return csc_array((np.ones(len(indices)), indices, starts), shape=(len(edges) - 1, len(speakers)))
