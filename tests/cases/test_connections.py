"""Issuing, pinning, drift and revocation."""

import pytest

from engine.protocol.errors import Refused
from tests.support.cases import LAMP, Example
from tests.support.world import Client


def connection(shop):
    return shop.world.api.get(shop.path)["connections"][0]


def reissue(shop):
    shop.key = shop.world.api.post(f"{shop.path}/connections/main/reissue")["key"]


def test_an_unpinned_or_absent_tool_is_inert_and_the_case_says_so(world):
    shop = Example(world, "refunds", ('"shop.order@1"', '"shop.order@2"'))
    case = shop.open()
    shop.work(tools=False)
    assert "payments.payouts@1 is inert until a Tool Worker pins it" in case.waiting

    shop.work()

    assert "shop.order@1 is inert: the Connection 'main' has pinned no such Tool" in shop.told[0]
    assert connection(shop)["pinned"]["shop.order@2"].keys() == {"digest", "source"}


def test_a_source_with_no_connection_is_inert_until_it_is_bound(shop):
    api = shop.world.api
    api.put(f"{shop.path}/connections/main/sources", {"sources": ["shop"]})
    case = shop.open()
    shop.work()
    assert "the Source 'payments' is bound to no Connection" in case.waiting
    assert api.refusal("POST", f"{shop.path}/connections", {"name": "other", "sources": ["shop"]})["status"] == 409

    api.put(f"{shop.path}/connections/main/sources", {"sources": ["shop", "payments"]})
    case.retry()
    shop.work()

    assert case.outcome == "refunded"


def test_drift_is_refused_until_an_owner_reissues_and_voids_an_approval_of_that_tool(either):
    shop = Example(either, "refunds")
    case = shop.open(LAMP)
    shop.work()
    case.decide()
    shop.edit('"note": "string?"', '"note": "json?"')

    with pytest.raises(Refused, match=r"payments\.refund@1 was changed"):
        shop.work()
    assert (connection(shop)["drift"], "manifest has changed" in case.waiting) == (
        {"payments.refund@1": "changed"},
        True,
    )
    reissue(shop)
    shop.work()

    assert (shop.posts, len(case.tasks), "the Tool has changed" in shop.told[-1], connection(shop)["drift"]) == (
        [],
        1,
        True,
        {},
    )


def test_restoring_the_manifest_ends_the_drift_and_the_audit_log_keeps_it(shop):
    shop.work()
    shop.edit('"note": "string?"', '"note": "json?"')
    with pytest.raises(Refused):
        shop.work()

    shop.edit('"note": "json?"', '"note": "string?"')
    shop.work()

    assert (connection(shop)["drift"], "MANIFEST_DRIFT" in str(shop.world.api.get("/audit"))) == ({}, True)


def test_a_revoked_connection_holds_its_actions_back_until_it_is_reissued(shop):
    shop.world.over_http, case = True, shop.open()
    worker = shop.tool_worker()
    shop.world.api.delete(f"{shop.path}/connections/main")
    shop.work(tools=False)

    with pytest.raises(Refused) as refusal:
        worker._claim()
    assert (refusal.value.status, "is revoked" in case.waiting) == (401, True)
    reissue(shop)
    shop.work()

    assert case.outcome == "refunded"


def test_a_connections_key_can_do_nothing_else(shop):
    key = Client(shop.world.url, shop.key)
    key.put("/workers/me", {"topics": ["abada:agent"]})
    fetch = {"workerId": "w", "topics": ["abada:agent"], "lockDuration": 1000}

    refusals = [
        key.refusal("POST", "/external-tasks/fetch-and-lock", fetch),
        key.refusal("GET", "/cases"),
        key.refusal("GET", "/workers/me/ai-credentials"),
    ]

    assert [each["status"] for each in refusals] == [403] * 3


def test_a_tool_worker_shows_only_in_its_agents_project(shop):
    shop.work(agent=False)
    other = shop.world.api.post("/projects", {"name": "Other"})["id"]
    assert [len(shop.world.api.get(f"{project}/workers/health")) for project in ("", f"/projects/{other}")] == [1, 0]
