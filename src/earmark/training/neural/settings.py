"""The settings of a neural system."""

from dataclasses import dataclass, field
from typing import Literal

from earmark.frontend.features import PRESETS, FeatureSettings
from earmark.training.augment import AugmentSettings
from earmark.training.scoring import ScoringSettings
from earmark.training.settings import require, require_within


@dataclass(frozen=True)
class DataSettings:
    """Which speech is learned from, and how it is stored."""

    least_seconds: float = 1.0  # Of speech in a clip.
    least_clips: int = 1  # Of a speaker, after that filter.
    speeds: tuple[float, ...] = (0.9, 1.0, 1.1)  # Each speed of a speaker counts as another speaker.
    copies: int = 0  # Augmented copies stored for each speed. With 0, every crop is augmented as it is drawn.

    def __post_init__(self) -> None:
        require_within(self, {"least_seconds": (0.1, 3600), "least_clips": (1, 1e6), "copies": (0, 100)})
        distinct = 0 < len(self.speeds) == len(set(self.speeds))
        in_range = all(0.5 <= speed <= 2 for speed in self.speeds)
        require(distinct and in_range, "speeds", list(self.speeds), "a list of different factors from 0.5 to 2")


@dataclass(frozen=True)
class NeuralSettings:
    """docs/training.md explains each setting."""

    network: Literal["compact", "tdnn", "etdnn", "ftdnn", "retdnn", "resnet34", "resnet50", "campplus"] = "compact"
    width: float = 1.0
    features: FeatureSettings = PRESETS["fbank-16k"]
    data: DataSettings = field(default_factory=DataSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)

    softmax_epochs: float = 0.0  # An epoch draws as many frames as the corpus has speech.
    margin_epochs: float = 30.0
    margin: float = 0.2
    margin_scale: float = 20.0
    pair_weight: float = 1.0  # Of a loss that matches two crops of each speaker within the batch.
    adversary: Literal["gan", "reversal"] = "gan"  # Used where there is audio of a target domain.
    adversary_weight: float = 0.1

    batch: int = 64  # For each process.
    crop_frames: int = 200
    balance: float = 0.5  # 0 draws speakers by their amount of speech, and 1 draws them evenly.
    mask: float = 0.1  # The largest share of a crop's bands, and of its frames, that is blanked.
    colour: float = 0.0  # Decibels of a new smooth gain curve on each crop of a filter bank. Band means cancel it.
    optimiser: Literal["muon", "adamw", "sgd"] = "muon"
    rate: float = 0.004
    weight_decay: float = 0.1
    mixed_precision: bool = True
    validations: int = 10
    seed: int = 0
    must_improve: bool = False  # Write no model if the held-out EER rose.

    scoring: ScoringSettings = field(default_factory=ScoringSettings)

    def __post_init__(self) -> None:
        limits = {
            "width": (0.01, 8),
            "softmax_epochs": (0, 1e5),
            "margin_epochs": (0, 1e5),
            "margin": (0, 1),
            "margin_scale": (1, 1000),
            "pair_weight": (0, 100),
            "adversary_weight": (0, 100),
            "batch": (4, 8192),
            "crop_frames": (16, 3000),
            "balance": (0, 1),
            "mask": (0, 0.9),
            "colour": (0, 30),
            "rate": (1e-9, 10),
            "weight_decay": (0, 10),
            "validations": (1, 10_000),
            "seed": (0, 2**32),
        }
        require_within(self, limits)
        require(self.softmax_epochs + self.margin_epochs > 0, "margin_epochs", 0, "more than 0, or set softmax_epochs")
        require(self.batch % 2 == 0, "batch", self.batch, "even, since crops are drawn in pairs")
        unchanged = self.augment.speeds == (1.0,)
        require(unchanged, "augment.speeds", list(self.augment.speeds), "[1], and set data.speeds instead")
