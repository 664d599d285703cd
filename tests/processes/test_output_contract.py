"""The engine, not the worker, judges what an agent returns."""

from decimal import Decimal

import pytest

from tests.support.documents import agent, human

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
JUDGED = {"output_schema": SCHEMA, "confidence_threshold": 80}


@pytest.mark.parametrize(
    ("reported", "at", "kept"),
    [
        ({"answer": {"n": 1, "_confidence": 80}}, "good", {"answer": {"n": 1}}),
        ({"answer": {"n": Decimal("1.0"), "_confidence": 99}}, "good", {"answer": {"n": 1}}),
        ({"answer": {"n": 1, "_confidence": Decimal("79.9")}}, "unsure", {"answer": {"n": 1}}),
        ({"answer": {"n": 1}}, "unsure", {"answer": {"n": 1}}),
        ({"answer": {"n": 1, "_confidence": 101}}, "invalid", {"agent_raw_output": '{"n": 1, "_confidence": 101}'}),
        ({"answer": {"n": 1, "_confidence": True}}, "invalid", {"agent_raw_output": '{"n": 1, "_confidence": true}'}),
        ({"answer": "x" * 20_000}, "invalid", {"agent_raw_output": "x" * 16_384}),
        ({"answer": 1, "approved": True}, "invalid", {"agent_raw_output": '{"answer": 1, "approved": true}'}),
    ],
)
def test_each_verdict_takes_its_route(world, reported, at, kept):
    world.model()
    node = agent(**JUDGED, on_low_confidence="unsure", on_invalid_output="invalid")
    run = world.run(node, human("good"), human("unsure"), human("invalid"))

    world.claim_agent().complete(**reported)

    outcome = {"good": "OK", "unsure": "LOW_CONFIDENCE", "invalid": "INVALID_OUTPUT"}[at]
    assert (run.at, run.variables) == (at, kept | {"agent_outcome": outcome})
    assert run.events("EXTERNAL_TASK_COMPLETED")[0]["agentOutcome"] == outcome


def test_with_no_route_a_rejection_spends_an_attempt_and_stores_nothing(world):
    world.model()
    run = world.run(agent(**JUDGED, max_attempts=2, retry_backoff_ms=5000))

    world.claim_agent().complete(answer={"n": "a private value"})
    assert world.claim_agent() is None
    world.advance(5)
    second = world.claim_agent()
    second.complete(answer={"n": 1})

    assert (second.job.attempt, run.variables, run.incidents[0]["type"]) == (2, {}, "WORK_FAILED")
    assert [each["agentOutcome"] for each in run.events("EXTERNAL_TASK_OUTPUT_REJECTED")] == [
        "INVALID_OUTPUT",
        "LOW_CONFIDENCE",
    ]
    assert "private" not in str(run.history)


def test_a_worker_sees_the_inputs_and_nothing_else(world):
    world.model()
    world.run(
        agent(inputs={"total": "order.total", "big": "${order.total > 10}", "note": None, "gone": "no.such"}),
        order={"total": 20},
        note="hi",
        card="4242",
    )
    assert world.claim_agent().job.variables == {"total": 20, "big": True, "note": "hi", "gone": None}


def test_a_schema_never_fetches_a_remote_ref(world):
    model = world.model()
    run = world.run(
        agent(output_schema={"$ref": f"{model.url}/schema"}, on_invalid_output="review", next="done"), human()
    )
    world.claim_agent().complete(answer={})
    assert (run.at, model.refused) == ("review", [])
