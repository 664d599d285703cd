"""mcp: the one tool that the entry names, on the Source's server, over streamable HTTP."""

import re
from pathlib import Path
from typing import Any

from mcp.types import TextContent

from engine.protocol import exact
from engine.protocol.actions import ActionResult
from engine.protocol.suggest import did_you_mean
from workers import mcp_client
from workers.mcp_wire import Exchange
from workers.tools import faults
from workers.tools.manifest import Entry
from workers.tools.tool import Invocation, Tool, Traits, Unfit
from workers.tools.vault import Source

PROBE_SECONDS = 10


def inspect(entry: Entry, source: Source, root: Path) -> Traits:
    if not source.url:
        raise Unfit("Its Source has no 'url'.", "Add the server's streamable HTTP address to the vault.", ("source",))
    if not re.fullmatch(r"[A-Za-z0-9_./-]{1,128}", entry.entry):
        raise Unfit("The entry is not the name of one MCP tool.", "Write the name as the server lists it.")
    return Traits(("mcp", "device"), writes=None)  # A server's own hints are not to be trusted.


def probe(tool: Tool) -> None:
    try:
        listed = _server(tool, PROBE_SECONDS).list_tools()
    except mcp_client.NoResult as fault:
        raise _fault(fault) from None
    if tool.entry.entry not in listed:
        remedy = did_you_mean(tool.entry.entry, listed, "Check the entry.")
        raise faults.Rejected(f"The server has no tool '{tool.entry.entry}'. {remedy}")


def run(call: Invocation) -> ActionResult:
    tool, request = call.tool, call.request
    exchange = Exchange(request.arguments, request.idempotency_key if tool.writes else None, request.fencing_number)
    try:
        answer = _server(tool, call.seconds).exchange(tool.entry.entry, exchange)
    except mcp_client.NoResult as fault:
        raise _fault(fault) from None
    texts = [block.text for block in answer.content if isinstance(block, TextContent)]
    text = "\n".join(texts)
    if answer.is_error:
        raise faults.Rejected(f"The tool reported an error: {text}")
    # Servers wrap a tool's plain text like this, and the text is then the real result.
    if answer.structured_content not in (None, {"result": text}):
        if not (with_digits := exchange.exact_result()):
            raise faults.Undeliverable("The answer could not be read with its exact digits.")
        return ActionResult(result=with_digits["structuredContent"])
    return ActionResult(result=_json_or_text(text), truncated=len(texts) < len(answer.content))


def _server(tool: Tool, seconds: float) -> mcp_client.Server:
    return mcp_client.Server(tool.source.url, None, seconds, tool.source.headers)


def _fault(fault: mcp_client.NoResult) -> faults.Fault:
    message = f"The call failed: {fault}."
    if fault.harmless:
        passing = fault.unreachable and fault.status not in (401, 403)
        return faults.Unreachable(message) if passing else faults.Rejected(message)
    passing = fault.unreachable or (fault.status in (None, 504) and not isinstance(fault.__cause__, TimeoutError))
    return faults.Interrupted(message) if passing else faults.InDoubt(message)


def _json_or_text(text: str) -> Any:
    try:
        return exact.parse(text)
    except exact.InvalidJson:
        return {"text": text}
