"""Reading a journal entry's request and result. It needs no database, since a receipt's reader has none."""

from typing import Any

from engine.protocol import relays


def arguments_of(request: Any) -> Any:
    """What an approver sees. A request in another form than v1's is shown whole."""
    return request["arguments"] if isinstance(request, dict) and "arguments" in request else request


def value_of(stored: Any) -> Any:
    """The `result` that rules see, from the journal's result of a relay or of an agent's own call."""
    match stored:
        case {"value": value}:
            return value
        case {"result": dict(result)} | ({"content": _} as result):
            return relays.value_of(result)
        case {"error": _}:  # A write whose answer could not be passed on.
            return None
    return stored  # Protocol v1 leaves the shape of a result to its worker.
