"""The history that a provider is sent, built from journal entries and only ever appended to."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from html import escape

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import ResolvedFile

_response = TypeAdapter(ModelResponse)
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class EmptyReply(Exception):
    """A turn that was paid for and holds nothing. It costs an attempt, and never switches the model."""


class Conversation:
    def __init__(self, files: Sequence[tuple[ResolvedFile, bytes]] = ()) -> None:
        self._files = files
        self.tools: list[Json] = []
        self.results: dict[int, Json] = {}  # Of tool steps, by sequence.
        self.turns = 0
        self._history: list[ModelMessage] = []
        self._open_calls: list[ToolCallPart] = []
        self._call_ids: set[str] = set()

    def file_list(self) -> Json:
        """For the journal, which names the files and never holds them."""
        listed = [{"name": file.name, "fileId": str(file.file_id), "sha256": file.sha256} for file, _ in self._files]
        return {"files": listed} if listed else {}

    def add(self, request: Json, result: Json) -> None:
        """Append an answered turn. Its `message` is the reply as received, with signatures and reasoning."""
        self.tools = request.get("tools", self.tools)
        self._history = self.followed_by(request)
        reply = _response.validate_json(json.dumps(exact.with_floats(result["message"])))
        if not (result["content"] or result["toolCalls"]) and reply.finish_reason not in ("stop", None):
            remedy = " Raise max_tokens, which also counts reasoning." if reply.finish_reason == "length" else ""
            raise EmptyReply(f"The model stopped before it answered ({reply.finish_reason}).{remedy}")
        parts = [self._portable(part) if isinstance(part, ToolCallPart) else part for part in reply.parts]
        self._history.append(replace(reply, parts=parts))
        self._open_calls = [part for part in parts if isinstance(part, ToolCallPart)]
        self.turns += 1

    def _portable(self, call: ToolCallPart) -> ToolCallPart:
        """Models reuse ids, and one vendor refuses another's spelling."""
        if call.tool_call_id in self._call_ids or not _PORTABLE_ID.fullmatch(call.tool_call_id):
            call = replace(call, tool_call_id=f"call_rulith_{len(self._call_ids)}")
        self._call_ids.add(call.tool_call_id)
        return call

    def followed_by(self, request: Json) -> list[ModelMessage]:
        parts: list[ModelRequestPart] = []
        calls = iter(self._open_calls)
        for message in request["messages"]:
            text = exact.printable(
                message["content"] if "content" in message else _as_text(self.results[message["step"]])
            )
            if message["role"] == "tool":
                call = next(calls)
                parts.append(ToolReturnPart(call.tool_name, text, call.tool_call_id))
            else:
                parts.append(SystemPromptPart(text) if message["role"] == "system" else UserPromptPart(text))
        for file, content in [] if self._history else self._files:
            label = f'<file name="{escape(file.name)}" filename="{escape(file.file_name)}"/>'
            parts.append(UserPromptPart([label, BinaryContent(content, media_type=file.content_type)]))
        return [*self._history, ModelRequest(parts)]


def _as_text(result: Json) -> str:
    if result.get("rejected"):
        return f"A person rejected this call, so it was not made. They said: {result['comment']}"
    if "childInstanceId" in result:
        return exact.readable(result)
    text = ("Error: " if result.get("isError") else "") + (result["content"] or "(no content)")
    return text + ("\n[The result was too long, and is cut off here.]" if result.get("truncated") else "")


def as_result(reply: ModelResponse, exact_arguments: list[str]) -> Json:
    """A reply as the journal keeps it. `exact_arguments` stand in where a vendor's SDK parsed them into floats."""
    calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
    if len(exact_arguments) != len(calls):
        exact_arguments = [call.args if isinstance(call.args, str) else exact.dumps(call.args or {}) for call in calls]
    tool_calls: list[Json] = [
        {"id": call.tool_call_id, "name": call.tool_name, "arguments": arguments}
        for call, arguments in zip(calls, exact_arguments, strict=True)
    ]
    if tool_calls and reply.finish_reason == "length":
        tool_calls[-1]["cutOff"] = True
    message = _response.dump_python(reply, mode="json", exclude_none=True, exclude={"usage"})
    return {"content": reply.text or "", "toolCalls": tool_calls, "message": message}
