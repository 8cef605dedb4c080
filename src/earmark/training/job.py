"""What `earmark train` hands to any system's trainer, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from earmark.formats.inputs import Clip
from earmark.tasks.workers import usual_workers

Progress = Callable[[str, int, int], None]  # What is being done, how much of it is, and how much there is.


def silently(title: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Job:
    clips: Sequence[Clip]  # With speakers.
    output: Path  # The model folder to write.
    work: Path  # Holds what a killed run resumes from.
    validation: Sequence[Clip] | None = None  # Other speakers. None holds some out of `clips`.
    target: Sequence[Clip] = ()  # Unlabelled audio of the domain to adapt to.
    start: str | None = None  # A model to fine-tune.
    device: str = "auto"
    workers: int | None = None  # Threads that store the speech, and processes that draw a network's batches.
    progress: Progress = silently
    cluster: str | None = None  # A Dask scheduler, for the trainers whose work can be spread.
    scored: bool = True  # If not, the caller fits a back end and a calibration, and the model needs neither.

    @property
    def threads(self) -> int:
        return usual_workers() if self.workers is None else max(self.workers, 1)


@dataclass(frozen=True, eq=False)
class Outcome:
    facts: dict[str, float | str]  # Printed, and shown in the report.
    eers: dict[str, float]  # On held-out speakers, by condition.
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # By title: a value for each step, or NaN.
    failures: list[str] = field(default_factory=list)  # One message for each clip that could not be read.
