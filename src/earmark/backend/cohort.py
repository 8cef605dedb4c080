"""Score normalisation against a cohort of other speakers: S-norm and adaptive S-norm."""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import as_rows, group_means, require, unit_length
from earmark.backend.statistics import Labels, number_speakers
from earmark.errors import FitError

TOP = 300
FEWEST_PEOPLE = 5  # A mean of this many people may be saved in a model. One person's voiceprint may not.


@dataclass(frozen=True, eq=False)
class Cohort:
    """Impostors that set the scale of each side's scores."""

    vectors: np.ndarray  # (C, D) As the extractor gave them: they pass through the same transforms as any clip.
    top: int | None = TOP  # Each side uses only its closest members. None uses all, which is plain S-norm.
    people: int = 1  # Every member is a mean of at least this many people.
    least_deviation: float = 1e-6  # A voice unlike all the members has a small one, which would inflate its scores.

    def __post_init__(self) -> None:
        require(
            self.vectors.ndim == 2 and len(self.vectors) >= 2,
            f"A cohort needs two or more vectors, not an array of shape {self.vectors.shape}",
        )
        require(self.top is None or self.top >= 2, f"A cohort's top is {self.top}, but a deviation needs 2 or more")
        require(self.least_deviation > 0, "A cohort's least deviation must be above 0")

    @classmethod
    def fit(
        cls, vectors: np.ndarray, speakers: Labels, *, people: int = FEWEST_PEOPLE, top: int | None = TOP
    ) -> "Cohort":
        """Average (N, D) raw vectors by speaker, and then in groups of `people` who sound alike."""
        means = group_means(as_rows(vectors), number_speakers(speakers, len(vectors)))
        if not 1 <= people <= len(means) / 2:
            raise FitError(
                f"A cohort of means of {people} people needs at least {2 * people} speakers, but got {len(means)}. "
                "Give the embeddings of more speakers."
            )
        directions = unit_length(means - means.mean(axis=0))
        # Neighbours are sought within batches, so that time grows only in step with the number of speakers.
        batches = np.array_split(np.arange(len(means)), 1 + len(means) // (1000 * people))
        members = [group_means(means[batch], _neighbourhoods(directions[batch], people)) for batch in batches]
        return cls(np.concatenate(members).astype(np.float32), top, people)

    def summarise(self, scores: np.ndarray) -> np.ndarray:
        """Reduce (N, C) scores against the members to (N, 2): the mean and the deviation of the top ones."""
        if self.top is not None and self.top < scores.shape[1]:
            scores = np.partition(scores, -self.top, axis=1)[:, -self.top :]
        scores = scores.astype(np.float64)
        return np.stack([scores.mean(axis=1), np.maximum(scores.std(axis=1), self.least_deviation)], axis=1)


def normalise(scores: np.ndarray, enrol: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Average the scores as standardised by each side. `enrol` and `test` are summaries that broadcast to `scores`."""
    enrol, test = enrol.astype(scores.dtype, copy=False), test.astype(scores.dtype, copy=False)
    return (scores - enrol[..., 0]) * (0.5 / enrol[..., 1]) + (scores - test[..., 0]) * (0.5 / test[..., 1])


def _neighbourhoods(directions: np.ndarray, size: int) -> np.ndarray:
    """Give each row a group of `size` or more. A mean of like voices is still a voice; one of random voices is not."""
    groups = np.full(len(directions), -1)
    likeness = directions @ directions.T
    for group in range(len(directions) // size):
        free = np.flatnonzero(groups < 0)
        groups[free[np.argpartition(-likeness[free[0], free], size - 1)[:size]]] = group
    taken = np.flatnonzero(groups >= 0)
    for row in np.flatnonzero(groups < 0):
        groups[row] = groups[taken[likeness[row, taken].argmax()]]
    return groups
