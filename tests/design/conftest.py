import pytest

from tests.console.visitor import ADMIN, Visitor


@pytest.fixture
def admin(world):
    return Visitor(*ADMIN)
