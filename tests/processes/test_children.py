"""call-process, for-each and an agent's delegates."""

import pytest

from tests.support import vendors
from tests.support.documents import agent, human, node, process, task
from workers.handlers import BusinessError

DECLARED = [{"name": "amount", "type": "integer", "required": True}, {"name": "paid"}, {"name": "secret"}]


@pytest.fixture
def world(world):
    world.deploy(process(task(), key="payout", variables=DECLARED))
    return world


def call(**fields):
    return node(
        "call", "call-process", **{"process": "payout", "inputs": {"amount": "n"}, "outputs": {"ok": "paid"}} | fields
    )


def each(**fields):
    defaults = {
        "items": "amounts",
        "item_input": "amount",
        "outputs": {"ok": "paid"},
        "results": "all",
        "max_items": 60,
    }
    return node("each", "for-each", process="payout", **defaults | fields)


def test_only_the_named_variables_go_down_and_come_back(world):
    run = world.run(call(), n=5, other=1)
    claim = world.claim()

    claim.complete(paid=True, secret="s")
    world.advance()

    assert claim.job.variables == {"amount": 5}
    assert (run.status, run.variables) == ("COMPLETED", {"n": 5, "other": 1, "ok": True, "call_outcome": "OK"})
    [child] = run.children
    assert (child.get()["parentInstanceId"], child.get()["startedBy"]) == (run.id, "owner")


def test_the_child_is_the_version_that_was_live_when_its_parent_was_deployed(world):
    world.deploy(process(call()))
    world.deploy(process(human(), key="payout", variables=DECLARED))

    before = world.start(n=1)
    world.deploy(process(call()))

    assert [run.children[0].at for run in (before, world.start(n=1))] == ["work", "review"]


@pytest.mark.parametrize(("n", "code"), [(5, "CHILD_FAILED"), ("five", "CHILD_INPUT_INVALID")])
def test_a_child_that_fails_takes_the_error_boundary(world, n, code):
    run = world.run(call(on_error="review", next="done"), human(), n=n)
    if claim := world.claim():
        claim.business_error("NO")
    world.advance()

    assert (run.at, run.variables["call_error_code"]) == ("review", code)


def test_an_uncaught_failure_is_an_incident_whose_retry_starts_a_new_child(world):
    run = world.run(call(), n=5)
    run.children[0].cancel()
    world.advance()
    assert run.incidents[0]["type"] == "CHILD_FAILED"

    run.retry()
    world.claim().complete(paid=True)
    world.advance()

    assert (run.status, [child.status for child in run.children]) == ("COMPLETED", ["CANCELLED", "COMPLETED"])


def test_a_timeout_and_a_cancel_reach_every_descendant(world):
    world.deploy(process(call(), key="middle"))
    world.deploy(process(call(process="middle", inputs={"n": "n"}, on_timeout={"after": "PT1M", "then": "done"})))
    timed_out = world.start(n=1)
    world.advance(61)
    cancelled = world.start(n=1)

    cancelled.cancel()

    for run in (timed_out, cancelled):
        assert (run.children[0].status, run.children[0].children[0].status) == ("CANCELLED", "CANCELLED")
    assert (timed_out.status, world.claim()) == ("COMPLETED", None)


def test_calls_nest_only_so_deep(world):
    world.setenv("RULITH_CALL_MAX_DEPTH", "1")
    world.deploy(process(call(), key="middle"))

    run = world.run(call(process="middle", inputs={"n": "n"}), n=1)
    world.advance()

    assert run.children[0].incidents[0]["code"] == "CHILD_DEPTH_EXCEEDED"


def test_for_each_keeps_to_max_parallel_and_gives_results_in_item_order(world):
    run = world.run(each(max_parallel=2), amounts=[1, 2, 3])
    first, second, none = world.claim(), world.claim(), world.claim()

    for claim in (second, None, first):
        claim = claim or world.claim()
        claim.complete(paid=claim.job.variables["amount"] * 10)
        world.advance()

    assert none is None
    assert run.variables["all"] == [{"index": at, "ok": True, "outputs": {"ok": at * 10 + 10}} for at in range(3)]


def test_one_failed_item_is_reported_once_all_have_ended(world):
    run = world.run(each(max_parallel=5, on_error="review", next="done"), human(), amounts=[1, 2, "x"])

    def pay(job):
        if job.variables["amount"] == 1:
            raise BusinessError("NO")

    world.work({"work": pay})
    world.advance()

    assert [item.get("error") for item in run.variables["all"]] == ["CHILD_FAILED", None, "CHILD_INPUT_INVALID"]
    assert (run.at, run.variables["each_error_code"]) == ("review", "FOR_EACH_ITEM_FAILED")


@pytest.mark.parametrize(
    ("amounts", "code"), [(7, "FOR_EACH_ITEMS_INVALID"), ([1] * 61, "FOR_EACH_TOO_MANY"), ([], None)]
)
def test_for_each_starts_nothing_for_a_list_that_it_cannot_take(world, amounts, code):
    run = world.run(each(), amounts=amounts)

    assert ([incident["code"] for incident in run.incidents], run.children) == ([code] if code else [], [])


def test_more_children_than_one_command_starts_still_all_run(world):
    world.setenv("RULITH_FOR_EACH_MAX_PARALLEL", "50")
    world.deploy(process(key="payout"))

    run = world.run(each(max_parallel=50), amounts=list(range(52)))
    world.advance()

    assert (run.status, [item["ok"] for item in run.variables["all"]]) == ("COMPLETED", [True] * 52)


def delegating(world, arguments, **delegate):
    model = world.model(vendors.turns(vendors.call(("delegate__payout", arguments)), vendors.say("Done.")))
    return model, world.run(agent(delegates=[{"process": "payout", "outputs": ["paid"], **delegate}]))


def test_an_agent_waits_for_its_delegate_without_a_lease_and_reads_only_its_outputs(either):
    either.deploy(process(task(), key="payout", variables=DECLARED))
    model, run = delegating(either, {"amount": 5})
    either.work()
    assert run.job["status"] == "AWAITING_CHILD"

    either.claim().complete(paid="yes", secret="hidden")
    either.advance()
    either.work()

    told = str(model.asked[-1].results)
    assert (run.status, len(model.asked), "yes" in told, "hidden" in told) == ("COMPLETED", 2, True, False)


@pytest.mark.parametrize(("outcome", "children"), [("approve", 1), ("reject", 0)])
def test_a_delegate_that_needs_approval_starts_only_after_it(world, outcome, children):
    _, run = delegating(world, {"amount": 5}, approval="required", approvers=["finance"])
    world.work()
    assert (run.children, run.tasks[0]["toolApproval"]["arguments"]) == ([], {"amount": 5})

    run.decide(outcome, comment="Seen.")
    world.work()

    assert len(run.children) == children


def test_a_delegate_called_wrongly_is_an_error_for_the_model(world):
    model, run = delegating(world, {"amount": "five"})

    world.work()

    assert (run.status, run.children, "amount" in str(model.asked[-1].results)) == ("COMPLETED", [], True)


def test_cancelling_the_agent_cancels_its_delegate(world):
    _, run = delegating(world, {"amount": 5})
    world.work()

    run.cancel()

    assert run.children[0].status == "CANCELLED"
