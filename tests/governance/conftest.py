import pytest

from tests.support.refunds import Refunds


@pytest.fixture
def refunds(world):
    return Refunds(world)
