"""Quality terms: a correction of the LLR from what was measured in the two clips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import require
from earmark.backend.logistic import fit_logistic
from earmark.backend.thresholds import GradedThresholds, Thresholds
from earmark.errors import FitError

# One side's measures by name, such as "speech_seconds". Each broadcasts to the trials. NaN or absent is unknown.
Measures = Mapping[str, np.ndarray | float]

SPEECH_SECONDS = "speech_seconds"
LEAST_SLOPE = 0.1
IMPOSTORS_TO_GRADE = 100_000


@dataclass(frozen=True, eq=False)
class QualityTerms:
    """Computes `(slope + q @ slopes) * llr + offset + q @ offsets`.

    For each measure, q holds the lower and the higher of the two sides' values, so the sides can be swapped.
    A value is mapped to [-1, 1] over the range seen in the fit and held there. Seconds of speech enter as a logarithm.
    """

    names: tuple[str, ...]
    ranges: np.ndarray  # (Q, 2)
    slope: float
    offset: float
    slopes: np.ndarray  # (2Q,)
    offsets: np.ndarray  # (2Q,)
    thresholds: Thresholds  # They hold at any quality.
    graded: GradedThresholds | None = None

    def __post_init__(self) -> None:
        count = len(self.names)
        require(
            count and self.ranges.shape == (count, 2) and self.slopes.shape == self.offsets.shape == (2 * count,),
            f"The weights of the quality terms do not fit their {count} names",
        )
        require(not self.graded or self.graded.slopes.shape == (2 * count,), "The grades do not fit the quality terms")

    @classmethod
    def fit(
        cls,
        llrs: np.ndarray,
        is_target: np.ndarray,
        names: Sequence[str],
        enrol: Measures,
        test: Measures,
        *,
        prior: float,
        conditions: np.ndarray | None = None,
        ridge: float = 1e-4,
    ) -> "QualityTerms":
        """Fit to (N,) LLRs, leaving out trials with a NaN there or in a measure."""
        values = np.array([[np.broadcast_to(v, llrs.shape) for v in _values(name, enrol, test)] for name in names])
        known = np.isfinite(values).all(axis=(0, 1)) & np.isfinite(llrs)
        llrs, is_target = llrs[known], is_target[known]
        if is_target.all() or not is_target.any():
            raise FitError(
                f"Quality terms need target and impostor trials with a known {' and '.join(names)} on both sides. "
                "Use embeddings that carry these measures, or leave the terms out."
            )
        ranges = np.quantile(values[..., known], [0.001, 0.999], axis=(1, 2)).T
        q = _terms(names, ranges, enrol, test)
        q = np.broadcast_to(q, (len(known), q.shape[-1]))[known]
        mean = q.mean(axis=0)
        q = q - mean  # Centred, so that the ridge pulls towards a calibration without quality terms.
        inputs = np.column_stack([llrs, q * llrs[:, None], q])
        weights, offset = fit_logistic(inputs, is_target, prior, np.append(0, np.full(2 * len(mean), ridge)))
        slopes, offsets = np.split(weights[1:], 2)
        gain, shift = np.maximum(weights[0] + q @ slopes, LEAST_SLOPE)[~is_target], (offset + q @ offsets)[~is_target]
        groups = None if conditions is None else conditions[known][~is_target]
        thresholds, graded = Thresholds.fit(gain * llrs[~is_target] + shift, groups), None
        if len(gain) >= IMPOSTORS_TO_GRADE:
            graded = GradedThresholds.fit(q[~is_target] + mean, llrs[~is_target], gain, shift)
        slope, offset = float(weights[0] - mean @ slopes), float(offset - mean @ offsets)
        return cls(tuple(names), ranges, slope, offset, slopes, offsets, thresholds, graded)

    def apply(self, llrs: np.ndarray | float, enrol: Measures, test: Measures) -> np.ndarray:
        """Return the corrected LLRs, with NaN where a measure is unknown."""
        q = _terms(self.names, self.ranges, enrol, test)
        # Whatever the quality, a higher score must never give a lower LLR.
        return np.maximum(self.slope + q @ self.slopes, LEAST_SLOPE) * llrs + self.offset + q @ self.offsets

    def trial_thresholds(self, false_accepts: float, enrol: Measures, test: Measures) -> np.ndarray | float:
        anywhere = self.thresholds.at(false_accepts)
        if self.graded is None:
            return anywhere
        close = self.graded.close + _terms(self.names, self.ranges, enrol, test) @ self.graded.slopes
        # However good the audio, evidence against a person does not let them in, unless the rate asks for it anyway.
        return self.graded.at(false_accepts, self.apply(close, enrol, test)).clip(min=min(anywhere, 0))


def _values(name: str, enrol: Measures, test: Measures) -> list[np.ndarray]:
    sides = [np.asarray(side.get(name, np.nan), dtype=np.float64) for side in (enrol, test)]
    return [np.log(np.maximum(side, 0.01)) for side in sides] if name == SPEECH_SECONDS else sides


def _terms(names: Sequence[str], ranges: np.ndarray, enrol: Measures, test: Measures) -> np.ndarray:
    terms = []
    for name, (low, high) in zip(names, ranges, strict=True):
        a, b = ((2 * np.clip(v, low, high) - low - high) / (high - low or 1) for v in _values(name, enrol, test))
        terms += [np.minimum(a, b), np.maximum(a, b)]
    return np.stack(np.broadcast_arrays(*terms), axis=-1)
