"""The settings of the recipes' networks at each scale. Where two recipes ask for the same, they share its training."""

from dataclasses import replace
from typing import Any

from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed
from earmark.training.systems import SYSTEMS

KALDI_EPOCH = 5  # Kaldi's passes over the augmented copies too, which make five times the speech.
TELEPHONE = {"telephone": 0.25, "telephone_codecs": ["gsm"], "narrowband": 0, "codec": 0}
# The width and the epochs of each network at `small`.
SMALL = {"tdnn": (0.375, 10), "etdnn": (0.25, 11), "ftdnn": (0.1875, 9), "retdnn": (0.25, 8)}
SMALL |= {"resnet34": (0.25, 5), "resnet50": (0.25, 3)}
SCORING = {
    "paper": {"clips": 200_000, "snorm": 300},
    "small": {"snorm": 60},  # A cohort of 800 speakers has 160 members.
    "smoke": {"snorm": 3},
}


def network(
    name: str, features: str, scorer: str, scale: str, *, epochs: int = 6, least: tuple[int, int] = (1, 1)
) -> NeuralSettings:
    """The paper gives `epochs`, and the `least` seconds of speech in a clip and clips of a speaker."""
    lda = 128 if scale == "small" else 250 if features.endswith("16k") else 200
    scoring = SCORING[scale] | {"backend": {"scorer": scorer, "lda": lda}}
    changes: dict[str, Any] = {"features": features, "scoring": scoring}
    if features.endswith("8k"):
        changes["augment"] = TELEPHONE
    total = 1
    if scale == "paper":
        total = KALDI_EPOCH * epochs
        changes["data"] = {"least_seconds": least[0], "least_clips": least[1], "speeds": [1]}
    elif scale == "small":
        changes["width"], total = SMALL[name]
        changes["validations"] = 4
    else:
        changes["validations"] = 1
    settings = changed(SYSTEMS[name].settings(scale), changes)
    margin = 0.2 if name == "resnet34" else 0.0  # Only the audio-visual task's ResNet has that stage.
    return replace(settings, softmax_epochs=total * (1 - margin), margin_epochs=total * margin)
