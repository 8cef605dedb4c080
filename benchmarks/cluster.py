"""Time `earmark embed` on this machine's cores, and on a Dask cluster of as many one-thread workers on the same cores.

    python benchmarks/cluster.py FOLDER --model MODEL

Both run as whole processes with warm caches. The cluster listens on loopback only. FOLDER holds recordings.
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
from distributed import LocalCluster

from earmark import read_embeddings
from earmark.formats.inputs import find_clips
from earmark.tasks.workers import usual_workers

EARMARK = Path(sys.executable).with_name("earmark")


def run(*arguments: object) -> tuple[float, float, float]:
    """Seconds, processor seconds and peak megabytes of the command itself."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([EARMARK, "embed", *map(str, arguments)]).pid, 0)
    if status:
        sys.exit("The command failed.")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--copies", type=int, default=3, help="Of the folder, in the larger job.")
    args = parser.parse_args()
    for copy in range(args.copies):
        (scratch / "many").mkdir(exist_ok=True)
        (scratch / "many" / str(copy)).symlink_to(args.folder.resolve())
    clips = find_clips(args.folder)
    hours = sum(soundfile.info(clip.audio).duration for clip in clips) / 3600
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=usual_workers(), threads_per_worker=1, local_directory=scratch, **loopback) as cluster:
        ways = {"local": [], "cluster": ["--cluster", cluster.scheduler_address]}
        for name, options in ways.items():
            common = "--model", args.model, "-o", scratch / f"{name}.npz", *options
            run(*(clip.audio for clip in clips[:80]), *common)
            small, large = run(args.folder, *common), run(scratch / "many", *common)
            each, cpu = ((b - a) / (args.copies - 1) for a, b in zip(small[:2], large[:2], strict=True))
            print(
                f"{name}: {small[0]:.1f} s for {hours:.2f} h and {large[0]:.1f} s for {args.copies * hours:.2f} h, so "
                f"{small[0] - each:.1f} s to start and {each / hours:.2f} s an hour. The command itself: "
                f"{cpu / hours:.2f} processor seconds an hour, {large[2]:.0f} MB",
                flush=True,
            )
    a, b = (read_embeddings(scratch / f"{name}.npz").vectors for name in ways)
    cosines = np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    print(
        f"Lowest cosine {cosines.min():.5f}. {(scratch / 'local.npz').stat().st_size / len(a):.0f} bytes a voiceprint."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
