"""The settings of a neural system, and how a TOML file changes any system's settings."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from earmark.backend.training import BackendSettings
from earmark.errors import EarmarkError
from earmark.frontend.features import PRESETS, FeatureSettings
from earmark.training.augment import AugmentSettings

S = TypeVar("S")


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise EarmarkError(f"The setting {name} is {value!r}. Make it {wanted}.")


def require_within(settings: object, limits: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in limits.items():
        require(low <= getattr(settings, name) <= high, name, getattr(settings, name), f"{low:g} to {high:g}")


@dataclass(frozen=True)
class DataSettings:
    """Which speech is learned from, and how it is stored."""

    least_seconds: float = 1.0  # Of speech in a clip.
    least_clips: int = 1  # Of a speaker, after that filter.
    speeds: tuple[float, ...] = (0.9, 1.0, 1.1)  # Each speed of a speaker counts as another speaker.
    copies: int = 0  # Augmented copies stored for each speed. With 0, every crop is augmented as it is drawn.

    def __post_init__(self) -> None:
        require(self.least_seconds >= 0.1, "least_seconds", self.least_seconds, "0.1 or more")
        require(0 <= self.copies <= 100, "copies", self.copies, "0 to 100")
        distinct = 0 < len(self.speeds) == len(set(self.speeds))
        in_range = all(0.5 <= speed <= 2 for speed in self.speeds)
        require(distinct and in_range, "speeds", list(self.speeds), "a list of different factors from 0.5 to 2")


@dataclass(frozen=True)
class ScoringSettings:
    """The back end that is fitted on the trained extractor's vectors."""

    clips: int = 20_000  # The most that it is fitted on, each in four conditions.
    denoiser: bool = False
    backend: BackendSettings = field(default_factory=lambda: BackendSettings("cosine"))
    snorm: int = 0  # How many of the closest cohort members set the scale. 0 turns normalisation off.

    def __post_init__(self) -> None:
        require(self.clips >= 10, "clips", self.clips, "10 or more")
        require(self.snorm == 0 or self.snorm >= 2, "snorm", self.snorm, "0, or 2 or more")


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


def read_settings(path: Path, defaults: S) -> S:
    """Return the dataclass `defaults` with the changes in a TOML file. Folders are relative to that file."""
    table = read_toml(path)
    try:
        return changed(defaults, table, path.parent)
    except EarmarkError as error:
        raise EarmarkError(f"{path}: {error}") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise EarmarkError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise EarmarkError(f"{path}: is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise EarmarkError(f'{path}: is not TOML: {error}. Write lines such as rate = 0.002 or name = "a".') from error


def changed(settings: Any, table: Mapping[str, Any], folder: Path = Path()) -> Any:
    """Return a copy of a settings dataclass with the values of `table`, whose tables change nested dataclasses."""
    kinds = get_type_hints(type(settings))
    values: dict[str, Any] = {}
    for name, value in table.items():
        if name not in kinds:
            raise EarmarkError(f"There is no setting {name!r} there. {_suggestion(name, settings)}")
        current = getattr(settings, name)
        if isinstance(current, FeatureSettings) and isinstance(value, str):
            require(value in PRESETS, name, value, f"a table, or one of {', '.join(PRESETS)}")
            values[name] = PRESETS[value]
        elif is_dataclass(current):
            require(isinstance(value, dict), name, value, f"a table, under a line [{name}]")
            values[name] = changed(current, value, folder)
        else:
            values[name] = _typed(name, value, kinds[name])
            if name.endswith(("_folder", "_file")):
                values[name] = str(folder / Path(value).expanduser())
    return replace(settings, **values)


def _typed(name: str, value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        require(value in arguments, name, value, f"one of {', '.join(map(str, arguments))}")
        return value
    if origin is tuple:
        require(isinstance(value, list | tuple), name, value, "a list in square brackets")
        return tuple(_typed(name, item, arguments[0]) for item in value)
    if origin is UnionType:  # TOML has no None.
        return _typed(name, value, arguments[0])
    if kind is float:
        require(type(value) in (int, float) and math.isfinite(value), name, value, "a number")
        return float(value)
    require(type(value) is kind, name, value, {int: "a whole number", bool: "true or false"}.get(kind, "quoted text"))
    return value


def _suggestion(name: str, settings: Any) -> str:
    places = {item.name: "" for item in fields(settings)}
    for table in list(places):
        if is_dataclass(nested := getattr(settings, table)):
            places = {item.name: f", under [{table}]" for item in fields(nested)} | places
    if close := difflib.get_close_matches(name.lower(), places, 1):
        return f"Did you mean {close[0]}{places[close[0]]}?"
    return f"Choose from {', '.join(item.name for item in fields(settings))}. Other settings go above the first table."
