import pytest

import opskit
from opskit.cli.jupyter import RECORDING
from tests.support.screen import screens


@pytest.fixture
def show():
    with screens() as opened:
        yield opened


@pytest.fixture(scope="module")
def demo():
    return opskit.load(RECORDING)
