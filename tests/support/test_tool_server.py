import asyncio
import threading
from contextlib import asynccontextmanager
from decimal import Decimal

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from tests.support.tool_server import serve_tools, text_result

pytestmark = pytest.mark.anyio

ORDER = {"order_id": "A-17"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["current", "current-json", "legacy", "legacy-json"])
def shop(request):
    with serve_tools(token="secret", legacy="legacy" in request.param, json_response="json" in request.param) as shop:
        yield shop


@asynccontextmanager
async def connect(shop, headers=None, statuses=None):
    async def record(response):
        if statuses is not None and response.request.method == "POST":
            statuses.append(response.status_code)

    headers = {"Authorization": "Bearer secret"} | (headers or {})
    # Plain HTTP needs no certificates, and loading them takes longer than the test.
    options = {"verify": False, "trust_env": False, "event_hooks": {"response": [record]}}
    async with (
        httpx2.AsyncClient(headers=headers, **options) as http,
        Client(streamable_http_client(shop.url, http_client=http), read_timeout_seconds=10) as client,
    ):
        yield client


async def notify_without_an_answer(shop):
    # A break before the response's headers ends the whole client; a later one fails only the call.
    with pytest.raises(ExceptionGroup) as raised:
        async with connect(shop) as client:
            await client.call_tool("notify", ORDER)
    assert raised.group_contains((httpx2.TransportError, ConnectionClosedError))


async def test_tools_are_listed_in_pages_under_the_expected_protocol(shop):
    shop.define("get.customer")
    shop.define("refund", description="In dollars.")
    async with connect(shop) as client:
        assert client.protocol_version == ("2025-11-25" if shop.legacy else "2026-07-28")
        pages = [await client.list_tools()]
        while pages[-1].next_cursor is not None:
            pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    tools = {tool.name: tool for page in pages for tool in page.tools}
    assert [page.next_cursor for page in pages] == ["", "4", None]
    assert list(tools) == ["get_order", "refund", "reserve", "notify", "get.customer"]
    assert tools["refund"].description == "In dollars."
    assert "amount" in tools["refund"].input_schema["properties"]


async def test_only_reserve_honours_the_key_and_only_writes_are_effects(shop):
    async with connect(shop, {"Idempotency-Key": "k"}) as client:
        for tool in 2 * list(shop.tools):
            await client.call_tool(tool, ORDER | {"amount": 0.1}, meta={"x/run": "r"})
    assert [shop.count(tool) for tool in shop.tools] == [0, 2, 1, 2]
    assert len(shop.received) == 8
    assert (shop.effects[0].arguments["amount"], shop.effects[0].meta["x/run"]) == (Decimal("0.1"), "r")


async def test_hooks_surround_the_effect_and_an_error_has_none(shop):
    counts = []
    shop.before["notify"] = shop.after["notify"] = lambda call: counts.append(shop.count("notify"))
    shop.answers["refund"] = lambda call: text_result("card closed", is_error=True)
    async with connect(shop) as client:
        await client.call_tool("notify", ORDER)
        assert (await client.call_tool("refund", ORDER)).is_error
    assert (counts, shop.count("refund")) == ([0, 1], 0)


async def test_a_dropped_call_is_applied_and_a_refused_one_is_not(shop):
    statuses = []
    async with connect(shop, statuses=statuses) as client:
        shop.refuse_next(503)
        with pytest.raises(MCPError):
            await client.call_tool("notify", ORDER)
        assert (statuses[-1], shop.count("notify")) == (503, 0)
    shop.drop_next("notify")
    await notify_without_an_answer(shop)
    assert (len(shop.received), shop.count("notify")) == (2, 1)


async def test_a_wrong_token_is_refused(shop):
    statuses = []
    with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
        async with connect(shop, {"Authorization": "Bearer other"}, statuses):
            pass
    assert set(statuses) == {401}


async def test_a_restart_forgets_sessions_and_keeps_the_ledger(shop):
    statuses = []
    async with connect(shop, statuses=statuses) as client:
        await client.call_tool("notify", ORDER)
        await asyncio.to_thread(shop.restart)
        if shop.legacy:
            with pytest.raises(MCPError):
                await client.call_tool("notify", ORDER)
            assert statuses[-1] == 404
    async with connect(shop) as client:
        await client.call_tool("notify", ORDER)
    assert shop.count("notify") == 2


async def test_the_server_stops_while_a_hook_is_blocked(shop):
    released = threading.Event()
    shop.after["notify"] = lambda call: (shop.stop(), released.wait(20))
    await notify_without_an_answer(shop)
    released.set()
    assert shop.count("notify") == 1
