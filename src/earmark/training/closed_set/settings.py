"""The settings of the three closed-set networks. docs/closed-set.md explains each. The defaults are the scale small."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeVar

from earmark.frontend.scattering import ScatteringSettings
from earmark.frontend.windows import RATE, Windows
from earmark.networks.hwstcnn import Hwstcnn
from earmark.networks.rawcnn import RawCnn
from earmark.networks.sincnet import SincNet
from earmark.training.settings import changed, require, require_within

LIMITS = {
    "window": (0.001, 10),
    "hop": (0.001, 10),
    "epochs": (0, 1e5),
    "least_steps": (1, 1e8),
    "batch": (4, 8192),
    "rate": (1e-9, 10),
    "weight_decay": (0, 10),
    "dropout": (0, 0.9),
    "smoothing": (0, 0.9),
    "seed": (0, 2**32),
    "width": (0.01, 8),
    "frame_step": (1, 1000),
    "hidden": (8, 8192),
    "stride": (1, 64),
    "pre_emphasis": (0, 1),
}


@dataclass(frozen=True)
class ClosedSetSettings(ABC):
    title: ClassVar[str]
    paper: ClassVar[dict[str, object]]  # The published method, as changes to the defaults.

    window: float  # Seconds.
    hop: float
    epochs: float  # An epoch draws as many seconds as there are.
    least_steps: int  # So that a few speakers are learned too.
    batch: int
    rate: float
    optimiser: Literal["muon", "adamw", "sgd", "rmsprop"] = "muon"
    weight_decay: float = 0.1
    dropout: float = 0.0
    smoothing: float = 0.1
    vad: bool = True
    mixed_precision: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        require_within(self, {name: limits for name, limits in LIMITS.items() if name in vars(self)})

    @property
    def windows(self) -> Windows:
        return Windows(self.window, self.hop)

    @abstractmethod
    def body(self) -> Hwstcnn | SincNet | RawCnn:
        """The network without its last layer."""


PLAIN = {"weight_decay": 0, "dropout": 0, "smoothing": 0, "epochs": 200}


@dataclass(frozen=True)
class HwstcnnSettings(ClosedSetSettings):
    title = "HWSTCNN"
    paper: ClassVar = PLAIN | {
        **{"window": 0.5, "hop": 0.125, "along_time": True, "mean_over_time": False},
        **{"optimiser": "sgd", "rate": 0.001, "batch": 64},
    }

    window: float = 0.032
    hop: float = 0.032
    epochs: float = 6
    least_steps: int = 300
    batch: int = 256
    rate: float = 0.004
    dropout: float = 0.3
    scattering: ScatteringSettings = field(default_factory=ScatteringSettings)
    width: float = 1.0
    along_time: bool = False
    mean_over_time: bool = True
    frame_step: int = 1

    @property
    def windows(self) -> Windows:
        return Windows(self.window, self.hop, self.scattering)

    def body(self) -> Hwstcnn:
        options = {"along_time": self.along_time, "mean_over_time": self.mean_over_time}
        return Hwstcnn(*self.windows.shape, width=self.width, frame_step=self.frame_step, **options)


@dataclass(frozen=True)
class SincNetSettings(ClosedSetSettings):
    title = "SincNet"
    paper: ClassVar = PLAIN | {
        **{"window": 0.2, "hop": 0.01, "hidden": 2048, "stride": 1, "pre_emphasis": 0},
        **{"batch_norm": False, "mean_over_time": False, "optimiser": "rmsprop", "rate": 0.001, "batch": 128},
    }

    window: float = 0.2
    hop: float = 0.2
    epochs: float = 23
    least_steps: int = 600
    batch: int = 64
    rate: float = 0.004
    hidden: int = 256
    stride: int = 8
    pre_emphasis: float = 0.97
    batch_norm: bool = True
    mean_over_time: bool = True
    free_filters: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.windows.shape[0] >= (least := SincNet.least_samples(self.stride)),
            "window",
            self.window,
            f"more than {least / RATE:.3f}, or lower the stride",
        )

    def body(self) -> SincNet:
        return SincNet(
            self.windows.shape[0],
            RATE,
            hidden=self.hidden,
            stride=self.stride,
            pre_emphasis=self.pre_emphasis,
            batch_norm=self.batch_norm,
            mean_over_time=self.mean_over_time,
            free_filters=self.free_filters,
        )


@dataclass(frozen=True)
class RawCnnSettings(ClosedSetSettings):
    title = "Raw CNN"
    paper: ClassVar = PLAIN | {
        "window": 0.25,
        "hop": 0.01,
        "width": 1,
        "optimiser": "adamw",
        "rate": 0.001,
        "batch": 64,
    }

    window: float = 0.25
    hop: float = 0.125
    epochs: float = 48
    least_steps: int = 1000
    batch: int = 64
    rate: float = 0.004
    width: float = 0.25
    form: Literal["short", "long"] = "short"

    def __post_init__(self) -> None:
        super().__post_init__()
        least = RawCnn.least_samples(self.form)
        require(self.windows.shape[0] >= least, "window", self.window, f"more than {least / RATE:.3f}")

    def body(self) -> RawCnn:
        return RawCnn(self.windows.shape[0], width=self.width, form=self.form)


Kind = TypeVar("Kind", HwstcnnSettings, SincNetSettings, RawCnnSettings)


def preset(kind: type[Kind], scale: str) -> Kind:
    smoke: dict[str, object] = {"epochs": 0, "least_steps": 10, "batch": 16}
    return changed(kind(), {"smoke": smoke, "small": {}, "paper": kind.paper}[scale])
