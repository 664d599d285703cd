"""The step command, by which a worker writes in its Job's journal. Nothing leaves a worker before it is recorded here.

This file checks that a report is in order and comes from the holder of the lease. What may be sent is decided in
pipeline.py for tools, and in budgets.py for models.
"""

from pydantic import ValidationError

from engine.access.models import Principal
from engine.gate import budgets, controls, delegation, pins, pipeline, tool_servers
from engine.protocol import exact
from engine.protocol.actions import ActionResult
from engine.protocol.errors import (
    HELD,
    SUSPENDED,
    Denied,
    InvalidRequest,
    LeaseExpired,
    Refused,
    StepRejected,
    WorkRetired,
)
from engine.protocol.relays import MAX_RESULT_BYTES
from engine.protocol.wire import (
    MAX_PAYLOAD_BYTES,
    NOT_SENT,
    RELAY_TOPIC,
    AgentWork,
    CallKind,
    CallState,
    Delegate,
    Lease,
    Policy,
    Step,
    StepReport,
    ToolBinding,
)
from engine.runs import hooks, leases, work
from engine.runs.journal import entries, outcomes, progress
from engine.runs.models import LIVE_JOB, Call, Job, JobState, Status
from engine.runs.unit import Unit, on_leased_job

MIN_CALLS, CALLS_PER_TURN = 256, 8  # The limit on a Job's calls grows with its turns.

_ENDINGS = (CallState.COMPLETED, CallState.FAILED)
_MADE_BY_THE_ENGINE = (CallKind.DELEGATION, CallKind.BOARD)


def record_step(actor: Principal, lease: Lease, report: StepReport) -> Step:
    _check_form(report)
    if ending := report.after:
        _check_form(ending)
        if ending.after or ending.state not in _ENDINGS:
            raise InvalidRequest("'after' is the ending of one step: COMPLETED or FAILED, with no 'after' of its own.")
    try:
        answer = on_leased_job(actor, lease.job_id, lambda unit, job: _answer_both(unit, job, lease, report))
    except Refused:
        if ending is None:
            raise
        # The refusal has rolled both back, and the ending is finished work.
        record_step(actor, lease, ending)
        return record_step(actor, lease, report.model_copy(update={"after": None}))
    if isinstance(answer, Refused):
        raise answer  # Returned rather than raised above, because what led to it must be committed.
    return answer


def _check_form(report: StepReport) -> None:
    if report.state not in (CallState.PROPOSED, CallState.STARTED, *_ENDINGS):
        raise InvalidRequest(f"Only the engine sets the state {report.state}.")
    if (report.kind == CallKind.MODEL) == bool(report.tool_ref):
        raise InvalidRequest("A MODEL_CALL cannot have a toolRef, and every other step needs one.")
    if report.kind == CallKind.MODEL and report.state == CallState.PROPOSED:
        raise InvalidRequest("A MODEL_CALL is never PROPOSED.")
    if report.result is not None and report.state not in _ENDINGS:
        raise InvalidRequest(f"A {report.state} step cannot have a result yet.")


def _check_size(job: Job, report: StepReport) -> None:
    # A relay's result goes to an outside agent whole, and has its wrapping too.
    most = MAX_RESULT_BYTES + MAX_PAYLOAD_BYTES if job.topic == RELAY_TOPIC else MAX_PAYLOAD_BYTES
    if max(len(exact.dumps(report.request)), len(exact.dumps(report.result))) > most:
        raise InvalidRequest(f"A step's request and result are each limited to {most >> 20} MiB.")


def _check_action_form(report: StepReport) -> None:
    if (report.attempt, report.sequence, report.kind) != (1, 1, CallKind.TOOL) or report.state == CallState.PROPOSED:
        raise InvalidRequest("An Action has one step: TOOL_CALL 1 of attempt 1, STARTED and then ended.")
    try:
        if report.state.finished:
            ActionResult.model_validate(report.result)
    except ValidationError:
        raise InvalidRequest("An Action's result is an object of result, truncated and error.") from None


def _answer_both(unit: Unit, job: Job, lease: Lease, report: StepReport) -> Step | Refused:
    if report.after:
        ended = _answer(unit, job, lease, report.after)
        if isinstance(ended, Refused):
            return ended
        if ended.state != report.after.state or ended.request is not None:
            return _must_wait()  # The journal does not say what the worker has gone on from, so it must read it again.
        unit.settle()
    return _answer(unit, job, lease, report)


def _answer(unit: Unit, job: Job, lease: Lease, report: StepReport) -> Step | Refused:
    if job.kind == Job.Kind.HANDLER:
        raise InvalidRequest(f"Job {job.id} is not agent work, and has no journal.")
    _check_size(job, report)
    last = progress.last_call(unit, job)
    if last and job.kind == Job.Kind.ACTION:
        _check_action_form(report)
        # The engine wrote the request, so the worker does not repeat it.
        report = report.model_copy(update={"request": unit.payloads.open(last.request)})
    call = _call_at(unit, job, last, report)
    mine = (
        call is not None and _is_same_call(unit, call, report) and entries.sender(unit, lease.worker_id) in call.senders
    )
    if call and mine and _is_repeat(unit, call, report):
        return _told(unit, job, call, call.reused)
    try:
        _require_lease(unit, job, lease)
    except Refused as refusal:
        if call and mine and call.is_write and call.started_at and report.state in _ENDINGS:
            outcomes.keep_late_result(unit, job, call, report)
        return refusal
    if report.attempt != job.attempt:
        raise StepRejected(f"This job is on attempt {job.attempt}, not {report.attempt}.", reason="STALE_ATTEMPT")
    if call is None:
        _check_place(unit, job, last, report)
    elif not _is_same_call(unit, call, report):
        raise StepRejected(f"Step {call.sequence} is recorded with another request.", reason="DIVERGENT_STEP")
    elif call.finished:
        if mine and call.answered_by and report.state in _ENDINGS:  # From an earlier lease of the same workerId.
            outcomes.keep_late_result(unit, job, call, report)
        return _finished_already(unit, job, call, report)
    return _advance(unit, job, call, report)


def _call_at(unit: Unit, job: Job, last: Call | None, report: StepReport) -> Call | None:
    if report.attempt == job.attempt and report.sequence >= progress.of(job).sequence:
        return last if last and last.sequence == report.sequence else None
    return next(iter(unit.find(Call, job_id=job.id, attempt=report.attempt, sequence=report.sequence)), None)


def _is_same_call(unit: Unit, call: Call, report: StepReport) -> bool:
    reported = (report.kind, report.tool_ref or "", unit.payloads.digest(report.request))
    return (call.kind, call.tool_ref, call.request_digest) == reported


def _is_repeat(unit: Unit, call: Call, report: StepReport) -> bool:
    """A resent STARTED does not count: it asks anew for the right to send, which needs a lease."""
    if call.state != report.state or (report.state == CallState.STARTED and call.kind not in _MADE_BY_THE_ENGINE):
        return False
    return not call.finished or call.result_digest == unit.payloads.digest(report.result)


def _require_lease(unit: Unit, job: Job, lease: Lease) -> None:
    if job.state not in LIVE_JOB:
        raise WorkRetired(f"Job {job.id} is {job.state}, and takes no more steps.")
    if not leases.is_live(unit, job):
        raise LeaseExpired(f"Job {job.id} has no live lease. Fetch again.")
    leases.require_lease(unit, job, lease)


def _check_place(unit: Unit, job: Job, last: Call | None, report: StepReport) -> None:
    so_far = progress.of(job)
    if report.sequence != so_far.sequence + 1:
        raise StepRejected(f"The next step is {so_far.sequence + 1}, not {report.sequence}.", reason="SEQUENCE")
    if last and not last.finished:
        raise StepRejected(f"Step {last.sequence} is still {last.state}. Finish it first.", reason="OPEN_STEP")
    turns = hooks.driver(unit.run).agent_work(unit.run, job.activity).limits.max_turns or 0
    if so_far.calls >= (most := max(MIN_CALLS, CALLS_PER_TURN * turns)):
        raise StepRejected(f"This job has made its {most} calls.", reason="STEP_LIMIT")


def _told(unit: Unit, job: Job, call: Call, with_payloads: bool) -> Step:
    return entries.as_step(unit.payloads, call, with_payloads=with_payloads and job.kind == Job.Kind.AGENT)


def _finished_already(unit: Unit, job: Job, call: Call, report: StepReport) -> Step:
    if _is_repeat(unit, call, report):
        return _told(unit, job, call, call.reused)
    # The engine, or an earlier holder's late result, finished it without this worker knowing.
    if call.reused or call.late_result or not call.started_at or call.kind == CallKind.BOARD:
        return _told(unit, job, call, True)
    reason = "DIVERGENT_STEP" if report.state in _ENDINGS else "STEP_FINISHED"
    raise StepRejected(f"Step {call.sequence} is already {call.state}.", reason=reason)


def _advance(unit: Unit, job: Job, call: Call | None, report: StepReport) -> Step | Refused:
    ending = report.state in _ENDINGS
    if not ending and unit.run.status == Status.SUSPENDED:
        raise Refused(f"Instance {unit.run.id} is suspended, so nothing new may start.", reason=SUSPENDED)
    if not ending:
        _stop_if_unsafe(unit, job, call, report)
        if job.state == JobState.FAILED:
            return StepRejected("This call is held until an operator answers its incident.", reason=HELD)
    if call and job.kind == Job.Kind.ACTION:
        return _action_step(unit, job, call, report)
    agent = hooks.driver(unit.run).agent_work(unit.run, job.activity)
    if report.kind == CallKind.MODEL:
        call = _model_step(unit, job, agent, call, report)
    elif report.kind == CallKind.BOARD:
        call = _board_step(unit, job, agent, report)
    else:
        call = _tool_step(unit, job, agent, call, report)
    waits = (
        report.state == CallState.STARTED and job.state != JobState.LOCKED and report.kind not in _MADE_BY_THE_ENGINE
    )
    if waits or call.state == CallState.OUTCOME_UNKNOWN:
        return _must_wait()
    step = entries.as_step(unit.payloads, call, with_payloads=call.reused or (call.finished and not ending))
    step.max_tokens = progress.of(job).max_tokens if report.ask_max_tokens else None
    return step


def _must_wait() -> StepRejected:
    """A refusal, since a worker may take any other answer for the right to send."""
    return StepRejected("This call waits for a person, a stop switch or a limit. Fetch again later.", reason=HELD)


def _stop_if_unsafe(unit: Unit, job: Job, call: Call | None, report: StepReport) -> None:
    """Stop the Job with an incident, if a tool has changed or the outcome of a write is in question."""
    digests = {}
    # Sorted, because two Runs may pin the same tools at once and would otherwise deadlock.
    for ref, definition in sorted((report.tool_definitions or {}).items()):
        found = pins.observe(job.project_id, _reported_tool(unit, job, call, ref), definition, unit.now)
        if isinstance(found, pins.Drift):
            pins.stop_for(unit, job, call, found)
        else:
            digests[ref] = found
    if job.state == JobState.FAILED:
        return
    if report.kind == CallKind.MODEL and digests:
        progress.update(job, definitions=progress.of(job).definitions | digests)
    if outcomes.is_disputed(unit, job):
        work.park(job, JobState.FAILED)
    elif call and call.lease != job.lease and (why := pipeline.why_not_resend(unit, job, call)):
        outcomes.ask_a_person(unit, job, call, why)


def _reported_tool(unit: Unit, job: Job, call: Call | None, ref: str) -> controls.GatedTool:
    if job.kind == Job.Kind.ACTION:
        if call and ref == call.tool_ref:
            return controls.of(unit.run).tool(unit.run, call)
    elif binding := hooks.driver(unit.run).agent_work(unit.run, job.activity).binding(ref):
        return tool_servers.gated(binding)
    raise Denied(f"'{ref[:200]}' is not among this node's tools.", reason="TOOL_NOT_BOUND")


def _action_step(unit: Unit, job: Job, call: Call, report: StepReport) -> Step | Refused:
    """In the answer to STARTED, `reused` says that the call may have been sent before."""
    resent = outcomes.was_resent(job, call)
    if not report.state.finished:
        pipeline.dispatch(unit, job, call)
        if job.state != JobState.LOCKED and not call.finished:
            return _must_wait()
    elif call.started_at or _is_not_sent(report):
        pipeline.record_result(unit, job, call, report)
    else:
        raise StepRejected("An Action is journaled as STARTED before it is sent.", reason="WRITE_AHEAD_REQUIRED")
    return entries.as_step(unit.payloads, call, with_payloads=False).model_copy(update={"reused": resent})


def _tool_step(unit: Unit, job: Job, agent: AgentWork, call: Call | None, report: StepReport) -> Call:
    binding = agent.callable(report.tool_ref or "")
    if binding is None or isinstance(binding, Delegate) != (report.kind == CallKind.DELEGATION):
        raise Denied(f"'{report.tool_ref}' is not among this node's tools.", reason="TOOL_NOT_BOUND")
    if isinstance(binding, Delegate) and not (call or report.state.finished):
        delegation.check(unit, binding, report)
    call = call or _propose(unit, job, binding, report)
    _check_order(binding, call, report)
    if report.state.finished:
        pipeline.record_result(unit, job, call, report)
        call.started_at = call.started_at or unit.now
    elif report.state == CallState.PROPOSED:
        if call.state == CallState.PROPOSED:
            pipeline.screen(unit, job, call)
    elif (call.state, call.lease) != (CallState.STARTED, job.lease):
        pipeline.dispatch(unit, job, call)
        if isinstance(binding, Delegate) and call.state == CallState.STARTED:
            delegation.start(unit, job, binding, call)
    return call


def _propose(unit: Unit, job: Job, binding: ToolBinding | Delegate, report: StepReport) -> Call:
    # Protocol v1 lets a worker report a read only after making it. It is then too late for a stricter live version.
    policy = binding.policy if report.state.finished else tool_servers.policy_in_force(job.project_id, binding)
    senders, key_window = [entries.sender(unit, job.worker_id)], tool_servers.key_window(binding)
    return pipeline.propose(
        unit, job, report, tool_ref=binding.ref, policy=policy.value, senders=senders, key_window=key_window
    )


def _check_order(binding: ToolBinding | Delegate, call: Call, report: StepReport) -> None:
    """The protocol's order for a tool: PROPOSED if its binding needs approval, STARTED if it writes, then the end."""
    is_gated = binding.policy == Policy.APPROVAL_REQUIRED
    if report.state == CallState.PROPOSED and not is_gated:
        raise InvalidRequest(f"'{binding.ref}' needs no approval. Journal it as STARTED.")
    # A worker may say at once that it never sent a call, for instance because its arguments were invalid.
    if report.state == CallState.PROPOSED or call.started_at or _is_not_sent(report):
        return
    if is_gated and call.state != CallState.APPROVED:
        raise StepRejected(f"'{binding.ref}' needs a person's approval. Propose it first.", reason="APPROVAL_REQUIRED")
    if report.state.finished and call.has_effect:
        raise StepRejected("A write is journaled as STARTED before it is sent.", reason="WRITE_AHEAD_REQUIRED")


def _is_not_sent(report: StepReport) -> bool:
    return (report.state, report.error_type) == (CallState.FAILED, NOT_SENT)


def _model_step(unit: Unit, job: Job, agent: AgentWork, call: Call | None, report: StepReport) -> Call:
    if call is None:
        pins.note_new_turn(job)
        call = entries.append(
            unit, job, report, model=report.model or job.model, prompt_version=report.prompt_version or ""
        )
    asks_to_send = report.state == CallState.STARTED
    if not call.started_at or (asks_to_send and call.lease != job.lease):
        reason = pipeline.hold_reason(unit, call, None) if asks_to_send else None
        if reason := reason or budgets.reserve(unit, job, agent, call, report):
            pipeline.hold(unit, job, call, reason)
            return call
        entries.start(unit, job, call)
    if report.state in _ENDINGS:
        budgets.charge_usage(unit, job, agent, call, report)
        entries.finish(unit, job, call, report.state, report.result, report.error_type)
    return call


def _board_step(unit: Unit, job: Job, agent: AgentWork, report: StepReport) -> Call:
    """Record a board operation. The Case's driver answers it at once, or ends the lease until it can."""
    if report.state != CallState.STARTED or all(tool["name"] != report.tool_ref for tool in agent.board_tools):
        raise Denied("A BOARD_CALL starts one of a Case's board tools. The engine ends it.", reason="TOOL_NOT_BOUND")
    call = entries.append(unit, job, report, tool_ref=report.tool_ref)
    entries.start(unit, job, call)
    unit.settle()
    return call
