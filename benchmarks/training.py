"""Time the training loop beside a plain 32-bit torch loop on the same network, and the share that loading takes.

    python benchmarks/training.py FOLDER [--network resnet34] [--width 1] [--batch 32] [--copies 0]

FOLDER holds speakers. Each loop runs in its own process, with the same head, AdamW and the same batches, which it
loads itself. The first steps are not timed. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from earmark.formats.inputs import find_clips
from earmark.training.job import Job
from earmark.training.neural import labelled_crops, starting_network
from earmark.training.neural.batches import Batches
from earmark.training.neural.loop import fit, make_heads
from earmark.training.neural.settings import NeuralSettings
from earmark.training.processes import take_place
from earmark.training.settings import changed

LEAST_RATIO, MOST_LOADING = 1.5, 0.25
WARM_UP = 5


def plain_loop(network, batches, place, work, tick):
    head = make_heads(network.to(place.device), batches, {"margin": 1}, place.device)["margin"]["speaker"]
    optimiser = torch.optim.AdamW([*network.train().parameters(), *head.parameters()])
    for step in range(sys.maxsize):
        features, labels = (tensor.contiguous().to(place.device) for tensor in batches[step])
        loss = torch.nn.functional.cross_entropy(head(network(features), labels, 0.0), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        tick()


def our_loop(network, batches, place, work, tick):
    fit(network, batches, lambda network: 0.0, work / "run.npz", place, tick)


def loading(network, batches, place, work, tick):
    for step in range(sys.maxsize):
        batches[step]
        tick()


def seconds_per_step(loop, arguments, work):
    changes = {name: getattr(arguments, name) for name in ("network", "width", "batch", "optimiser")}
    settings = changed(NeuralSettings(margin_epochs=1e4), changes | {"data": {"copies": arguments.copies}})
    clips, times = find_clips(arguments.folder)[:60], []

    def tick(*_):
        times.append(time.perf_counter())
        if len(times) == WARM_UP + arguments.steps:
            raise KeyboardInterrupt

    with take_place() as place, suppress(KeyboardInterrupt):
        crops, _ = labelled_crops(Job(clips, work / "model", work), clips, settings)
        loop(starting_network(settings, None), Batches(crops, None), place, work, tick)
    return float(np.median(np.diff(times[WARM_UP - 1 :])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    defaults = {"network": "resnet34", "width": 1.0, "batch": 32, "copies": 0, "optimiser": "adamw", "steps": 10}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as work,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        plain, ours, load = (
            pool.submit(seconds_per_step, loop, arguments, Path(work)).result()
            for loop in (plain_loop, our_loop, loading)
        )
    print(
        f"{arguments.network}, width {arguments.width:g}, batch {arguments.batch}: plain {plain:.3f} s a step, "
        f"Earmark {ours:.3f} s, {plain / ours:.2f} times as fast; loading is {load / ours:.0%} of a step"
    )
    return plain / ours < LEAST_RATIO or load / ours > MOST_LOADING


if __name__ == "__main__":
    sys.exit(main())
