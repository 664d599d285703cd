"""Writes that check their tool at the same time share a listing, but never one that began before they asked."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.http_source import Answer, serve_http
from tests.support.world import wait_until
from workers.mcp import client
from workers.mcp.servers import Endpoint


@pytest.fixture
def server():
    """Each listing describes its tool by its own number. The first is answered only once it is released."""
    with serve_http() as server:
        server.listings, server.release = 0, threading.Event()

        def answer(request):
            if request.method != "POST" or "id" not in request.json:
                return Answer(b"", 202 if request.method == "POST" else 405)
            reply = {"jsonrpc": "2.0", "id": request.json["id"]}
            if request.json["method"] == "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "counting", "version": "1"}}
                return Answer(reply | {"result": {"protocolVersion": "2025-11-25", **about}})
            if request.json["method"] != "tools/list":
                return Answer(reply | {"error": {"code": -32601, "message": "No such method."}})
            number = server.listings = server.listings + 1
            if number == 1:
                server.release.wait(30)
            tool = {"name": "pay", "description": str(number), "inputSchema": {"type": "object"}}
            return Answer(reply | {"result": {"tools": [tool]}})

        server.answer = answer
        yield server
        server.release.set()


def listing_seen_by(mcp):
    return mcp.describe_tools()["pay"]["description"]


def test_those_who_ask_during_a_listing_share_the_next(server, monkeypatch):
    monkeypatch.setattr(client, "LISTING_WAIT_SECONDS", 30)
    mcp, asked = client.McpClient(Endpoint(server.url), 30), []
    share = mcp._share_next_listing

    async def counted():
        asked.append(True)
        return await share()

    monkeypatch.setattr(mcp, "_share_next_listing", counted)
    with ThreadPoolExecutor(6) as threads:
        first = threads.submit(listing_seen_by, mcp)
        wait_until(lambda: server.listings)
        later = [threads.submit(listing_seen_by, mcp) for _ in range(5)]
        wait_until(lambda: len(asked) == 6)
        server.release.set()

    assert ([each.result() for each in (first, *later)], server.listings) == (["1", *"22222"], 2)


def test_a_listing_that_hangs_holds_up_no_later_one(server):
    mcp = client.McpClient(Endpoint(server.url), 30)
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(listing_seen_by, mcp)
        wait_until(lambda: server.listings)

        assert (listing_seen_by(mcp), first.done()) == ("2", False)
        server.release.set()
