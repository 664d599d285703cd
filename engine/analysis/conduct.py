"""What a Run and its descendants did, in the words of a test's `expect`."""

from collections.abc import Callable
from typing import Any

from engine import readers
from engine.gate import controls
from engine.protocol import recorded
from engine.protocol.exact import Json
from engine.runs.journal import once
from engine.runs.models import Call, Incident, Run, Task
from engine.runs.payloads import Payloads


def family(run: Run) -> list[Run]:
    """The Run and all of its descendants, each before its own children."""
    return [run, *(each for child in Run.objects.filter(parent=run).order_by("id") for each in family(child))]


def verdict(call: Call, *, reviewed: bool) -> str:
    refused = call.error_type in (controls.DENIED, controls.LIMIT_REACHED, once.ALREADY_DONE)
    return "deny" if refused else "review" if reviewed else "allow"


def tool_of(call: Call) -> str:
    """An Action goes by its name in the Capability."""
    return controls.of(call.run).tool(call.run, call).ref


def _writes(run: Run, request_of: Callable[[Call], Any]) -> list[Json]:
    reviewed = set(Task.objects.filter(run=run).values_list("call_id", flat=True))
    calls = {str(call.id): call for call in Call.objects.filter(run=run).select_related("run") if call.has_effect}
    found: dict[Any, Json] = {}
    for event in run.history.order_by("number"):
        if event.type == "ACTION_DENIED" and "callId" not in event.details:  # Format 1 made no Call of a Case's.
            found[event.number] = {"tool": event.activity, "verdict": "deny", "sent": False}
        elif (call := calls.get(event.details.get("callId"))) and call.id not in found:
            found[call.id] = {"tool": tool_of(call), "with": recorded.arguments_of(request_of(call))}
            found[call.id] |= {"verdict": verdict(call, reviewed=call.id in reviewed), "sent": bool(call.started_at)}
    return list(found.values())


def of(run: Run, request_of: Callable[[Call], Any] = lambda call: Payloads(call.run).open(call.request)) -> Json:
    runs = family(run)
    incidents = Incident.objects.filter(run__in=runs, resolved_at=None).order_by("id")
    done: Json = {"calls": [write for each in runs for write in _writes(each, request_of)], "status": run.status}
    done |= {"variables": Payloads(run).open(run.variables), "incidents": [each.type for each in incidents]}
    return done | readers.of(run).result(run)
