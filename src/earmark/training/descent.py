"""The steps of gradient descent that train any network here, and the checkpoint from which they resume."""

import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from earmark.errors import FitError
from earmark.training.kept import read_checkpoint, write_checkpoint
from earmark.training.optimisers import descend, rate_factor

CHECKPOINT_SECONDS = 60


class Descent:
    """Gives `modules` the weights of `checkpoint`, if there is one. `setting` names the rate, for an error.

    for step in descent.stage(optimisers, rate):
        descent.step(loss_of(step))
        descent.save()
    """

    def __init__(self, modules: nn.Module, steps: int, checkpoint: Path, setting: str = "rate") -> None:
        self._modules, self._checkpoint, self._setting = modules, checkpoint, setting
        self._saved, self._saved_at = read_checkpoint(checkpoint), time.monotonic()
        if self._saved:
            modules.load_state_dict(self._restored("weights/"))
        # Saved with the weights. A caller may add its own.
        self.curves = {name: values for name, values in self._saved.items() if "/" not in name}
        self.losses = self.curves.setdefault("loss", np.full(steps, np.nan))
        self.done = int(np.isfinite(self.losses).sum())

    def stage(self, optimisers: list[Optimizer], rate: float, span: range | None = None) -> range:
        """Begin the steps of `span`, or all, with their own optimisers and schedule. Returns those that are left."""
        self._optimisers, self._rate, self._span = optimisers, rate, span or range(len(self.losses))
        for number, optimiser in enumerate(optimisers if self.done in self._span[1:] else ()):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in self._restored(f"optimiser{number}/").items():
                parameter, name = key.split("/")
                state[int(parameter)][name] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return range(self.done, self._span.stop)

    def step(self, loss: Tensor, noted: Tensor | None = None) -> None:
        """Descend on `loss`. `noted` is the part of it that goes into `losses`, by default all."""
        loss.backward()
        descend(self._optimisers, self._rate * rate_factor(self.done - self._span.start, len(self._span)))
        if not math.isfinite(value := (loss if noted is None else noted).item()):
            raise FitError(f"Training diverged at step {self.done + 1}. Lower the setting {self._setting}.")
        self.losses[self.done] = value
        self.done += 1

    def save(self, now: bool = False) -> None:
        """Write the checkpoint if that is due."""
        if now or self.done == len(self.losses) or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
            tensors = {f"weights/{name}": value for name, value in self._modules.state_dict().items()}
            for number, optimiser in enumerate(self._optimisers):
                for parameter, state in optimiser.state_dict()["state"].items():
                    tensors |= {f"optimiser{number}/{parameter}/{name}": value for name, value in state.items()}
            write_checkpoint(self._checkpoint, {name: v.cpu().numpy() for name, v in tensors.items()} | self.curves)
            self._saved_at = time.monotonic()

    def _restored(self, prefix: str) -> dict[str, Tensor]:
        names = [name for name in self._saved if name.startswith(prefix)]
        return {name.removeprefix(prefix): torch.from_numpy(self._saved.pop(name)) for name in names}
