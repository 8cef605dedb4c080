"""Where a run computes: its device, and its place among the processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from earmark.errors import EarmarkError


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int = 0
    processes: int = 1
    workers: int = 0  # Processes that read and augment audio for this one.

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """Let the first process run the block before the others do, so that they find its files."""
        if self.rank:
            distributed.barrier()
        yield
        if self.processes > 1 and not self.rank:
            distributed.barrier()


@contextmanager
def take_place(device: str = "auto", workers: int | None = None) -> Iterator[Place]:
    """Choose the device, and join the other processes if torchrun started this one."""
    if device == "cuda" and not torch.cuda.is_available():
        raise EarmarkError("Torch finds no CUDA device. Install a CUDA build of torch, or use --device cpu.")
    on_cuda = device != "cpu" and torch.cuda.is_available()
    chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_cuda else torch.device("cpu")
    if on_cuda:
        torch.cuda.set_device(chosen)
    if workers is None:
        # On a processor the network needs every core itself. A GPU leaves them all free.
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = min(max(cores - 1, 0), 16) if on_cuda else cores // 8
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Place(chosen, workers=workers)
        return
    # The others wait while the first process reads the corpus, which can take days.
    distributed.init_process_group("nccl" if on_cuda else "gloo", timeout=timedelta(days=30))
    try:
        yield Place(chosen, distributed.get_rank(), distributed.get_world_size(), workers)
    finally:
        distributed.destroy_process_group()
