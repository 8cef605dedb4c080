"""The training loop: a softmax stage, a margin stage or both, with checkpoints."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from earmark.errors import FitError
from earmark.networks.base import Network
from earmark.networks.ftdnn import SemiOrthogonal
from earmark.tasks.speech import FRAME_RATE
from earmark.training.batches import Batches, Crops
from earmark.training.checkpoints import CHECKPOINT_SECONDS, Checkpoint
from earmark.training.job import Progress
from earmark.training.objectives import Adversary, AngularMargin, Softmax, pair_loss
from earmark.training.optimisers import descend, make_optimisers, rate_factor
from earmark.training.processes import Place
from earmark.training.settings import NeuralSettings
from earmark.training.speedups import channels_last, keep_freed_memory, lower_precision

MARGIN_RAMP_STEPS = 1000


@dataclass(frozen=True, eq=False)
class History:
    loss: np.ndarray  # (steps,) Of the speaker objective.
    eer: np.ndarray  # (steps + 1,) Percent, after so many steps. NaN where it was not measured.


class Learner(nn.Module):
    """A network with the heads of one stage."""

    def __init__(
        self, network: Network, heads: nn.ModuleDict, pair_weight: float, precision: torch.dtype | None
    ) -> None:
        super().__init__()
        self.network, self.heads, self.pair_weight, self.precision = network, heads, pair_weight, precision

    def forward(self, features: Tensor, labels: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """Return the whole loss and its speaker part. Both domains share the batch, or its norms would tell them."""
        with torch.autocast(features.device.type, self.precision, enabled=self.precision is not None):
            embeddings = self.network(features).float()
        source, target = embeddings[: len(labels)], embeddings[len(labels) :]
        loss = cross_entropy(self.heads["speaker"](source, labels, progress), labels)
        domain_loss = self.heads["domain"](source, target, progress) if len(target) else 0
        return loss + self.pair_weight * pair_loss(source, labels) + domain_loss, loss.detach()


def stage_steps(settings: NeuralSettings, seconds: float, processes: int) -> dict[str, int]:
    epoch = seconds * FRAME_RATE / (settings.batch * processes * settings.crop_frames)
    epochs = {"softmax": settings.softmax_epochs, "margin": settings.margin_epochs}
    return {stage: math.ceil(count * epoch) for stage, count in epochs.items() if count}


def fit(
    network: Network,
    batches: Batches,
    validate: Callable[[Network], float],
    checkpoint: Path,
    place: Place,
    progress: Progress,
    *,
    pretrained: bool = False,
) -> History:
    """Train `network` in place, from `checkpoint` if that exists."""
    settings, device = batches.source.settings, place.device
    stages = stage_steps(settings, batches.source.corpus.seconds, place.processes)
    total = sum(stages.values())
    heads = make_heads(network.to(device), batches, stages, device)
    modules = nn.ModuleDict({"network": network, "heads": heads})
    history, done, saved = History(np.full(total, np.nan), np.full(total + 1, np.nan)), 0, None
    if checkpoint.exists():
        saved = Checkpoint.read(checkpoint)
        saved.restore_weights(modules)
        history, done = History(saved.arrays["loss"], saved.arrays["eer"]), int(saved.arrays["done"])
    elif not place.rank:
        history.eer[0] = validate(network)

    keep_freed_memory()
    precision = lower_precision(device) if settings.mixed_precision else None
    constrained = [module for module in network.modules() if isinstance(module, SemiOrthogonal)]
    last_save, end = time.monotonic(), 0
    for stage, steps in stages.items():
        start, end = end, end + steps
        if done >= end:
            continue
        own = heads[stage]
        assert isinstance(own, nn.ModuleDict)
        rate = settings.rate / (10 if start or pretrained else 1)
        optimisers = make_optimisers(settings.optimiser, network, own, rate, settings.weight_decay)
        if saved and done > start:
            saved.restore_optimisers(optimisers)
        elif isinstance(own["speaker"], AngularMargin) and (start or pretrained):
            place_centres(own["speaker"], network, batches.source)
        learner: nn.Module = Learner(network, own, settings.pair_weight, precision).train()
        if place.processes > 1:
            warnings.filterwarnings("ignore", "Grad strides do not match")  # They differ only on axes of length 1.
            learner = DistributedDataParallel(learner)
        pin = device.type == "cuda"
        loader = DataLoader(batches, None, sampler=range(done, end), num_workers=place.workers, pin_memory=pin)
        with channels_last(network):
            for features, labels in loader:
                inputs = features.to(device, non_blocking=True), labels.to(device, non_blocking=True)
                loss, speaker_loss = learner(*inputs, (done - start) / steps)
                loss.backward()
                descend(optimisers, rate * rate_factor(done - start, steps))
                for module in constrained if done % 4 == 0 else ():
                    module.constrain()
                history.loss[done] = speaker_loss.item()
                if not math.isfinite(history.loss[done]):
                    raise FitError(
                        f"Training diverged at step {done + 1}. Lower the setting rate, now {settings.rate}."
                    )
                done += 1
                if place.rank:
                    continue
                due = done * settings.validations // total > (done - 1) * settings.validations // total
                if due:
                    history.eer[done] = validate(network)
                if due or time.monotonic() - last_save > CHECKPOINT_SECONDS:
                    state = Checkpoint.of(modules, optimisers, loss=history.loss, eer=history.eer, done=np.array(done))
                    state.write(checkpoint)
                    last_save = time.monotonic()
                progress(f"Training (held-out EER {history.eer[~np.isnan(history.eer)][-1]:.1f}%)", done, total)
    network.eval()
    return history


def make_heads(network: Network, batches: Batches, stages: dict[str, int], device: torch.device) -> nn.ModuleDict:
    """For each stage, a head that tells speakers and, with target audio, one that tells domains."""
    settings, classes = batches.source.settings, batches.source.classes
    with torch.no_grad():
        dimension = network.eval()(torch.zeros(1, settings.features.size, 32, device=device)).shape[1]
    torch.manual_seed(settings.seed)
    heads = nn.ModuleDict()
    for stage, steps in stages.items():
        heads[stage] = own = nn.ModuleDict()
        if stage == "softmax":
            own["speaker"] = Softmax(dimension, classes)
        else:
            ramp = min(0.4, MARGIN_RAMP_STEPS / steps)
            own["speaker"] = AngularMargin(dimension, classes, settings.margin, settings.margin_scale, ramp)
        if batches.target is not None:
            own["domain"] = Adversary(dimension, settings.adversary, settings.adversary_weight)
    return heads.to(device)


@torch.no_grad()
def place_centres(head: AngularMargin, network: Network, crops: Crops) -> None:
    """Start each class where a trained network puts two of its crops. Random centres would undo what it knows."""
    rng, sums = np.random.default_rng(crops.settings.seed), torch.zeros_like(head.centres)
    network.eval()
    for _ in range(2):
        order = rng.permutation(len(crops.labels))
        picks = order[np.unique(crops.labels[order], return_index=True)[1]]  # One entry of each class, in order.
        for first in range(0, len(picks), crops.settings.batch):
            span = slice(first, first + crops.settings.batch)
            sums[span] += normalize(network(crops.crops(picks[span], rng).to(sums.device)))
    head.centres.copy_(normalize(sums - sums.mean(dim=0)))
