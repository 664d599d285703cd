"""Sends one call that the engine has written, or lists a server's tools (engine/protocol/relays.py)."""

from collections.abc import Callable

from engine.protocol.actions import ActionResult
from engine.protocol.allowed_tools import is_allowed
from engine.protocol.exact import Json
from engine.protocol.relays import MAX_RESULT_BYTES, Listing, RelayRequest
from engine.protocol.wire import NOT_SENT, CallState, Completion, Failure, Policy, Report, ToolBinding
from workers import failures, faults, sending
from workers.agent.faults import AttemptFault, Unavailable
from workers.agent.options import AgentOptions
from workers.agent.tool_servers import ToolServers
from workers.held import Held
from workers.mcp.client import ErrorResult
from workers.mcp.results import ToolResult
from workers.tools import scrub

READ_LISTING_SECONDS = 1  # A burst of reads shares one look at their tool's definition. Every write has its own.


def run(options: AgentOptions, held: Held, servers_of: Callable[..., ToolServers] = ToolServers) -> Report | None:
    request, servers = RelayRequest.model_validate(held.job.variables), servers_of(held, options, set())
    if request.arguments is None:
        return Completion(variables=_listing(servers, request.bindings).to_wire())
    [binding] = request.bindings
    try:
        _send(servers, binding, request.arguments, request.must_persist)
    except (AttemptFault, faults.Fault) as fault:
        message = scrub.error(str(fault), servers.secrets)
        if isinstance(fault, faults.Fault) or (request.must_persist and isinstance(fault, Unavailable)):
            # The engine has it sent again, or asks a person what became of it.
            return Failure(deferred=True, error_message=message, retry_timeout=round((fault.retry_after or 0) * 1000))
        if request.must_persist:
            return Failure(error_message=message, error_code=fault.error_type)
        held.step(
            sending.only_step(binding.ref, CallState.FAILED, ActionResult(error=f"Not sent: {message}"), NOT_SENT)
        )
    return None


def _send(servers: ToolServers, binding: ToolBinding, arguments: Json, must_persist: bool) -> None:
    servers.require_allowed(binding)
    writes, opening = binding.policy != Policy.READ, sending.only_step(binding.ref, CallState.STARTED)
    opening.tool_definitions = {binding.ref: servers.definition(binding, 0 if writes else READ_LISTING_SECONDS)}

    def transmit(key: str | None, writes: bool) -> Json:
        try:
            return _whole(servers, servers.call(binding, arguments, key, writes))
        except faults.Unreachable as fault:
            raise (fault if must_persist else faults.NotSent(str(fault))) from None
        except faults.Interrupted as fault:
            raise (fault if must_persist else faults.InDoubt(str(fault))) from None

    def result_of(fault: faults.Fault) -> Json:
        try:
            if isinstance(fault, ErrorResult):
                return _whole(servers, fault.result)
        except faults.Undeliverable as too_large:
            fault = too_large
        return ActionResult(error=scrub.error(str(fault), servers.secrets)).to_wire()

    sending.send(servers.held, servers.options.spool, sending.OutgoingCall(opening, writes, transmit, result_of))


def _whole(servers: ToolServers, answer: ToolResult) -> Json:
    result = scrub.result(answer.as_sent, failures.spellings(servers.secrets))
    if not sending.can_be_reported(result, MAX_RESULT_BYTES):
        raise faults.Undeliverable(
            f"The result cannot be passed on: it is larger than {MAX_RESULT_BYTES >> 20} MiB, or nested too deeply."
        )
    return ActionResult(result=result).to_wire()


def _listing(servers: ToolServers, bindings: list[ToolBinding]) -> Listing:
    allowed = [each for each in bindings if is_allowed(each, servers.options.allowed_tools)]
    try:
        servers.require_allowed((allowed or bindings)[0])
        listed = servers.listed(allowed[0])
    except AttemptFault as fault:
        return Listing(error=scrub.error(str(fault), servers.secrets))
    tools = {each.tool: listed[each.tool] for each in allowed if each.tool in listed}
    if not sending.can_be_reported(tools, MAX_RESULT_BYTES):
        return Listing(
            error=f"Its tools' definitions are larger than {MAX_RESULT_BYTES >> 20} MiB, or nested too deeply."
        )
    return Listing(tools=tools)
