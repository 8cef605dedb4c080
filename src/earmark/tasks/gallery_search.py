"""Score a voice against enrolled people, just as `earmark score` scores it against models of several clips."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from earmark.backend.arrays import as_rows, spans
from earmark.backend.side import Side
from earmark.errors import EarmarkError
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.score import clip_measures, pool_measures
from earmark.tasks.verify import Verdict

Voice = tuple[Voiceprint, ...]  # One clip's voiceprint for each of the model's systems.
RUNNERS_UP = 3
FOLDS = 8
BLOCK = 2**13  # The calibration of this many people stays in the processor's cache.


@dataclass(frozen=True)
class Candidate:
    name: str
    llr: float | None  # None if the model has no calibration.
    score: float  # Of the first system, before calibration.


@dataclass(frozen=True)
class Identity:
    """Who speaks. It is true only if somebody is named."""

    name: str | None  # None for nobody known.
    llr: float | None  # Of the closest person, named or not. None if there is nobody, or no calibration.
    threshold: float | None
    speech_seconds: float
    runners_up: tuple[Candidate, ...]  # The closest people who are not named, best first.

    def __bool__(self) -> bool:
        return self.name is not None

    def as_json(self, scale: str = "llr") -> dict[str, object]:
        """`scale` is what the model's scores are called."""
        others = [{"name": each.name, scale: each.score if each.llr is None else each.llr} for each in self.runners_up]
        return vars(self) | {"runners_up": others}


class Search:
    """People, prepared once for any number of queries. It never changes, so threads may share it."""

    def __init__(
        self, model: ModelData, names: Mapping[int, str], stored: Sequence[tuple[np.ndarray, Voiceprints]]
    ) -> None:
        """`stored` has, for each system, the number of each clip's person and the clips' voiceprints."""
        self.model = model
        self._numbers = numbers = np.unique(np.concatenate([people for people, _ in stored]))
        self.names = [names[number] for number in numbers.tolist()]
        self._sides: list[tuple[np.ndarray, Side | None]] = []  # Each with the numbers of the people in it.
        self._sizes = [voiceprints.vectors.shape[1] for _, voiceprints in stored]
        self._measures: dict[str, np.ndarray] = {}
        for system, (people, voiceprints) in zip(model.systems, stored, strict=True):
            present, owners = np.unique(people, return_inverse=True)
            places = self._places(present)
            self._sides.append((present, system.backend.enrol(voiceprints.vectors, owners) if len(people) else None))
            for name, values in pool_measures(voiceprints, owners).items():
                known = self._measures.setdefault(name, np.full(len(numbers), np.nan))
                known[places] = np.where(np.isnan(known[places]), values, known[places])

    def updated(self, changed: Collection[int], fresh: "Search") -> Self:
        """A search in which the people numbered `changed` are as they are in `fresh`, or gone if it lacks them."""
        result, splice = copy(self), _Splice(self._numbers, fresh._numbers, changed)
        result._numbers, result._sizes, result._sides, result.names = splice.numbers, fresh._sizes, [], []
        for names in splice.pieces(self.names, fresh.names):
            result.names += names
        result._measures = {
            name: np.concatenate(splice.pieces(self._measure(name), fresh._measure(name)))
            for name in self._measures | fresh._measures
        }
        for (old_people, old), (new_people, new) in zip(self._sides, fresh._sides, strict=True):
            splice = _Splice(old_people, new_people, changed)
            side = Side.join(splice.pieces(old, new)) if len(splice.numbers) else None
            result._sides.append((splice.numbers, side))
        return result

    def scores(self, voice: Voice) -> tuple[np.ndarray, np.ndarray | None]:
        """The (N, S) raw scores of the N people in `names`, and their (N,) LLRs if the model is calibrated."""
        raw = np.full((len(self.names), len(voice)), np.nan)
        for column, (system, (present, side)) in enumerate(zip(self.model.systems, self._sides, strict=True)):
            if side is not None:
                query = system.backend.test(as_rows(voice[column].vector[None], self._sizes[column]))
                raw[self._places(present), column] = system.backend.matrix(side, query)[:, 0]
        if self.model.calibration is None:
            return raw, None
        llrs, test = np.empty(len(raw)), clip_measures(voice[0])
        for span in spans(len(raw), BLOCK):
            llrs[span] = self.model.calibration.apply(raw[span], self._measures_of(span), test)
        return raw, llrs

    def identify(self, voice: Voice, false_accepts: float, runners_up: int = RUNNERS_UP) -> Identity:
        """A stranger has N chances to get a name, so each is held to an Nth of `false_accepts`."""
        raw, llrs = self.scores(voice)
        ranks = -(raw[:, 0] if llrs is None else llrs)
        best = (
            np.argpartition(ranks, runners_up)[: runners_up + 1] if len(ranks) > runners_up else np.arange(len(ranks))
        )
        best = best[np.lexsort((best, ranks[best]))]
        closest = [Candidate(self.names[i], None if llrs is None else llrs[i].item(), raw[i, 0].item()) for i in best]
        if llrs is None or not closest:
            return Identity(None, None, None, voice[0].speech_seconds, tuple(closest[:runners_up]))
        threshold = self._threshold(best[0], voice, false_accepts / len(self.names))
        name, others = (closest[0].name, closest[1:]) if llrs[best[0]] >= threshold else (None, closest[:runners_up])
        return Identity(name, closest[0].llr, threshold, voice[0].speech_seconds, tuple(others))

    def verify(self, voice: Voice, false_accepts: float) -> Verdict:
        """Compare with the only person."""
        raw, llrs = self.scores(voice)
        seconds = self._measures["speech_seconds"].item(), voice[0].speech_seconds
        if llrs is None:
            return Verdict(None, None, None, seconds, raw[0, 0].item())
        threshold = self._threshold(0, voice, false_accepts)
        return Verdict(llrs.item(), llrs.item() >= threshold, threshold, seconds, raw[0, 0].item())

    def _threshold(self, person: int, voice: Voice, share: float) -> float:
        assert self.model.calibration is not None
        return self.model.calibration.trial_thresholds(share, self._measures_of(person), clip_measures(voice[0])).item()

    def _places(self, people: np.ndarray) -> slice | np.ndarray:
        return slice(None) if len(people) == len(self._numbers) else np.searchsorted(self._numbers, people)

    def _measure(self, name: str) -> np.ndarray:
        return self._measures.get(name, np.full(len(self.names), np.nan))

    def _measures_of(self, people: slice | int) -> dict[str, np.ndarray]:
        return {name: values[people] for name, values in self._measures.items()}


class _Splice:
    """Swaps the rows of `changed` people for new ones, in one copy. `old` and `new` are the rows' rising numbers."""

    def __init__(self, old: np.ndarray, new: np.ndarray, changed: Collection[int]) -> None:
        self._cuts: list[tuple[int, slice]] = []
        first = 0
        for person in sorted(changed):
            self._cuts.append((0, slice(first, np.searchsorted(old, person))))
            self._cuts.append((1, slice(*np.searchsorted(new, [person, person + 1]))))
            first = int(np.searchsorted(old, person + 1))
        self._cuts.append((0, slice(first, len(old))))
        self.numbers = np.concatenate(self.pieces(old, new))

    def pieces(self, *old_and_new: Any) -> list[Any]:
        """What to join, in order. A column that is None has no rows."""
        return [old_and_new[which][rows] for which, rows in self._cuts if old_and_new[which] is not None]


def check_runners_up(runners_up: int) -> None:
    if runners_up < 0:
        raise EarmarkError(f"There cannot be {runners_up} runners-up. Give 0 or more.")


def likeness_to_others(model: ModelData, people: np.ndarray, voiceprints: Voiceprints) -> np.ndarray:
    """The LLR of each clip against its person's other clips, by the first system. NaN where that cannot be said.

    A person's clips are dealt into a few folds, so that time grows only in step with their number.
    """
    llrs, backend = np.full(len(people), np.nan), model.systems[0].backend
    if model.calibration is None:
        return llrs
    order = np.argsort(people, kind="stable")
    folds = np.empty(len(people), int)
    folds[order] = (np.arange(len(people)) - np.searchsorted(people[order], people[order])) % FOLDS
    for fold in range(FOLDS):
        tested = np.flatnonzero((folds == fold) & np.isin(people, people[folds != fold]))
        if not len(tested):
            continue
        rest = (folds != fold) & np.isin(people, people[tested])
        numbers, owners = np.unique(people[rest], return_inverse=True)
        others, clips, each = voiceprints.take(rest), voiceprints.take(tested), np.arange(len(tested))
        whose = np.searchsorted(numbers, people[tested])
        raw = np.full((len(tested), len(model.systems)), np.nan)
        raw[:, 0] = backend.pairs(backend.enrol(others.vectors, owners), backend.test(clips.vectors), whose, each)
        enrol = {name: values[whose] for name, values in pool_measures(others, owners).items()}
        llrs[tested] = model.calibration.apply(raw, enrol, pool_measures(clips, each))
    return llrs
