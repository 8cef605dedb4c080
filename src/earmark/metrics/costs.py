"""The operating points of the public evaluations. A miss and a false accept cost 1 in all of them."""

from dataclasses import dataclass

import numpy as np

from earmark.errors import FitError

DEFAULT_PRIOR = 0.05


@dataclass(frozen=True)
class Cost:
    """A detection cost: the mean of the normalised costs at each target prior."""

    priors: tuple[float, ...] = (DEFAULT_PRIOR,)
    partitions: tuple[str, ...] = ()  # The columns of the key whose combinations count equally.

    def __post_init__(self) -> None:
        if not self.priors or not all(1e-12 < prior < 1 - 1e-12 for prior in self.priors):
            shown = ", ".join(f"{prior:g}" for prior in self.priors)
            raise FitError(f"The prior {shown} is not between 0 and 1. Give the share of target trials, such as 0.05.")


PRESETS = {
    "sre19-cts": Cost((0.01, 0.005), ("num_enroll_segs", "phone_num_match", "gender", "source_type")),
    "sre19-av": Cost((0.05,)),
    "voices": Cost((0.01,)),
    "voxsrc": Cost((0.05,)),
}


def bayes_threshold(prior: float) -> float:
    """The LLR above which accepting costs less than rejecting."""
    return float(np.log((1 - prior) / prior))


def partition_weights(partitions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weights that make every partition count equally among the targets, and among the non-targets, as NIST's do."""
    cells = 2 * partitions + labels
    return 1 / np.bincount(cells)[cells]
