"""The tool calls of a conversation in OpenAI's chat format, each with its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from engine.protocol import exact


class _Function(BaseModel):
    name: str
    arguments: str | exact.Json = ""


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function


class _Message(BaseModel):
    role: str
    content: Any = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None  # The format's older way to make one call.
    tool_call_id: str | None = None


class Transcript(BaseModel):
    id: str | int | None = None
    messages: list[_Message]
    context: exact.Json | None = None  # For a tool server: what `Rulith-Context` would have been.


@dataclass
class Recorded:
    tool: str
    arguments: exact.Json | None  # None if the model wrote no JSON object.
    result: str | None = None


def recorded_calls(transcript: Transcript) -> list[Recorded]:
    """Models reuse call ids, so a result belongs to the first unanswered call with its id in the latest turn."""
    calls: list[Recorded] = []
    unanswered: dict[str | None, list[Recorded]] = {}
    for message in transcript.messages:
        if made := list(_calls_in(message)):
            unanswered = {}
            for call_id, call in made:
                calls.append(call)
                unanswered.setdefault(call_id, []).append(call)
        elif message.role.lower() in ("tool", "function"):
            unnamed = next(filter(None, unanswered.values()), None) if message.tool_call_id is None else None
            if waiting := unanswered.get(message.tool_call_id) or unnamed:
                waiting.pop(0).result = _text(message.content)
    return calls


def _calls_in(message: _Message) -> Iterator[tuple[str | None, Recorded]]:
    older = [_ToolCall(function=message.function_call)] if message.function_call else []
    for call in message.tool_calls or older:
        given = call.function.arguments
        arguments = exact.json_or_text(given or "{}") if isinstance(given, str) else given
        yield call.id, Recorded(call.function.name, arguments if isinstance(arguments, dict) else None)


def _text(content: Any) -> str:
    if (
        isinstance(content, list)
        and content
        and all(isinstance(part, dict) and part.get("type") == "text" for part in content)
    ):
        return "".join(str(part.get("text", "")) for part in content)
    return content if isinstance(content, str) else exact.dumps(content)
