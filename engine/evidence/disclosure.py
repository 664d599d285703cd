"""How much of a call's request and result is shown and kept, and for how long."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from engine import readers
from engine.access import audit
from engine.access.models import Principal, Project
from engine.access.permissions import May, authorize
from engine.protocol import redaction
from engine.protocol.errors import NotFound
from engine.protocol.wire import CallState
from engine.runs.models import Call, Run
from engine.runs.payloads import NONE, REDACTED, Payloads, Retention
from engine.runs.unit import Unit


def _terms(project: Project, run: Run, call: Call) -> Retention:
    return readers.of(run).retention(run, call, Retention(project.evidence, project.retention_days))


def shown(project: Project, run: Run, call: Call) -> dict[str, Any]:
    """A call's payloads as a person may see them. A live Run stores them whole, so the policy is applied here too."""
    mode, payloads = _terms(project, run, call)[0], Payloads(run)
    hidden = payloads.open(run.sensitive) or [] if mode == REDACTED else []
    sealed = {"request": call.request, "result": call.result, "late_result": call.late_result, "grounds": call.grounds}
    return {
        name: None if mode == NONE else redaction.redact(_without_image_data(payloads.open(each)), hidden)
        for name, each in sealed.items()
    }


def _without_image_data(payload: Any) -> Any:
    """Nobody can read base64, and nothing can redact what a picture shows. The result's text names each image."""
    match payload:
        case {"images": list(images)}:
            return payload | {"images": [_without(image, "data") for image in images]}
    return payload


def _without(value: Any, key: str) -> Any:
    return {name: member for name, member in value.items() if name != key} if isinstance(value, dict) else value


def read(actor: Principal, run: Run, call_id: UUID) -> tuple[Call, dict[str, Any]]:
    """One call with its payloads, for somebody who may read those. That they did is recorded."""
    authorize(actor, May.READ_PAYLOADS)
    call = Call.objects.filter(run=run, id=call_id).first()
    if call is None:
        raise NotFound(f"The Run {run.id} has no call {call_id}.")
    audit.record(actor, "PAYLOADS_READ", run.project_id, run.id, call=call.id)
    return call, shown(run.project, run, call)


def cut_down(unit: Unit, calls: list[Call]) -> datetime | None:
    """Apply the policy to an ended Run's calls. Returns when the next of them is to be dropped."""
    assert unit.run.ended_at is not None
    deadlines = []
    # One whose outcome is unknown stays whole, for the person who must look for it.
    for call in (call for call in calls if call.state != CallState.OUTCOME_UNKNOWN and call.kept != NONE):
        mode, days = _terms(unit.project, unit.run, call)
        ends_at = unit.run.ended_at + timedelta(days=days) if days else None
        if mode == NONE or (ends_at and ends_at <= unit.now):
            call.request, call.kept = unit.payloads.seal(None), NONE
            call.result = call.late_result = call.grounds = None
            continue
        deadlines.append(ends_at)
        if mode == REDACTED and unit.run.sensitive:
            call.kept, cut = REDACTED, shown(unit.project, unit.run, call)
            call.request, call.result = unit.payloads.seal(cut["request"]), unit.payloads.seal(cut["result"])
            call.late_result = unit.payloads.seal(cut["late_result"]) if call.late_result else None
            call.grounds = unit.payloads.seal(cut["grounds"]) if call.grounds else None
    return min(filter(None, deadlines), default=None)
