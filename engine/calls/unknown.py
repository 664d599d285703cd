"""Unknown is a state: a write that may have happened is never sent again on a guess."""

from engine.calls import entries
from engine.calls.models import Call
from engine.protocol.wire import CallKind, CallState, StepReport
from engine.runs import incidents, work
from engine.runs.models import UNFINISHED_JOB, Incident, Job, JobState
from engine.runs.unit import Unit

TOOL_OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN"
TOOL_OUTCOME_CONFLICT = "TOOL_OUTCOME_CONFLICT"
PERFORMED = "PERFORMED"


def _open(unit: Unit, job: Job, call: Call, incident_type: str, message: str) -> None:
    work.open_incident(
        unit,
        job.key,
        job.activity,
        incident_type,
        message,
        code=call.tool_ref,
        job_id=job.id,
        call_id=call.id,
        outlives_work=True,
    )


def ask_a_person(unit: Unit, job: Job, call: Call, why: str) -> None:
    call.state = CallState.OUTCOME_UNKNOWN.value
    entries.record(unit, call)
    if job.state in UNFINISHED_JOB:
        work.park(job, JobState.FAILED)
    message = f"A call to {call.tool_ref} got no answer, and {why}. Look in that system, and say whether it happened."
    _open(unit, job, call, TOOL_OUTCOME_UNKNOWN, message)


def settle(unit: Unit, job: Job, call: Call, outcome: str) -> None:
    call.answered_by = unit.tx.actor.name
    if outcome == PERFORMED:
        said = "The answer to this call was lost. A person checked: it was performed. Do not repeat it."
    else:
        said = "The answer to this call was lost. A person checked: it was not performed."
    state = CallState.COMPLETED if outcome == PERFORMED else CallState.FAILED
    entries.finish(unit, job, call, state, {"content": said, "isError": state == CallState.FAILED})


def keep_late_result(unit: Unit, job: Job, call: Call, report: StepReport) -> None:
    """The worker's lease is gone, but it alone knows what the receiver said."""
    if call.late_result:
        return
    call.late_result = unit.payloads.seal(report.result)
    unit.record("TOOL_CALL_LATE_RESULT", call.activity, callId=str(call.id), toolRef=call.tool_ref, state=report.state)
    if not call.finished:
        entries.finish(unit, job, call, report.state, report.result, report.error_type)
        for incident in unit.find(Incident, call_id=call.id, type=TOOL_OUTCOME_UNKNOWN, resolved_at=None):
            work.resolve(unit, incident, "LATE_RESULT")
            incidents.go_on(unit, job)
    elif call.answered_by and call.state != report.state:
        said, found = ("did not happen", "succeeded") if report.state == CallState.COMPLETED else ("happened", "failed")
        message = (
            f"'{call.answered_by}' said that the call to {call.tool_ref} {said}, but its answer has now arrived: "
            f"it {found}. Put that system right, or cancel the instance, before you let it go on."
        )
        _open(unit, job, call, TOOL_OUTCOME_CONFLICT, message)


def holds(unit: Unit, job: Job, report: StepReport) -> bool:
    """An agent that was told the wrong outcome calls no tool until an operator has seen that."""
    interrupted_before = job.lease > 1 and report.kind == CallKind.TOOL
    if interrupted_before and unit.find(Incident, job_id=job.id, type=TOOL_OUTCOME_CONFLICT, resolved_at=None):
        work.park(job, JobState.FAILED)
        return True
    return False
