"""An Agent's page."""

import re

import pytest

from engine.protocol.errors import Refused
from tests.support.cases import LAMP, Example

PATH = "/agents/refund-clerk/"


def test_it_says_when_waiting_cases_fill_the_slots_and_sets_the_limit(world, admin, operator):
    shop = Example(world, "refunds")
    admin.post(PATH, "set_limit", limit=1, waiting="keep")
    _, queued = shop.open(LAMP), shop.open()
    shop.work()
    assert "1 of 1 slots in use, 1 queued" in operator.get(PATH)
    assert (
        "Waiting Cases fill all the slots" in operator.get(PATH),
        operator.post(PATH, "set_limit", limit=9).status,
    ) == (True, 403)

    admin.post(PATH, "set_limit", limit=2)
    shop.work()

    assert queued.outcome == "refunded"


def test_it_names_the_tools_that_changed_and_shows_a_new_key_once(world, admin):
    shop = Example(world, "refunds")
    shop.work()
    shop.edit("shop.order@1", "shop.order@2")
    with pytest.raises(Refused):
        shop.work()
    assert "shop.order@1 was removed. shop.order@2 was added." in admin.get(PATH)

    shop.key = re.search(r"rlt_[\w-]+", admin.post(PATH, "reissue", name="main").text)[0]
    shop.work()

    assert (shop.key in admin.get(PATH).html, "main Online" in admin.get(PATH)) == (False, True)
    assert "main Revoked" in admin.post(PATH, "revoke", name="main")
    assert "The key of second" in admin.post(PATH, "issue", name="second", sources=["shop", "payments"])
