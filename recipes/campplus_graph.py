"""Write the files that run CAM++ without torch: its graph, where its tensors lie, and its 8-bit rounding.

    python recipes/campplus_graph.py CHECKPOINT DATA

DATA holds speech/train, rooms/train and noise/train. It takes about five minutes on one core.
"""

import json
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from earmark.audio.reading import read
from earmark.extractors import campplus
from earmark.extractors.rounding import Rounding, write_roundings
from earmark.frontend.features import features
from earmark.networks.campplus import CamPlusPlus
from earmark.training.augment import Augmenter, AugmentSettings, match_power
from earmark.training.export import tape_graph
from earmark.training.quantise import fit_roundings, watch

CLIPS = 1500
LONG_FRAMES = 290
RATE = campplus.FEATURES.rate


def tensor_places(checkpoint: Path, state: dict[str, torch.Tensor]) -> dict[str, tuple[str, list[int]]]:
    with zipfile.ZipFile(checkpoint) as archive:
        members = {archive.read(member): member for member in archive.namelist()}
    return {name: (members[t.numpy().tobytes()], list(t.shape)) for name, t in state.items() if t.is_floating_point()}


def varied_clips(data: Path) -> Iterator[np.ndarray]:
    """Features of many voices, channels and levels, since an input outside the range seen here is clipped."""
    rng = np.random.default_rng(0)
    speakers = [sorted(folder.glob("*/*")) for folder in sorted((data / "speech/train").iterdir())]
    settings = AugmentSettings(room_folder=str(data / "rooms/train"), noise_folder=str(data / "noise/train"))
    augment = Augmenter(settings, RATE, [clips[0] for clips in speakers])
    for number in track(range(CLIPS), "Watching the network"):
        samples = read(rng.choice(speakers[number % len(speakers)]), RATE)
        size = int(rng.uniform(1, 3) * RATE)
        samples = samples[rng.integers(max(len(samples) - size, 1)) :][:size]
        if rng.random() < 0.5:
            samples = augment(samples, rng)
        if rng.random() < 0.1:  # Editors and noise gates leave digital silence.
            samples = np.insert(samples, rng.integers(len(samples)), np.zeros(rng.integers(RATE // 2)))
        yield features(match_power(samples, 10 ** rng.uniform(-4, -1.7)), campplus.FEATURES)


def worth_rounding(name: str) -> bool:
    """The first layer has one input channel, so it would not gain."""
    return name != "head.conv1.weight"


def tiered(name: str, rounding: Rounding) -> Rounding:
    """The noisy layers do 30% of the work and make 70% of the noise. The transits see all, so they are watched."""
    noisy = any(part in name for part in ("shortcut", "head.conv2", ".tdnn.", "block1", "linear_local", "transit"))
    return replace(rounding, least_frames=LONG_FRAMES if noisy else 0, watched="transit" in name)


def main(checkpoint: Path, data: Path) -> None:
    state = torch.load(checkpoint, weights_only=True)
    network = CamPlusPlus()
    network.load_state_dict(state)
    folder = Path(str(campplus.FILES))
    (folder / "campplus-tensors.json").write_text(json.dumps(tensor_places(checkpoint, state), separators=(",", ":")))
    (folder / "campplus.onnx").write_bytes(tape_graph(network, campplus.LAYOUT, campplus.FEATURES.size))
    roundings = fit_roundings(watch(network, varied_clips(data), worth_rounding))
    (folder / "campplus-int8.npz").write_bytes(write_roundings({n: tiered(n, r) for n, r in roundings.items()}))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
