"""Forks, joins, tables, loops and scripts, through REST."""

from decimal import Decimal

import pytest

from tests.support.documents import agent, human, node, process, task

FORK = [
    node("fork", "parallel", branches=["a", "b"]),
    task("a", service="a", next="join"),
    task("b", service="b", next="join"),
    node("join", "parallel"),
    task("after"),
]


def test_a_join_waits_for_every_branch_and_merges_their_variables(world):
    run = world.run(*FORK)

    world.claim("b").complete(b=2)
    assert world.claim() is None
    world.claim("a").complete(a=1)

    after = world.claim()
    assert (after.job.variables, world.claim()) == ({"a": 1, "b": 2}, None)
    after.complete()
    assert (run.status, len(run.events("JOIN_FIRED"))) == ("COMPLETED", 1)


def test_a_branch_that_ends_early_is_not_waited_for(world):
    run = world.run(FORK[0], task("a", service="a", next="join", on_error="done"), *FORK[2:])

    world.claim("b").complete()
    world.claim("a").business_error("NO")
    world.claim().complete()

    assert run.status == "COMPLETED"


def test_an_incident_stops_one_branch_and_the_other_goes_on(world):
    run = world.run(*FORK)

    world.claim("a").fail(retries=0)
    world.claim("b").complete()
    assert (run.status, world.claim()) == ("RUNNING", None)
    run.retry()
    world.claim("a").complete()

    assert run.at == "after"


@pytest.mark.parametrize(("amount", "taken"), [(5, ["c"]), (50, ["a"]), (500, ["a", "b"])])
def test_an_inclusive_join_waits_only_for_the_branches_that_were_taken(world, amount, taken):
    rules = [{"if": "amount > 10", "then": "a"}, {"if": "amount > 100", "then": "b"}, {"else": "c"}]
    branches = [task(name, next="join") for name in "abc"]
    run = world.run(node("fork", "inclusive", rules=rules), *branches, node("join", "inclusive"), amount=amount)
    done = []

    world.work({"work": lambda job: done.append(job.node)})

    assert (sorted(done), run.status, len(run.events("JOIN_FIRED"))) == (taken, "COMPLETED", 1)


def table(policy, *more):
    rules = [
        {"when": "n > 10", "then": {"size": "big", "fee": Decimal("19.90")}},
        {"when": "n > 5", "then": {"size": "mid"}},
    ]
    return node("table", "decision-table", hitPolicy=policy, inputs={"n": "order.count"}, rules=[*rules, *more])


@pytest.mark.parametrize(
    ("policy", "count", "outputs", "rows"),
    [
        ("FIRST", 11, {"size": "big", "fee": Decimal("19.90")}, [0]),
        ("COLLECT", 11, {"size": "mid", "fee": Decimal("19.90")}, [0, 1]),
        ("unique", 6, {"size": "mid"}, [1]),
        ("FIRST", 1, {"size": None}, [2]),
    ],
)
def test_a_table_applies_its_hit_policy(world, policy, count, outputs, rows):
    run = world.run(table(policy, {"otherwise": {"then": {"size": None}}}), order={"count": count})

    assert run.variables == {"order": {"count": count}, **outputs}
    [applied] = run.events("DECISION_TABLE_APPLIED")
    assert (applied["matchedRuleIndexes"], applied["decisionKey"]) == (rows, "DMN_TABLE")


@pytest.mark.parametrize(("count", "cause"), [(11, "Rules 1 and 2"), (1, "No rule")])
def test_a_table_that_cannot_decide_keeps_the_work_before_it_and_goes_on_once_corrected(world, count, cause):
    run = world.run(task(), table("UNIQUE"))
    world.claim().complete(order={"count": count})

    [incident] = run.incidents
    assert (incident["type"], cause in incident["message"]) == ("EXPRESSION_FAILED", True)
    run.set(order={"count": 6})
    run.retry()

    assert (run.status, run.variables["size"], world.claim()) == ("COMPLETED", "mid", None)


def test_a_start_that_cannot_be_steered_is_refused_and_leaves_nothing(world):
    world.deploy(process(table("FIRST")))

    refusal = world.api.refusal("POST", "/processes/flow/start", {"order": {"count": 1}})

    assert (refusal["code"], world.api.get("/instances")) == ("EXPRESSION_EVALUATION_FAILED", [])


def looping(**loop):
    again = node("again", "condition", rules=[{"if": "ok", "then": "done"}, {"else": "work"}])
    return task(loop={"max_iterations": 2, **loop}), again, human("give_up")


def test_a_loop_counts_its_passes_and_leaves_by_on_exhausted(world):
    run, passes = world.run(*looping(on_exhausted="give_up"), ok=False), []

    world.work({"work": lambda job: passes.append(job.variables["work_iteration"])})

    assert (passes, run.at) == ([1, 2], "give_up")


def test_an_exhausted_loop_asks_an_operator_and_a_retry_starts_afresh(world):
    run = world.run(*looping(), ok=False)
    world.work({"work": lambda job: None})
    assert run.incidents[0]["type"] == "LOOP_EXHAUSTED"

    run.retry()
    claim = world.claim()
    claim.complete(ok=True)

    assert (claim.job.variables["work_iteration"], run.status) == (1, "COMPLETED")


def script(source):
    return node("script", "script", script=source)


def test_scripts_are_refused_until_an_operator_allows_them(world):
    refusal = world.api.refusal("POST", "/processes/deploy", files={"file": ("a.yaml", process(script("1")))})

    assert "RULITH_SCRIPTS_ENABLED" in refusal["message"]


def test_a_script_sets_variables_and_leaves_the_digits_of_the_rest(world):
    world.setenv("RULITH_SCRIPTS_ENABLED", "true")
    given = {"id": 9007199254740993, "order": {"price": Decimal("19.90"), "count": 2}}

    run = world.run(script("order.count += 1; var label = 'x' + order.count; variables.put('seen', true)"), **given)

    assert run.variables == {
        "id": given["id"],
        "order": {"price": Decimal("19.90"), "count": 3},
        "label": "x3",
        "seen": True,
    }
    assert str(run.variables["order"]["price"]) == "19.90"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("while (true) {}", "more than 1 s"),
        ("var a = []; while (true) a.push(new ArrayBuffer(1 << 22))", "more than 64 MiB"),
        ("require('fs')", "require"),
        ("var x = 1 / 0", "Infinity"),
        ("\nthrow new Error('no')", "line 2"),
    ],
)
def test_a_script_that_misbehaves_stops_only_its_token(world, source, cause):
    world.setenv("RULITH_SCRIPTS_ENABLED", "true")
    run = world.run(task(), script(source))

    world.claim().complete(kept=True)

    assert (cause in run.incidents[0]["message"], run.variables) == (True, {"kept": True})


ROUTES = {
    "pay": {"next": "pay", "description": "Pay it.", "when": "amount < 100"},
    "ask": {"next": "review", "description": "Ask a person."},
}


@pytest.mark.parametrize(
    ("route", "amount", "at"), [("pay", 5, "pay"), ("ask", 5, "review"), ("pay", 500, "odd"), ("x", 5, "odd")]
)
def test_an_agent_picks_a_route_and_the_engine_checks_it(world, route, amount, at):
    world.model()
    run = world.run(agent(routes=ROUTES, on_invalid_output="odd"), task("pay"), human(), human("odd"), amount=amount)
    claim = world.claim_agent()

    claim.complete(answer={"route": route})

    assert claim.job.agent_work.output_schema["properties"]["route"]["enum"] == ["pay", "ask"]
    assert (run.at, run.variables.get("agent_route")) == (at, None if at == "odd" else route)
