"""One Action: what the Tool Worker adds to workers/sending.py, which is admission, an Adapter and scrubbing."""

from collections.abc import Callable
from functools import partial

from engine.protocol import exact
from engine.protocol.actions import ActionRequest, ActionResult
from engine.protocol.exact import Json
from engine.protocol.wire import NOT_SENT, CallState, Failure, StepReport, ToolDefinition
from workers import failures, faults, sending
from workers.held import Held
from workers.spool import Spool
from workers.tools import admission, scrub
from workers.tools.inventory import Inventory
from workers.tools.tool import DescribingAdapter, Invocation, Tool


def carry_out(inventory: Inventory, spool: Spool, held: Held, request: ActionRequest) -> Failure | None:
    """Ends the Job with a step, or gives a deferred failure that leaves the next move to the engine."""
    try:
        call = admission.admit(inventory, request)
    except faults.NotSent as refusal:
        held.step(_not_sent(request, scrub.error(str(refusal), inventory.secrets)))
        return None
    try:
        definition, run = _prepare(call)
    except faults.Unreachable as fault:
        return Failure(deferred=True, error_message=_explain(inventory, call, fault))
    except faults.NotSent as fault:
        held.step(_not_sent(request, _explain(inventory, call, fault)))
        return None
    opening = sending.only_step(request.tool, CallState.STARTED)
    if definition:
        opening.tool_definitions = {request.tool: without_secrets(inventory, call.tool, definition)}
    outgoing = sending.OutgoingCall(
        opening,
        writes=request.effect == "write",
        transmit=lambda key, writes: _deliverable(inventory, call, run()),  # The request says both already.
        result_of=partial(_result_of, inventory, call),
    )
    try:
        sending.send(held, spool, outgoing)
    except faults.Fault as fault:
        doubt = (
            "The outcome of this write is unknown. " if outgoing.writes and isinstance(fault, faults.InDoubt) else ""
        )
        return Failure(deferred=True, error_message=doubt + _explain(inventory, call, fault))
    return None


def without_secrets(inventory: Inventory, tool: Tool, definition: ToolDefinition) -> ToolDefinition:
    secrets = _secrets(inventory, tool)
    description, schema = scrub.result([definition.description, definition.input_schema], secrets)
    return ToolDefinition(description=description, input_schema=schema)


def _not_sent(request: ActionRequest, why: str) -> StepReport:
    return sending.only_step(request.tool, CallState.FAILED, ActionResult(error=why), NOT_SENT)


def _prepare(call: Invocation) -> tuple[ToolDefinition | None, Callable[[], ActionResult]]:
    adapter = call.tool.adapter
    return adapter.prepare(call) if isinstance(adapter, DescribingAdapter) else (None, partial(adapter.run, call))


def _deliverable(inventory: Inventory, call: Invocation, answer: ActionResult) -> Json:
    secrets = _secrets(inventory, call.tool)
    result = scrub.result(answer.result, secrets)
    if not sending.can_be_reported(result, call.max_bytes):
        if len(exact.dumps(result)) > call.max_bytes:
            raise faults.too_large(call.max_bytes)
        raise faults.Undeliverable("The result is nested too deeply, or has a number with too many digits.")
    return answer.model_copy(update={"result": result, "notes": scrub.result(answer.notes, secrets)}).to_wire()


def _result_of(inventory: Inventory, call: Invocation, fault: faults.Fault) -> Json:
    happened = call.request.effect == "write" and isinstance(fault, faults.Undeliverable)
    return ActionResult(truncated=happened, error=_explain(inventory, call, fault)).to_wire()


def _explain(inventory: Inventory, call: Invocation, fault: faults.Fault) -> str:
    # A Source's error message often quotes what it was sent, so that is removed too.
    sent = [call.tool.entry.entry, *(value for value in call.request.arguments.values() if isinstance(value, str))]
    return scrub.error(str(fault), [*_secrets(inventory, call.tool), *sent])


def _secrets(inventory: Inventory, tool: Tool) -> frozenset[str]:
    """The vault's, and the access tokens that were got with them."""
    oauth = tool.source.oauth
    return inventory.secrets | failures.spellings(oauth.tokens) if oauth else inventory.secrets
