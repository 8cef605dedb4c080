"""What is kept of a clip."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """All that scoring needs of one clip."""

    vector: np.ndarray  # (D,) float32, as the extractor gave it.
    extractor: str  # The extractor's id, or "" if unknown.
    speech_seconds: float  # NaN if unknown.
    quality: Mapping[str, float] = field(default_factory=dict)  # Named measures. An absent one is unknown.
    clip_hash: str = ""  # Of the samples, or "" if unknown.


@dataclass(frozen=True, eq=False)
class Voiceprints:
    """The voiceprints of N clips from one extractor, by column."""

    ids: list[str]
    vectors: np.ndarray  # (N, D) float32
    extractor: str
    speech_seconds: np.ndarray  # (N,), NaN where unknown.
    quality: Mapping[str, np.ndarray]  # Each (N,), NaN where unknown.
    clip_hashes: list[str]
