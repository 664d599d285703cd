"""What the Worker checks for itself before it acts, whatever the engine has allowed."""

from typing import Any

from engine.protocol import exact
from engine.protocol.actions import ActionRequest
from engine.protocol.wire import MAX_PAYLOAD_BYTES
from workers.faults import NotSent
from workers.tools.inventory import Inventory
from workers.tools.tool import Invocation, Tool

MAX_RESULT_BYTES = MAX_PAYLOAD_BYTES - 1024  # The engine's limit is on the whole `ActionResult`.

_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "number": exact.NUMBERS, "boolean": (bool,)}


def admit(inventory: Inventory, request: ActionRequest) -> Invocation:
    tool = inventory.tools.get(request.tool)
    if tool is None:
        raise NotSent(f"This Worker's manifest has no Tool {request.tool}. Add it, and reissue the Connection.")
    if request.digest != tool.digest:
        raise NotSent(f"{tool.id} is not the one that was pinned. Restore it, or reissue the Connection.")
    if request.source != tool.entry.source:
        raise NotSent(f"{tool.id} serves the Source '{tool.entry.source}', and the Action names '{request.source}'.")
    _check_policy(tool, request)
    if not tool.entry.takes_its_servers_params:
        _check_arguments(tool.traits.params or tool.entry.params, request.arguments)
    if len(exact.dumps(request.arguments)) > MAX_PAYLOAD_BYTES:
        raise NotSent("The arguments are larger than 1 MiB.")
    _check_review(tool, request)
    fence, policy = tool.entry.fence, request.policy
    return Invocation(
        tool,
        request,
        seconds=_lowest(fence.timeout_ms, policy.timeout_ms) / 1000,
        max_rows=_lowest(fence.max_rows or tool.traits.max_rows, policy.max_rows),
        max_bytes=_lowest(fence.max_response_bytes, policy.max_bytes, MAX_RESULT_BYTES),
    )


def _check_policy(tool: Tool, request: ActionRequest) -> None:
    policy = request.policy
    if tool.writes and request.effect != "write":
        raise NotSent(f"{tool.id} writes, and the Action is a read. Declare the Action as a write.")
    if request.effect == "write" and policy.access != "write":
        raise NotSent(f"The Action writes, and the policy of '{request.source}' allows only reads.")
    for types in (tool.traits.source_types, tool.entry.source_types, [tool.source.type] if tool.source.type else []):
        if types and policy.type not in types:
            raise NotSent(f"{tool.id} needs a Source of type {' or '.join(types)}, and the policy says {policy.type}.")


def _check_arguments(params: dict[str, str], arguments: exact.Json) -> None:
    """Nothing is converted, dropped or filled in."""
    faults = [f"'{name[:64]}' is not declared" for name in arguments if name not in params]
    for name, declared in params.items():
        kind, value = declared.removesuffix("?"), arguments.get(name)
        if value is None and not declared.endswith("?"):
            faults.append(f"'{name}' is missing")
        elif value is not None and not _is_a(kind, value):
            faults.append(f"'{name}' must be a {kind}")
    if faults:
        raise NotSent(f"The arguments do not fit the Tool: {'; '.join(faults)}.")


def _is_a(kind: str, value: Any) -> bool:
    return kind == "json" or type(value) in _TYPES[kind]


def _check_review(tool: Tool, request: ActionRequest) -> None:
    review = request.review
    if review and review.arguments_digest != exact.digest(request.arguments):
        raise NotSent("The review was given for other arguments.")
    if (tool.traits.needs_review or tool.entry.fence.review) and not (review and review.by):
        raise NotSent(f"{tool.id} runs only after a person's review. Give its Action a clause with 'review'.")


def _lowest(*limits: int | None) -> int:
    return min(limit for limit in limits if limit is not None)
