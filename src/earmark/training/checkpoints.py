"""The state of a run, as plain arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from earmark.output import whole

CHECKPOINT_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Checkpoint:
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, modules: nn.Module, optimisers: Sequence[torch.optim.Optimizer], **more: np.ndarray) -> "Checkpoint":
        tensors = {f"weights/{name}": value for name, value in modules.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{parameter}/{name}": value for name, value in state.items()}
        return cls({name: value.cpu().numpy() for name, value in tensors.items()} | more)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with np.load(path) as arrays:
            return cls(dict(arrays))

    def write(self, path: Path) -> None:
        with whole(path) as draft:
            np.savez(draft, allow_pickle=False, **self.arrays)

    def restore_weights(self, modules: nn.Module) -> None:
        modules.load_state_dict(self._under("weights/"))

    def restore_optimisers(self, optimisers: Sequence[torch.optim.Optimizer]) -> None:
        for number, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, value in self._under(f"optimiser{number}/").items():
                parameter, name = key.split("/")
                state[int(parameter)][name] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def _under(self, prefix: str) -> dict[str, torch.Tensor]:
        return {key.removeprefix(prefix): torch.tensor(v) for key, v in self.arrays.items() if key.startswith(prefix)}
