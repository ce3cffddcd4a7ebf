import pytest

from tests.simulation.world import World


@pytest.fixture
def world():
    with World() as made:
        made.add_node("a-spare", gpus=64)
        made.add_node("n1", pods=2)
        for _ in range(3):
            made.tick()
        yield made
        assert made.referee.breaches == []
