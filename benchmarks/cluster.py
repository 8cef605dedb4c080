"""Time `earmark embed` on this machine's cores, and on a Dask cluster of as many one-thread workers on the same cores.

    python -m benchmarks.cluster FOLDER --model MODEL

Both run as whole processes with warm caches. The cluster listens on loopback only. FOLDER holds 40 recordings or more.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from distributed import LocalCluster

from benchmarks.harness import EARMARK, run
from earmark import read_embeddings
from earmark.formats.inputs import find_clips
from earmark.tasks.workers import usual_workers


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True)
    args = parser.parse_args()
    clips = find_clips(args.folder)
    hours = sum(soundfile.info(clip.audio).duration for clip in clips) / 3600
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=usual_workers(),
        threads_per_worker=1,
        local_directory=scratch,
        silence_logs=logging.CRITICAL,
        **loopback,
    ) as cluster:
        ways = {"local": [], "cluster": ["--cluster", cluster.scheduler_address]}
        for name, options in ways.items():
            common = EARMARK, "embed", "--model", args.model, "-o", scratch / f"{name}.npz", *options
            run(*common, *(clip.audio for clip in clips[:: len(clips) // 40]))
            one, whole = run(*common, clips[0].audio), run(*common, args.folder)
            print(
                f"{name}: {one[0]:.1f} s for one file and {whole[0]:.1f} s for {hours:.2f} h, so "
                f"{(whole[0] - one[0]) / hours:.1f} s an hour. The command itself: "
                f"{(whole[2] - one[2]) / hours:.2f} processor seconds an hour, and {whole.megabytes:.0f} MB",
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
