"""The systems that `earmark train` knows. To add one, give it settings for each scale and a trainer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from earmark.errors import EarmarkError
from earmark.training.closed_set import train_closed_set
from earmark.training.closed_set.settings import HwstcnnSettings, RawCnnSettings, SincNetSettings, preset
from earmark.training.ivector import train_ivector
from earmark.training.ivector.settings import ivector_settings
from earmark.training.job import Job, Outcome
from earmark.training.neural import train_neural, trainable_extractor
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed


@dataclass(frozen=True)
class Trainable:
    settings: Callable[[str], Any]  # A frozen dataclass for a scale, which a TOML file may then change.
    train: Callable[[Job, Any], Outcome | None]


STORED = {"data": {"copies": 2}, "crop_frames": 128}  # On a processor, a narrow network outruns fresh augmentation.
SMOKE = {
    "width": 0.125,
    "batch": 16,
    "crop_frames": 64,
    "validations": 2,
    "data": {"speeds": [1], "copies": 1},
    "scoring": {"clips": 200},
}


def network(name: str, small_width: float, paper: Mapping[str, Any]) -> Trainable:
    """`paper` holds the published method. `small` narrows it and `smoke` only shows that it runs."""
    return Trainable(partial(network_settings, name, small_width, paper), train_neural)


def network_settings(name: str, small_width: float, paper: Mapping[str, Any], scale: str) -> NeuralSettings:
    settings = changed(NeuralSettings(), {"network": name, **paper})
    if scale == "paper":
        return settings
    epochs = {"small": 10, "smoke": 1}[scale] / (settings.softmax_epochs + settings.margin_epochs)
    shorter = {"softmax_epochs": settings.softmax_epochs * epochs, "margin_epochs": settings.margin_epochs * epochs}
    shorter["pair_weight"] = 1  # A short run learns little without it.
    lighter = changed(settings, shorter | (SMOKE if scale == "smoke" else STORED | {"width": small_width}))
    # LDA to the papers' size would keep more dimensions than a narrow network has.
    return replace(lighter, scoring=replace(lighter.scoring, backend=replace(lighter.scoring.backend, lda=None)))


def x_vector(features: str, scorer: str) -> dict[str, Any]:
    scoring = {"backend": {"scorer": scorer, "lda": 250}, "snorm": 300}
    return {"features": features, "softmax_epochs": 30, "margin_epochs": 0, "pair_weight": 0, "scoring": scoring}


TWO_STAGES = {"softmax_epochs": 24, "margin_epochs": 6, "pair_weight": 0}

SYSTEMS = {
    "compact": network("compact", 1.0, {"features": {"bands": 64, "normalise": "level"}, "colour": 3}),
    "tdnn": network("tdnn", 0.5, x_vector("mfcc-16k", "plda")),
    "etdnn": network("etdnn", 0.375, x_vector("fbank-16k", "plda")),
    "ftdnn": network("ftdnn", 0.25, x_vector("mfcc-16k", "heavy-tailed")),
    "retdnn": network("retdnn", 0.375, x_vector("mfcc-16k", "heavy-tailed")),
    "resnet34": network("resnet34", 0.25, TWO_STAGES),
    "resnet50": network("resnet50", 0.25, TWO_STAGES),
    "campplus": network("campplus", 0.25, {"features": {"bands": 80, "normalise": "mean"}}),
    "ivector": Trainable(ivector_settings, train_ivector),
    "hwstcnn": Trainable(partial(preset, HwstcnnSettings), train_closed_set),
    "sincnet": Trainable(partial(preset, SincNetSettings), train_closed_set),
    "rawcnn": Trainable(partial(preset, RawCnnSettings), train_closed_set),
}


def fine_tuning(model: str) -> Trainable:
    """The margin stage alone, on the network and the features of an existing model."""
    spec = trainable_extractor(model)

    def settings(scale: str) -> NeuralSettings:
        brief = SMOKE if scale == "smoke" else {"batch": 32, "must_improve": True}
        kept = {"network": spec.network["name"], "width": spec.network["width"]}
        epochs = {"margin_epochs": {"smoke": 1, "small": 3, "paper": 10}[scale]}
        return changed(NeuralSettings(features=spec.features), brief | kept | epochs)

    return Trainable(settings, train_neural)


def choose(system: str | None, start: str | None) -> Trainable:
    if start is not None:
        if system is not None:
            raise EarmarkError("--from keeps the model's own network, so it does not go with --system. Give one.")
        return fine_tuning(start)
    if (system or "compact") not in SYSTEMS:
        raise EarmarkError(f"There is no system named {system!r}. Choose from {', '.join(SYSTEMS)}.")
    return SYSTEMS[system or "compact"]
