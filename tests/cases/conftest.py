import pytest

from tests.support.cases import Example


@pytest.fixture
def shop(world):
    return Example(world, "refunds")
