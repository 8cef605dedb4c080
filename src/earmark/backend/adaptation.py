"""Adapting a back end to a domain other than the one that it was trained in.

Each method takes a `strength`: 1 is the published method and 0 changes nothing.
"""

from dataclasses import replace
from typing import Literal, TypeVar, get_args

import numpy as np

from earmark.backend.arrays import as_rows
from earmark.backend.chain import Backend
from earmark.backend.cosine import Cosine
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from earmark.backend.statistics import Labels, check_share, count_samples, diagonalise, matrix_power, moments, scarcity
from earmark.backend.transforms import Affine, Centre
from earmark.errors import FitError

METHODS = ("centre", "kaldi", "coral+", "supervised")
Alignment = Literal["centre", "coral", "fda"]
AnyPlda = TypeVar("AnyPlda", bound=Plda | HeavyTailedPlda)


def default_strength(vectors: np.ndarray, speakers: Labels | None = None) -> float:
    """1 with ample data, and less when there are few vectors, or few speakers, for their dimension."""
    return 1 - scarcity(count_samples(vectors, speakers), as_rows(vectors).shape[1])


def adapt_backend(
    backend: Backend,
    vectors: np.ndarray,
    method: str,
    *,
    speakers: Labels | None = None,
    strength: float | None = None,
    within: float | None = None,
    between: float | None = None,
) -> Backend:
    """Adapt to (N, D) raw in-domain vectors. Only "supervised" needs `speakers`.

    `within` and `between` replace a PLDA method's own weights for those two covariances.
    """
    if method not in METHODS:
        raise FitError(
            f"There is no adaptation named {method!r}. Choose from {', '.join(METHODS)}. "
            "CORAL and FDA change the training vectors, so they are options of `earmark backend train`."
        )
    if len(as_rows(vectors, backend.dim)) < 2:
        raise FitError(f"Adaptation needs two or more vectors, but got {len(vectors)}. Give more embeddings.")
    strength = default_strength(vectors, speakers) if strength is None else check_share(strength, "strength")
    if method == "centre":
        return recentre(backend, vectors, strength=strength)
    plda = backend.scorer
    if isinstance(plda, Cosine):
        raise FitError(f"{method} adapts a PLDA, but this back end scores by cosine. Train a PLDA first.")
    x = backend.transform(vectors)
    given = {"within": within, "between": between}
    weights = {name: check_share(weight, f"weight {name}") for name, weight in given.items() if weight is not None}
    if method != "supervised":
        adapt = adapt_unsupervised if method == "kaldi" else coral_plus
        return replace(backend, scorer=adapt(plda, x, strength=strength, **weights))
    if speakers is None:
        raise FitError("Supervised adaptation needs the speaker of each vector. Give labels, or use coral+.")
    if isinstance(plda, Plda):
        return replace(backend, scorer=interpolate(plda, Plda.fit(x, speakers), strength=strength, **weights))
    other = HeavyTailedPlda.fit(x, speakers, rank=plda.loading.shape[1], dof=plda.dof)
    return replace(backend, scorer=interpolate(plda, other, strength=strength, **weights))


def recentre(backend: Backend, vectors: np.ndarray, *, strength: float = 1.0) -> Backend:
    """Move the mean of raw in-domain vectors to where the training mean lies, after the leading linear steps."""
    steps = backend.transforms
    cut = next((index for index, step in enumerate(steps) if not isinstance(step, Centre | Affine)), len(steps))
    mean = Backend(steps[:cut]).transform(as_rows(vectors).mean(axis=0, dtype=np.float64)[None])[0]
    if cut == len(steps) and not isinstance(backend.scorer, Cosine):
        mean -= backend.scorer.mean
    return replace(backend, transforms=(*steps[:cut], Centre(strength * mean), *steps[cut:]))


def align(training: np.ndarray, in_domain: np.ndarray, method: Alignment, *, strength: float = 1.0) -> Affine:
    """The map that makes training vectors look in-domain. Train on its output; never apply it to a trial's vectors.

    "centre" moves the mean. "coral" (Sun, Feng and Saenko 2016) also gives them the in-domain covariance.
    "fda" (feature-distribution adaptation, Bousquet and Rouvier 2019) only adds the variance that they lack.
    """
    if method not in get_args(Alignment):
        raise FitError(f"There is no alignment named {method!r}. Choose from {', '.join(get_args(Alignment))}.")
    mean, covariance = moments(training)
    new_mean, new_covariance = moments(as_rows(in_domain, len(mean)))
    check_share(strength, "strength")
    matrix = np.eye(len(mean))
    if method == "coral":
        if strength == 1 and len(in_domain) <= len(mean):
            raise FitError(
                f"CORAL at full strength needs more in-domain vectors than the {len(mean)} dimensions, "
                f"but got {len(in_domain)}. Lower the strength, or use fda."
            )
        matrix = _recolouring(covariance, _mix(covariance, new_covariance, strength)).T
    elif method == "fda":
        axes, variances = diagonalise(new_covariance, covariance)
        matrix = np.linalg.solve(axes, np.sqrt(1 + strength * np.maximum(variances - 1, 0))[:, None] * axes).T
    return Affine(matrix, _mix(mean, new_mean, strength) - mean @ matrix)


def adapt_unsupervised(
    plda: AnyPlda, x: np.ndarray, *, within: float = 0.3, between: float = 0.7, strength: float = 1.0
) -> AnyPlda:
    """Kaldi's `ivector-adapt-plda`: share out the variance that transformed vectors `x` have beyond the model's."""
    mean, covariance = moments(x)
    b, w = plda.covariances()
    extra = strength * excess(covariance + np.outer(mean - plda.mean, mean - plda.mean), b + w)
    return _rebuilt(plda, _mix(plda.mean, mean, strength), b + between * extra, w + within * extra)


def coral_plus(
    plda: AnyPlda, x: np.ndarray, *, within: float = 0.8, between: float = 0.8, strength: float = 1.0
) -> AnyPlda:
    """CORAL+ (Lee, Wang and Koshinaka 2019): recolour both covariances, and keep only where they grow."""
    mean, covariance = moments(x)
    b, w = plda.covariances()
    a = _recolouring(b + w, covariance)
    b, w = (c + strength * weight * excess(a @ c @ a.T, c) for c, weight in ((b, between), (w, within)))
    return _rebuilt(plda, _mix(plda.mean, mean, strength), b, w)


def interpolate(
    plda: AnyPlda, in_domain: AnyPlda, *, within: float = 0.5, between: float = 0.5, strength: float = 1.0
) -> AnyPlda:
    """Mix in a second model that was trained on labelled in-domain vectors in the same space."""
    (b, w), (new_b, new_w) = plda.covariances(), in_domain.covariances()
    mean = _mix(plda.mean, in_domain.mean, strength)
    return _rebuilt(plda, mean, _mix(b, new_b, strength * between), _mix(w, new_w, strength * within))


def excess(covariance: np.ndarray, base: np.ndarray) -> np.ndarray:
    """The variance that `covariance` has beyond `base`, in the directions where it has more."""
    axes, variances = diagonalise(covariance, base)
    back = np.linalg.inv(axes)
    return (back * np.maximum(variances - 1, 0)) @ back.T


def _recolouring(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A with A @ old @ A.T = new."""
    return matrix_power(new, 0.5) @ matrix_power(old, -0.5)


def _mix(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    return old + share * (new - old)


def _rebuilt(plda: AnyPlda, mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> AnyPlda:
    return plda.with_covariances(mean, between, within)  # type: ignore[return-value]
