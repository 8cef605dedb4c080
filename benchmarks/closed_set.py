"""Time wavelet scattering beside Kymatio on one core, and then any closed-set models.

    python benchmarks/closed_set.py [--models MODEL... --clips FOLDER]

Kymatio is timed through both its front ends, with its filters already built, and the faster one counts.
The exit status is 1 if scattering is under 3 times as fast, or if the values differ.
"""

import argparse
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D
from threadpoolctl import threadpool_limits

import earmark
from earmark.audio.reading import read
from earmark.formats.inputs import find_clips
from earmark.frontend.scattering import ScatteringSettings, scatter

RATE, TARGET = 16000, 3
EXAMPLE = Path(__file__).parents[1] / "examples/john-1.flac"
CASES = [  # Settings, seconds, and signals in one batch
    (ScatteringSettings(), 0.5, 1),
    (ScatteringSettings(), 2, 1),
    (ScatteringSettings(), 4, 1),
    (ScatteringSettings(), 12, 1),
    (ScatteringSettings(), 2, 8),
    (ScatteringSettings(8, 16), 2, 1),
]


def fastest(work, repeat=3):
    return min(timeit.repeat(work, number=1, repeat=repeat))


def compare(settings, seconds, count):
    signals = np.resize(read(EXAMPLE, RATE), (count, int(seconds * RATE)))
    arguments = settings.octaves, signals.shape[1], (settings.first, settings.second)
    on_numpy, on_torch = ScatteringNumPy1D(*arguments), ScatteringTorch1D(*arguments)

    def ours():
        return np.array([scatter(signal, settings).T for signal in signals])

    wanted = on_numpy(signals)
    error = np.linalg.norm(ours() - wanted) / np.linalg.norm(wanted)
    times = [fastest(work) for work in (partial(on_numpy, signals), partial(on_torch, torch.tensor(signals)), ours)]
    ratio, case = min(times[:2]) / times[2], f"J={settings.octaves} Q={settings.first}, {count} x {seconds:g} s"
    print(f"{case:22}", *(f"{1000 * time:9.1f}" for time in times), f"{ratio:6.1f} {error:8.0e}")
    return ratio >= TARGET and error < 1e-5


def time_model(path, folder):
    identifier, clips = earmark.Identifier(path, workers=1), find_clips(folder)
    seconds = sum(len(read(clip.audio, RATE)) for clip in clips) / RATE
    many = fastest(lambda: list(identifier.identify_clips(clips)), 2)
    command = [Path(sys.executable).with_name("earmark"), "identify", path, EXAMPLE]
    one = fastest(partial(subprocess.run, command, check=True, capture_output=True), 2)
    print(f"{path.name}: {seconds / many:.0f} times real time on one core; {one:.2f} s for a command with one clip")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="*", type=Path, default=[])
    parser.add_argument("--clips", type=Path, default=EXAMPLE.parent)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'milliseconds':22} {'NumPy':>9} {'torch':>9} {'Earmark':>9} {'ratio':>6} {'error':>8}")
    with threadpool_limits(1), torch.no_grad():
        met = [compare(*case) for case in CASES]
    for path in options.models:
        time_model(path, options.clips)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
