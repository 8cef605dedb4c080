"""Train the voice detector that ships with Earmark.

    python recipes/vad.py DATA -o src/earmark/extractors/vad.npz

DATA holds `speech/train`, `rooms/train` and `noise/train`. The speech must be clean: its loudness gives the labels.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from earmark.audio.reading import read
from earmark.training.augment import Augmenter, AugmentSettings
from earmark.training.sources import find_recordings
from earmark.training.vad import save_detector, train_detector
from earmark.training.vad_scenes import RATE, Scenes


def simulate(data: Path, count: int) -> Scenes:
    settings = AugmentSettings(
        equalise=0.4,
        telephone=0.12,
        narrowband=0.04,
        codec=0.03,
        room_folder=str(data / "rooms/train"),
        noise_folder=str(data / "noise/train"),
    )
    clips = [read(path, RATE) for path in find_recordings(data / "speech/train")]
    return Scenes.simulate(np.random.default_rng(0), clips, Augmenter(settings), count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--scenes", type=int, default=6000, help="of each kind; each pair takes 0.5 MB of memory")
    parser.add_argument("--steps", type=int, default=6000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # The network is too small to gain from more.
    with threadpool_limits(1):
        save_detector(train_detector(simulate(arguments.data, arguments.scenes), arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
