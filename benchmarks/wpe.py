"""Time WPE beside nara_wpe on one core and compare their outputs, or measure what WPE does for a model.

    python benchmarks/wpe.py speed SETS/dev/clean
    python benchmarks/wpe.py accuracy MODEL SETS/eval CACHE

`speed` plays recordings in simulated rooms with 1 to 8 microphones. nara_wpe runs as `wpe_v8`, its fastest form. The
exit status is 1 if a target is missed. `accuracy` keeps its voiceprints in CACHE.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import voiceprints
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8
from threadpoolctl import threadpool_limits

import earmark
from earmark.audio.reading import read
from earmark.formats.inputs import find_clips
from earmark.formats.trials import read_trials
from earmark.frontend.wpe import dereverberate, wpe
from earmark.metrics.bootstrap import compare
from earmark.metrics.detection import measure
from earmark.training.augment import add, reverberate
from earmark.training.sounds import room

RATE, SIZE, HOP = 16000, 512, 128
CLIPS = {1: 12, 2: 4, 4: 2, 8: 1}  # By the number of channels.
TARGET = 3


def in_room(samples, channels, rng):
    """(N, channels), with each microphone's own noise 30 dB down."""
    heard = (reverberate(samples, room(rng, RATE)) for _ in range(channels))
    return np.column_stack([add(each, rng.standard_normal(len(each), np.float32), 30) for each in heard])


def spectra_of(samples):
    return np.ascontiguousarray(stft(samples.T, SIZE, HOP).transpose(2, 0, 1))


def nara(samples):
    return istft(wpe_v8(spectra_of(samples)).transpose(1, 2, 0), SIZE, HOP).T[: len(samples)]


def race(theirs, ours, inputs):
    """Each side's best time of two, and the decibels of their difference."""
    seconds, outputs = np.full(2, np.inf), [None, None]
    for side, function in 2 * list(enumerate((theirs, ours))):
        started = time.perf_counter()
        outputs[side] = [function(each) for each in inputs]
        seconds[side] = min(seconds[side], time.perf_counter() - started)
    wanted, got = (np.concatenate([each.ravel() for each in side]) for side in outputs)
    return seconds, 20 * np.log10(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def speed(args):
    rng, missed = np.random.default_rng(0), False
    clips = [read(clip.audio, RATE) for clip in find_clips(args.folder)[::20]]
    print("channels  input    nara_wpe  Earmark  ratio  difference, dB. Speeds are times real time.")
    for channels, count in CLIPS.items():
        sounds = [in_room(samples, channels, rng) for samples in clips[:count]]
        with threadpool_limits(1):
            races = {
                "STFT": race(wpe_v8, wpe, [spectra_of(each) for each in sounds]),
                "samples": race(nara, lambda samples: dereverberate(samples, RATE), sounds),
            }
        for name, (seconds, gap) in races.items():
            theirs, ours = sum(map(len, sounds)) / RATE / seconds
            print(f"{channels:8}  {name:8} {theirs:8.1f} {ours:8.1f} {ours / theirs:6.2f} {gap:11.0f}")
            missed |= ours / theirs < TARGET
    sys.exit(int(missed))


def accuracy(args):
    models = [earmark.load(args.model + suffix) for suffix in ("", "+wpe")]
    stored = [voiceprints(model, args.sets, ("clean", "far"), args.cache) for model in models]
    for name in ("clean", "far"):
        key = read_trials(args.sets / f"{name}.trials", labelled=True)
        scores = [model.score(key, embeddings=each).scores for model, each in zip(models, stored, strict=True)]
        people = [np.array([clip.split("/")[1] for clip in ids]) for ids in (key.enrol_ids, key.test_ids)]
        changes = compare(*scores, key.labels, people[0][key.enrol], people[1][key.test])
        before, after = (measure(each, key.labels) for each in scores)
        for what in ("eer", "min_dcf", "cllr"):
            interval = f"{changes[what].low:+.3f} to {changes[what].high:+.3f}"
            print(f"{name:6}{what:8} {before[what]:.3f}, with WPE {after[what]:.3f} (change {interval})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, arguments in {speed: {"folder": Path}, accuracy: {"model": str, "sets": Path, "cache": Path}}.items():
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name, kind in arguments.items():
            command.add_argument(name, type=kind)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
