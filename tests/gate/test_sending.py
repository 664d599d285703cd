"""The worker's last checks, between the engine's yes and the network."""

import asyncio
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest
from mcp import MCPError
from mcp_types import INTERNAL_ERROR

from engine.protocol.errors import EngineUnavailable, Refused
from engine.protocol.wire import Policy
from rulith import roles
from tests.support.documents import SHOP_REFS, agent
from tests.support.tool_server import serve_tools
from tests.support.vendors import call, say, turns
from tests.support.world import wait_until
from workers.agent import attempt
from workers.agent.options import AgentOptions
from workers.held import Held, LetGo
from workers.mcp.exchange import TICKET, Exchanges
from workers.mcp.http import Wire
from workers.mcp.servers import Endpoint


@pytest.mark.parametrize(("sequence", "turns_bought", "last_state"), [(1, 0, "STARTED"), (2, 1, "FAILED")])
def test_a_worker_that_wakes_after_its_lease_sends_nothing(world, sequence, turns_bought, last_state):
    model, shop = world.model(turns(call(("shop__notify", {"order_id": "A-17"})), say("Done."))), world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    claim = world.claim_agent()

    class Drowsy(Held):
        def step(self, report):
            step = super().step(report)
            if (report.sequence, report.state) == (sequence, "STARTED"):
                world.advance(61)
                self.ends_at -= 61
            return step

    with suppress(LetGo, Refused):
        held = Drowsy(claim.engine, claim.job, "worker-1", 60_000, time.monotonic(), threading.Event())
        attempt.run(AgentOptions.from_environment(), held)

    assert (len(model.asked), shop.received) == (turns_bought, [])
    assert (run.steps[-1]["state"], run.incidents) == (last_state, [])


@pytest.mark.parametrize(("policy", "state", "turns_asked"), [("read", "FAILED", 2), ("write", "STARTED", 1)])
def test_the_policy_in_the_engines_answer_decides_whether_a_call_is_in_doubt(world, policy, state, turns_asked):
    model, shop = world.model(turns(call(("shop__get_order", {"order_id": "A-17"})), say("Done."))), world.shop()
    shop.answers["get_order"] = lambda received: MCPError(INTERNAL_ERROR, "It broke halfway.")
    run = world.run(agent(tools=SHOP_REFS))
    claim = world.claim_agent()

    class ToldAnotherPolicy(Held):
        def step(self, report):
            step = super().step(report)
            return step.model_copy(update={"policy": Policy(policy)}) if report.tool_ref else step

    held = ToldAnotherPolicy(claim.engine, claim.job, "worker-1", 60_000, time.monotonic(), threading.Event())
    attempt.run(AgentOptions.from_environment(), held)

    assert (len(shop.received), run.steps[1]["state"], len(model.asked)) == (1, state, turns_asked)


def test_the_next_agent_worker_on_the_folder_delivers_a_result_that_the_last_could_not(world, monkeypatch):
    world.setenv("RULITH_DATA_DIR", str(world.folder))
    world.setenv("RULITH_AGENT_POLL_INTERVAL_MS", "100")
    _, shop = world.model(turns(call(("shop__notify", {"order_id": "A-17"})), say("Done."))), world.shop()
    run, engine = world.run(agent(tools=SHOP_REFS)), world.engine()
    first = roles.agent_workers(engine)[0]
    first.register()

    def out_of_reach(*arguments):
        raise EngineUnavailable("The engine is down.")

    def stop_during_an_outage(received):
        monkeypatch.setattr(engine, "step", out_of_reach)
        first.stopping.set()

    shop.after["notify"] = stop_during_an_outage
    first.serve()
    world.advance(3600)
    assert run.incidents[0]["type"] == "TOOL_OUTCOME_UNKNOWN"

    second = roles.agent_workers(world.engine())[0]
    thread = threading.Thread(target=second.serve)
    thread.start()
    world.cleanup.callback(thread.join)
    world.cleanup.callback(second.stopping.set)
    wait_until(lambda: run.status == "COMPLETED")

    assert (shop.count("notify"), run.events("INCIDENT_RESOLVED")[0]["resolution"]) == (1, "LATE_RESULT")
    assert list(world.folder.glob("spool/*/*.json")) == []


def test_a_request_that_its_caller_gave_up_is_not_sent_afterwards():
    async def send(url):
        params = {"name": "notify", "arguments": {}, "_meta": {TICKET: "given up"}}
        async with httpx2.AsyncClient(transport=Wire(Endpoint(url), Exchanges()), trust_env=False) as client:
            await client.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})

    with serve_tools() as shop:
        asyncio.run(send(shop.url))
        assert shop.received == []


def test_a_heartbeat_under_way_cannot_take_back_a_released_lease():
    applied = []

    def heartbeat(lease, milliseconds):
        if milliseconds > 1 and not applied:
            releasing.start()
            releasing.join(0.1)  # Its chance to overtake.
        applied.append(milliseconds)

    job = SimpleNamespace(id="0" * 32, lease_number=1)
    held = Held(SimpleNamespace(heartbeat=heartbeat), job, "w", 60_000, time.monotonic(), threading.Event())
    releasing = threading.Thread(target=held.release)

    held.renew()
    releasing.join()
    held.renew()

    assert (applied, held.still_held()) == ([60_000, 1], False)
