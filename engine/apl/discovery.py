"""From the tools that an MCP server lists to a first document. `rulith discover` and the Console share it."""

import re
import textwrap
from typing import Any
from urllib.parse import urlsplit

from engine.apl.tool_servers import MAX_TOOLS, SERVER_NAME, TOOL_NAME
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.wire import Message

DEFAULT_APPROVERS = ["rulith-admin"]
MAX_ARGUMENTS = 50  # Of one tool, for a form to offer.


def name_from(url: str) -> str:
    """payments.example.com is `payments`, and so is mcp.payments.com."""
    try:
        labels = (urlsplit(url).hostname or "").split(".")
    except ValueError:
        labels = []
    return next(
        (each for each in labels if each[:1].isalpha() and each not in ("mcp", "api", "www", "localhost")), "tools"
    )


def check_name(name: str) -> None:
    if not re.fullmatch(SERVER_NAME, name):
        raise InvalidRequest(
            f"A tool server cannot be called '{name[:80]}'. Start with a letter, and use up to 64 lowercase letters, "
            "digits, _ and -."
        )


def usable(tools: dict[str, Json]) -> dict[str, Json]:
    """Without those that have an odd name, or are more than a document holds."""
    kept = [name for name in tools if re.fullmatch(TOOL_NAME, name)][:MAX_TOOLS]
    if not kept:
        raise InvalidRequest("The server lists no tool that a document can name.")
    return {name: tools[name] for name in kept}


def claims_to_read(definition: Json) -> bool:
    return definition.get("annotations", {}).get("readOnlyHint") is True


def summary_of(definition: Json) -> str:
    first_line = next(iter(definition["description"].strip().splitlines()), "")
    plain = "".join(letter if letter.isprintable() else " " for letter in first_line)
    return textwrap.shorten(plain, 100, placeholder=" ...")


def first_policy(reads: bool, approvers: list[str]) -> Json:
    """Every tool that may write needs approval, until its owner says otherwise."""
    if reads:
        return {"policy": "read"}
    return {"policy": "approval_required", "approvers": approvers, "idempotency": "none"}


class ListedTool(Message):
    """As much of a tool's definition as it takes to write rules for it."""

    summary: str = ""
    claims_to_read: bool = False
    arguments: list[str] = []  # Those that a rule can name.
    numbers: list[str] = []  # Of those, the ones that take a number.

    @classmethod
    def of(cls, definition: Json) -> "ListedTool":
        properties = definition["inputSchema"].get("properties")
        schemas = properties if isinstance(properties, dict) else {}
        names = [name for name in schemas if re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII)][:MAX_ARGUMENTS]
        return cls(
            summary=summary_of(definition),
            claims_to_read=claims_to_read(definition),
            arguments=names,
            numbers=[name for name in names if _takes_a_number(schemas[name])],
        )


class Listed(Message):
    url: str
    credential: str | None
    tools: dict[str, ListedTool]
    left_out: int


def _takes_a_number(schema: Any) -> bool:
    match schema:
        case {"type": str(kind)}:
            return kind in ("number", "integer")
        case {"type": list(kinds)}:
            return "number" in kinds or "integer" in kinds
        case {"anyOf": list(choices)} | {"oneOf": list(choices)}:
            return any(map(_takes_a_number, choices))
    return False
