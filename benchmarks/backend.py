"""Time PLDA training and scoring beside Kaldi's programs, and measure the memory of the largest jobs.

    python -m benchmarks.backend --kaldi KALDI/bin [train] [score] [memory] [matrix]

The vectors are drawn from a PLDA model. Every figure is of a whole process, from start to exit, and both sides may use
every core. The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import EARMARK, run
from earmark.formats.embeddings import write_embeddings
from earmark.formats.kaldi_objects import read_plda
from earmark.formats.labels import write_map
from earmark.formats.scores import read_scores
from earmark.formats.trials import Trials, write_trials
from earmark.formats.voiceprint import Voiceprints
from earmark.model.names import open_model

DIM = 200
ALL_AGAINST_ALL = """
import earmark.formats.embeddings, earmark.model.names
x = earmark.formats.embeddings.read_embeddings("all.ark").vectors
backend = earmark.model.names.open_model("model").systems[0].backend
assert sum(scores.size for _, scores in backend.blocks(backend.enrol(x), backend.test(x))) == len(x) ** 2
"""


def make_set(name, clips, speakers):
    """Write NAME.ark with its utt2spk and spk2utt. Returns the ids and the speaker of each."""
    rng = np.random.default_rng([clips, speakers])
    labels = np.sort(np.append(np.arange(speakers), rng.integers(speakers, size=clips - speakers)))
    voices = rng.standard_normal((speakers, DIM), np.float32) * np.geomspace(1, 0.1, DIM, dtype=np.float32)
    ids = [f"{name}{speaker:05}-{row:06}" for row, speaker in enumerate(labels)]
    write_embeddings(f"{name}.ark", Voiceprints.from_vectors(ids, voices[labels] + rng.standard_normal((clips, DIM))))
    Path(f"{name}.ark.info").unlink()
    owners = {clip: clip.partition("-")[0] for clip in ids}
    by_speaker = {}
    for clip, speaker in owners.items():
        by_speaker.setdefault(speaker, []).append(clip)
    write_map(f"{name}.utt2spk", owners)
    write_map(f"{name}.spk2utt", by_speaker)
    return ids, labels


def make_trials(name, count, enrol, test, *, labelled):
    """Write `count` different pairs, in random order."""
    cells = np.random.default_rng(0).choice(len(enrol[0]) * len(test[0]), count, replace=False)
    rows, columns = np.divmod(cells, len(test[0]))
    write_trials(
        name, Trials(enrol[0], test[0], rows, columns, enrol[1][rows] == test[1][columns] if labelled else None)
    )


def make_model(kaldi):
    if not Path("model").exists():
        make_set("small", 10_000, 1000)
        run(kaldi / "ivector-compute-plda", "ark:small.spk2utt", "ark:small.ark", "small.plda")
        run(EARMARK, "backend", "import", "--plda", "small.plda", "-o", "model")


def race(title, theirs, ours, rounds):
    """Run the two in turn, and compare their best times."""
    kaldi, earmark = np.min([(run(*theirs(n))[0], run(*ours(n))[0]) for n in range(rounds)], axis=0)
    print(f"{title}: Kaldi {kaldi:.2f} s, Earmark {earmark:.2f} s, ratio {kaldi / earmark:.1f}", end="")
    return kaldi / earmark


def train(options):
    make_set("train", 164_000, 7000)
    command = [EARMARK, "backend", "train", "train.ark", "--utt2spk", "train.utt2spk", "--no-length-norm"]
    ratio = race(
        "Train on 164,000 x 200 of 7,000 speakers",
        lambda _: [options.kaldi / "ivector-compute-plda", "ark:train.spk2utt", "ark:train.ark", "plda"],
        lambda n: [*command, "-o", f"trained{n}"],
        options.rounds,
    )
    gap = np.abs(open_model("trained0").systems[0].backend.scorer.psi / read_plda("plda").psi - 1).max()
    print(f" (target 1), speaker variances differ by a share of {gap:.0e}")
    return ratio > 1 and gap < 1e-4


def score(options):
    make_model(options.kaldi)
    met = True
    for models, tests in (2000, 10_000), (50_000, 50_000):
        make_trials("trials", 10**6, make_set("e", models, 1000), make_set("t", tests, 1000), labelled=False)
        theirs = [options.kaldi / "ivector-plda-scoring", "small.plda", "ark:e.ark", "ark:t.ark", "trials", "theirs"]
        ours = [EARMARK, "score", "trials", "--embeddings", "e.ark", "--embeddings", "t.ark", "--model", "model"]
        ours += ["-o", "ours"]
        title = f"Score 1,000,000 trials of {models:,} x {tests:,}"
        ratio = race(title, lambda _, c=theirs: c, lambda _, c=ours: c, options.rounds)
        gap = np.abs(read_scores("ours").values - read_scores("theirs").values).max()
        print(f" (target 5), scores within {gap:.0e}")
        met &= ratio >= 5 and gap < 1e-3
    return met


def memory(options):
    make_model(options.kaldi)
    ids, labels = make_set("many", 50_000, 500)
    make_trials("key", 10**7, (ids[::2], labels[::2]), (ids[1::2], labels[1::2]), labelled=True)
    make_set("cohort", 5000, 5000)
    scoring = ["score", "key", "--embeddings", "many.ark", "--model", "model", "--cohort", "cohort.ark", "-o", "scores"]
    peaks = []
    for command in scoring, ["calibrate", "key", "scores", "-o", "llrs"], ["evaluate", "key", "llrs"]:
        seconds, peak, _ = run(EARMARK, *command)
        print(f"10,000,000 trials, {command[0]}: {seconds:.1f} s, {peak:.0f} MB (target 2,000)")
        peaks.append(peak)
    return max(peaks) < 2000


def matrix(options):
    make_model(options.kaldi)
    make_set("all", 75_000, 3000)
    seconds, peak, _ = run(sys.executable, "-c", ALL_AGAINST_ALL)
    print(f"75,000 vectors against each other: {seconds:.1f} s, {peak:.0f} MB (target 2,000)")
    return peak < 2000


def main():
    cases = {case.__name__: case for case in (train, score, memory, matrix)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default all")
    parser.add_argument("--kaldi", type=lambda text: Path(text).resolve(), required=True, help="Kaldi's programs")
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    options = parser.parse_args()
    if set(options.cases) - set(cases):
        parser.error(f"choose from {', '.join(cases)}")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        met = [cases[name](options) for name in options.cases or cases]
    sys.exit(int(not all(met)))


if __name__ == "__main__":
    main()
