"""Train Kaldi's i-vector programs and Earmark on the same features, then compare their speed and their EER.

    python benchmarks/ivector.py TRAIN SETS/eval/clean.trials WORK --kaldi KALDI/bin

WORK keeps the features; `--prepare` makes them and stops. Both sides use every core and the same back end. Kaldi's
conda-forge build has no programs for a full-covariance UBM, so Earmark runs twice: with a diagonal UBM like Kaldi's,
and with its usual full one. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.backend.training import train_backend
from earmark.extractors.ivector import IvectorExtractor
from earmark.formats.inputs import find_clips
from earmark.formats.kaldi_archive import read_ark_vectors, write_archive
from earmark.formats.trials import read_trials
from earmark.frontend.features import PRESETS
from earmark.metrics.bootstrap import compare
from earmark.metrics.detection import eer
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.tasks.workers import threads, usual_workers
from earmark.training.ivector import train_extractor
from earmark.training.ivector.blocks import store_speech
from earmark.training.ivector.settings import CHAIN, IvectorSettings
from earmark.training.ivector.steps import Stage
from earmark.training.ivector.ubm import FRAMES_PER_COMPONENT
from earmark.training.scoring import ScoringSettings

FEATURES = replace(PRESETS["htk-16k"], margins=False)
CORES = usual_workers()
TARGET = 2


class Clock:
    def __init__(self):
        self.seconds, self._stage, self._since = defaultdict(float), None, 0.0

    def start(self, stage):
        now = time.perf_counter()
        self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now


class Speech:
    """The features of some clips, as blocks for Earmark and as an archive for each of Kaldi's jobs."""

    def __init__(self, clips, stage):
        stage = stage.then("speech", clips_fingerprint(clips), FEATURES)
        self.blocks, _ = store_speech(clips, FEATURES, 0.1, stage)
        self.clips = [clips[number] for block in self.blocks for number in block["clips"]]
        self.archives = [stage.folder / f"{job}-of-{CORES}.ark" for job in range(CORES)]
        for job, path in enumerate(self.archives):
            if not path.exists():
                write_archive(path, ((f"{n:07}", piece) for n, piece in enumerate(self.pieces()) if n % CORES == job))

    def pieces(self):
        return (piece.astype(np.float32) for block in self.blocks for piece in block.pieces("frames"))


def kaldi_vectors(programs, train, test, settings, folder, clock):
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "OPENBLAS_NUM_THREADS": "1"}

    def run(*commands):
        options = {"shell": True, "cwd": folder, "env": environment, "stderr": subprocess.DEVNULL}
        if any([job.wait() for job in [subprocess.Popen(each, **options) for each in commands]]):  # noqa: C419
            sys.exit(f"Kaldi failed in: {commands[0]}")

    def step(variances, result):
        flags = f"--compute-auxf=false --update-variances={variances}"
        run(*(f"ivector-extractor-acc-stats {flags} ie ark:{a} ark:post{j} acc{j}" for j, a in jobs))
        run(f"ivector-extractor-sum-accs {' '.join(f'acc{j}' for j, _ in jobs)} acc")
        run(f"ivector-extractor-est --num-threads={CORES} ie acc {result}")

    jobs, size = list(enumerate(train.archives)), settings.components
    posteriors = f"gmm-global-get-post --n={settings.selected} --min-post=0.025 ubm"
    clock.start("UBM")
    flags = f"--num-gauss={size} --num-gauss-init={size // 2} --num-frames={size * FRAMES_PER_COMPONENT} --num-iters=20"
    run(
        f"cat {' '.join(map(str, train.archives))} | gmm-global-init-from-feats --num-threads={CORES} {flags} ark:- ubm"
    )
    clock.start("alignment")
    run(*(f"{posteriors} ark:{archive} ark:post{job}" for job, archive in jobs))
    clock.start("extractor")
    run(f"gmm-global-to-fgmm ubm - | ivector-extractor-init --ivector-dim={settings.rank} --use-weights=false - ie")
    for _ in range(settings.iterations):
        step("true", "ie")
    clock.start("one step that leaves the variances")
    step("false", "unused")
    clock.start("extraction")
    vectors = []
    for speech in (train, test):
        extract = "ivector-extract --compute-objf-change=false ie"
        run(
            *(
                f"{posteriors} ark:{a} ark:- | {extract} ark:{a} ark,s,cs:- ark:out{j}"
                for j, a in enumerate(speech.archives)
            )
        )
        keys, rows = zip(*(read_ark_vectors(folder / f"out{job}") for job in range(CORES)), strict=True)
        vectors.append(np.concatenate(rows)[np.argsort(np.concatenate(keys))])
    clock.start(None)
    return vectors


def earmark_vectors(train, test, settings, stage, clock):
    class Timed(Stage):
        def then(self, name, *things):
            clock.start({"aligned": "alignment", "variability": "extractor"}.get(name, "UBM"))
            return super().then(name, *things)

    clock.start("UBM")
    spec = train_extractor(train.blocks, settings, Timed(**vars(stage)), {}).spec(FEATURES)
    clock.start("extraction")
    extractor, vectors = IvectorExtractor(spec), []
    for speech in (train, test):
        batches = ([piece for _, piece in batch] for batch in extractor.batches(enumerate(speech.pieces())))
        vectors.append(np.concatenate(list(stage.map(extractor.embed, batches))))
    clock.start(None)
    return vectors


def scores(vectors, train, test, key, settings):
    """A trial with a clip in which no speech was found scores 0."""
    backend = train_backend(vectors[0], [clip.speaker for clip in train.clips], settings.scoring.backend)
    rows = {clip.id: row for row, clip in enumerate(test.clips)}
    enrol, other = (np.array([rows.get(name, -1) for name in ids]) for ids in (key.enrol_ids, key.test_ids))
    return np.pad(backend.score(vectors[1], vectors[1]), (0, 1))[enrol[key.enrol], other[key.test]]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("train", "trials", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--kaldi", type=Path, required=True, help="the folder of Kaldi's programs")
    parser.add_argument("--components", type=int, default=256)
    parser.add_argument("--rank", type=int, default=100)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--prepare", action="store_true")
    args = parser.parse_args()
    settings = IvectorSettings(
        FEATURES,
        components=args.components,
        ubm_frames=2000 * args.components,
        rank=args.rank,
        iterations=args.iterations,
        scoring=ScoringSettings(backend=replace(CHAIN, lda=args.rank * 3 // 4)),
    )
    key, root = read_trials(args.trials, labelled=True), args.trials.parent
    tests = find_clips([root / name for name in sorted({*key.enrol_ids, *key.test_ids})], root=root)
    with threads(CORES) as spread, tempfile.TemporaryDirectory() as scratch:
        stage = Stage(spread, CORES, args.work.absolute() / "features")
        train, test = Speech(find_clips(args.train), stage), Speech(tests, stage)
        if args.prepare:
            return
        clocks, stage = defaultdict(Clock), replace(stage, folder=Path(scratch, "earmark"))
        made = {"Kaldi": kaldi_vectors(args.kaldi.absolute(), train, test, settings, Path(scratch), clocks["Kaldi"])}
        for name, own in {"diagonal": replace(settings, full_iterations=0), "full": settings}.items():
            made[name] = earmark_vectors(train, test, own, stage.then(name), clocks[name])
    print(f"{len(train.clips)} training clips, {len(test.clips)} test clips, {CORES} cores. Seconds:")
    for name, clock in clocks.items():
        print(f"{name:9}", *(f"{stage} {seconds:.2f};" for stage, seconds in clock.seconds.items() if stage))
    kaldi, ours = clocks["Kaldi"].seconds, clocks["diagonal"].seconds
    least_training = min(kaldi["extractor"], args.iterations * kaldi["one step that leaves the variances"])
    ratios = least_training / ours["extractor"], kaldi["extraction"] / ours["extraction"]
    print(f"Like for like: extractor training {ratios[0]:.1f} and extraction {ratios[1]:.1f} times Kaldi's speed.")
    missed, results = (
        min(ratios) < TARGET,
        {name: scores(each, train, test, key, settings) for name, each in made.items()},
    )
    people = [np.array([name.split("/")[1] for name in ids]) for ids in (key.enrol_ids, key.test_ids)]
    for name, result in results.items():
        change = compare(results["Kaldi"], result, key.labels, people[0][key.enrol], people[1][key.test])["eer"]
        gap = f"{change.value:+.2f} ({change.low:+.2f} to {change.high:+.2f})"
        print(f"{name:9} EER {eer(result, key.labels):.2f}%, {gap}")
        missed |= change.significant and change.value > 0
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
