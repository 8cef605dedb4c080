"""Train the voice detector."""

from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from earmark.extractors.vad import DILATIONS, PEAK_FRAMES, SETTINGS, STEP, network_input
from earmark.networks.vad import VoiceDetector
from earmark.output import whole
from earmark.training.optimisers import descend, make_optimisers, rate_factor
from earmark.training.vad_scenes import UNKNOWN, Scenes

LEARNING_RATE, DECAY = 5e-3, 0.1
BATCH_FRAMES = 12_000
LENGTHS = (48, 148, 300, 300, 500, 500)  # In frames. Short examples teach it the edges of a clip.


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Each frame counts, and so do the surest frames of each example, since they decide whether it is refused."""
    surest = logits.topk(PEAK_FRAMES).values.mean(dim=1)
    spoken, silent = (targets == 1).sum(dim=1) >= 40, (targets == 0).all(dim=1)
    by_example = binary_cross_entropy_with_logits(surest - 2, spoken.float(), (spoken | silent).float())
    return binary_cross_entropy_with_logits(logits, targets, (targets != UNKNOWN).float()) + 0.3 * by_example


def train_detector(scenes: Scenes, steps: int, seed: int = 0) -> VoiceDetector:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = VoiceDetector(SETTINGS.bands, STEP, DILATIONS)
    optimisers = make_optimisers(
        "muon", torch.nn.ModuleList([network.halves, network.join, network.blocks]), network.out, LEARNING_RATE, DECAY
    )
    for step in track(range(steps), "Training", console=Console(stderr=True)):
        frames = int(rng.choice(LENGTHS))
        fbanks, labels = zip(*(scenes.example(rng, frames) for _ in range(BATCH_FRAMES // frames)), strict=True)
        targets = torch.from_numpy(np.array(labels, np.float32))
        logits = network(torch.from_numpy(network_input(np.array(fbanks))))
        _loss(logits, targets).backward()
        descend(optimisers, LEARNING_RATE * rate_factor(step, steps))
    return network.eval()


def save_detector(network: VoiceDetector, path: Path) -> None:
    with whole(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **{name: a.astype(np.float16) for name, a in network.arrays().items()})
