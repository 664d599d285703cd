"""Calls that repeat one another: the same tool, with the same arguments."""

from typing import Any

from engine.db import sealing
from engine.protocol import edits, exact, recorded
from engine.protocol.wire import CallState
from engine.runs.models import Call, Job
from engine.runs.unit import Unit

MAX_SHOWN = 10


def note_arguments(unit: Unit, call: Call, arguments: Any) -> None:
    arguments = exact.by_value(arguments, keep_nulls=True)
    call.arguments_digest = unit.payloads.digest(arguments)
    if call.has_effect:
        call.duplicate_key = sealing.keyed_digest("call", call.project_id, call.tool_ref, exact.digest(arguments))


def earlier_in_project(call: Call) -> list[Call]:
    """Newest first."""
    same = Call.objects.filter(duplicate_key=call.duplicate_key, created_at__lte=call.created_at)
    same = same.exclude(duplicate_key="").exclude(id=call.id)
    return list(same.defer("request", "result").order_by("-created_at")[:MAX_SHOWN])


def made_in_an_earlier_attempt(unit: Unit, job: Job, call: Call) -> Call | None:
    """A new attempt is a new conversation, whose model may well ask for the same write again.

    Each earlier write answers one call of this attempt. A model that asks three times for what was made once
    wants two more.
    """
    if not call.has_effect or job.attempt == 1:
        return None
    wanted = _meanings(unit, call)
    completed = unit.find(Call, job_id=job.id, tool_ref=call.tool_ref, state=CallState.COMPLETED.value)
    same = sorted((each for each in completed if _meanings(unit, each) & wanted), key=lambda each: each.number)
    made = [each for each in same if each.attempt < job.attempt and not each.reused]
    used = sum(each.attempt == job.attempt and each.reused for each in same)
    return made[used] if used < len(made) else None


def _meanings(unit: Unit, call: Call) -> set[str]:
    """Of its arguments, and of those that the model gave if an approver changed them."""
    request = unit.payloads.open(call.request)
    return set(
        map(exact.meaning, [recorded.arguments_of(request), *(each["before"] for each in edits.of(request)[:1])])
    )
