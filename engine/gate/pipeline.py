"""The gate. Every effect of every Run goes through these functions, in this order.

    propose        the call is written in the journal
    screen         pin, judge, approve: it is refused, put to people, or may go on
    dispatch       stops, once_per and limits: it is refused, held, or STARTED, which lets a worker send it
    record_result  the worker says what happened

`dispatch` begins by screening again, so a call is always sent under the controls that are in force then.
"""

import hashlib
from datetime import timedelta
from typing import Any

from engine.board.values import clipped
from engine.gate import approvals, controls, counting, duplicates, pins
from engine.gate.controls import Judgement, Refusal
from engine.protocol import edits, recorded
from engine.protocol.wire import CallState, StepReport
from engine.runs import stops, work
from engine.runs.journal import answers, entries, once, outcomes
from engine.runs.models import Call, Job
from engine.runs.unit import Unit

MAX_TOLD = 4000  # Characters of a refusal that the model reads.
BEHIND_ANOTHER_CALL = stops.Hold(
    "Another call with the same once_per key is under way. This one waits for its outcome."
)


def propose(unit: Unit, job: Job, report: StepReport, *, key_window: timedelta | None, **fields: Any) -> Call:
    """With a `key_window`, the call has an idempotency key."""
    place = f"{job.id}:{job.attempt}:{report.sequence}"
    key = "" if key_window is None else hashlib.sha256(place.encode()).hexdigest()
    call = entries.append(unit, job, report, idempotency_key=key, key_window=key_window, **fields)
    duplicates.note_arguments(unit, call, recorded.arguments_of(report.request))
    return call


def screen(unit: Unit, job: Job, call: Call) -> Judgement | None:
    """For a call that has never been sent. None means that it has ended, or that it waits for people."""
    driver = controls.of(unit.run)
    tool = driver.tool(unit.run, call)

    if call.state == CallState.PROPOSED:
        pins.note_judged(job, tool)
        if earlier := duplicates.made_in_an_earlier_attempt(unit, job, call):
            call.reused = True
            result = edits.with_notice(unit.payloads.open(earlier.request), unit.payloads.open(earlier.result))
            entries.finish(unit, job, call, CallState.COMPLETED, result)
            return None
        if notice := pins.definition_change_notice(job, tool):
            pins.note_model_told(job, tool)
            refuse(unit, job, call, Refusal(notice))
            return None
    elif approved_for := pins.changed_since_judged(job, tool):
        call.changed_from = call.changed_from or approved_for
        pins.note_judged(job, tool)
        approvals.ask_again(unit, job, call)
        return None

    judgement = driver.judge(unit, job, call)
    _keep_verdict(unit, call, judgement)
    if judgement.refusal:
        refuse(unit, job, call, judgement.refusal)
        return None
    call.once_keys, call.errors_are_harmless = counting.once_keys(unit, judgement), judgement.errors_are_harmless

    if not approvals.are_given(unit, call, judgement.approvals):
        approvals.ask(unit, job, call, approvals.explained(judgement, counting.limit_in_the_way(unit, judgement)))
        return None
    return judgement


def _keep_verdict(unit: Unit, call: Call, judgement: Judgement) -> None:
    """`after` is how much of the history had happened, which says what the clauses could remember."""
    verdict = {"at": unit.now.isoformat(), "after": unit.run.events, "versions": judgement.versions}
    call.verdict = verdict | ({"objections": judgement.objections} if judgement.objections else {})
    call.grounds = unit.payloads.seal(judgement.grounds) if judgement.grounds else None


def dispatch(unit: Unit, job: Job, call: Call) -> None:
    """A worker asks for the right to send. It has that right only if this leaves the call STARTED."""
    if call.started_at:
        _dispatch_again(unit, job, call)
        return
    judgement = screen(unit, job, call)
    if judgement is None:
        return

    once.lock(call)
    holder = once.holder(call)
    if reason := hold_reason(unit, call, holder):
        hold(unit, job, call, reason)
    elif call.expires_at and call.expires_at <= unit.now:
        answers.refuse_as_expired(unit, job, call)
    elif holder and holder.use == once.Use.IN_DOUBT:
        outcomes.ask_about_earlier_call(unit, job, call, holder.call_id)
    elif holder:
        refuse(unit, job, call, counting.already_done(holder))
    elif refusal := counting.take_shares(unit, call, judgement):
        refuse(unit, job, call, refusal)
    else:
        once.take(call)
        entries.start(unit, job, call)


def _dispatch_again(unit: Unit, job: Job, call: Call) -> None:
    """An interrupted call may have taken effect, so it keeps the keys and shares that it took the first time."""
    if reason := hold_reason(unit, call, None):
        hold(unit, job, call, reason)
    else:
        entries.start(unit, job, call)


def why_not_resend(unit: Unit, job: Job, call: Call) -> str | None:
    if not (call.is_write and call.state == CallState.STARTED):
        return None
    has_changed = pins.changed_since_judged(job, controls.of(unit.run).tool(unit.run, call))
    return outcomes.why_not_resend(unit, call, tool_changed=bool(has_changed))


def record_result(unit: Unit, job: Job, call: Call, report: StepReport) -> None:
    if report.state == CallState.FAILED and call.is_write and outcomes.was_resent(job, call):
        outcomes.ask_a_person(unit, job, call, "a second sending failed, which says nothing about the first")
    else:
        entries.finish(unit, job, call, report.state, report.result, report.error_type)


def refuse(unit: Unit, job: Job, call: Call, refusal: Refusal) -> None:
    if refusal.clauses:
        unit.record("ACTION_DENIED", call.activity, callId=str(call.id), clauses=refusal.clauses)
    entries.not_sent(unit, job, call, clipped(refusal.why, MAX_TOLD), refusal.error_type)


def hold_reason(unit: Unit, call: Call | None, holder: once.Holder | None) -> stops.Hold | None:
    if stop := stops.hold_on(unit.run, call.tool_ref if call else ""):
        return stop
    return BEHIND_ANOTHER_CALL if holder and holder.use == once.Use.UNDER_WAY else None


def hold(unit: Unit, job: Job, call: Call | None, reason: stops.Hold) -> None:
    """An approval from before a switch was thrown did not know of it, so it is asked for again."""
    is_approved = call is not None and call.state == CallState.APPROVED
    if call and is_approved and reason.stopped_at and approvals.given_at(unit, call) < reason.stopped_at:
        approvals.ask_again(unit, job, call)
    else:
        work.hold(unit, job, reason.sentence)
