"""Who speaks in each trial. Keys do not say, and confidence intervals need to know."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from earmark.errors import FormatError, warn
from earmark.formats.columns import Column
from earmark.formats.trials import Trials

AGREEMENT = 0.98  # Real keys have a few wrong labels, so a guess need not explain them all.
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Speakers:
    """A number from 0 for the speaker of each of `Trials.enrol_ids` and `Trials.test_ids`."""

    enrol: np.ndarray
    test: np.ndarray
    source: str  # How they were found, in words.

    @property
    def count(self) -> int:
        return int(max(self.enrol.max(), self.test.max())) + 1


def find_speakers(trials: Trials, known: Mapping[str, str] | None = None) -> Speakers:
    """Take the speakers of labelled trials from `known`, or else from whatever agrees with the labels."""
    assert trials.labels is not None
    if known is not None:
        return _from_map(trials, trials.labels, known)
    rows = [np.flatnonzero(trials.labels == kind) for kind in (True, False)]
    samples = [
        [
            (trials.enrol_ids[trials.enrol[row]], trials.test_ids[trials.test[row]])
            for row in each[:: 1 + len(each) // _SAMPLE]
        ]
        for each in rows
    ]
    for speaker_of in _name_parts():
        same = [np.mean([speaker_of(enrol) == speaker_of(test) for enrol, test in pairs]) for pairs in samples]
        if min(same[0], 1 - same[1]) >= AGREEMENT:
            enrol, test = (list(map(speaker_of, ids)) for ids in (trials.enrol_ids, trials.test_ids))
            return _numbered(enrol, test, "speakers named in the ids")
    linked = _from_targets(trials, rows[0])
    if np.mean(linked.enrol[trials.enrol[rows[1]]] != linked.test[trials.test[rows[1]]]) >= AGREEMENT:
        return linked
    return _with_shared_tests(trials, trials.labels)


def _name_parts() -> Iterator[Callable[[str], str]]:
    """The places where ids keep a speaker: a folder, or a piece of a name such as `id10270-x6uYqmx31kE-00001`."""

    def part(place: int, dashes: bool) -> Callable[[str], str]:
        def speaker_of(name: str) -> str:
            parts = (name.replace("-", "/").replace("_", "/") if dashes else name).replace("\\", "/").split("/")
            return parts[place] if -len(parts) <= place < len(parts) else name

        return speaker_of

    yield from (part(place, dashes=False) for place in (-3, -2, 0, 1, -4))
    yield from (part(place, dashes=True) for place in (0, 1, 2, 3, -2, -3))


def _numbered(enrol: list[str], test: list[str], source: str) -> Speakers:
    numbers = Column.of(enrol + test).index
    return Speakers(numbers[: len(enrol)], numbers[len(enrol) :], source)


def _from_map(trials: Trials, labels: np.ndarray, known: Mapping[str, str]) -> Speakers:
    if absent := [name for name in trials.test_ids if name not in known]:
        raise FormatError(
            f"The list of speakers lacks {len(absent):,} test clips, first {absent[0]}. Add them, or omit the list."
        )
    test = [known[name] for name in trials.test_ids]
    # A model is often not in utt2spk. It is the speaker of its target trials, or else a speaker of its own.
    partner = np.full(len(trials.enrol_ids), -1)
    partner[trials.enrol[labels]] = trials.test[labels]
    enrol = [known.get(name, name if i < 0 else test[i]) for name, i in zip(trials.enrol_ids, partner, strict=True)]
    return _numbered(enrol, test, "listed speakers")


def _from_targets(trials: Trials, targets: np.ndarray) -> Speakers:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    clips = _numbered(trials.enrol_ids, trials.test_ids, "")
    links = clips.enrol[trials.enrol[targets]], clips.test[trials.test[targets]]
    _, group = connected_components(coo_array((np.ones(len(targets)), links), (clips.count,) * 2), directed=False)
    if (alone := np.sum(np.bincount(group) == 1)) > max(10, len(group) / 5):
        warn(f"{alone:,} clips have no known speaker, so the intervals may be too narrow. Pass --utt2spk.")
    return Speakers(group[clips.enrol], group[clips.test], "speakers linked by target trials")


def _with_shared_tests(trials: Trials, labels: np.ndarray) -> Speakers:
    """For test recordings with several people in them: each is drawn by itself, beside the enrolled speakers."""
    rows = np.flatnonzero(trials.test < _SAMPLE)[: 500 * _SAMPLE]

    def agrees(speakers: Column) -> bool:  # One speaker is either in a recording or not.
        cells = speakers.index[trials.enrol[rows]].astype(np.int64) * _SAMPLE + trials.test[rows]
        return bool(np.isin(cells[labels[rows]], cells[~labels[rows]]).mean() <= 1 - AGREEMENT)

    guesses = [Column.of(map(speaker_of, trials.enrol_ids)) for speaker_of in _name_parts()]
    guesses = [guess for guess in guesses if len(guess.values) > 1 and labels[rows].any() and agrees(guess)]
    best = min(guesses, key=lambda guess: len(guess.values), default=Column.of(trials.enrol_ids))
    kind = "enrolled speakers" if len(best.values) < len(trials.enrol_ids) else "enrolments"
    tests = len(best.values) + np.arange(len(trials.test_ids), dtype=np.int32)
    return Speakers(best.index, tests, f"{kind} and test recordings")
