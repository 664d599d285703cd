"""An approver changes a call. What is sent is counted at the receiver."""

from decimal import Decimal

import pytest

from engine.protocol.errors import StepRejected
from tests.console.scenes import task_path
from tests.console.visitor import ADMIN, Visitor
from tests.support.desks import DRIVERS, Desk, Plan, refund
from tests.support.documents import agent
from tests.support.gateway import LARGE, Gateway
from tests.support.tool_server import object_of

REFUND = {"policy": "write", "idempotency": "none", "editable": ["amount"], "title": "Refund {amount}"}
CAP = {"id": "cap", "text": "Never above 5000.", "action": "refund", "require": "refund(amount: A), A <= 5000"}
HUGE = LARGE | {"id": "huge", "require": "refund(amount: A), A <= 1000", "else": {"review": ["board"]}}


def approve(person, task, **body):
    return person.send("POST", f"/tasks/{task['id']}/decision", {"outcome": "approve", **body})


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_changed_call_is_sent_once_the_model_is_told_and_the_receipt_has_both(world, client_cli, driver):
    desk = Desk(world, driver)
    desk.govern(review_above=10, editable=("memo",))
    run = desk.run(refund(60, memo="Sorry!!"))
    assert run.tasks[0]["toolApproval"]["editable"] == ["memo"]
    fixed = approve(world.api, run.tasks[0], arguments={"amount": 1})
    assert (fixed.status_code, "'amount' cannot be changed" in fixed.text) == (400, True)

    run.decide("approve", arguments={"memo": "We apologise.", "amount": 60}, comment="Be formal.")
    desk.work()
    world.advance()

    assert [each.arguments["memo"] for each in desk.shop.effects] == ["We apologise."]
    assert 'memo is "We apologise.", not "Sorry!!". They said: Be formal.' in desk.told.replace('\\"', '"')
    (world.folder / "receipt.json").write_text(client_cli("receipt", run.id)[1])
    (world.folder / "key.pem").write_text(client_cli("receipt", "--public-key")[1])
    verified = world.rulith("verify", "receipt.json", "--key", "key.pem")  # In a process that has no Django.
    assert all(words in verified.stdout for words in ("We apologise.", "owner changed it from", "Sorry!!")), verified


def test_a_cases_edit_must_fit_what_the_action_lets_the_model_choose(world):
    desk = Desk(world, "by_case")
    desk.govern(review_above=10, editable=("memo",))
    run = desk.run(refund(60, memo="Sorry."))

    assert "5 is not of type 'string'" in approve(world.api, run.tasks[0], arguments={"memo": 5}).text


def test_a_new_attempt_does_not_make_a_changed_write_again(world):
    desk = Desk(world)
    desk.govern(review_above=10, editable=("memo",))
    asked = [refund(60, memo="Sorry!!")]
    run = world.start("direct", job=desk.job(Plan(asked, second_attempt=asked)))
    desk.work()

    run.decide("approve", arguments={"memo": "We apologise."})
    desk.work(after_seconds=60)
    desk.work(after_seconds=60)

    assert (desk.paid, run.status, desk.plans[0].conversations) == ([60], "COMPLETED", 2)
    assert "An approver changed this call" in desk.told


def test_a_worker_that_keeps_the_models_arguments_may_not_send(world):
    world.model()
    world.shop({"refund": REFUND | {"policy": "approval_required", "approvers": ["finance"]}})
    run = world.run(agent(tools=["shop/refund"]))
    request = {"callId": "c", "arguments": {"amount": 150}}
    world.claim_agent().step(1, "PROPOSED", "shop/refund", request)
    run.decide("approve", arguments={"amount": 80})

    with pytest.raises(StepRejected, match="another request"):
        world.claim_agent().step(1, "STARTED", "shop/refund", request)


@pytest.fixture
def gateway(world):
    gateway = Gateway(world)
    gateway.shop.define("refund", schema=object_of(order_id="string", amount="number"))
    return gateway


def held(gateway, *clauses, **fields):
    caller = gateway.serve(*clauses, tools={"refund": REFUND}, **fields)
    caller.tools()
    session = gateway.session(caller.call("refund", hold=0, order_id="A-1", amount=150))
    return session, lambda: caller.call("refund", order_id="A-1", amount=150)


def paid(gateway):
    return [each.arguments["amount"] for each in gateway.shop.effects]


def test_an_edit_that_the_schema_or_a_clause_refuses_changes_nothing(world, gateway):
    session, fetch = held(gateway, LARGE, CAP)
    [task] = session.tasks

    assert "do not fit the tool" in approve(world.api, task, arguments={"amount": "80"}).text
    assert "Never above 5000" in approve(world.api, task, arguments={"amount": 6000}).text
    assert session.tasks == [task]

    approve(world.api, task, arguments={"amount": Decimal("80.50")})
    assert "amount is 80.50, not 150" in fetch().text
    assert paid(gateway) == [Decimal("80.50")]


def test_an_edit_counts_against_a_limit_and_one_that_would_pass_it_is_refused_at_once(world, gateway):
    limit = {"id": "daily", "text": "500 a day.", "action": "refund", "sum": "amount", "every": "day", "max": 500}
    session, fetch = held(gateway, LARGE, limits=[limit])

    assert "500 a day." in approve(world.api, session.tasks[0], arguments={"amount": 501}).text
    session.decide("approve", arguments={"amount": 450})

    assert (fetch().state, paid(gateway)) == ("done", [450])
    assert "500 a day." in gateway.caller().call("refund", order_id="B-2", amount=51).text
    too_much = gateway.session(gateway.caller().call("refund", hold=0, order_id="B-2", amount=101))
    assert "a limit had no room for it" in Visitor(*ADMIN).get(task_path(too_much))


def test_an_approver_sees_what_was_looked_up_although_no_clause_asks_about_it(gateway, world):
    caller = gateway.serve(LARGE)
    caller.call("get_order", order_id="A-1")

    session = gateway.session(caller.call("refund", hold=0, order_id="A-1", amount=150))

    [evidence] = session.tasks[0]["toolApproval"]["grounds"]["evidence"]
    assert (evidence["tool"], evidence["result"]) == ("get_order", {"customer": "ada", "paid": 500})


def test_an_edit_restarts_a_quorum_even_below_the_threshold_and_nobody_signs_what_they_did_not_see(world, gateway):
    session, fetch = held(gateway, LARGE | {"else": {"review": ["finance"], "quorum": 2}})
    first, second = (world.client(name, "rulith-task-user", "finance") for name in ("first", "second"))
    [seen] = session.tasks
    approve(first, seen)

    assert approve(second, seen, arguments={"amount": 80}).json()["status"] == "Signed"
    [task] = session.tasks
    assert (task["signedBy"], task["answers"][1]["replaces"]) == (["second"], ["first"])
    assert task["toolApproval"]["grounds"]["title"] == "Refund 80"
    for stale in ({}, {"argumentsDigest": seen["toolApproval"]["argumentsDigest"]}):
        assert (approve(first, seen, **stale).status_code, paid(gateway)) == (409, [])

    approve(first, task, argumentsDigest=task["toolApproval"]["argumentsDigest"])
    assert (fetch().state, paid(gateway)) == ("done", [80])


def test_an_edit_that_another_clause_reviews_goes_to_those_people_too(world, gateway):
    session, fetch = held(gateway, LARGE, HUGE)
    director = world.client("director", "rulith-task-user", "board")

    assert approve(world.api, session.tasks[0], arguments={"amount": 2000}).json()["status"] == "Signed"
    for person in (world.api, director):
        assert paid(gateway) == []
        [task] = person.get("/tasks")
        approve(person, task, argumentsDigest=task["toolApproval"]["argumentsDigest"])

    assert (fetch().state, paid(gateway)) == ("done", [2000])
