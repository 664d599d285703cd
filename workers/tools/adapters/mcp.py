"""mcp: the one tool that the entry names, on the Source's server, over streamable HTTP or stdio."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from engine.protocol import exact, relays, schemas
from engine.protocol.actions import ActionResult, Image
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import ToolDefinition
from workers import faults
from workers.mcp.client import McpClient
from workers.mcp.exchange import NoResult
from workers.mcp.results import NOTES_BYTES
from workers.mcp.servers import Endpoint
from workers.tools.admission import MAX_RESULT_BYTES
from workers.tools.manifest import Entry
from workers.tools.tool import Invocation, Tool, Traits, Unfit
from workers.tools.vault import Source

PROBE_SECONDS, PROGRAM_PROBE_SECONDS = 10, 60


def inspect(entry: Entry, source: Source, root: Path) -> Traits:
    if not (source.url or source.program):
        remedy = "Add the server's streamable HTTP address to the vault, or the command that starts it."
        raise Unfit("Its Source has no 'url' or 'command'.", remedy, ("source",))
    if not re.fullmatch(r"[A-Za-z0-9_./:-]{1,128}", entry.entry):
        raise Unfit("The entry is not the name of one MCP tool.", "Write the name as the server lists it.")
    return Traits(("mcp", "device"), writes=None)  # A server's own hints are not to be trusted.


def probe(tool: Tool) -> None:
    name, client = tool.entry.entry, _client(tool, PROGRAM_PROBE_SECONDS if tool.source.program else PROBE_SECONDS)
    try:
        listed = client.list_tools()
    except NoResult as fault:
        # A probe's words stay on this host, so they may quote the program.
        raise faults.Rejected(f"The tools could not be listed: {fault}.{fault.last_words}") from None
    if name not in listed:
        raise faults.Rejected(f"The server has no tool '{name}'. {did_you_mean(name, listed, 'Check the entry.')}")
    if why := client.why_unusable(name):
        raise faults.Rejected(f"It cannot be called: {why}.")


def describe(tool: Tool) -> ToolDefinition | None:
    return _definition(_client(tool, PROBE_SECONDS), tool)


def prepare(call: Invocation) -> tuple[ToolDefinition, Callable[[], ActionResult]]:
    client = _client(call.tool, call.seconds)
    # A tool that is not listed may still work. An empty definition lets the engine notice if it used to be listed.
    definition = _definition(client, call.tool)
    if call.tool.entry.takes_its_servers_params:
        _check_arguments(definition, call.request.arguments)
    return definition or ToolDefinition(input_schema={}), partial(_run, client, call)


def _check_arguments(definition: ToolDefinition | None, arguments: exact.Json) -> None:
    """Against the tool's own schema, which the engine pins."""
    schema = definition.input_schema if definition else {}
    declared = schema.get("properties", {})
    if not schema.get("additionalProperties") and (odd := [name for name in arguments if name not in declared]):
        raise faults.NotSent(f"The arguments do not fit the Tool: its server does not declare '{odd[0][:64]}'.")
    if broken := schemas.violation(schema, arguments):
        raise faults.NotSent(f"The arguments do not fit the Tool at {broken.json_path}: {broken.message[:300]}.")


def _definition(client: McpClient, tool: Tool) -> ToolDefinition | None:
    try:
        listed = client.list_tools().get(tool.entry.entry)
    except NoResult as fault:
        message = f"The tools could not be listed: {fault}."
        if fault.misconfigured or fault.status in (401, 403):
            raise faults.NotSent(message) from None
        if fault.unreachable or fault.timed_out or fault.broke_off or (fault.status or 200) >= 300:
            raise faults.Unreachable(message) from None
        return None  # The server is up, and has no list to give.
    return ToolDefinition.model_validate(listed) if listed else None


def _run(client: McpClient, call: Invocation) -> ActionResult:
    tool, request = call.tool, call.request
    answer = client.call(
        tool.entry.entry,
        request.arguments,
        writes=tool.writes,
        key=request.idempotency_key if tool.writes else None,
        fencing_number=request.fencing_number,
    )
    result, is_whole = answer.data()
    room = min(call.max_bytes, MAX_RESULT_BYTES - NOTES_BYTES) - len(exact.dumps(result))
    images, notes = answer.images_within(room)
    return ActionResult(
        result=result,
        is_text=result == {"text": relays.value_of(answer.as_sent)},
        truncated=not (answer.is_structured or (is_whole and len(images) == len(answer.images))),
        images=[Image.model_validate(image) for image in images],
        notes=notes + answer.left_out[:5] if room > 0 else [],
    )


def _client(tool: Tool, seconds: float) -> McpClient:
    source = tool.source
    server = source.program or Endpoint(source.url, tuple(source.headers.items()), source.oauth, source.network)
    return McpClient(server, seconds)
