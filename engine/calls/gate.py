"""The one gate: each tool call is allowed, refused or sent to a person, and checked again at dispatch."""

import hashlib
from datetime import timedelta
from decimal import Decimal
from typing import Any

from engine.calls import approvals, delegation, drift, entries, once
from engine.calls.models import Call
from engine.protocol.errors import Denied, InvalidRequest, StepRejected
from engine.protocol.wire import NOT_SENT, AgentWork, CallKind, CallState, Delegate, Policy, StepReport, ToolBinding
from engine.runs import work
from engine.runs.models import Job
from engine.runs.unit import Unit


def tool_step(unit: Unit, job: Job, agent: AgentWork, call: Call | None, report: StepReport) -> Call:
    binding = agent.callable(report.tool_ref or "")
    if binding is None or isinstance(binding, Delegate) != (report.kind == CallKind.DELEGATION):
        raise Denied(f"'{report.tool_ref}' is not among this node's tools.", reason="TOOL_NOT_BOUND")
    if isinstance(binding, Delegate) and not (call or report.state.finished):
        delegation.check(unit, binding, report)
    call = call or _append(unit, job, binding, report)
    if not report.state.finished:
        _decide(unit, job, binding, call, report.state)
    # A worker may own up at once to a call that it never sent, say for bad arguments.
    elif call.started_at or not call.has_effect or (report.state, report.error_type) == (CallState.FAILED, NOT_SENT):
        call.started_at = call.started_at or unit.now
        entries.finish(unit, job, call, report.state, report.result, report.error_type)
    elif binding.policy == Policy.APPROVAL_REQUIRED and call.state != CallState.APPROVED:
        raise _needs_approval(binding)
    else:
        raise StepRejected("A write is journaled as STARTED before it is sent.", reason="WRITE_AHEAD_REQUIRED")
    return call


def append(unit: Unit, job: Job, report: StepReport, *, key_window: timedelta | None, **fields: Any) -> Call:
    """With a `key_window`, the call has an idempotency key."""
    place = f"{job.id}:{job.attempt}:{report.sequence}"
    return entries.append(
        unit,
        job,
        report,
        arguments_digest=unit.payloads.digest(_by_value(entries.arguments_of(report.request))),
        idempotency_key="" if key_window is None else hashlib.sha256(place.encode()).hexdigest(),
        key_window=key_window,
        **fields,
    )


def puts_off(unit: Unit, job: Job, call: Call) -> bool:
    """Whether an unsent call must wait. If so, its Job will be looked at again."""
    if waits := not call.started_at and once.is_being_made(call):
        work.look_again(unit, job)
    return waits


def dispatch(unit: Unit, job: Job, call: Call) -> bool:
    """The last check on every effect. If the call does not start, it is either refused or put off."""
    if once.take(unit, call):
        entries.start(unit, job, call)
    elif not puts_off(unit, job, call):
        entries.not_sent(unit, job, call, "this may be done only once, and it has been done.", once.ALREADY_DONE)
    return call.state == CallState.STARTED


def _append(unit: Unit, job: Job, binding: ToolBinding | Delegate, report: StepReport) -> Call:
    return append(
        unit,
        job,
        report,
        tool_ref=binding.ref,
        policy=binding.policy.value,
        senders=[entries.sender(unit, job.worker_id)],
        key_window=timedelta(seconds=float(binding.idempotency_window_seconds))
        if binding.idempotency == "key"
        else None,
    )


def _ask(unit: Unit, job: Job, binding: ToolBinding | Delegate, call: Call) -> None:
    due_in = timedelta(hours=float(binding.approval_sla_hours)) if binding.approval_sla_hours else None
    approvals.ask(unit, job, call, [approvals.Review(binding.ref, binding.approvers, due_in)])


def _decide(unit: Unit, job: Job, binding: ToolBinding | Delegate, call: Call, wanted: CallState) -> None:
    gated = binding.policy == Policy.APPROVAL_REQUIRED
    if wanted == CallState.PROPOSED and not gated:
        raise InvalidRequest(f"'{binding.ref}' needs no approval. Journal it as STARTED.")
    if call.state == CallState.PROPOSED:  # New: a proposal that waits has no lease to come back with.
        drift.note_judged(job, binding)
        if earlier := _done_in_an_earlier_attempt(unit, job, call):
            call.reused = True
            entries.finish(unit, job, call, CallState.COMPLETED, unit.payloads.open(earlier.result))
        elif news := drift.news_for_the_model(job, binding):
            entries.not_sent(unit, job, call, news)
        elif gated and wanted == CallState.PROPOSED:
            _ask(unit, job, binding, call)
        elif gated:
            raise _needs_approval(binding)
        else:
            _dispatch(unit, job, binding, call)
    elif call.state == CallState.APPROVED and (approved_for := drift.changed_since_judged(job, binding)):
        call.changed_from = call.changed_from or approved_for
        drift.note_judged(job, binding)
        _ask(unit, job, binding, call)
    elif wanted == CallState.STARTED and (call.state, call.lease) != (CallState.STARTED, job.lease):
        _dispatch(unit, job, binding, call)


def _dispatch(unit: Unit, job: Job, binding: ToolBinding | Delegate, call: Call) -> None:
    if dispatch(unit, job, call) and isinstance(binding, Delegate):
        delegation.start(unit, job, binding, call)


def _needs_approval(binding: ToolBinding | Delegate) -> StepRejected:
    return StepRejected(f"'{binding.ref}' needs a person's approval. Propose it first.", reason="APPROVAL_REQUIRED")


def _done_in_an_earlier_attempt(unit: Unit, job: Job, call: Call) -> Call | None:
    """A new attempt is a new conversation, whose model may well ask for the same write again."""
    if not call.has_effect or job.attempt == 1:
        return None
    same = {"tool_ref": call.tool_ref, "arguments_digest": call.arguments_digest, "state": CallState.COMPLETED.value}
    return next((twin for twin in unit.find(Call, job_id=job.id, **same) if twin.attempt < job.attempt), None)


def _by_value(value: Any) -> Any:
    """20, 20.0 and 20.00 are one amount."""
    if isinstance(value, dict):
        return {name: _by_value(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_by_value(member) for member in value]
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return Decimal(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    return value
