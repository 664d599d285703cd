"""The agent loop against a real MCP server, with effects counted at that server."""

from decimal import Decimal

import pytest

from tests.support.documents import SHOP_REFS, SHOP_TOOLS, agent, human
from tests.support.tool_server import text_result
from tests.support.vendors import call, say, turns

ORDER = {"order_id": "A-17"}
READ, RESERVE, NOTIFY = ("shop__get_order", ORDER), ("shop__reserve", ORDER), ("shop__notify", ORDER)
REFUND = ("shop__refund", '{"order_id": "A-17", "amount": 19.90}')


def test_an_approval_holds_no_lease_and_the_approved_call_runs_once(either):
    model, shop = either.model(turns(call(READ), call(REFUND), say("Refunded."))), either.shop()
    run = either.run(agent(tools=SHOP_REFS))

    either.work()
    [task] = run.tasks
    assert task["toolApproval"]["arguments"] == {"order_id": "A-17", "amount": Decimal("19.90")}
    assert (task["kind"], task["variables"]) == ("TOOL_APPROVAL", {})
    assert (run.job["status"], run.job["dueAt"]) == ("AWAITING_APPROVAL", None)
    assert shop.count("refund") == 0

    run.decide("approve")
    either.work()
    assert (run.status, run.variables["answer"]) == ("COMPLETED", "Refunded.")
    assert shop.count("refund") == 1
    assert b'"amount":19.90' in shop.effects[0].raw
    assert [asked.turn for asked in model.asked] == [1, 2, 3]


def test_a_rejection_reaches_the_model_with_its_comment_and_nothing_is_sent(world):
    model, shop = world.model(turns(call(REFUND), say("Not refunded."))), world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    world.work()

    run.decide("reject", comment="Already paid by phone.")
    world.work()

    assert "Already paid by phone." in model.asked[-1].results[0]
    assert (run.status, shop.received) == ("COMPLETED", [])


def test_s2_a_turn_that_mixes_gated_and_free_calls_runs_each_once(either):
    model, shop = either.model(turns(call(READ, REFUND, NOTIFY), say("Done."))), either.shop()
    run = either.run(agent(tools=SHOP_REFS))
    either.work()

    run.decide("approve")
    either.work(worker_id="restarted")

    assert [received.tool for received in shop.received] == ["get_order", "refund", "notify"]
    assert [asked.turn for asked in model.asked] == [1, 2]
    assert model.asked[1].results == [step["result"]["content"] for step in run.steps if step["toolRef"]]
    assert run.status == "COMPLETED"


def test_s3_an_identical_second_refund_needs_its_own_approval(world):
    same_id = {"ids": ["call_1"]}
    world.model(turns(call(REFUND, **same_id), call(READ, **same_id), call(REFUND, **same_id), say("Done.")))
    shop = world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    world.work()
    run.decide("approve")

    world.work()
    assert (shop.count("refund"), len(run.tasks)) == (1, 1)

    run.decide("reject", comment="That is the same refund.")
    world.work()
    assert (shop.count("refund"), run.status) == (1, "COMPLETED")


def test_s26_a_tool_error_is_journaled_as_a_failure_whatever_the_model_then_says(world):
    model, shop = world.model(turns(call(NOTIFY), say("All done!"))), world.shop()
    shop.answers["notify"] = lambda received: text_result("card closed", is_error=True)
    run = world.run(agent(tools=SHOP_REFS))

    world.work()

    assert [(step["state"], step["errorType"]) for step in run.steps if step["toolRef"]] == [("FAILED", "TOOL_ERROR")]
    assert model.asked[1].results == ["Error: card closed"]
    assert (run.events("TOOL_CALL_COMPLETED"), shop.effects) == ([], [])


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (("shop__refund", '{"order_id": "A-17", "amount": 19'), "not valid JSON"),
        (("shop__refund", '{"order_id": "A-17", "amount": 1, "amount": 9}'), "appears twice"),
        (("shop__refund", '{"order_id": "A-17", "amount": "all"}'), "do not fit the tool at $.amount"),
        (("shop__refund", "[1]"), "must be a JSON object"),
        (("shop__wire_money", "{}"), "no such tool"),
    ],
)
def test_a_bad_call_is_answered_with_an_error_and_never_sent(world, bad, told):
    model, shop = world.model(turns(call(bad), say("Sorry."))), world.shop()
    run = world.run(agent(tools=SHOP_REFS))

    world.work()

    assert told in model.asked[1].results[0]
    assert (shop.received, run.tasks, run.status) == ([], [], "COMPLETED")


def test_a_node_can_tighten_a_read_into_an_approval(world):
    world.model(turns(call(READ), say("Done.")))
    shop = world.shop()
    run = world.run(agent(tools=[{"ref": "shop/get_order", "policy": "approval_required", "approvers": ["finance"]}]))

    world.work()
    assert (len(run.tasks), shop.received) == (1, [])


@pytest.mark.parametrize(("allowed", "runs"), [("", False), ("crm,shop/notify", False), ("shop/get_order", True)])
def test_a_worker_reaches_only_the_tools_that_its_operator_lists(world, allowed, runs):
    model, shop = world.model(turns(call(READ), say("Done."))), world.shop()
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", allowed)
    run = world.run(agent(tools=["shop/get_order"]))

    world.work()

    assert bool(shop.received) == bool(model.asked) == runs
    assert runs or "Add 'shop' to RULITH_AGENT_ALLOWED_TOOLS" in run.incidents[0]["message"]


def test_a_bare_tool_name_is_never_offered(world):
    model = world.model()
    world.run(agent(tools=["get_order"]))
    world.work()
    assert model.asked[0].tools == {}


@pytest.mark.parametrize("json_response", [False, True])
@pytest.mark.parametrize("legacy", [False, True])
def test_both_generations_get_the_credential_and_the_idempotency_key(world, legacy, json_response):
    world.model(turns(call(RESERVE), say("Done.")))
    shop = world.shop(token="shop-secret-token", legacy=legacy, json_response=json_response)
    run = world.run(agent(tools=SHOP_REFS))

    world.work()

    [effect], key = shop.effects, run.steps[1]["idempotencyKey"]
    assert effect.headers["idempotency-key"] == effect.meta["idempotencyKey"] == key
    assert b"rulith/exchange" not in effect.raw
    assert run.status == "COMPLETED"


def test_a_wrong_tool_credential_is_a_fault_to_fix_and_then_retry(either):
    either.model(turns(call(READ), say("Done.")))
    either.shop(token="shop-secret-token")
    either.api.put("/tool-credentials/shop-key", {"secret": "an-old-secret-token"})
    run = either.run(agent(tools=SHOP_REFS))
    either.work()
    assert "HTTP 401. Check its tool credential" in run.incidents[0]["message"]

    either.api.put("/tool-credentials/shop-key", {"secret": "shop-secret-token"})
    run.retry()
    either.work()
    assert run.status == "COMPLETED"


@pytest.mark.parametrize(("setting", "cap"), [("", 65_536), ("2048", 2048)])
def test_a_long_result_is_cut_at_the_cap_and_says_so(world, setting, cap):
    world.setenv("ABADA_AGENT_MAX_TOOL_RESULT_BYTES", setting)
    model, shop = world.model(turns(call(READ), say("Done."))), world.shop()
    shop.answers["get_order"] = lambda received: "é" * 2_000_000
    run = world.run(agent(tools=SHOP_REFS))

    world.work()

    assert run.steps[1]["result"] == {"content": "é" * (cap // 2), "isError": False, "truncated": True}
    assert model.asked[1].results[0].endswith("cut off here.]")


def test_a_result_that_postgresql_dislikes_is_still_stored(either):
    either.model(turns(call(NOTIFY), say("Done.")))
    either.shop().answers["notify"] = lambda received: "sent\x00ok"
    run = either.run(agent(tools=SHOP_REFS))

    either.work()

    assert (run.steps[1]["result"]["content"], run.status) == ("sent\x00ok", "COMPLETED")


def test_structured_content_reaches_the_model(world):
    model, shop = world.model(turns(call(READ), say("Done."))), world.shop()
    result = text_result("Found it.").model_copy(update={"structured_content": {"id": 9007199254740993}})
    shop.answers["get_order"] = lambda received: result
    world.run(agent(tools=SHOP_REFS))

    world.work()

    assert model.asked[1].results == ['Found it.\n{"id": 9007199254740993}']


def test_a_new_attempt_does_not_repeat_a_write_or_ask_again_for_it(either):
    def script(conversation):
        again = "earlier attempt" in conversation.user
        refund = ("shop__refund", f'{{"amount": {"19.9" if again else "19.90"}, "order_id": "A-17"}}')
        return turns(call(refund), say('{"ok": true}' if again else "not JSON"))(conversation)

    either.model(script)
    shop = either.shop()
    run = either.run(agent(tools=SHOP_REFS, output_schema={"type": "object"}))
    either.work()
    run.decide("approve")

    either.work()

    assert (run.status, shop.count("refund")) == ("COMPLETED", 1)
    assert [(step["attempt"], step["reused"]) for step in run.steps if step["toolRef"]] == [(1, False), (2, True)]


def test_a_schema_that_differs_from_the_pinned_hash_ends_the_step(world):
    model = world.model()
    world.shop(SHOP_TOOLS | {"get_order": {"policy": "read", "input_schema_sha256": "0" * 64}})
    run = world.run(agent(tools=SHOP_REFS, on_error="review", next="done"), human())

    world.work()

    assert (run.at, run.variables["agent_error_code"], model.asked) == ("review", "TOOL_CONTRACT_MISMATCH", [])


def test_bindings_are_frozen_with_the_version(world):
    world.model(turns(call(REFUND), say("Done.")))
    first = world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    second = world.shop(SHOP_TOOLS | {"refund": {"policy": "write", "idempotency": "none"}})

    world.work()
    run.decide("approve")
    world.work()
    assert (first.count("refund"), second.count("refund")) == (1, 0)

    later = world.run(agent(tools=SHOP_REFS))
    world.work()
    assert (later.get()["processDefinitionVersion"], later.status, second.count("refund")) == (2, "COMPLETED", 1)
