"""What approvers have changed in a call. Its request holds the arguments to send, and each earlier version."""

from typing import Any

from engine.protocol import exact
from engine.protocol.exact import Json

MAX_TOLD = 500  # Characters of one value in what the model reads.


def of(request: Any) -> list[Json]:
    """Oldest first. Each has `by`, `at`, `comment`, and the whole arguments `before` it."""
    match request:
        case {"edits": [{"before": dict()}, *_] as edits, "arguments": dict()}:
            return list(edits)
    return []


def changes(before: Json, after: Json) -> list[tuple[str, Any, Any]]:
    """The name, the old value and the new one, of each argument that differs."""
    values = ((name, before.get(name), after.get(name)) for name in before | after)
    return [(name, old, new) for name, old, new in values if exact.meaning([old]) != exact.meaning([new])]


def notice(request: Any) -> str:
    """For the model, which would otherwise report what it asked for as done. Empty if nothing was changed."""
    edits = of(request)
    changed = changes(edits[0]["before"], request["arguments"]) if edits else []
    if not changed:
        return ""
    values = [
        f"{name} is {exact.readable(new)[:MAX_TOLD]}, not {exact.readable(old)[:MAX_TOLD]}"
        for name, old, new in changed
    ]
    said = f" They said: {comment}" if (comment := edits[-1].get("comment")) else ""
    return f"An approver changed this call: {'; '.join(values)}.{said}"


def with_notice(request: Any, result: Any) -> Any:
    """An agent's result of that request, as its model is to read it."""
    told = notice(request)
    return (
        result | {"content": f"{told}\n{result.get('content') or ''}"} if told and isinstance(result, dict) else result
    )
