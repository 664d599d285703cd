"""From the address of a third party's MCP server to a threshold that holds, in Chromium and with no YAML."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from tests.console.test_browser import follow, press
from tests.console.visitor import ADMIN, link_for
from tests.support import mcp_servers
from tests.support.gateway import Caller
from tests.support.world import free_port, spawn, wait_until

TOKEN = "a-token-that-is-typed-once"


@pytest.mark.thorough
def test_server_everything_is_put_under_a_threshold_and_a_limit(world, tab):
    port, received = free_port(), world.folder / "received.jsonl"
    node, *arguments = mcp_servers.everything("streamableHttp")
    command = [node, "--require", str(mcp_servers.HERE / "request_log.cjs"), *arguments]
    environment = {"PATH": os.environ["PATH"], "PORT": str(port), "REQUEST_LOG": str(received)}
    server = spawn(world.cleanup, world.folder, command, environment)
    wait_until(lambda: "listening" in server.log.read_text())

    def summed():
        requests = [json.loads(line) for line in received.read_text().splitlines() if line]
        return [each["params"]["arguments"]["a"] for each in requests if each.get("method") == "tools/call"]

    tab.goto(world.url + link_for(*ADMIN))
    follow(tab, "Tool Servers")
    follow(tab, "Add a tool server")
    tab.get_by_label("Address").fill(f"http://127.0.0.1:{port}/mcp")
    tab.get_by_label("Name").fill("everything")
    tab.get_by_label("Token").fill(TOKEN)
    press(tab, "List its tools")
    expect(tab.get_by_role("alert")).to_contain_text("RULITH_AGENT_ALLOWED_TOOLS=everything")
    assert not received.exists()

    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "everything")
    press(tab, "List its tools")
    expect(tab.get_by_text("Its token is saved as everything-key")).to_be_visible()
    tab.get_by_label("Policy of get-sum").select_option(label="Write")
    threshold, limit = (tab.get_by_role("group", name=name) for name in ("Threshold 1", "Limit 1"))
    threshold.get_by_label("Ask").fill("finance")
    threshold.get_by_label("When the").select_option(label="a of get-sum")
    threshold.get_by_label("Is above").fill("a hundred")
    limit.get_by_label("At most").fill("500")
    limit.get_by_label("In total").select_option(label="a of get-sum")
    tab.get_by_label("Groups that may call it").fill("bots")
    press(tab, "Deploy")
    expect(threshold).to_contain_text("Write a number")
    threshold.get_by_label("Is above").fill("100")
    press(tab, "Backtest")
    expect(tab.get_by_role("region", name="Backtest")).to_contain_text("no call to try")
    press(tab, "Deploy")
    expect(tab.get_by_role("region", name="Clauses and limits")).to_contain_text("Ask finance when the a of get-sum")
    tab.reload()
    assert (world.api.get("/documents/everything")[0]["version"], TOKEN in tab.content()) == (1, False)

    world.cleanup.enter_context(world.worker())
    caller = Caller(world.client("bot", "bots"), "/mcp/everything")
    assert caller.call("get-sum", hold=30, a=100, b=1).state == "done"
    assert caller.call("get-sum", hold=0, a=350, b=1).state == "pending"
    wait_until(lambda: world.api.get("/tasks"))
    assert summed() == [100]

    follow(tab, "Task Inbox")
    press(tab, "Approve")
    wait_until(lambda: len(summed()) == 2)
    assert caller.call("get-sum", hold=30, a=51, b=1).state == "denied"

    follow(tab, "Tool Servers")
    follow(tab, "everything")
    follow(tab, "Change rules")
    threshold.get_by_label("Is above").fill("10")
    press(tab, "Backtest")
    expect(tab.get_by_role("region", name="Backtest")).to_contain_text(
        re.compile("of get-sum would have needed review")
    )
    press(tab, "Deploy")
    expect(tab.get_by_text("Deployed everything, version 2.")).to_be_visible()

    assert caller.call("get-sum", hold=0, a=11, b=1).state == "pending"
    assert caller.call("get-sum", hold=30, a=10, b=1).state == "done"
    assert summed() == [100, 350, 10]
