"""A back end: transforms, then a scorer, then normalisation against a cohort."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from earmark.backend.arrays import as_rows, group_means, require, spans
from earmark.backend.channels import ChannelMap
from earmark.backend.cohort import Cohort, normalise
from earmark.backend.cosine import Cosine
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from earmark.backend.side import Side
from earmark.backend.transforms import Transform
from earmark.errors import EarmarkError

Scorer = Cosine | Plda | HeavyTailedPlda
Pooling = Literal["exact", "mean", "kaldi"]

BLOCK_ROWS = 512  # Few enough that a block and its temporaries stay in the cache.
BLOCK_SCORES = 2**24


@dataclass(frozen=True, eq=False)
class Backend:
    """Turns raw vectors into scores. `Backend()` is plain cosine.

    Prepare each side once with `enrol` and `test`, then score it any number of times:

        models, tests = backend.enrol(vectors, owners), backend.test(queries)
        backend.pairs(models, tests, rows, columns)  # (P,) for a list of trials
        backend.matrix(models, tests)                # (M, T) for all against all

    `pooling` says how several clips make one model. "exact" hands each clip to the scorer. "mean" averages the raw
    vectors and scores that as one clip. "kaldi" averages them too, but tells the scorer how many there were.
    """

    transforms: tuple[Transform | ChannelMap, ...] = ()
    scorer: Scorer = field(default_factory=Cosine)
    cohort: Cohort | None = None
    pooling: Pooling = "exact"

    def __post_init__(self) -> None:
        require(self.pooling in get_args(Pooling), f"The pooling {self.pooling!r} is not one of {get_args(Pooling)}")
        sizes = self._sizes()
        for gives, takes in zip(sizes[1::2], sizes[2::2], strict=False):
            require(gives == takes, f"One step of the back end gives {gives} dimensions, but the next takes {takes}")

    @property
    def dim(self) -> int | None:
        """The size of the vectors that it takes, or None if any will do."""
        return next(iter(self._sizes()), None)

    def after(self, front: "Backend") -> "Backend":
        """This back end, for vectors that must first pass the transforms of `front`."""
        return replace(self, transforms=(*front.transforms, *self.transforms))

    def transform(self, vectors: np.ndarray) -> np.ndarray:
        """Map (N, D) raw vectors to what the scorer sees."""
        x = as_rows(vectors, self.dim).astype(np.float64)
        for step in self.transforms:
            x = step.apply(x)
        return x

    def enrol(self, vectors: np.ndarray, owners: np.ndarray | None = None) -> Side:
        """Make models from (N, D) vectors. Vector i belongs to model `owners[i]`; by default each is its own."""
        vectors = as_rows(vectors, self.dim)
        owners = np.arange(len(vectors)) if owners is None else np.asarray(owners, dtype=np.intp)
        if owners.shape != (len(vectors),) or (owners < 0).any() or not np.bincount(owners).all():
            raise EarmarkError("owners must give each vector the number of its model, from 0 and with none left out.")
        order = np.argsort(owners, kind="stable")
        owners = owners[order]
        # Each block starts with the first clip of a model.
        starts = np.unique(np.searchsorted(owners, owners[::BLOCK_ROWS]))[1:]
        blocks = zip(np.split(order, starts), np.split(owners, starts), strict=True)
        return Side.join([self._enrol_block(vectors[rows], whose - whose[:1]) for rows, whose in blocks])

    def test(self, vectors: np.ndarray) -> Side:
        """Make tests from (N, D) vectors."""
        vectors = as_rows(vectors, self.dim)
        return Side.join([self._test_block(vectors[span]) for span in spans(max(len(vectors), 1), BLOCK_ROWS)])

    def pairs(self, models: Side, tests: Side, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Score model `rows[p]` against test `columns[p]` for each p. Returns (P,) float64."""
        rows, columns = np.asarray(rows), np.asarray(columns)
        if len(rows) == 0:
            return np.empty(0)
        scores = self.scorer.pairs(models, tests, rows, columns)
        if self.cohort is not None:
            for span in spans(len(scores), 2**16):
                sides = models.cohort_scores[rows[span]], tests.cohort_scores[columns[span]]
                scores[span] = normalise(scores[span], *sides)
        return scores

    def blocks(self, models: Side, tests: Side) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the matrix of all scores a few models at a time, as (their slice, their rows), in bounded memory."""
        for span in spans(len(models), BLOCK_SCORES // max(len(tests), 1)):
            scores = self.scorer.matrix(models[span], tests)
            if self.cohort is not None:
                scores = normalise(scores, models.cohort_scores[span, None], tests.cohort_scores)
            yield span, scores

    def matrix(self, models: Side, tests: Side) -> np.ndarray:
        """Score every model against every test. Returns (M, T) float32."""
        scores = np.empty((len(models), len(tests)), np.float32)
        for span, block in self.blocks(models, tests):
            scores[span] = block
        return scores

    def score(self, enrol: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Score (M, D) raw vectors against (T, D) raw vectors. Returns (M, T)."""
        return self.matrix(self.enrol(enrol), self.test(test))

    def _sizes(self) -> list[int]:
        """The dimensions in and out of each step that fixes them, in order."""
        sizes = [] if self.cohort is None else [self.cohort.vectors.shape[1]] * 2
        sizes += [size for step in self.transforms for size in step.dims or ()]
        return sizes if self.scorer.dim is None else [*sizes, self.scorer.dim]

    def _enrol_block(self, vectors: np.ndarray, owners: np.ndarray) -> Side:
        if self.pooling != "exact" and (np.diff(owners) == 0).any():
            means = group_means(vectors, owners)
            vectors, owners = (means, np.arange(len(means))) if self.pooling == "mean" else (means[owners], owners)
        models = self.scorer.enrol(self.transform(vectors), owners)
        if self.cohort is None:
            return models
        members = self._cohort_tests
        parts = spans(max(len(models), 1), BLOCK_SCORES // len(members))
        summaries = [self.cohort.summarise(self.scorer.matrix(models[span], members)) for span in parts]
        return replace(models, cohort_scores=np.concatenate(summaries))

    def _test_block(self, vectors: np.ndarray) -> Side:
        tests = self.scorer.test(self.transform(vectors))
        if self.cohort is None:
            return tests
        # Scores of single clips are symmetric, so a test meets the cohort just as a model of one clip does.
        return replace(tests, cohort_scores=self._enrol_block(vectors, np.arange(len(vectors))).cohort_scores)

    @cached_property
    def _cohort_tests(self) -> Side:
        assert self.cohort is not None
        return replace(self, cohort=None).test(self.cohort.vectors)
