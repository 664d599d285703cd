"""Unknown is a state: a write that may have happened is never sent again on a guess."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from engine.protocol.errors import Refused
from engine.protocol.wire import CallState, StepReport
from engine.runs import work
from engine.runs.journal import entries, once, states, totals
from engine.runs.models import UNFINISHED_JOB, Call, Incident, Job, JobState
from engine.runs.unit import Unit

TOOL_OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN"
TOOL_OUTCOME_CONFLICT = "TOOL_OUTCOME_CONFLICT"
PERFORMED = "PERFORMED"
NO_KEY = "it has no idempotency key"


def _open(unit: Unit, job: Job, call: Call, incident_type: str, message: str, **fields: Any) -> None:
    about = {"code": call.tool_ref, "job_id": job.id, "call_id": call.id}
    work.open_incident(unit, job.key, job.activity, incident_type, message, **about, **fields)


def ask_a_person(unit: Unit, job: Job, call: Call, why: str) -> None:
    states.move(call, CallState.OUTCOME_UNKNOWN)
    entries.record(unit, call)
    if job.state in UNFINISHED_JOB:
        work.park(job, JobState.FAILED)
    message = f"A call to {call.tool_ref} got no answer, and {why}. Look in that system, and say whether it happened."
    _open(unit, job, call, TOOL_OUTCOME_UNKNOWN, message, outlives_work=True)


def ask_about_earlier_call(unit: Unit, job: Job, call: Call, earlier_id: UUID) -> None:
    """`call` wants a `once_per` key whose holder got an error. Until now, nobody needed to know what that one did."""
    earlier_run = Call.objects.values_list("run", flat=True).get(id=earlier_id)
    where = "in this run" if earlier_run == unit.run.id else f"in the run {earlier_run}"
    message = (
        f"An earlier call to {call.tool_ref} {where} ended in an error, and may have taken effect first. This call "
        "has the same once_per key. Look in that system, and say whether the earlier call happened. "
        "This one is sent only if it did not."
    )
    work.park(job, JobState.FAILED)
    earlier = {"earlierCall": str(earlier_id), "earlierRun": str(earlier_run)}
    _open(unit, job, call, TOOL_OUTCOME_UNKNOWN, message, details=earlier)


def record_outcome(unit: Unit, job: Job, incident: Incident, outcome: str) -> None:
    """Take a person's answer to a TOOL_OUTCOME_UNKNOWN."""
    if earlier_id := incident.details.get("earlierCall"):
        _record_earlier_outcome(unit, Call.objects.get(id=earlier_id), outcome == PERFORMED)
        return
    call = unit.get(Call, incident.call_id)
    call.answered_by = unit.tx.actor.name
    if outcome == PERFORMED:
        said = "The answer to this call was lost. A person checked: it was performed. Do not repeat it."
    else:
        said = "The answer to this call was lost. A person checked: it was not performed."
    state = CallState.COMPLETED if outcome == PERFORMED else CallState.FAILED
    entries.finish(unit, job, call, state, {"content": said, "isError": state == CallState.FAILED})


def _record_earlier_outcome(unit: Unit, earlier: Call, happened: bool) -> None:
    """The call may belong to another Run, which is not locked. So only its keys and its shares are changed."""
    if once.end_doubt(earlier, happened):
        if not happened and earlier.counted:
            totals.add(unit, {key: -Decimal(amount) for key, amount in earlier.shares.items()})
    elif once.is_taken_by(earlier) != happened:
        said, risk = ("did not happen", "it may have been made twice") if happened else ("happened", "it is still owed")
        raise Refused(
            f"Somebody has already answered that the earlier call {said}, and that answer stands. If you are sure of "
            f"yours, {risk}: put that right in the other system. Then give the same answer as they did, to go on."
        )


def was_resent(job: Job, call: Call) -> bool:
    return bool(call.started_at) and (call.lease != job.lease or len(call.senders) > 1)


def why_not_resend(unit: Unit, call: Call, tool_changed: bool) -> str | None:
    """An interrupted write is sent again only while its idempotency key makes that safe."""
    if not (call.is_write and call.state == CallState.STARTED and call.started_at):
        return None
    if call.key_window is None:
        return NO_KEY
    if unit.now - call.started_at >= call.key_window:
        return "its server may have forgotten the idempotency key by now"
    return "the tool has changed since, so its arguments may mean something else now" if tool_changed else None


def keep_late_result(unit: Unit, job: Job, call: Call, report: StepReport) -> None:
    """The worker's lease is gone, but it alone knows what the receiver said."""
    if call.late_result and unit.payloads.open(call.late_result) == report.result:
        return
    # A success is final. A failure is final only if there was one sender, since another's try may have succeeded.
    decisive = report.state == CallState.COMPLETED or len(call.senders) == 1
    if decisive or not call.late_result:
        call.late_result = unit.payloads.seal(report.result)
    unit.record("TOOL_CALL_LATE_RESULT", call.activity, callId=str(call.id), toolRef=call.tool_ref, state=report.state)
    if decisive and not call.finished:
        entries.finish(unit, job, call, report.state, report.result, report.error_type)
        for incident in unit.find(Incident, call_id=call.id, type=TOOL_OUTCOME_UNKNOWN, resolved_at=None):
            work.resolve(unit, incident, "LATE_RESULT")
            work.resume_if_clear(unit, job)
    elif decisive and call.state != report.state:
        _open_conflict(unit, job, call)


def _open_conflict(unit: Unit, job: Job, call: Call) -> None:
    if unit.find(Incident, call_id=call.id, type=TOOL_OUTCOME_CONFLICT):
        return
    once.take(call)
    totals.count(unit, call, True)  # Either the person or the receiver says that it happened, so it counts.
    who = f"'{call.answered_by}'" if call.answered_by else "A worker"
    said, found = ("happened", "failed") if call.state == CallState.COMPLETED else ("did not happen", "succeeded")
    message = (
        f"{who} said that the call to {call.tool_ref} {said}, but its answer has now arrived: "
        f"it {found}. Put that system right, or cancel the instance, before you let it go on."
    )
    _open(unit, job, call, TOOL_OUTCOME_CONFLICT, message, outlives_work=True)


def is_disputed(unit: Unit, job: Job) -> bool:
    """Whether the agent was told the wrong outcome of a write, and no operator has seen that yet.

    Such a Job is stopped, so that no call, result or route is built on the wrong outcome.
    """
    interrupted_before = job.lease > 1
    return interrupted_before and bool(unit.find(Incident, job_id=job.id, type=TOOL_OUTCOME_CONFLICT, resolved_at=None))
