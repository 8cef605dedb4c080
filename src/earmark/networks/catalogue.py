"""The networks by name."""

from collections.abc import Callable

from earmark.networks.base import Network
from earmark.networks.campplus import CamPlusPlus
from earmark.networks.compact import Compact
from earmark.networks.ftdnn import FactorisedTdnn
from earmark.networks.resnet import ResNet34, ResNet50
from earmark.networks.tdnn import ExtendedTdnn, ResidualTdnn, Tdnn

# Each takes the features per frame and a factor on its channel counts.
NETWORKS: dict[str, Callable[[int, float], Network]] = {
    "compact": Compact,
    "tdnn": Tdnn,
    "etdnn": ExtendedTdnn,
    "ftdnn": FactorisedTdnn,
    "retdnn": ResidualTdnn,
    "resnet34": ResNet34,
    "resnet50": ResNet50,
    "campplus": CamPlusPlus,
}
