"""Long work in steps that are spread over workers, and that a killed run does not repeat."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from earmark.tasks.fingerprints import fingerprint
from earmark.tasks.workers import Job, Result, Spread
from earmark.training.job import Progress, silently
from earmark.training.kept import read_checkpoint, write_checkpoint

State = TypeVar("State")


@dataclass(frozen=True)
class Stage:
    spread: Spread
    workers: int  # On this machine.
    folder: Path  # Of what this stage has done. Its name stands for all that the stage depends on.
    progress: Progress = silently

    def then(self, name: str, *settings: object) -> "Stage":
        """The stage that follows this one with these settings."""
        return replace(self, folder=self.folder.with_name(f"{name}-{fingerprint(self.folder.name, settings)}"))

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        return self.spread(work, jobs, self.workers)

    def tracked(self, title: str, work: Callable[[Job], Result], jobs: list[Job]) -> Iterator[Result]:
        for done, result in enumerate(self.map(work, jobs), 1):
            self.progress(title, done, len(jobs))
            yield result

    def iterate(
        self, title: str, state: State, improve: Callable[[State, int], tuple[State, float]], steps: int
    ) -> tuple[State, np.ndarray]:
        """Improve `state`, a dataclass of arrays, `steps` times. Also returns the value that each step gave."""
        path, values = self.folder / "state.npz", []
        if arrays := read_checkpoint(path):
            values = arrays.pop("values").tolist()
            state = type(state)(**arrays)
        del arrays
        for step in range(len(values), steps):
            self.progress(title, step, steps)
            state, value = improve(state, step)
            values.append(value)
            write_checkpoint(path, {"values": np.array(values), **_arrays(state)})
        return state, np.array(values)


def _arrays(state: Any) -> dict[str, np.ndarray]:
    return {field.name: getattr(state, field.name) for field in fields(state)}
