import pytest

from tests.support.gateway import Gateway


@pytest.fixture
def gateway(world):
    return Gateway(world)
