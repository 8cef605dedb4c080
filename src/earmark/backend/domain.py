"""Move a back end and its calibration to a new domain, no further than a few speakers can justify."""

from dataclasses import replace

import numpy as np

from earmark.backend.arrays import group_means
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.logistic import fit_logistic
from earmark.backend.quality import Measures
from earmark.backend.statistics import SpeakerStatistics, matrix_power, shrink
from earmark.backend.thresholds import Thresholds
from earmark.backend.transforms import Affine

PRIOR = 0.3
PRIOR_SPEAKERS = 4  # The old calibration counts as much as this many of the new speakers.


def moved(backend: Backend, vectors: np.ndarray, speakers: np.ndarray, *, damping: float, whitening: float) -> Backend:
    """Damp the direction that the domain's speakers share, and whiten a share of how their own clips vary.

    `speakers` numbers the speaker of each raw vector, from 0. Subtracting their mean would be unsafe: it gives all
    who differ from them, by sex for one, something new in common. Damping can only take likeness away.
    """
    x = backend.transform(vectors)
    means = group_means(x, speakers)
    shared = means.mean(axis=0)
    # The mean of a few voices is itself a voice. Damp only what chance does not explain (James and Stein).
    power, chance = max(shared @ shared, 1e-20), means.var(axis=0, ddof=1).sum() / len(means)
    matrix = np.eye(len(shared)) - damping * max(0, 1 - chance / power) * np.outer(shared, shared) / power
    if whitening:
        within = SpeakerStatistics.of(x @ matrix, speakers).scatter
        matrix = matrix @ matrix_power(shrink(within / np.trace(within) * len(within), 0, 1 - whitening), -0.5)
    return replace(backend, transforms=(*backend.transforms, Affine(matrix, np.zeros(len(shared)))))


def recalibrated(
    old: Calibration | None, scores: np.ndarray, is_target: np.ndarray, enrol: Measures, test: Measures, speakers: int
) -> Calibration:
    """Fit a new scale, offset and thresholds to one system's scores. The old quality terms stay, for other clips."""
    if old is None:
        return Calibration.fit(scores, is_target, prior=PRIOR)
    llrs, trust = old.apply(scores, enrol, test), speakers / (speakers + PRIOR_SPEAKERS)
    (scale,), shift = fit_logistic(llrs[:, None], is_target, PRIOR)
    scale, shift = 1 + trust * (scale - 1), trust * shift
    # The change is made before the quality terms, so that it also reaches voiceprints of unknown quality.
    gain, bias = 1.0, 0.0
    if old.quality is not None:
        bias, top = (float(np.nanmean(old.quality.apply(llr, enrol, test))) for llr in (0.0, 1.0))
        gain = top - bias
    new = replace(old, slopes=scale * old.slopes, offsets=scale * old.offsets + (shift + (scale - 1) * bias) / gain)
    new = replace(new, thresholds=Thresholds.fit(new.apply(scores)[~is_target]))
    if new.quality is None:
        return new
    thresholds = Thresholds.fit(new.apply(scores, enrol, test)[~is_target])
    return replace(new, quality=replace(new.quality, thresholds=thresholds, graded=None))
