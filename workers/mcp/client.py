"""Lists and calls the tools of one server, over either transport and either generation of the protocol."""

import asyncio
import json
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import ToolDefinition
from workers import faults, portal
from workers.mcp import connections, results
from workers.mcp.exchange import CALL, LIST, NoResult, Request, no_result
from workers.mcp.servers import Endpoint, Program

MAX_PAGES = 100
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 1
LISTING_WAIT_SECONDS = 0.05  # For the listing before, so that a slow one holds up no other.
_OTHER_PARTS = {"title": str, "annotations": dict, "outputSchema": dict}


class ErrorResult(faults.ToolError):
    def __init__(self, result: results.ToolResult) -> None:
        super().__init__(f"The tool reported an error: {result.text()}")
        self.result = result


class McpClient:
    """Cheap to make: the connection is shared, and outlives it. Several threads may use one."""

    def __init__(self, server: Endpoint | Program, timeout: float) -> None:
        self.server, self.timeout = server, timeout
        self._tools: dict[str, Json] | None = None
        self._listed_at = -math.inf
        self._listing: asyncio.Task[dict[str, Json]] | None = None  # The latest, which may have ended.
        self._has_listing_begun = True
        self._mirrors_arguments = False  # Whether this server is sent `x-mcp-header` arguments as headers too.

    def list_tools(self) -> dict[str, Json]:
        """The `description` and `inputSchema` of each tool, by name, which is what is pinned. Raises `NoResult`."""
        return {
            name: {"description": tool["description"], "inputSchema": tool["inputSchema"]}
            for name, tool in self.describe_tools().items()
        }

    def describe_tools(self, max_age: float = 0) -> dict[str, Json]:
        """The same with each tool's `title`, `annotations` and `outputSchema`, where it has them."""
        if self._tools is not None and time.monotonic() - self._listed_at < max_age:
            return self._tools
        asked_at = time.monotonic()
        tools, self._listed_at = portal.run(self._share_next_listing()), asked_at
        return tools

    def why_unusable(self, tool: str) -> str | None:
        """The protocol forbids calling a tool whose `x-mcp-header` is invalid. The server's others are unaffected."""
        fault = find_invalid_x_mcp_header(self._schema(tool)) if self._mirrors_arguments else None
        return fault and f"the server's definition of this tool is invalid ({fault})"

    def call(
        self, tool: str, arguments: Json, *, writes: bool, key: str | None = None, fencing_number: int | None = None
    ) -> results.ToolResult:
        """Raises a `Fault`."""
        meta = {"idempotencyKey": key, "fencingNumber": fencing_number}
        try:
            if self._tools is None:
                self._list_before_calling()
            request = Request(
                CALL,
                {"name": tool, "arguments": arguments},
                {name: value for name, value in meta.items() if value is not None},
                self._argument_headers(tool, arguments) | ({"Idempotency-Key": key} if key else {}),
                writes,
            )
            result = results.read(portal.run(self._call(request)))
        except NoResult as fault:
            raise fault.as_fault() from None
        if result.is_error:
            raise ErrorResult(result)
        return result

    def _list_before_calling(self) -> None:
        """The list says which headers to send. It also finds a lost session while no write can be in doubt yet."""
        try:
            self.list_tools()
        except NoResult as fault:
            if fault.unreachable or fault.timed_out:  # After any other fault, the tool itself may still work.
                fault.harmless = fault.unreachable = True
                raise

    def _schema(self, tool: str) -> Any:
        return (self._tools or {}).get(tool, {}).get("inputSchema")

    def _argument_headers(self, tool: str, arguments: Json) -> dict[str, str]:
        if fault := self.why_unusable(tool):
            raise NoResult(fault, harmless=True)
        wanted = x_mcp_header_map(self._schema(tool)) if self._mirrors_arguments else {}
        try:
            return mcp_param_headers(wanted, json.loads(exact.dumps(arguments))) if wanted else {}
        except UnicodeEncodeError:
            raise NoResult("an argument for a header holds half a surrogate pair", harmless=True) from None

    async def _share_next_listing(self) -> dict[str, Json]:
        """A write needs a listing that began after it asked. All who ask while one is under way share the next."""
        if self._listing is None or self._has_listing_begun:
            self._listing, self._has_listing_begun = asyncio.create_task(self._list_after(self._listing)), False
        return await self._listing

    async def _list_after(self, earlier: asyncio.Task[dict[str, Json]] | None) -> dict[str, Json]:
        if earlier and not earlier.done():
            await asyncio.wait([earlier], timeout=LISTING_WAIT_SECONDS)
        self._has_listing_begun = True
        return await self._list_tools()

    async def _list_tools(self) -> dict[str, Json]:
        tools, cursors = dict[str, Json](), list[Any]()
        while len(cursors) < MAX_PAGES:
            try:
                page = await self._request(Request(LIST, {"cursor": cursors[-1]} if cursors else {}), self.timeout)
            except NoResult as fault:
                # An empty cursor is still a cursor, but some servers mean the end by it, and refuse to get it back.
                if cursors[-1:] != [""] or fault.unreachable or fault.timed_out:
                    raise
                page = {}
            tools |= _definitions(page.get("tools"))
            cursor = page.get("nextCursor")
            if cursor is None or cursor in cursors:  # Others answer it with the first page again.
                self._tools = tools
                return tools
            cursors.append(cursor)
        raise NoResult(f"its list of tools has over {MAX_PAGES} pages", harmless=True)

    async def _call(self, request: Request) -> Json:
        """A server that answers `input_required` with only a state has not finished, and wants to be asked again."""
        deadline, pause = time.monotonic() + self.timeout, FIRST_PAUSE_SECONDS
        result, has_begun = await self._request(request, self.timeout), False
        while result.get("resultType") == "input_required":
            if result.get("inputRequests") or result.get("requestState") is None:
                raise NoResult("the tool asked for more input, which Rulith cannot give it", harmless=not has_begun)
            if time.monotonic() + pause >= deadline:
                raise NoResult(f"the tool had not finished after {self.timeout:g} s", harmless=False)
            await asyncio.sleep(pause)
            pause, has_begun = min(pause * 2, LONGEST_PAUSE_SECONDS), True
            again = replace(request, params=request.params | {"requestState": result["requestState"]})
            try:
                result = await self._request(again, round(deadline - time.monotonic(), 2))
            except NoResult as fault:
                fault.harmless = False  # Whatever became of this round, the server took the first one.
                raise
        if result.get("resultType") not in (None, "complete"):
            raise NoResult("the server answered with a kind of result that Rulith does not know", harmless=False)
        return result

    async def _request(self, request: Request, seconds: float, *, may_repeat: bool = True) -> Json:
        """Sent once more only if a connection that used to work is lost, and that cannot double an effect."""
        with connections.borrowed(self.server) as connection:
            had_answered = connection.has_answered
            exchange = await connection.send(request, seconds)
            if (result := exchange.result()) is not None:
                connection.note_result()
                self._mirrors_arguments = connection.is_modern and isinstance(self.server, Endpoint)
                return result
            fault = no_result(exchange)
            if not await connection.is_lost(fault):
                raise fault
            connection.retire()
        if may_repeat and had_answered and not fault.timed_out and (fault.harmless or not request.writes):
            return await self._request(request, seconds, may_repeat=False)
        raise fault


def _definitions(listed: Any) -> dict[str, Json]:
    """Each tool is read by itself, so that one that is broken costs only itself."""
    found = {}
    for tool in listed if isinstance(listed, list) else []:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            with suppress(ValueError, RecursionError):
                found[tool["name"]] = _definition(tool).tidied().to_wire() | {
                    part: tool[part] for part, kind in _OTHER_PARTS.items() if isinstance(tool.get(part), kind)
                }
    return found


def _definition(tool: Json) -> ToolDefinition:
    description, schema = tool.get("description"), tool.get("inputSchema")
    # Through floats, because stored pins are digests of the schema with its numbers spelled that way.
    pinned = exact.loads(json.dumps(schema, default=float)) if isinstance(schema, dict) else {"type": "object"}
    return ToolDefinition(description=description if isinstance(description, str) else "", input_schema=pinned)
