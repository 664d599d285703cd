"""How a Session reads (`engine.readers.Reader`)."""

from typing import Any
from uuid import UUID

from engine import library
from engine.apl.tool_servers import check_tool_server
from engine.protocol.documents.kinds import SESSION, TOOL_SERVER
from engine.protocol.exact import Json
from engine.runs import idle
from engine.runs.models import Call, Job, JobState, Run, Task
from engine.runs.payloads import Payloads, Retention
from engine.runs.unit import Unit
from engine.runs.waits import Wait

NOUN, DEFINED_BY, RULES_SEE_SIGNERS = "session", "Tool server", False
MOST_WAITS = 20


def definition_keys(project_id: UUID, most: int) -> list[str]:
    live = library.live(project_id, TOOL_SERVER).values_list("key", "id")[:most]
    return [key for key, id in live if library.loaded(id, check_tool_server)[1].gateway]


def form_of(task: Task) -> None:
    return None


def sensitive_names(run: Run) -> frozenset[str]:
    return frozenset()


def subject(variables: Json) -> Json:
    return dict(variables.get("context", {}))


def waits(run: Run) -> list[Wait]:
    if run.ended_at or run.driver != SESSION:
        return []
    queued = Job.objects.filter(run=run, state=JobState.AWAITING_TURN).order_by("id")[:MOST_WAITS]
    found = [Wait("DELAY", job.activity, job.created_at, "Waiting for an earlier write to end.") for job in queued]
    return [*found, Wait("EVENT", "", None, idle.sentence(run))]


def result(run: Run) -> Json:
    return {"outcome": None}


def retention(run: Run, call: Call, of_project: Retention) -> Retention:
    return of_project


def receipt_parts(unit: Unit) -> tuple[Json, list[tuple[Json, Any]]]:
    return {}, []


def test_opening(run: Run) -> tuple[Json, Any]:
    payloads, asked = Payloads(run), dict[str, Json]()
    for call in Call.objects.filter(run=run).order_by("number"):  # A read that is made again shares its key.
        asked.setdefault(
            call.key, {"call": call.activity, "with": (payloads.open(call.request) or {}).get("arguments")}
        )
    caller = {"name": run.started_by, "groups": run.starter_groups}
    context = subject(payloads.open(run.variables))
    return {"server": run.definition_key, "context": context, "caller": caller, "calls": list(asked.values())}, {}


def test_turn(call: Call) -> Json:
    return {}
