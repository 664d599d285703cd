"""How a Case reads (`engine.readers.Reader`)."""

from typing import Any
from uuid import UUID

from engine import library
from engine.cases import asking, recipes
from engine.cases.models import Case, LogEntry
from engine.protocol.documents.kinds import AGENT
from engine.protocol.exact import Json
from engine.protocol.wire import CallKind
from engine.runs import idle
from engine.runs.models import Call, Run
from engine.runs.payloads import FULL, Payloads, Retention
from engine.runs.unit import Unit
from engine.runs.waits import Wait

NOUN, DEFINED_BY, RULES_SEE_SIGNERS = "case", "Agent", True

form_of = asking.form_of


def definition_keys(project_id: UUID, most: int) -> list[str]:
    live = library.live(project_id, AGENT).values_list("key", "id")[:most]
    return [f"{key}/{name}" for key, id in live for name in recipes.recipe(id).cases]


def sensitive_names(run: Run) -> frozenset[str]:
    return frozenset()


def subject(variables: Json) -> Json:
    return dict(variables.get("input", {}))


def waits(run: Run) -> list[Wait]:
    case = Case.objects.select_related("agent").get(id=run.id)
    if case.state == Case.State.QUEUED:
        ahead = Case.objects.filter(agent=case.agent, state=Case.State.QUEUED, queued_at__lt=case.queued_at).count()
        slots = f"the {case.agent.max_concurrency} slots of {case.agent.key}"
        return [Wait("QUEUE", "", case.queued_at, f"Waiting for one of {slots}, with {ahead} ahead of it.")]
    if case.is_outside and case.state == Case.State.ACTIVE:
        return [Wait("EVENT", "", None, idle.sentence(run))]
    return [Wait("EVENT", "", None, "The agent waits for new input.")] if case.awaits_input else []


def result(run: Run) -> Json:
    return {"outcome": Case.objects.get(id=run.id).outcome or None}


def retention(run: Run, call: Call, of_project: Retention) -> Retention:
    """An Action's result is what the board rests on, and lasts as long as the Case's facts do."""
    return Retention(FULL, None) if call.kind == CallKind.TOOL else of_project


def receipt_parts(unit: Unit) -> tuple[Json, list[tuple[Json, Any]]]:
    facts = [
        ({"entry": "fact", "id": row.id, "number": row.number, "call": row.call_id}, unit.payloads.open(row.entry))
        for row in sorted(unit.find(LogEntry), key=lambda row: row.number)
    ]
    return {"outcome": unit.get(Case, unit.run.id).outcome}, facts


def test_opening(run: Run) -> tuple[Json, Any]:
    agent, _, case_type = run.definition_key.partition("/")
    return {"agent": agent, "case": case_type}, subject(Payloads(run).open(run.variables))


def test_turn(call: Call) -> Json:
    return {}
