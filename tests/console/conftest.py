import pytest

from tests.console.visitor import ADMIN, OPERATOR, REVIEWER, Visitor


@pytest.fixture
def admin(world):
    return Visitor(*ADMIN)


@pytest.fixture
def reviewer(world):
    return Visitor(*REVIEWER)


@pytest.fixture
def operator(world):
    return Visitor(*OPERATOR)
