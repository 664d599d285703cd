"""Outside agents' Sessions, and a tool server's page."""

import pytest

from tests.console.scenes import MARKUP
from tests.support.gateway import LARGE, OWN_ORDER, Gateway

SMALL = {"id": "small", "text": "Nothing above 10.", "action": "refund", "require": "refund(amount: A), A <= 10"}


@pytest.fixture
def session(world):
    """It has read an order, been denied a refund, and waits for finance."""
    gateway = Gateway(world)
    gateway.orders["A-1"]["note"] = MARKUP
    caller = gateway.serve(OWN_ORDER, LARGE, SMALL | {"observe": True})
    caller.call("get_order", order_id="A-1")
    caller.call("refund", order_id="A-1", amount=900)
    return gateway.session(caller.call("refund", hold=0, order_id="A-1", amount=150))


def test_a_session_is_found_by_its_name_and_shows_each_verdict(session, admin):
    assert f"/sessions/{session.id}/" in admin.get("/sessions/?key=chat-1").html
    assert f"/sessions/{session.id}/" not in admin.get("/sessions/?key=chat-2").html

    page = admin.get(f"/sessions/{session.id}/")

    assert all(words in page for words in ("chat-1", "shop/get_order", "own-order", "large", "ada")), page
    assert MARKUP not in page.html


def test_the_approver_sees_what_was_read_and_an_operator_closes_the_session(session, reviewer, operator):
    card = reviewer.get(f"/inbox/{session.tasks[0]['id']}/")
    assert all(words in card for words in (LARGE["text"], "get_order", "500", "bot")), card
    assert MARKUP not in card.html

    assert reviewer.post(f"/sessions/{session.id}/", "close").status == 403
    operator.post(f"/sessions/{session.id}/", "close")

    assert (session.api.get(f"/sessions/{session.id}")["closed"], len(session.tasks)) == (True, 1)


def test_a_tool_servers_page_counts_objections_and_has_the_lines_to_paste(session, admin):
    page = admin.get("/tool-servers/shop/")

    assert all(words in page for words in (OWN_ORDER["text"], "only observes", "/api/v1/mcp/shop")), page
    assert all(words in page for words in ("OpenAI Agents SDK", "LangGraph", "pydantic-ai")), page
    assert "Would have denied: 2" in page
    assert admin.get("/tool-servers/shop/?clause=own-order").html.count(f"/sessions/{session.id}/") == 1
