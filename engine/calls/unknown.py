"""Unknown is a state: a write that may have happened is never sent again on a guess."""

from collections.abc import Callable

from engine.calls import drift, entries, once, totals
from engine.calls.models import Call
from engine.protocol.wire import AgentWork, CallState, StepReport
from engine.runs import incidents, work
from engine.runs.models import UNFINISHED_JOB, Incident, Job, JobState
from engine.runs.unit import Unit

TOOL_OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN"
TOOL_OUTCOME_CONFLICT = "TOOL_OUTCOME_CONFLICT"
PERFORMED = "PERFORMED"
NO_KEY = "it has no idempotency key"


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


def was_resent(job: Job, call: Call) -> bool:
    return bool(call.started_at) and (call.lease != job.lease or len(call.senders) > 1)


def take_result(unit: Unit, job: Job, call: Call, report: StepReport) -> None:
    if report.state == CallState.FAILED and call.is_write and was_resent(job, call):
        ask_a_person(unit, job, call, "a second sending failed, which says nothing about the first")
    else:
        entries.finish(unit, job, call, report.state, report.result, report.error_type)


def settle(unit: Unit, job: Job, call: Call, outcome: str) -> None:
    call.answered_by = unit.tx.actor.name
    if outcome == PERFORMED:
        said = "The answer to this call was lost. A person checked: it was performed. Do not repeat it."
    else:
        said = "The answer to this call was lost. A person checked: it was not performed."
    state = CallState.COMPLETED if outcome == PERFORMED else CallState.FAILED
    entries.finish(unit, job, call, state, {"content": said, "isError": state == CallState.FAILED})


def stops_resending(unit: Unit, job: Job, call: Call, tool_changed: Callable[[], object]) -> bool:
    """Ask a person about an interrupted write, unless its key still makes a second sending safe."""
    if not (call.is_write and call.state == CallState.STARTED and call.started_at):
        return False
    if call.key_window is None:
        why = NO_KEY
    elif unit.now - call.started_at >= call.key_window:
        why = "its server may have forgotten the idempotency key by now"
    elif tool_changed():
        why = "the tool has changed since, so its arguments may mean something else now"
    else:
        return False
    ask_a_person(unit, job, call, why)
    return True


def stops_agents_resending(unit: Unit, job: Job, agent: AgentWork, call: Call) -> bool:
    binding = agent.binding(call.tool_ref)
    return binding is not None and stops_resending(unit, job, call, lambda: drift.changed_since_judged(job, binding))


def keep_late_result(unit: Unit, job: Job, call: Call, report: StepReport) -> None:
    """The worker's lease is gone, but it alone knows what the receiver said."""
    if call.late_result and unit.payloads.open(call.late_result) == report.result:
        return
    # A success settles it. A failure speaks for one sending, and another worker's may have gone through.
    decisive = report.state == CallState.COMPLETED or len(call.senders) == 1
    if decisive or not call.late_result:
        call.late_result = unit.payloads.seal(report.result)
    unit.record("TOOL_CALL_LATE_RESULT", call.activity, callId=str(call.id), toolRef=call.tool_ref, state=report.state)
    if decisive and not call.finished:
        entries.finish(unit, job, call, report.state, report.result, report.error_type)
        for incident in unit.find(Incident, call_id=call.id, type=TOOL_OUTCOME_UNKNOWN, resolved_at=None):
            work.resolve(unit, incident, "LATE_RESULT")
            incidents.go_on(unit, job)
    elif decisive and call.state != report.state:
        _open_conflict(unit, job, call)


def _open_conflict(unit: Unit, job: Job, call: Call) -> None:
    if unit.find(Incident, call_id=call.id, type=TOOL_OUTCOME_CONFLICT):
        return
    once.take(call)
    totals.count(call, True)  # By one account or the other, it happened.
    who = f"'{call.answered_by}'" if call.answered_by else "A worker"
    said, found = ("happened", "failed") if call.state == CallState.COMPLETED else ("did not happen", "succeeded")
    message = (
        f"{who} said that the call to {call.tool_ref} {said}, but its answer has now arrived: "
        f"it {found}. Put that system right, or cancel the instance, before you let it go on."
    )
    _open(unit, job, call, TOOL_OUTCOME_CONFLICT, message)


def disputed(unit: Unit, job: Job) -> bool:
    """Whether the agent was told the wrong outcome of a write, and no operator has seen that yet."""
    interrupted_before = job.lease > 1
    return interrupted_before and bool(unit.find(Incident, job_id=job.id, type=TOOL_OUTCOME_CONFLICT, resolved_at=None))


def holds(unit: Unit, job: Job) -> bool:
    """Stop a disputed Job, so that no call, result or route is built on the wrong outcome."""
    if job.state in UNFINISHED_JOB and disputed(unit, job):
        work.park(job, JobState.FAILED)
        return True
    return False
