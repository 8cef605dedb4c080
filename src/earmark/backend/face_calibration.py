"""From the best cosine among the faces of a recording to an LLR, and its fusion with the voice's."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from earmark.backend.arrays import require
from earmark.backend.logistic import fit_logistic
from earmark.errors import FitError

FaceSystem = Literal["sample", "track"]
FACE_SYSTEM: FaceSystem = "sample"
LEAST_UNSEEN = 0.01  # Whatever a small set shows, a speaker can be out of the picture.
FEWEST_TRIALS = 10
RIDGE = 0.02  # For one trial of the rarer class.


@dataclass(frozen=True)
class FaceCalibration:
    """The likelihood ratio of the best of K faces is `unseen + (1 - unseen) * exp(slope * cosine + offset) / K`.

    An impostor has K chances, so long videos and crowds gain him nothing. And the person may be there but unseen,
    so other people's faces can say no more against them than ln(unseen).
    """

    engine: str
    system: FaceSystem
    slope: float
    offset: float
    unseen: float
    voice_weight: float = 1.0  # By default the two LLRs add up, as independent evidence does.
    face_weight: float = 1.0
    bias: float = 0.0

    def __post_init__(self) -> None:
        require(0 < self.unseen < 1, "The share of unseen faces must lie between 0 and 1")

    @classmethod
    def fit(
        cls, engine: str, system: FaceSystem, cosines: np.ndarray, chances: np.ndarray, is_target: np.ndarray
    ) -> "FaceCalibration":
        """Minimise Cllr over N trials. `chances` is each trial's K. A cosine is NaN where a side has no face."""
        from scipy.optimize import minimize

        seen = ~np.isnan(cosines)
        cosines, chances, is_target = cosines[seen], chances[seen], is_target[seen]
        if not _enough(is_target):
            raise FitError(
                f"Only {is_target.sum()} target and {(~is_target).sum()} impostor trials have a face on both sides. "
                f"A calibration needs {FEWEST_TRIALS} of each, and a good one hundreds."
            )
        centre, spread = cosines.mean(), cosines.std() + 1e-9

        def made(theta: np.ndarray) -> "FaceCalibration":
            slope = theta[0] / spread
            return cls(engine, system, float(slope), float(theta[1] - slope * centre), float(np.exp(theta[2])))

        def loss(theta: np.ndarray) -> float:
            llrs = made(theta).apply(cosines, chances)
            cllr = (np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()) / np.log(4)
            # The ridge keeps the slope finite where the classes do not overlap.
            return cllr + RIDGE / np.bincount(is_target).min() * theta[0] ** 2

        bounds = [(0, None), (None, None), (np.log(LEAST_UNSEEN), np.log(0.99))]
        return made(minimize(loss, np.array([1.0, 0.0, -3.0]), bounds=bounds).x)

    def with_fusion(self, voice: np.ndarray, face: np.ndarray, is_target: np.ndarray) -> "FaceCalibration":
        """Fit the weights to the trials that have both LLRs. With too few of them, the LLRs are added."""
        both = ~np.isnan(voice + face)
        if not _enough(is_target[both]):
            return self
        weights, bias = fit_logistic(np.column_stack([voice, face])[both], is_target[both], 0.5)
        return replace(self, voice_weight=float(weights[0]), face_weight=float(weights[1]), bias=bias)

    def apply(self, cosines: np.ndarray, chances: np.ndarray | int) -> np.ndarray:
        """LLRs, which are NaN where the cosines are."""
        llrs = self.slope * cosines + self.offset - np.log(np.maximum(chances, 1))
        with np.errstate(invalid="ignore"):
            return np.logaddexp(np.log(self.unseen), np.log1p(-self.unseen) + llrs)

    def fuse(self, voice: np.ndarray, face: np.ndarray) -> np.ndarray:
        """Where one LLR is NaN, the result is the other."""
        both = self.voice_weight * voice + self.face_weight * face + self.bias
        return np.where(np.isnan(both), np.fmax(voice, face), both)


def fused_thresholds(voice: np.ndarray | float, face_llrs: np.ndarray | float, false_accepts: float) -> np.ndarray:
    """What a fused LLR must reach. `voice` is the voice's own threshold, NaN without speech.

    A face alone needs ln(1 / share), which no more impostors than that reach with a true LLR. With a voice it is
    halfway there from the voice's own: that alone would let in too many where the voice is weak.
    """
    bound = -np.log(false_accepts)
    return np.where(np.isnan(voice), bound, np.where(np.isnan(face_llrs), voice, (voice + bound) / 2))


def _enough(is_target: np.ndarray) -> bool:
    return bool(np.bincount(is_target, minlength=2).min() >= FEWEST_TRIALS)
