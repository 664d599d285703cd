"""Rules that remember, and rules that only observe: in Sessions, on agent nodes, in receipts and in backtests."""

import pytest
from mcp_types import CallToolResult, TextContent

from engine.evidence import rejudging, verifying
from engine.evidence.receipts import _key
from engine.protocol import exact
from engine.protocol.receipts import Broken
from engine.runs.payloads import Payloads
from tests.support import documents, vendors
from tests.support.gateway import LARGE, OWN_ORDER, TOOLS
from tests.support.tool_server import text_result
from tests.support.world import wait_until


def clause(require, action="notify", **more):
    return {"id": "rule", "text": "The rule.", "action": action, "require": require, **more}


def verified(world, run):
    return verifying.verify(world.api.get(f"/instances/{run}/receipt"), _key().public_key())


def test_a_clause_sees_this_sessions_reads_and_its_context(gateway):
    ada = gateway.serve(OWN_ORDER)
    elsewhere = gateway.caller(session="chat-2", context={"customer": "ada"})

    def refund(agent, order, amount=30):
        return agent.call("refund", order_id=order, amount=amount).state

    assert refund(ada, "A-1") == "denied"  # It has not looked.
    for order in ("A-1", "B-2"):
        ada.call("get_order", order_id=order)
    assert [refund(ada, "B-2"), refund(ada, "A-1", 501), refund(elsewhere, "A-1"), refund(ada, "A-1")] == [
        *["denied"] * 3,
        "done",
    ]

    gateway.orders["A-1"]["paid"] = 10
    ada.call("get_order", order_id="A-1", verbose=None)  # The same arguments, padded.
    assert refund(ada, "A-1", 20) == "denied"


@pytest.mark.parametrize(
    ("require", "context", "allowed"),
    [
        ("context(customer: C), latest(result: R), R.owner == C", {"tier": 1}, False),
        ("context(customer: C), latest(result: R), R.owner == C", {"customer": None}, False),
        ("context(user: U), latest(result: R), R.owner == U.id", {"user": {}}, False),
        ("not context(blocked: true)", {}, False),
        ("not context(blocked: true)", {"blocked": False}, True),
        ("context(user: U), U.id == 7", {"user": {"id": 7}}, True),
        ('caller(name: "bot", groups: G), "bots" in G', {}, True),
        ('caller(groups: G), "finance" in G', {}, False),
    ],
)
def test_what_the_context_lacks_is_unknown(gateway, require, context, allowed):
    other = {"id": "other", "text": "Another.", "action": "refund", "require": "context(absent: 1)"}
    gateway.serve(clause(require), other)
    agent = gateway.caller(session="s", context=context)
    agent.call("get_order", order_id="nobody's")

    assert agent.call("notify", order_id="A-1").state == ("done" if allowed else "denied")


def test_earlier_has_what_succeeded_and_unknown_writes_with_no_result(gateway):
    counted = 'count(for earlier(tool: "get_order")) == 2, count(for latest(tool: "get_order")) == 1'
    agent = gateway.serve(clause(f'{counted}, earlier(tool: "refund", result: null), not earlier(tool: "reserve")'))
    for _ in range(2):
        agent.call("get_order", order_id="A-1")
    gateway.shop.answers |= dict.fromkeys(["get_order", "reserve"], lambda call: text_result("No.", is_error=True))
    agent.call("get_order", order_id="B-2")
    agent.call("reserve", order_id="A-1")
    gateway.shop.drop_next("refund")
    assert agent.call("refund", order_id="A-1", amount=1).state == "unknown"

    result = agent.call("notify", order_id="A-1")

    gateway.session(result).cancel()
    assert result.state == "done"
    assert verified(gateway.world, result.run).verdicts == [{"number": 6, "tool": "shop/notify", "objections": []}]


def test_a_write_that_waited_for_approval_counts_as_later_than_a_read_made_meanwhile(gateway):
    last_is_refund = 'latest(n: W, tool: "refund"), latest(n: R, tool: "get_order"), W > R'
    agent = gateway.serve(LARGE, clause(last_is_refund))
    session = gateway.session(agent.call("refund", order_id="A-1", amount=150, hold=0))
    agent.call("get_order", order_id="A-1")
    session.decide()
    agent.call("refund", order_id="A-1", amount=150)

    assert agent.call("notify", order_id="A-1").state == "done"


def test_a_clause_can_guard_a_read_and_demand_a_fresh_one(gateway):
    own = clause('get_order(order_id: O), starts_with(O, "A")', "get_order", id="own")
    agent = gateway.serve(own, clause('latest(tool: "get_order", at: At), now - At < minutes(5)'))

    assert [agent.call("get_order", order_id=order).state for order in ("B-2", "A-1")] == ["denied", "done"]
    assert agent.call("notify", order_id="1").state == "done"
    gateway.world.advance(301)
    assert (agent.call("notify", order_id="2").state, len(gateway.shop.received)) == ("denied", 2)


def test_a_name_that_the_document_uses_keeps_its_meaning(gateway):
    tools = {"latest": {"policy": "write", "idempotency": "none"}}
    gateway.shop.define("latest")
    agent = gateway.serve(
        clause('latest(order_id: "A-1"), caller(kind: "ours")', "latest"), tools=tools, rules='caller(kind: "ours").'
    )

    assert [agent.call("latest", order_id=order).state for order in ("A-1", "B-2")] == ["done", "denied"]


def test_a_misspelt_tool_is_refused_when_it_is_deployed(gateway):
    source = documents.tool_server(gateway.shop.url, TOOLS, constitution=[clause('not earlier(tool: "refnud")')])

    refusal = gateway.world.api.refusal("POST", "/processes/deploy", files={"file": ("shop.yaml", source)})

    assert "There is no tool 'refnud'. Did you mean 'refund'?" in refusal["message"]


def test_judging_opens_only_what_its_clauses_look_at(gateway, monkeypatch):
    agent = gateway.serve(OWN_ORDER | {"action": "refund"})
    opened, real = [], Payloads.open_bytes

    def cost():
        opened.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Payloads, "open_bytes", lambda *given: opened.append(1) or real(*given))
            assert agent.call("refund", order_id="B-2", amount=1).state == "denied"
        return len(opened)

    costs = []
    for rounds in (1, 15):
        for order in ["A-1", "B-2"] * rounds:
            agent.call("get_order", order_id=order)
        costs.append(cost())
    assert costs[0] == costs[1]


class OnANode:
    """The same two calls, from an agent node."""

    def __init__(self, gateway):
        calls = [("get_order", {"order_id": "A-1"}), ("refund", {"order_id": "A-1", "amount": 150})]

        def script(asked):
            self.told = asked.results
            if len(asked.results) == len(calls):
                return vendors.say("Done.")
            tool, arguments = calls[len(asked.results)]
            return vendors.call((next(name for name in asked.tools if name.endswith(tool)), arguments))

        self.world = gateway.world
        self.world.model(script)
        gateway.serve(OWN_ORDER, LARGE, clause('caller(name: "owner", groups: G), "finance" in G', "refund"))
        node = documents.agent(tools=["shop/get_order", "shop/refund"], context={"customer": "${who.name}"})
        self.run = self.world.run(node, who={"name": "ada"})
        wait_until(lambda: self.run.tasks)

    def finish(self):
        wait_until(lambda: self.run.status == "COMPLETED")
        return self.told[-1]


class InASession:
    def __init__(self, gateway):
        self.agent = gateway.serve(OWN_ORDER, LARGE)
        self.agent.call("get_order", order_id="A-1")
        self.run = gateway.session(self.agent.call("refund", order_id="A-1", amount=150, hold=0))

    def finish(self):
        wait_until(lambda: self.run.steps[1]["state"] in ("COMPLETED", "FAILED"))
        self.agent.client.delete(f"/sessions/{self.run.id}")
        return exact.dumps(self.run.steps[1]["result"])


@pytest.mark.parametrize("driver", [InASession, OnANode])
@pytest.mark.parametrize(
    ("meanwhile", "told", "refunds"),
    [(None, "done", 1), ({"customer": "ada", "paid": 100}, "own-order", 0), ("gone", "approval is void", 0)],
)
def test_the_approver_sees_the_evidence_which_is_read_again_before_the_call_leaves(
    gateway, driver, meanwhile, told, refunds
):
    def structured(call):
        return CallToolResult(
            content=[TextContent(type="text", text="Found it.")], structured_content=gateway.orders["A-1"]
        )

    gateway.shop.answers["get_order"] = structured
    played, world = driver(gateway), gateway.world
    [evidence] = played.run.tasks[0]["toolApproval"]["grounds"]["evidence"]
    assert (evidence["tool"], evidence["result"]) == ("get_order", {"customer": "ada", "paid": 500})
    world.advance(3600)
    if meanwhile == "gone":
        gateway.shop.answers["get_order"] = lambda call: text_result("No such order.", is_error=True)
    elif meanwhile:
        gateway.orders["A-1"] = meanwhile

    played.run.decide()

    assert told in played.finish()
    assert [call.tool for call in gateway.shop.received] == ["get_order", "get_order", *["refund"] * refunds]
    findings = verified(world, played.run.id)
    assert (findings.gaps, [each["tool"] for each in findings.verdicts]) == ([], ["shop/refund"])


def test_a_receipt_gives_the_verdicts_again_under_the_versions_that_judged(gateway, client_cli):
    agent, world = gateway.serve(OWN_ORDER), gateway.world
    agent.call("refund", order_id="A-1", amount=30)
    agent.call("get_order", order_id="A-1")
    agent.call("refund", order_id="A-1", amount=30)
    gateway.deploy(OWN_ORDER, clause('not earlier(tool: "refund")', "refund"))
    run = agent.call("refund", order_id="A-1", amount=31).run
    gateway.bot.delete(f"/sessions/{run}")
    receipt = world.api.get(f"/instances/{run}/receipt")

    files = {"r_json": exact.dumps(receipt), "key_pem": world.api.get("/receipts/public-key")["pem"]}
    said = client_cli("verify", "r.json", "--key", "key.pem", **files)[1]

    assert "give the verdicts again, on 3 calls" in said
    assert "Call 1, shop/refund: deny by own-order.\n  Call 4, shop/refund: deny by rule." in said
    # An engine that had signed a wrong verdict would be found out.
    kinds = {
        kind: [each for each in receipt["entries"] if each["entry"] == kind] for kind in ("document", "call", "event")
    }
    del kinds["call"][0]["verdict"]["objections"]
    with pytest.raises(Broken, match="Call 1 records the objections"):
        rejudging.rejudge(kinds["document"], {each["id"]: each for each in kinds["call"]}, kinds["event"])


def test_what_only_observes_is_recorded_and_holds_nothing_back(gateway, client_cli):
    daily = {"id": "daily", "text": "200 a day.", "action": "refund", "sum": "amount", "every": "day", "max": 200}
    watching = [each | {"observe": True} for each in (OWN_ORDER, LARGE)]
    agent = gateway.serve(*watching, limits=[daily | {"observe": True}])
    agent.call("get_order", order_id="A-1")

    results = [agent.call("refund", order_id=order, amount=amount) for order, amount in [("A-1", 50), ("B-2", 160)]]

    assert ([each.state for each in results], gateway.shop.count("refund")) == (["done", "done"], 2)
    assert [step["objections"] for step in gateway.session(results[0]).steps] == [
        [],
        [],
        [
            {"clause": "own-order", "effect": "deny", "observed": True},
            {"clause": "large", "effect": "review", "observed": True},
            {"limit": "daily", "effect": "deny", "observed": True},
        ],
    ]
    enforcing = documents.tool_server(gateway.shop.url, TOOLS, constitution=[OWN_ORDER])
    tried = client_cli("backtest", "next.yaml", next_yaml=enforcing)[1]
    assert "1 call of refund would have been refused" in tried
    assert "1 of 2 would have been treated as they were" in tried

    gateway.deploy(limits=[daily])  # What it counted while it observed still counts.
    assert "200 a day" in agent.call("refund", order_id="A-1", amount=1).text


def test_a_call_that_is_refused_after_its_approval_says_so_once_and_is_then_judged_afresh(gateway):
    caller = gateway.serve(OWN_ORDER, LARGE)
    caller.call("get_order", order_id="A-1")
    session = gateway.session(caller.call("refund", hold=0, order_id="A-1", amount=450))
    gateway.orders["A-1"]["paid"] = 0
    session.decide("approve")
    wait_until(lambda: session.steps[1]["state"] == "FAILED")
    gateway.orders["A-1"]["paid"] = 500
    caller.call("get_order", order_id="A-1")

    fetched, again = (caller.call("refund", hold=0, order_id="A-1", amount=450) for _ in range(2))

    assert (fetched.state, "approved this call, but" in fetched.text, again.state) == ("denied", True, "pending")


def test_a_deploy_warns_of_an_argument_that_the_tool_lacks_and_a_context_that_nobody_may_send(gateway):
    gateway.serve().tools()

    deployed = gateway.deploy(
        OWN_ORDER, LARGE | {"require": "refund(amout: A), A <= 100"}, gateway={"context_from": []}
    )

    warnings = str(deployed["compatibilityReport"])
    assert all(words in warnings for words in ("no argument 'amout'", "Did you mean 'amount'", "Add 'context_from'"))
