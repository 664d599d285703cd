"""A relay: one call of a tool server that the engine has written, and that an Agent Worker only sends.

A Session's calls are relays, and so are the reads that are made again before an approved call leaves. The exchange is
that of an Action (actions.py), on RELAY_TOPIC, and the `ActionResult` holds the server's MCP result as it came.

A Job on that topic with no `arguments` asks for the server's tools instead, and is completed with a `Listing`.
"""

from typing import Any

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import Message, ToolBinding

MAX_RESULT_BYTES = 8 << 20


class RelayRequest(Message):
    bindings: list[ToolBinding]  # One for a call, and all of the server's for a listing.
    arguments: Json | None = None
    # A person's approval or an earlier sending is at stake, so a server that is down is waited for. Otherwise the
    # caller is told at once, as it would be without a gateway.
    must_persist: bool = False


class Listing(Message):
    tools: dict[str, Json] = {}  # As MCP describes a tool, by name.
    error: str = ""


def value_of(result: Json) -> Any:
    """An MCP result as a rule sees it: the structured content, else the text read as JSON, else the text."""
    content, structured = result.get("content"), result.get("structuredContent")
    blocks = content if isinstance(content, list) else [{"text": content}]
    texts = [block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)]
    text = "\n".join(texts)
    # Python's SDK wraps a tool's text like this, which gives it no more structure than it had.
    return exact.json_or_text(text) if structured in (None, {"result": text}) else structured
