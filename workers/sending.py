"""How a call of a tool leaves a worker. The Agent Worker and the Tool Worker both send through `send`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from engine.protocol import exact
from engine.protocol.actions import TOOL_ERROR, ActionResult
from engine.protocol.exact import Json
from engine.protocol.wire import NOT_SENT, CallKind, CallState, Policy, Step, StepReport
from workers import faults, tracing
from workers.held import Held, LetGo
from workers.spool import Spool

log = logging.getLogger(__name__)

TOOL_NO_ANSWER = "TOOL_NO_ANSWER"  # The `errorType` of a read that went out and got no result.


@dataclass(frozen=True)
class OutgoingCall:
    opening: StepReport  # STARTED, to ask for the right to send; or PROPOSED, for a tool that always needs approval.
    writes: bool  # As far as the worker knows. The engine's answer may say that a read now counts as a write.
    # Takes the idempotency key and whether the call writes. Gives the result, or raises a `Fault`.
    transmit: Callable[[str | None, bool], Json]
    result_of: Callable[[faults.Fault], Json]  # What the journal is to say of a fault, without secrets.
    was_started: bool = False  # Under an earlier lease.
    has_next: bool = False  # Another step follows at once, so a read's ending can go with that.


def send(
    held: Held,
    spool: Spool,
    call: OutgoingCall,
    on_step: Callable[[StepReport, Step], None] = lambda report, step: None,
) -> Step:
    """Returns the engine's last answer. `on_step` is shown each report, with the answer to it.

    A `Fault` that comes out of here has left the call STARTED. The caller then defers its Job, and the engine either
    has the call sent again or asks a person what became of it.
    """
    if call.writes:
        # If an earlier lease's result is still here, the engine must have it before it is asked about sending again.
        held.ask(lambda: spool.deliver(held.engine, held.job.id))

    permission = held.step(call.opening)
    on_step(call.opening, permission)
    if permission.state != CallState.STARTED:
        return permission

    if permission.policy in (Policy.WRITE, Policy.APPROVAL_REQUIRED):
        call = replace(call, writes=True)  # A tool server's live version may be stricter than the Job's frozen one.
    resent = call.was_started or permission.reused
    state, error_type, result = _transmit(held, call, permission.idempotency_key, resent)
    ending = call.opening.model_copy(
        update={"state": state, "error_type": error_type, "result": result, "tool_definitions": None}
    )

    # A read can be made again, but only this worker knows what became of a write.
    if call.writes:
        step = spool.report(held, ending)
    else:
        step = held.end_with_next(permission, ending) if call.has_next else held.step(ending)
    on_step(ending, step)
    return step


def only_step(
    tool: str, state: CallState, result: ActionResult | None = None, error_type: str | None = None
) -> StepReport:
    """For a Job that is one call, which the engine has written."""
    return StepReport(
        attempt=1,
        sequence=1,
        kind=CallKind.TOOL,
        state=state,
        tool_ref=tool,
        request=None,
        result=result.to_wire() if result else None,
        error_type=error_type,
    )


def can_be_reported(result: Any, max_bytes: int) -> bool:
    """A result that the engine refuses could never be reported, so its limits are checked first."""
    if len(text := exact.dumps(result)) > max_bytes:
        return False
    try:
        exact.parse(f"[[{text}]]")  # The brackets add the nesting that it will have inside a step.
    except exact.InvalidJson:
        return False
    return True


def _transmit(held: Held, call: OutgoingCall, key: str | None, resent: bool) -> tuple[CallState, str | None, Json]:
    if not held.still_held():
        if resent or not call.writes:
            raise LetGo
        return CallState.FAILED, NOT_SENT, call.result_of(faults.NotSent("Not sent: the worker lost its lease first."))
    about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.opening.tool_ref}
    with tracing.span(f"execute_tool {call.opening.tool_ref}", about) as span:
        try:
            return CallState.COMPLETED, None, call.transmit(key, call.writes)
        except faults.Fault as raised:
            fault = raised
        except Exception as error:  # Its message could hold anything, so only its type is passed on.
            log.exception("job %s: the call failed unexpectedly", held.job.id)
            fault = faults.InDoubt(f"The call failed with {type(error).__name__}.")
        state, error_type = _classify_write(fault, bool(key), resent) if call.writes else _classify_read(fault)
        if state == CallState.STARTED:
            raise fault
        if error_type:
            tracing.mark_failed(span, error_type)
        return state, error_type, call.result_of(fault)


def _classify_write(fault: faults.Fault, has_key: bool, resent: bool) -> tuple[CallState, str | None]:
    """The call's state after the fault, and its error type. The first case that fits decides."""
    match fault:
        case faults.Undeliverable():
            return CallState.COMPLETED, None
        case faults.ToolError():  # If this was a later sending, the engine asks a person about the first.
            return CallState.FAILED, TOOL_ERROR
        case faults.InDoubt():
            return CallState.STARTED, None
        case _ if resent:  # That a later sending was turned away says nothing about the first.
            return CallState.STARTED, None
        case faults.Unreachable() if has_key:  # Without a key, a write that stays STARTED would need a person.
            return CallState.STARTED, None
        case faults.NotSent():
            return CallState.FAILED, NOT_SENT
        case _:
            return CallState.FAILED, TOOL_ERROR


def _classify_read(fault: faults.Fault) -> tuple[CallState, str | None]:
    match fault:
        case faults.Unreachable() | faults.Interrupted():
            return CallState.STARTED, None
        case faults.NotSent():
            return CallState.FAILED, NOT_SENT
        case faults.InDoubt():
            return CallState.FAILED, TOOL_NO_ANSWER
        case _:
            return CallState.FAILED, TOOL_ERROR
