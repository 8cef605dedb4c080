"""Fit a named model's back end on `train`, and its calibration on `dev`, from what `scoring_copies.py` wrote.

    python recipes/scoring.py MODEL DATA COPIES OUT

It prints, for each pairing of conditions, figures from calibrations that did not see the trial's speakers.
"""

import csv
import sys
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import earmark
from earmark.backend.arrays import unit_length
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.channels import ChannelMap
from earmark.backend.cohort import Cohort
from earmark.backend.plda import Plda
from earmark.backend.transforms import LengthNorm
from earmark.metrics.detection import cllr, eer, min_cllr
from earmark.model.folder import write_model
from earmark.model.names import open_model
from earmark.tasks.score import pool_measures

CHANNELS = {"clean": 0, "short": 0, "far": 1, "rough": 1, "phone": 2, "narrow": 3}
# Each is the enrolment's condition, its number of clips, and the test's condition.
PAIRINGS = [
    *[("clean", 1, test) for test in ("clean", "short", "far", "phone", "narrow", "rough", "brief")],
    *[(both, 1, both) for both in ("short", "far", "phone", "narrow", "rough")],
    *[("far", 1, "phone"), ("phone", 1, "narrow"), ("narrow", 1, "brief"), ("long", 1, "clean"), ("long", 1, "phone")],
    *[("clean", 3, "clean"), ("clean", 3, "far"), ("clean", 2, "phone"), ("phone", 3, "phone"), ("short", 4, "short")],
]
# Each measure counts only inside its range. Above -30 dB of treble the band is whole, whatever the codec.
TERMS = {"speech_seconds": (0.5, 30), "treble": (-45, -30), "contrast": (8, 30), "clips": (1, 4)}
MOST_IMPOSTORS = 30_000  # In each pairing.
WORTHWHILE = 0.04  # A later design must lower the least Cllr by this share. Less is within the chance of 28 speakers.
# Users' impostors share a language, an accent or a script that the fit never met. These corpora stand in for that.
NEW_DOMAIN_STEP = (
    12  # One in this many of their trials is used: 2% of all impostors. More would cost true speakers dearly.
)
NEW_DOMAINS, NEW_DOMAIN_PAIRINGS = ("an", "sc", "so"), [(both, 1, both) for both in ("clean", "phone")]


class Design(NamedTuple):
    shrinkage: float | None = None  # Of the whitening. A strong extractor needs none, and a weak one much.
    plda: bool = False
    top: int | None = None


DESIGNS = [Design(), *(Design(*values) for values in product((0.7, 0.2), (False, True), (None, 30)))]


@dataclass(frozen=True, eq=False)
class Copies:
    voiceprints: earmark.Voiceprints
    conditions: np.ndarray
    speakers: np.ndarray
    sessions: np.ndarray

    @classmethod
    def read(cls, path: Path, corpus: str = "") -> "Copies":
        voiceprints = earmark.read_embeddings(path)
        voiceprints = voiceprints.select([name for name in voiceprints.ids if name.split("/")[1].startswith(corpus)])
        conditions, speakers, sessions, _ = np.array([name.split("/") for name in voiceprints.ids]).T
        return cls(voiceprints, conditions, speakers, speakers + "/" + sessions)


def fit_backend(train: Copies, design: Design, without: str = "-") -> Backend:
    """Leave out the corpus whose speakers' names start with `without`."""
    voiceprints, used = train.voiceprints, ~np.char.startswith(train.speakers, without)
    clean = ["clean/" + name.partition("/")[2] for name in voiceprints.ids]
    rows = [row for row in np.flatnonzero(used) if clean[row] in voiceprints and train.conditions[row] in CHANNELS]
    vectors, speakers = voiceprints.vectors[rows], train.speakers[rows]
    channels = np.array([CHANNELS[condition] for condition in train.conditions[rows]])
    mapped = ChannelMap.fit(vectors, voiceprints.select([clean[row] for row in rows]).vectors, channels)
    everything, whose = voiceprints.vectors[used], train.speakers[used]
    backend = Backend((mapped if design.shrinkage is None else mapped.whitened(everything, whose, design.shrinkage),))
    if design.plda:
        backend = Backend((*backend.transforms, LengthNorm()), pooling="mean")
        backend = replace(backend, scorer=Plda.fit(backend.transform(everything), whose))
    cohort = Cohort.fit(unit_length(vectors[channels == 0]), speakers[channels == 0], top=design.top)
    # A voice unlike the whole cohort has a small deviation, which would raise all of its scores.
    deviations = replace(backend, cohort=cohort).test(vectors).cohort_scores[:, 1]
    return replace(backend, cohort=replace(cohort, least_deviation=float(np.median(deviations))))


def scored_trials(backend: Backend, dev: Copies, sexes: dict[str, str], pairings: list) -> dict[str, np.ndarray]:
    """Columns for all pairings. Targets come from different sessions, and impostors are of the same sex."""
    rng, parts = np.random.default_rng(0), []
    people = np.unique(dev.speakers, return_inverse=True)[1]
    sex = np.array([sexes[speaker] for speaker in dev.speakers])
    for number, (enrolled, count, tested) in enumerate(pairings):
        rows, tests = (np.flatnonzero(dev.conditions == condition) for condition in (enrolled, tested))
        groups = np.lib.stride_tricks.sliding_window_view(rows, count)
        groups = groups[dev.sessions[groups[:, 0]] == dev.sessions[groups[:, -1]]]
        first, owners = groups[:, 0], np.arange(len(groups)).repeat(count)
        same = people[first, None] == people[tests]
        targets = np.argwhere(same & (dev.sessions[first, None] != dev.sessions[tests]))
        impostors = rng.permutation(np.argwhere(~same & (sex[first, None] == sex[tests])))[:MOST_IMPOSTORS]
        left, right = np.concatenate([targets, impostors]).T
        vectors = dev.voiceprints.vectors
        models = backend.enrol(vectors[groups.ravel()], owners)
        columns = {"score": backend.pairs(models, backend.test(vectors[tests]), left, right), "same": same[left, right]}
        columns |= {"pairing": np.full(len(left), number), "a": people[first][left], "b": people[tests][right]}
        enrol = pool_measures(dev.voiceprints, owners, groups.ravel())
        test = pool_measures(dev.voiceprints, np.arange(len(tests)), tests)
        columns |= {f"enrol {name}": enrol[name][left] for name in TERMS}
        parts.append(columns | {f"test {name}": test[name][right] for name in TERMS})
    return joined(parts)


def new_domain_impostors(path: Path, design: Design, sexes: dict[str, str]) -> dict[str, np.ndarray]:
    """Score each corpus with a back end that never saw it. Its targets share a session, so they are of no use."""
    parts = []
    for number, corpus in enumerate(NEW_DOMAINS):
        backend = fit_backend(Copies.read(path), design, without=corpus)
        trials = scored_trials(backend, Copies.read(path, corpus), sexes, NEW_DOMAIN_PAIRINGS)
        trials["pairing"] += len(PAIRINGS) + number * len(NEW_DOMAIN_PAIRINGS)
        parts.append(take(trials, np.flatnonzero(~trials["same"])[::NEW_DOMAIN_STEP]))
    return joined(parts)


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def take(trials: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: column[rows] for name, column in trials.items()}


def sides(trials: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    return [{name: trials[f"{side} {name}"].clip(*ends) for name, ends in TERMS.items()} for side in ("enrol", "test")]


def calibrate(trials: dict[str, np.ndarray]) -> Calibration:
    scores, same = trials["score"], trials["same"]
    return Calibration.fit(scores, same, *sides(trials), terms=list(TERMS), prior=0.3, conditions=trials["pairing"])


def loss(trials: dict[str, np.ndarray]) -> float:
    parts = (take(trials, trials["pairing"] == number) for number in range(len(PAIRINGS)))
    return float(np.mean([np.log(min_cllr(part["score"], part["same"]) + 0.01) for part in parts]))


def report(trials: dict[str, np.ndarray]) -> None:
    """Each half of the speakers is scored by a calibration on the other half."""
    llrs, accepted = np.full((2, len(trials["score"])), np.nan)
    halves = [(trials["a"] % 2 == half) & (trials["b"] % 2 == half) for half in (0, 1)]
    for fitted, tested in (halves, halves[::-1]):
        calibration, part = calibrate(take(trials, fitted)), take(trials, tested)
        llrs[tested] = calibration.apply(part["score"], *sides(part))
        accepted[tested] = llrs[tested] >= calibration.trial_thresholds(0.01, *sides(part))
    print(f"{'':20}  EER %   Cllr  least  accepted %  missed %  at best")
    for number, pairing in enumerate(PAIRINGS):
        rows = (trials["pairing"] == number) & ~np.isnan(llrs)
        llr, same, said = llrs[rows], trials["same"][rows], accepted[rows]
        best = np.mean(llr[same] <= np.quantile(llr[~same], 0.99))
        print(
            f"{'{} x{} {}'.format(*pairing):20}{eer(llr, same):7.2f}{cllr(llr, same):7.3f}{min_cllr(llr, same):7.3f}"
            f"{100 * said[~same].mean():12.2f}{100 - 100 * said[same].mean():10.2f}{100 * best:9.2f}"
        )


def main(name: str, data: Path, copies: Path, out: Path) -> None:
    model, dev = open_model(name), Copies.read(copies / "dev.npz")
    with (data / "speakers.tsv").open(encoding="utf-8") as table:
        sexes = {row["speaker"]: row["sex"] for row in csv.DictReader(table, delimiter="\t")}
    backends = [fit_backend(Copies.read(copies / "train.npz"), design) for design in DESIGNS]
    candidates = [scored_trials(backend, dev, sexes, PAIRINGS) for backend in backends]
    losses = np.array([loss(trials) for trials in candidates])
    best = int(losses.argmin()) if losses.min() < losses[0] - WORTHWHILE else 0
    print(DESIGNS[best], "from the mean log of the least Cllr:", losses.round(3))
    backend = backends[best]
    trials = joined([candidates[best], new_domain_impostors(copies / "train.npz", DESIGNS[best], sexes)])
    report(trials)
    systems = [replace(model.systems[0], backend=backend)]
    write_model(out, replace(model, systems=systems, calibration=calibrate(trials), multi_speaker=None))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(sys.argv[1], *map(Path, sys.argv[2:]))
