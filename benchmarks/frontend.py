"""Time the front end beside Kaldi's programs on one core, and compare their values.

    python benchmarks/frontend.py FOLDER --kaldi KALDI/bin

FOLDER is searched for recordings, which become 16-bit WAV files. Both sides read those and write their features to the
null device. Kaldi's start-up time is subtracted. The exit status is 1 if a speed target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from earmark.audio.reading import MEDIA_SUFFIXES, read
from earmark.frontend.features import FeatureSettings, features

RATE = 16000
CASES = [  # Settings, and the least ratio to Kaldi
    (FeatureSettings("fbank", bands=80), 2),
    (FeatureSettings("fbank"), 2),
    (FeatureSettings("mfcc"), 2),
    (FeatureSettings("mfcc", bands=30, cepstra=30), 2),
    (FeatureSettings("plp"), 1),
    (FeatureSettings("plp", bands=30, cepstra=30), 1),
]


def run_kaldi(programs, settings, listing, output):
    flags = ["--dither=0", f"--num-mel-bins={settings.bands}"]
    if settings.kind != "fbank":
        flags.append(f"--num-ceps={settings.cepstra}")
    if settings.kind == "plp":
        flags.append(f"--lpc-order={max(12, settings.cepstra - 1)}")
    command = [programs / f"compute-{settings.kind}-feats", *flags, f"scp:{listing}", f"ark:{output}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    # Kaldi counts an empty list as a failure.
    subprocess.run(command, env=environment, capture_output=True, check=listing != os.devnull)


def run_earmark(settings, paths):
    with Path(os.devnull).open("wb") as output:
        for path in paths:
            output.write(features(read(path, RATE), settings).data)


def run_in_memory(settings, clips):
    for samples in clips:
        features(samples, settings)


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def differences(settings, paths, archive):
    """Against an archive of float matrices, each after a key of five digits and a header of 16 bytes."""
    gaps = []
    with archive.open("rb") as file:
        for path in paths:
            ours = features(read(path, RATE), settings).ravel()
            gaps.append(np.abs(ours - np.fromfile(file, "<f4", ours.size, offset=21)))
    return np.concatenate(gaps)


def make_wavs(folder, scratch, limit):
    paths, total = [], 0
    for source in sorted(path for path in folder.rglob("*") if path.suffix in MEDIA_SUFFIXES):
        samples = read(source, RATE)
        paths.append(scratch / f"{len(paths):05}.wav")
        soundfile.write(paths[-1], samples, RATE, "PCM_16")
        total += len(samples) / RATE
        if total >= limit:
            break
    return paths, total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kaldi", type=Path, required=True, help="the folder of Kaldi's programs")
    parser.add_argument("--seconds", type=float, default=600, help="how much audio to use")
    parser.add_argument("--rounds", type=int, default=5, help="the best round counts")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        listing, archive = Path(name, "wav.scp"), Path(name, "features.ark")
        paths, total = make_wavs(options.folder, Path(name), options.seconds)
        if not paths:
            parser.error(f"{options.folder} holds no recordings")
        listing.write_text("".join(f"{path.stem} {path}\n" for path in paths))
        clips = [read(path, RATE) for path in paths]
        print(f"{len(paths)} files, {total:.0f} s. Speeds are times real time.")
        print("kind   bands  width   Kaldi  Earmark  ratio  target  from memory  largest gap  share over 1e-3")
        for settings, target in CASES:
            rounds = [
                (
                    seconds(run_kaldi, options.kaldi, settings, os.devnull, os.devnull),
                    seconds(run_kaldi, options.kaldi, settings, listing, os.devnull),
                    seconds(run_earmark, settings, paths),
                    seconds(run_in_memory, settings, clips),
                )
                for _ in range(options.rounds)
            ]
            start_up, kaldi, ours, in_memory = np.min(rounds, axis=0)
            kaldi -= start_up
            run_kaldi(options.kaldi, settings, listing, archive)
            gaps = differences(settings, paths, archive)
            missed |= kaldi / ours < target
            print(
                f"{settings.kind:6} {settings.bands:5} {settings.size:6} {total / kaldi:7.0f} {total / ours:8.0f} "
                f"{kaldi / ours:6.2f} {target:7} {total / in_memory:12.0f} "
                f"{gaps.max():12.1e} {np.mean(gaps > 1e-3):16.1e}"
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
