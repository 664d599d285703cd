"""Writing one Call, and showing it as a v1 step."""

from typing import Any

from engine.protocol import exact
from engine.protocol.wire import NOT_SENT, CallKind, CallState, Policy, Step, StepReport
from engine.runs.journal import once, progress, states, totals
from engine.runs.models import Call, Job
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit


def append(unit: Unit, job: Job, report: StepReport, **fields: Any) -> Call:
    unit.run.calls += 1
    call = unit.add(
        Call,
        job.key,
        job.activity,
        number=unit.run.calls,
        job_id=job.id,
        attempt=job.attempt,
        sequence=report.sequence,
        kind=report.kind.value,
        state=CallState.PROPOSED.value,
        request=unit.payloads.seal(report.request),
        request_digest=unit.payloads.digest(report.request),
        **fields,
    )
    so_far = progress.of(job)
    # A token is at least one byte long, so a count of bytes is an upper bound on the next prompt's tokens.
    context = so_far.context + (len(call.request) if call.kind == CallKind.MODEL else 0)
    progress.update(job, calls=so_far.calls + 1, sequence=call.sequence, last_call=str(call.id), context=context)
    return call


def rewrite(unit: Unit, call: Call, request: Any) -> None:
    assert call.started_at is None  # What has been sent is a fact.
    call.request, call.request_digest = unit.payloads.seal(request), unit.payloads.digest(request)


def sender(unit: Unit, worker_id: str) -> str:
    return f"{unit.tx.actor.id} {worker_id}"


def start(unit: Unit, job: Job, call: Call) -> None:
    if not call.started_at:
        call.started_at, call.senders = unit.now, [sender(unit, job.worker_id)]
    states.move(call, CallState.STARTED)
    call.lease = job.lease
    if call.has_effect:
        record(unit, call)


def finish(unit: Unit, job: Job, call: Call, state: CallState, result: Any, error_type: str | None = None) -> None:
    states.move(call, state)
    call.error_type, call.finished_at = error_type or "", unit.now
    call.result, call.result_digest = unit.payloads.seal(result), unit.payloads.digest(result)
    if state != CallState.COMPLETED:
        if may_have_acted(call):
            once.put_in_doubt(call)  # It keeps its shares of limits too.
        else:
            once.give_back(call)
            totals.count(unit, call, False)
    job.lost_leases = 0
    if call.kind != CallKind.MODEL:
        progress.update(job, context=progress.of(job).context + _tokens_in(result, len(call.result)))
    record(unit, call)


def may_have_acted(call: Call) -> bool:
    """A tool can pay and then raise an exception, and its error looks like any other."""
    reached_the_tool = call.is_write and call.started_at is not None and call.error_type != NOT_SENT
    return reached_the_tool and not call.errors_are_harmless and not call.answered_by


def _tokens_in(result: Any, size: int) -> int:
    match result:
        case {"images": list(images)}:
            return size - len(exact.dumps(images)) + len(images) * progress.IMAGE_TOKENS
    return size


def not_sent(unit: Unit, job: Job, call: Call, why: str, error_type: str = NOT_SENT) -> None:
    finish(unit, job, call, CallState.FAILED, {"content": f"Not sent: {why}", "isError": True}, error_type)


def record(unit: Unit, call: Call) -> None:
    details = {"callId": str(call.id), "attempt": call.attempt, "sequence": call.sequence}
    known = {
        "toolRef": call.tool_ref,
        "model": call.model,
        "errorType": call.error_type,
        "reused": call.reused,
        "requestDigest": call.request_digest,
        "resultDigest": call.result_digest,
    }
    unit.record(
        f"{call.kind}_{call.state}", call.activity, **details, **{name: value for name, value in known.items() if value}
    )


def as_step(payloads: Payloads, call: Call, *, with_payloads: bool) -> Step:
    request, result = payloads.open(call.request), payloads.open(call.result)
    return Step(
        attempt=call.attempt,
        sequence=call.sequence,
        kind=CallKind(call.kind),
        state=CallState(call.state),
        tool_ref=call.tool_ref or None,
        policy=Policy(call.policy) if call.policy else None,
        idempotency_key=call.idempotency_key or None,
        # v1 promises plain hashes. They are worked out here and never stored, so erasure leaves none.
        request_digest=call.request_digest if call.kept else exact.digest(request),
        result_digest=(call.result_digest or None) if call.kept or not call.result else exact.digest(result),
        request=request if with_payloads else None,
        result=result if with_payloads else None,
        error_type=call.error_type or None,
        model=call.model or None,
        prompt_tokens=call.prompt_tokens,
        completion_tokens=call.completion_tokens,
        reused=call.reused,
    )
