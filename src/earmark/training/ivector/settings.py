"""The settings of an i-vector system. The defaults are the paper's, and docs/ivector.md explains each."""

from dataclasses import dataclass, field

from earmark.backend.training import BackendSettings
from earmark.frontend.features import PRESETS, FeatureSettings
from earmark.training.augment import AugmentSettings
from earmark.training.scoring import ScoringSettings
from earmark.training.settings import changed, require_within

CHAIN = BackendSettings("heavy-tailed", lda=300, length_norm_first=True)


@dataclass(frozen=True)
class BottleneckSettings:
    hidden: int = 1500
    size: int = 80
    alignments_file: str | None = None  # Kaldi's. Without them, frames are labelled by `clusters`.
    clusters: int = 2048
    frames: int = 10_000_000  # The most that are learned from, which stay in memory.
    epochs: float = 5.0
    rate: float = 0.004

    def __post_init__(self) -> None:
        limits = {"hidden": (4, 8192), "size": (2, 256), "clusters": (2, 8192), "frames": (1000, 1e9)}
        require_within(self, limits | {"epochs": (0.001, 1000), "rate": (1e-9, 10)})


@dataclass(frozen=True)
class IvectorSettings:
    features: FeatureSettings = PRESETS["sbn-16k"]
    least_seconds: float = 1.0  # Of speech in a clip.
    bottleneck: BottleneckSettings = field(default_factory=BottleneckSettings)

    components: int = 2048
    selected: int = 20
    ubm_frames: int = 5_000_000  # The most that the UBM is fitted on, which stay in memory.
    diagonal_iterations: int = 8
    full_iterations: int = 4  # 0 leaves the covariances diagonal.

    rank: int = 600
    iterations: int = 10
    seed: int = 0

    augment: AugmentSettings = field(default_factory=AugmentSettings)  # Of the back end's copies.
    scoring: ScoringSettings = field(default_factory=lambda: ScoringSettings(50_000, backend=CHAIN))

    def __post_init__(self) -> None:
        require_within(self, {"least_seconds": (0.1, 3600), "ubm_frames": (1000, 1e9), "seed": (0, 2**32)})
        require_within(self, {"components": (2, 8192), "selected": (1, 1000), "rank": (2, 1200)})
        require_within(self, {"diagonal_iterations": (1, 1000), "full_iterations": (0, 1000), "iterations": (1, 1000)})
        self.scoring.check(self.rank)


SCALES = {
    "paper": {},
    "small": {
        "bottleneck": {"hidden": 256, "size": 24, "clusters": 256, "frames": 2_000_000, "epochs": 1},
        **{"components": 256, "ubm_frames": 1_000_000, "full_iterations": 3, "rank": 150, "iterations": 6},
        "scoring": {"backend": {"lda": 100}},
    },
    "smoke": {
        "bottleneck": {"hidden": 32, "size": 8, "clusters": 16, "frames": 30_000, "epochs": 1},
        **{"components": 16, "ubm_frames": 30_000, "full_iterations": 2, "rank": 16, "iterations": 3},
        "scoring": {"clips": 200, "backend": {"lda": 6}},
    },
}


def ivector_settings(scale: str) -> IvectorSettings:
    return changed(IvectorSettings(), SCALES[scale])
