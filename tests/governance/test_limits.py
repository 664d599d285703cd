"""Totals across Runs, and stop switches."""

from decimal import Decimal

import pytest

from engine.protocol.errors import StepRejected
from engine.runs.models import Run
from tests.console.visitor import ADMIN, Visitor
from tests.support.cases import MUG, Example
from tests.support.documents import agent, task
from tests.support.tool_server import text_result
from tests.support.world import at_once


def test_a_total_holds_across_runs_and_spellings_and_starts_anew_each_day(world, refunds):
    refunds.govern(limits=[refunds.per_customer])
    refunds.run(300)
    refunds.run(-1, "200.01", "200.00", "0.01", order="a-17")
    assert "it would pass the limit 'daily'. 500 per customer per day." in refunds.told
    refunds.run(400, order="B-2")
    world.advance(86_400)
    refunds.run(500)
    assert refunds.paid == ["300", "200.00", "400", "500"]


def test_a_call_that_does_not_happen_gives_its_share_back_and_one_in_doubt_keeps_it(world, refunds):
    refunds.govern({"idempotency": "none", "error_means": "nothing_happened"}, limits=[refunds.per_customer])
    refunds.shop.answers["refund"] = lambda call: text_result("No.", is_error=call.arguments["amount"] == 499)
    refunds.run(499)
    refunds.shop.drop_next("refund")
    doubtful = refunds.run(498)
    refunds.run(3)
    assert refunds.paid == ["498"]
    doubtful.retry(toolOutcome="NOT_PERFORMED")
    refunds.run(500)
    assert refunds.paid == ["498", "500"]


def test_a_new_limit_reaches_a_run_that_began_before_it(world, refunds):
    refunds.govern()
    refunds.start(501)
    world.deploy(refunds.document(limits=[refunds.per_customer]))
    world.work()
    assert refunds.paid == []


def test_once_per_lets_one_write_by(world, refunds):
    refunds.govern({"once_per": ["order_id"]})
    for amount in (1, 2, 3):
        refunds.start(amount)
    world.work()
    world.advance(1)
    refunds.run(4, order="B-2")
    assert len(refunds.paid) == 2
    assert not Run.objects.filter(ended_at=None).exists()


def test_an_agent_node_and_a_case_share_a_total(world, refunds):
    limit = "limits: [{id: daily, text: Enough., action: refund, sum: amount, per: [O], every: day, max: 500}]\ncases:"
    refunds.govern(limits=[refunds.per_customer])
    refunds.run(499, order=MUG["order"])
    shop = Example(world, "refunds", ("cases:", limit))
    case = shop.open()
    shop.work()
    assert (shop.posts, case.outcome) == ([], "declined")


def test_s22_twenty_calls_share_one_dollar_and_a_lost_one_is_charged(world):
    world.model()
    world.api.post("/model-prices", {"model": "gpt-6.1-terra", "inputPerMillion": 0, "outputPerMillion": 1000})
    world.api.patch("/policy", {"dailyUsd": 1})
    runs = {(run := world.run(agent(max_tokens=300))).id: run for _ in range(20)}
    claims = [world.claim_agent() for _ in runs]

    answers = at_once(*[lambda claim=claim: claim.step(1, "STARTED", model="gpt-6.1-terra") for claim in claims])
    lost, *others = [
        claim for claim, answer in zip(claims, answers, strict=True) if not isinstance(answer, StepRejected)
    ]
    assert (len(others), world.api.get("/policy")["spentUsd"]) == (2, {"day": Decimal("0.9")})
    for claim in others:
        claim.step(1, "COMPLETED", model="gpt-6.1-terra", result={}, prompt_tokens=1, completion_tokens=250)
        claim.complete(answer="Done.")
    world.advance(61)

    [step] = runs[str(lost.job.process_instance_id)].steps
    assert (step["costUsd"], step["costEstimated"]) == (Decimal("0.3"), True)
    assert (world.claim_agent(), world.api.get("/policy")["spentUsd"]) == (None, {"day": Decimal("0.8")})
    assert "the project's $1 a day" in runs[str(lost.job.process_instance_id)].waiting

    Visitor(*ADMIN).post(
        "/settings/governance/",
        "set_policy",
        evidence="full",
        retention_days=30,
        monthly_usd="100",
        **{"initial-daily_usd": "1"},
    )
    assert world.api.get("/policy")["spentUsd"] == {"month": Decimal("0.8")}
    world.work()
    assert {run.status for run in runs.values()} == {"COMPLETED"}


def test_a_stopped_tool_holds_its_calls_and_lifting_it_sends_them(world, refunds, client_cli):
    refunds.govern()
    assert "Did you mean 'shop/refund'" in client_cli("stop", "tool", "shop/refnud", "--reason", "x")[2]
    assert client_cli("stop", "tool", "shop/refund", "--reason", "A fraud wave.")[0] == 0
    run = refunds.run(10)
    assert (refunds.paid, run.waiting) == ([], "owner has stopped the tool shop/refund: A fraud wave.")

    world.advance(3600)
    world.work()
    client_cli("stop", "tool", "shop/refund", "--lift")
    world.work()
    assert (refunds.paid, run.status, len(refunds.model.asked), run.job["attempt"]) == (["10"], "COMPLETED", 2, 1)


@pytest.mark.parametrize("switch", ["project ", "process flow"])
def test_a_stop_takes_effect_between_two_steps_of_one_worker(world, switch):
    admin, done = Visitor(*ADMIN), []

    def work(job):
        if not done:
            admin.post("/operations/", "stop", switch=switch, reason="Wait.")
        done.append(job.id)

    run = world.run(task("first"), task("second"))
    world.work({"work": work})
    assert (len(done), "owner has stopped" in admin.get("/inbox/")) == (1, True)
    admin.post("/operations/", "lift", switch=switch)
    world.work({"work": work})
    assert (len(done), run.status) == (2, "COMPLETED")


def test_a_stopped_agent_buys_no_turn_and_reads_nothing(world):
    shop = Example(world, "refunds")
    case = shop.open()
    shop.work(until=lambda: shop.model.asked)
    world.api.post("/stops", {"kind": "agent", "name": shop.agent, "reason": "Wait."})
    before = len(shop.model.asked), len(shop.service.received)
    shop.work()
    assert (len(shop.model.asked), len(shop.service.received), case.outcome) == (*before, None)
    world.api.post("/stops/lift", {"kind": "agent", "name": shop.agent})
    shop.work()
    assert case.outcome == "refunded"
