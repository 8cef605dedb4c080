"""Score normalisation against a cohort of other speakers: S-norm and adaptive S-norm."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require

TOP = 300
FEWEST_PEOPLE = 5  # A mean of this many people may be saved in a model. One person's voiceprint may not.


@dataclass(frozen=True, eq=False)
class Cohort:
    """Impostors that set the scale of each side's scores."""

    vectors: np.ndarray  # (C, D) As the extractor gave them: they pass through the same transforms as any clip.
    top: int | None = TOP  # Each side uses only its closest members. None uses all, which is plain S-norm.
    people: int = 1  # Every member is a mean of at least this many people.

    def __post_init__(self) -> None:
        require(
            self.vectors.ndim == 2 and len(self.vectors) >= 2,
            f"A cohort needs two or more vectors, not an array of shape {self.vectors.shape}",
        )
        require(self.top is None or self.top >= 2, f"A cohort's top is {self.top}, but a deviation needs 2 or more")

    def summarise(self, scores: np.ndarray) -> np.ndarray:
        """Reduce (N, C) scores against the members to (N, 2): the mean and the deviation of the top ones."""
        if self.top is not None and self.top < scores.shape[1]:
            scores = np.partition(scores, -self.top, axis=1)[:, -self.top :]
        scores = scores.astype(np.float64)
        return np.stack([scores.mean(axis=1), np.maximum(scores.std(axis=1), 1e-6)], axis=1)


def normalise(scores: np.ndarray, enrol: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Average the scores as standardised by each side. `enrol` and `test` are summaries that broadcast to `scores`."""
    enrol, test = enrol.astype(scores.dtype, copy=False), test.astype(scores.dtype, copy=False)
    return (scores - enrol[..., 0]) * (0.5 / enrol[..., 1]) + (scores - test[..., 0]) * (0.5 / test[..., 1])
