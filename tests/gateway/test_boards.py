"""An outside agent on a board."""

import os
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support import mcp_servers, vendors
from tests.support.cases import EXAMPLES, Case, Example
from tests.support.gateway import Caller
from tests.support.retail import FIRST, REVIEWED, SECOND, Retail, cancel, read
from tests.support.tool_server import Hold
from tests.support.world import at_once, free_port, spawn, wait_until

DAY = 24 * 3600
PATIENT = ("callers: [support-bots]", "callers: [support-bots], context_from: [support-bots], hold: 30")


class Chat:
    def __init__(self, world, *changes):
        self.world, self.retail = world, Retail(world, PATIENT, *changes)
        self.bot = world.client("bot", "support-bots", "finance", "rulith-task-user")
        world.cleanup.enter_context(self.retail.serving(self.retail.tool_worker(poll_ms=100)))

    def caller(self, session="chat-1", **options):
        return Caller(self.bot, "/mcp/agents/retail-desk/chat", session=session, **options)

    def make(self, *calls, session="chat-1", **options):
        return [self.caller(session).call(name, **arguments, **options) for name, arguments in calls]

    def case(self, result):
        return Case(self.world.api, result.run)


def test_the_first_call_opens_a_case_that_serves_one_customer_and_only_the_board_accepts(world):
    chat = Chat(world)
    early, found, order, again, done = chat.make(("board_finish", {}), FIRST, read("#W1"), read("#W1"), cancel("#W1"))
    *_, denied, finished, late = chat.make(SECOND, read("#W3"), cancel("#W3"), ("board_finish", {}), SECOND)

    assert (early.state, "Goal:" in early.text, "Goal:" in found.text) == ("denied", True, False)
    assert all('"status": "pending"' in each.text for each in (order, again))
    assert (done.state, denied.state, "own-account" in denied.text, chat.retail.cancelled) == (
        "done",
        "denied",
        True,
        ["#W1"],
    )
    assert (chat.case(finished).outcome, late["isError"], "has ended" in late.text) == ("served", True, True)
    assert (chat.retail.model.asked, chat.make(SECOND, session="chat-2")[0].run != found.run) == ([], True)
    tools = chat.caller().tools()
    assert ("board_wait" in tools, "The shop's words" in tools["get_order_details"]["description"]) == (False, True)


def test_the_chat_goes_on_while_a_write_waits_for_a_person_and_that_is_made_once(world):
    chat = Chat(world, REVIEWED)
    case = chat.case(chat.make(FIRST, read("#W1"), read("#W2"))[0])

    waiting = chat.make(cancel("#W1"), cancel("#W1"), cancel("#W2"), hold=0)
    meanwhile, unfinished = chat.make(read("#W2"), ("board_finish", {}))
    first, second = case.tasks
    assert ([each.state for each in waiting], meanwhile.state, unfinished.state) == (["pending"] * 3, "done", "denied")
    assert chat.bot.send("POST", f"/tasks/{first['id']}/decision", {"outcome": "approve"}).status_code == 403
    world.api.post(f"/tasks/{second['id']}/decision", {"outcome": "reject", "comment": "It has left."})
    world.api.post(f"/tasks/{first['id']}/decision", {"outcome": "approve"})
    wait_until(lambda: chat.retail.cancelled)

    made, repeated, rejected = chat.make(cancel("#W1"), cancel("#W1"), cancel("#W2"))
    assert ('"cancelled"' in made.text, "Nothing new was done" in repeated.text) == (True, True)
    assert ("It has left." in rejected.text, chat.retail.cancelled) == (True, ["#W1"])


def test_two_writes_at_once_are_judged_one_after_the_other(world):
    chat = Chat(world)
    chat.make(FIRST, read("#W1"))
    other = ("cancel_pending_order", {"order_id": "#W1", "reason": "ordered by mistake"})

    with Hold() as slow:
        chat.retail.shop.before["cancel_pending_order"] = slow
        assert [each.state for each in chat.make(cancel("#W1"), other, hold=0.5)] == ["pending"] * 2
    wait_until(lambda: chat.retail.cancelled)

    results = at_once(lambda: chat.make(cancel("#W1"))[0], lambda: chat.make(other)[0])
    assert ([each.state for each in results], chat.retail.cancelled) == (["done", "denied"], ["#W1"])


@pytest.mark.parametrize(("calls", "status"), [([FIRST], "COMPLETED"), ([("board_view", {})], "CANCELLED")])
@pytest.mark.parametrize("closes", [True, False])
def test_a_closed_or_idle_conversation_ends_as_its_board_stands(world, calls, status, closes):
    chat = Chat(world)
    case = chat.case(chat.make(*calls)[0])
    [session] = chat.bot.get("/sessions?name=chat-1")
    assert (session["id"], session["server"], case.about()["holdsSlot"]) == (case.id, "retail-desk/chat", False)

    chat.bot.delete(f"/sessions/{case.id}") if closes else world.advance(DAY + 1)

    wait_until(lambda: case.status == status)
    assert chat.make(SECOND)[0].run != case.id


def test_the_context_is_the_input_and_automatic_reads_come_before_the_first_call(world):
    served = ("limits:", "gateway: { callers: [bots], context_from: [bots], hold: 30 }\nlimits:")
    shop, bot = Example(world, "refunds", served), world.client("bot", "bots")
    path = "/mcp/agents/refund-clerk/refund_request"
    caller = Caller(bot, path, session="a", context={"order": "B-1", "message": "The mug."})
    assert "Rulith-Context is the Case's input" in Caller(bot, path, session="b").call("read_order").text
    assert "not begun" in caller.call("read_order", hold=0).text

    with shop.serving(shop.tool_worker(poll_ms=100)):
        caller.call("read_order")
        caller.call("board_state", state={"broken": [{"item": "mug", "qty": 1}]})
        invented, paid = caller.call("refund", amount=500), caller.call("refund")

    assert (invented.state, shop.amounts, "refunded is true" in paid.text) == ("denied", ["12.90"], True)


def test_only_the_named_groups_reach_only_an_agent_that_is_served(world):
    chat, _ = Chat(world), Example(world, "refunds")

    def status(client, path):
        return Caller(client, f"/mcp/agents/{path}").send("tools/list").status_code

    assert [
        status(chat.bot, path) for path in ("retail-desk/chat", "retail-desk/x", "refund-clerk/refund_request")
    ] == [200, 404, 404]
    assert status(world.client("other", "finance"), "retail-desk/chat") == 403
    assert "Rulith-Session" in chat.caller(session=None).call("board_view").text


def test_discover_writes_a_capability_that_validates_and_works(gateway, client_cli, tmp_path):
    world, folder = gateway.world, tmp_path / "shop"
    gateway.shop.define(
        "board_Look-up", "Odd.", {"type": "object", "properties": {"a b": {"$ref": "#/$defs/a"}}, "$defs": {"a": {}}}
    )
    command = [
        "discover",
        gateway.shop.url,
        "--name",
        "shop",
        "--approvers",
        "finance",
        "--callers",
        "bots",
        "--capability",
        folder,
    ]

    assert (client_cli(*command)[0], "already" in client_cli(*command)[2]) == (0, True)

    assert "0 errors, 0 warnings" in client_cli("validate", folder)[1]
    assert client_cli("deploy", folder)[0] == 0
    key = world.api.post("/agents/shop/connections", {"name": "main"})["key"]
    files = ["--manifest", str(folder / "worker-tools.json"), "--vault", str(folder / "vault.json")]
    world.spawn("tool-worker", *files, env=world.environment(CONNECTION_KEY=key, DATA_DIR=tmp_path / "data"))
    caller = Caller(gateway.bot, "/mcp/agents/shop/help", session="a")
    caller.call("board_view", hold=0)
    world.advance()
    Case(world.api, caller.call("refund", hold=0, order_id="A-1", amount=5).run).decide()
    assert '"done": "refund"' in caller.call("refund", hold=60, order_id="A-1", amount=5).text
    assert gateway.shop.count("refund") == 1


def test_a_manifest_without_params_holds_a_call_to_its_servers_schema(world):
    chat = Chat(world)
    chat.retail.shop.define("calculate", schema={"type": "object", "properties": {"expression": {"type": "integer"}}})
    chat.retail.shop.define("get_product_details", schema={"type": "object", "properties": {}})

    mistyped, extra = chat.make(("calculate", {"expression": "1"}), ("get_product_details", {"product_id": "1"}))

    assert ("$.expression" in mistyped.text, "'product_id'" in extra.text, chat.retail.shop.received) == (
        True,
        True,
        [],
    )


@pytest.mark.thorough
def test_the_examples_chat_works_the_examples_shop(world):
    port = free_port()
    shop = spawn(world.cleanup, world.folder, [sys.executable, EXAMPLES / "retail/shop.py", str(port)], os.environ)
    world.setenv("SHOP_URL", url := f"http://127.0.0.1:{port}/mcp")
    retail, told = Example(world, "retail", PATIENT), []
    first, second = (("find_user_id_by_email", {"email": f"customer{n}@example.com"}) for n in (1, 2))
    calls = [first, read("#W1"), cancel("#W1"), None, second, read("#W3"), cancel("#W3"), None]

    def is_up():
        with suppress(httpx.ConnectError):
            return httpx.delete(url)

    def script(asked):
        told[:] = asked.results
        return vendors.call(call) if (call := calls.pop(0)) else vendors.say("Anything else?")

    wait_until(is_up)
    given = {"RULITH_API": f"{world.url}/api/v1", "GATEWAY_TOKEN": world.client("bot", "support-bots").token}
    with vendors.serve("openai", script) as model, retail.serving(retail.tool_worker(poll_ms=100)):
        given |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": model.key, "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        command, typed = (
            [mcp_servers.frameworks_python(), EXAMPLES / "retail/chat.py"],
            "Cancel #W1.\nAnd my friend's.\n",
        )
        ran = subprocess.run(command, env=os.environ | given, input=typed, capture_output=True, text=True, timeout=120)

    assert (ran.stdout, "own-account" in told[-1]) == ("Anything else?\n" * 2, True), ran.stderr[-3000:]
    assert shop.log.read_text() == "#W1: {'status': 'cancelled'}\n"
    assert [case["outcome"] for case in world.api.get("/cases")] == ["served"]
