"""Agents and suites that others wrote, with their default settings. Only the model is scripted."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp_types import CallToolResult, TextContent

from engine.sessions import calls
from tests.support import mcp_servers, vendors
from tests.support.gateway import LARGE
from tests.support.tool_server import Hold

pytestmark = pytest.mark.thorough

EXAMPLES = Path(__file__).parents[2] / "examples/gateway"
LOOKED_UP = {
    "id": "looked-up",
    "text": "No more than the order was seen to have cost.",
    "action": "refund",
    "require": "refund(order_id: O, amount: A), latest(args: Args, result: R), Args.order_id == O, A <= R.paid",
}
RECEIPT = {"$ref": "#/$defs/id"}
OUTPUT = {"type": "object", "properties": {"id": RECEIPT, "again": {"$ref": "#/properties/id"}}, "required": ["id"]}
# Read, be denied, wait for finance, and fetch the outcome.
CALLS = [
    ("get_order", {"order_id": "A-1"}),
    ("refund", {"order_id": "A-1", "amount": 900}),
    *[("refund", {"order_id": "A-1", "amount": 150})] * 2,
]


@pytest.fixture
def served(gateway):
    gateway.shop.tools["refund"].output_schema = OUTPUT | {"$defs": {"id": {"type": "string"}}}
    paid = {"id": "R-17", "again": "R-17"}
    gateway.shop.answers["refund"] = lambda call: CallToolResult(
        content=[TextContent(type="text", text=json.dumps(paid))], structured_content=paid
    )
    gateway.serve(LOOKED_UP, LARGE, gateway={"hold": 3})  # The default.
    return gateway


def environment(gateway, model=None):
    given = {"GATEWAY_URL": f"{gateway.world.url}/api/v1/mcp/shop", "GATEWAY_TOKEN": gateway.bot.token}
    given |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return os.environ | given | ({"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": model.key} if model else {})


def approve(gateway):
    [task] = gateway.world.api.get("/tasks")
    gateway.world.api.post(f"/tasks/{task['id']}/decision", {"outcome": "approve"})


def run_agent(gateway, command, script):
    with vendors.serve("openai", script) as model:
        ran = subprocess.run(
            [mcp_servers.frameworks_python(), *command],
            env=environment(gateway, model),
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (ran.returncode, ran.stdout.strip()) == (0, "All done."), ran.stderr[-3000:]


def assert_story(gateway, told):
    for said, words in zip(told, ["500", "No more than the order", "NOT done yet", "R-17"], strict=True):
        assert words in said
    assert [effect.arguments["amount"] for effect in gateway.shop.effects] == [150]


@pytest.mark.parametrize("framework", ["openai_agents", "langgraph", "pydantic_ai"])
def test_a_framework_reads_is_denied_waits_for_approval_and_sees_the_refund_paid_once(served, framework):
    told = []

    def script(asked):
        told[:] = asked.results
        if len(told) == 3:
            approve(served)
        return vendors.call(CALLS[len(told)]) if len(told) < len(CALLS) else vendors.say("All done.")

    run_agent(served, [EXAMPLES / f"with_{framework}.py", "Refund my order."], script)

    assert_story(served, told)


def test_so_does_the_npm_sdk(served):
    told, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(mcp_servers.npm_client(), env=environment(served), **pipes) as client:
        for name, arguments in CALLS:
            if len(told) == 3:
                approve(served)
            print(json.dumps({"name": name, "arguments": arguments}), file=client.stdin, flush=True)
            told.append(client.stdout.readline())

    assert_story(served, told)


IMPATIENT = """
import asyncio, os
from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp

async def main():
    where = {"url": os.environ["GATEWAY_URL"], "headers": {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}"}}
    retries = {"client_session_timeout_seconds": 2, "max_retry_attempts": 5, "retry_backoff_seconds_base": 0.1}
    async with MCPServerStreamableHttp(where, **retries) as tools:
        print((await Runner.run(Agent(name="a", model="gpt-5.5", mcp_servers=[tools]), "Go.")).final_output)

asyncio.run(main())
"""


def test_an_agent_with_retries_whose_tool_is_slower_than_its_timeout_causes_one_effect(gateway, monkeypatch):
    gateway.serve()
    tries, told, accept = [], [], calls.accept

    def counting(*given):
        tries.append(given)
        if len(tries) == 3:
            slow.release()
        return accept(*given)

    def script(asked):
        told[:] = asked.results
        return vendors.say("All done.") if told else vendors.call(("notify", {"order_id": "A-1"}))

    monkeypatch.setattr(calls, "accept", counting)
    with Hold() as slow:
        gateway.shop.before["notify"] = slow
        run_agent(gateway, ["-c", IMPATIENT], script)

    assert (len(tries), len(gateway.shop.received), "done" in told[0]) == (3, 1, True)
