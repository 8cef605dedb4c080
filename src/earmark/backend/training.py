"""Fitting a whole back end: centre, whiten, LDA, length norm, scorer."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from earmark.backend.adaptation import Alignment, align, default_strength
from earmark.backend.arrays import as_rows, spans
from earmark.backend.chain import BLOCK_ROWS, Backend, Pooling
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from earmark.backend.statistics import MOST_DIMENSIONS, Labels
from earmark.backend.transforms import Centre, LengthNorm, Transform, fit_lda, fit_whitening
from earmark.errors import FitError

ScorerName = Literal["cosine", "plda", "heavy-tailed"]
LIMITS = {
    **dict.fromkeys(("lda", "rank"), ("dimensions", 1, MOST_DIMENSIONS)),
    **dict.fromkeys(("shrinkage", "strength"), ("a share", 0, 1)),
    "iterations": ("a count", 1, 1000),
    "dof": ("degrees of freedom", 0.01, 1e12),
}


@dataclass(frozen=True)
class BackendSettings:
    scorer: ScorerName = "plda"
    lda: int | None = None  # Dimensions to keep. None skips LDA.
    whiten: bool = False  # After LDA, if there is one.
    length_norm: bool = True
    length_norm_first: bool = field(default=False, kw_only=True)  # Before all else too, as is usual for i-vectors.
    shrinkage: float | None = None  # Of each covariance towards a sphere. None shrinks only where data is scarce.
    iterations: int = 10
    rank: int | None = None  # Of the heavy-tailed speaker space.
    dof: float = 2.0  # Of the heavy tails.
    pooling: Pooling = "mean"  # Clips of one person share more than a voice, which makes "exact" too sure of itself.
    alignment: Alignment = "fda"  # How the training vectors are made to look like in-domain ones, if any are given.
    strength: float | None = None  # Of that alignment. None chooses from the number of in-domain vectors.

    def __post_init__(self) -> None:
        """They are used only after an extractor's training, which is too late to learn of a slip."""
        if self.scorer not in get_args(ScorerName):
            raise FitError(f"There is no scorer named {self.scorer!r}. Choose from {', '.join(get_args(ScorerName))}.")
        for name, (what, low, high) in LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise FitError(f"The back end's {name} is {value}. Give {what} from {low:g} to {high:g}.")

    @property
    def needs_speakers(self) -> bool:
        return self.scorer != "cosine" or self.lda is not None


def train_backend(
    vectors: np.ndarray,
    speakers: Labels | None = None,
    settings: BackendSettings | None = None,
    *,
    in_domain: np.ndarray | None = None,
) -> Backend:
    """Fit to (N, D) raw vectors. With unlabelled `in_domain` vectors, the result is meant for their domain."""
    settings = settings or BackendSettings()
    x = as_rows(vectors)
    if len(x) < 2:
        raise FitError(f"A back end needs two or more vectors, but got {len(x)}. Give more embeddings.")
    if speakers is None and settings.needs_speakers:
        raise FitError("PLDA and LDA need the speaker of each vector. Give labels, or use cosine scoring without LDA.")
    labels = [] if speakers is None else speakers
    first = [LengthNorm()] if settings.length_norm_first else []
    if first:
        x, in_domain = _through(x, *first), None if in_domain is None else _through(in_domain, *first)
    if in_domain is not None:
        strength = default_strength(in_domain) if settings.strength is None else settings.strength
        x = _through(x, align(x, in_domain, settings.alignment, strength=strength))

    steps: list[Transform] = [Centre(x.mean(axis=0, dtype=np.float64))]
    if settings.lda is not None:
        steps.append(fit_lda(_through(x, *steps), labels, settings.lda, shrinkage=settings.shrinkage))
    if settings.whiten:
        steps.append(fit_whitening(_through(x, *steps), speakers, shrinkage=settings.shrinkage))
    if settings.length_norm:
        steps.append(LengthNorm())
    backend = Backend((*first, *steps), pooling=settings.pooling)
    if settings.scorer == "cosine":
        return backend
    x = _through(x, *steps)
    if settings.scorer == "plda":
        return replace(
            backend, scorer=Plda.fit(x, labels, iterations=settings.iterations, shrinkage=settings.shrinkage)
        )
    heavy = HeavyTailedPlda.fit(
        x, labels, rank=settings.rank, dof=settings.dof, iterations=settings.iterations, shrinkage=settings.shrinkage
    )
    return replace(backend, scorer=heavy)


def _through(x: np.ndarray, *steps: Transform) -> np.ndarray:
    """Transform in blocks and keep float32, like the embeddings themselves, so that memory stays at twice theirs."""
    chain = Backend(steps)
    result = np.empty((len(x), chain.transform(x[:1]).shape[1]), np.float32)
    for span in spans(len(x), BLOCK_ROWS):
        result[span] = chain.transform(x[span])
    return result
