import pytest

from earmark.networks.catalogue import NETWORKS
from earmark.training.systems import SYSTEMS


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_is_a_system_at_every_scale(name):
    smoke, small, paper = (SYSTEMS[name].settings(scale) for scale in ("smoke", "small", "paper"))
    assert smoke.network == small.network == paper.network == name
    assert smoke.width < small.width <= paper.width == 1
    assert smoke.softmax_epochs + smoke.margin_epochs == pytest.approx(1)
