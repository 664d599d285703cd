"""An Action in the journal: a Job for a Connection that holds just one Call, which the engine has written itself."""

from functools import partial
from typing import Any

from pydantic import ValidationError

from engine.calls import approvals, entries, gate, hooks, tally, unknown
from engine.calls.models import Call
from engine.protocol.actions import ACTION_TOPIC, ActionResult
from engine.protocol.errors import HELD, InvalidRequest, Refused, StepRejected
from engine.protocol.exact import Json
from engine.protocol.wire import NOT_SENT, CallKind, CallState, Step, StepReport
from engine.runs import work
from engine.runs.models import Job, JobState
from engine.runs.unit import Unit

ATTEMPTS, BACKOFF_MS = 3, 1000


def is_action(job: Job) -> bool:
    return job.topic.startswith(ACTION_TOPIC)


def call_of(unit: Unit, job: Job) -> Call:
    call = tally.last_call(unit, job)
    assert call is not None
    return call


def open_job(
    unit: Unit, key: str, action: str, topic: str, request: Json, reviews: list[approvals.Review], **terms: Any
) -> Job:
    job = work.open_job(unit, key, action, topic, ATTEMPTS, BACKOFF_MS, tally={})
    place = StepReport(attempt=1, sequence=1, kind=CallKind.TOOL, state=CallState.PROPOSED, request=request)
    call = gate.append(unit, job, place, **terms)
    if reviews:
        approvals.ask(unit, job, call, reviews)
    return job


def admit(unit: Unit, job: Job) -> bool:
    call = call_of(unit, job)
    if call.finished:  # The driver will take its result as this command ends.
        work.park(job, JobState.AWAITING_BOARD)
        return False
    return not (gate.puts_off(unit, job, call) or unknown.holds(unit, job)) and hooks.dispatch.ready(unit, job, call)


def check_report(report: StepReport) -> None:
    if (report.attempt, report.sequence, report.kind) != (1, 1, CallKind.TOOL) or report.state == CallState.PROPOSED:
        raise InvalidRequest("An Action has one step: TOOL_CALL 1 of attempt 1, STARTED and then ended.")
    try:
        if report.state.finished:
            ActionResult.model_validate(report.result)
    except ValidationError:
        raise InvalidRequest("An Action's result is an object of result, truncated and error.") from None


def step(unit: Unit, job: Job, call: Call, report: StepReport) -> Step | Refused:
    """In the answer to STARTED, `reused` says that the call may have been sent before."""
    resent = unknown.was_resent(job, call)
    if report.state.finished:
        if not call.started_at and (report.state, report.error_type) != (CallState.FAILED, NOT_SENT):
            raise StepRejected("An Action is journaled as STARTED before it is sent.", reason="WRITE_AHEAD_REQUIRED")
        unknown.take_result(unit, job, call, report)
    elif not call.started_at and (objection := hooks.dispatch.objection(unit, job, call)):
        entries.not_sent(unit, job, call, objection)
    elif not gate.dispatch(unit, job, call, partial(hooks.dispatch.bounds, unit, call)) and not call.finished:
        return StepRejected("This call is held back for now.", reason=HELD)
    return entries.as_step(unit.payloads, call, with_payloads=False).model_copy(update={"reused": resent})
