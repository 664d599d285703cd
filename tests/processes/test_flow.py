"""Conditions, boundaries, loops and versions, through REST."""

from decimal import Decimal

import pytest

from engine.access.models import DEFAULT_PROJECT
from tests.support.documents import human, process, task

ROUTER = {
    "id": "route",
    "type": "condition",
    "rules": [{"else": "small"}, {"if": "${total > 100}", "then": "large"}, {"if": "total > 10", "then": "medium"}],
}
DESKS = [human(name, next="done") for name in ("small", "medium", "large")]


@pytest.mark.parametrize(("total", "desk"), [(Decimal("100.01"), "large"), (100, "medium"), (3, "small")])
def test_the_first_true_rule_wins_and_else_takes_the_rest(world, total, desk):
    run = world.run(ROUTER, *DESKS, total=total)
    assert run.at == desk
    assert [entry["flow"]["id"] for entry in run.history if entry["flow"]] == ["Flow_start_route", f"Flow_route_{desk}"]


def test_an_expression_that_fails_keeps_the_completion_before_it(world):
    run = world.run(task(), ROUTER, *DESKS)
    world.claim().complete(paid=True)

    [incident] = run.incidents
    assert (incident["type"], run.variables, world.claim()) == ("EXPRESSION_FAILED", {"paid": True}, None)
    assert "there is no variable total" in incident["message"]

    world.api.patch(f"/process-instances/{run.id}/variables", {"modifications": {"total": {"value": 50}}})
    run.retry()
    assert run.at == "medium"


CATCHES = [{"then": "other"}, {"code": "NO_STOCK", "then": "restock"}]


@pytest.mark.parametrize(
    ("end", "at", "code"),
    [
        (lambda claim: claim.business_error("NO_STOCK"), "restock", "NO_STOCK"),
        (lambda claim: claim.business_error("ODD"), "other", "ODD"),
        (lambda claim: claim.fail(retries=2, error_code="NO_STOCK"), "restock", "NO_STOCK"),
        (lambda claim: claim.fail(retries=0), "other", "WORK_FAILED"),
    ],
)
def test_on_error_prefers_the_exact_code(world, end, at, code):
    run = world.run(task(on_error=CATCHES, next="done"), human("restock"), human("other"))
    end(world.claim())
    assert (run.at, run.variables, run.incidents) == (at, {"work_outcome": "ERROR", "work_error_code": code}, [])


def test_an_uncaught_business_error_fails_the_instance_with_its_variables(world):
    run = world.run(task())
    world.claim().business_error("NO_STOCK", left=0)
    assert (run.status, run.variables) == ("FAILED", {"left": 0})


def test_on_timeout_counts_from_entering_the_node_and_withdraws_its_work(world):
    run = world.run(task(on_timeout={"after": "PT1H", "then": "review"}, next="done"), human())
    world.advance(3000)
    world.claim().fail(retries=0)
    assert run.incidents

    world.advance(600)

    assert (run.at, run.variables, run.incidents) == ("review", {"work_outcome": "TIMEOUT"}, [])
    assert run.job["status"] == "CANCELLED"


def test_a_timeout_dies_with_the_node_that_finished_in_time(world):
    run = world.run(task(on_timeout={"after": "PT1H", "then": "done"}), human())
    world.claim().complete()
    world.advance(7200)
    assert (run.at, run.variables) == ("review", {"work_outcome": "OK"})


def test_a_loop_counts_its_passes_and_then_takes_its_way_out(world):
    run = world.run(task(loop={"max_iterations": 2, "on_exhausted": "review"}, on_error="work", next="done"), human())
    for iteration in (1, 2):
        claim = world.claim()
        assert claim.job.variables["work_iteration"] == iteration
        claim.business_error("AGAIN")
    assert (run.at, len(run.events("LOOP_EXHAUSTED"))) == ("review", 1)


def test_a_loop_with_no_way_out_stops_and_a_retry_starts_afresh(world):
    run = world.run(task(loop={"max_iterations": 1}, on_error="work"))
    world.claim().business_error("AGAIN")
    assert run.incidents[0]["type"] == "LOOP_EXHAUSTED"

    run.retry()
    world.claim().complete()
    assert (run.status, run.variables["work_error_code"]) == ("COMPLETED", None)


def test_versions_are_immutable_and_an_instance_stays_on_its_own(world):
    first = process(task(), human("old"))
    assert [world.deploy(source)["version"] for source in (first, first, first.replace("\n", "\r\n"))] == [1, 1, 1]
    early = world.start()

    assert world.deploy(process(task(), human("new")))["version"] == 2
    late = world.start()
    world.claim().complete()
    world.claim().complete()

    assert (early.at, late.at) == ("old", "new")
    assert [each["bpmnXml"] == first for each in world.api.get("/processes?key=flow")] == [False, True]


def test_start_input_is_checked_against_declared_variables(world):
    declared = [{"name": "order", "type": "object", "required": True}, {"name": "count", "type": "integer"}]
    world.deploy(process(human(), variables=declared))

    refusal = world.api.refusal("POST", "/processes/start?processId=flow", {"ordr": {}, "count": True})

    assert list(refusal["details"]["variables"]) == ["order", "count"]
    assert world.api.get("/processes/instances") == []
    assert world.api.post(f"/projects/{DEFAULT_PROJECT}/processes/flow/start", {"order": {}, "extra": 1})


def test_a_deploy_with_errors_lists_them_and_stores_nothing(world):
    response = world.api.send("POST", "/processes/deploy", files={"file": process(task(next="nowhere"))})
    [issue] = response.json()["details"]["issues"]
    assert (response.json()["code"], issue["elementId"], issue["path"]) == (
        "BPMN_VALIDATION_FAILED",
        "work",
        "/flow/nodes/1/next",
    )
    assert world.api.get("/processes") == []


def test_warnings_deploy_unless_strict(world):
    source = process(task(colour="red"))
    assert world.api.refusal("POST", "/processes/deploy?strict=true", files={"file": source})["status"] == 400
    assert world.deploy(source)["compatibilityReport"]["issues"][0]["severity"] == "WARNING"
    assert world.api.post("/apl/validate", {"source": source})["processKey"] == "flow"
