"""Connections to MCP servers, kept per address and credential, for either generation of the protocol."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar, cast
from uuid import uuid4

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, CallToolResult, TextContent

from engine.protocol import exact
from engine.protocol.exact import Json
from workers import portal
from workers.mcp_wire import MAX_RESPONSE_BYTES, TICKET, Exchange, Wire

T = TypeVar("T")
Key = tuple[str, tuple[tuple[str, str], ...]]  # The address, and the headers that carry the credential.

MAX_PAGES = 100
IDLE_SECONDS = 900


class NoResult(Exception):
    """The request got no result. Unless it is `harmless`, the server may have acted on it."""

    def __init__(self, what: str, exchange: Exchange, *, harmless: bool) -> None:
        super().__init__(what)
        self.status, self.retry_after, self.harmless = exchange.status, exchange.retry_after, harmless
        self.unreachable = not exchange.sent or exchange.status in (429, 502, 503)


class _Connection:
    def __init__(self, key: Key) -> None:
        self.key, self.wire = key, Wire()
        self.ready: asyncio.Future[Client | None] = asyncio.get_running_loop().create_future()
        self.users, self.released = 0, asyncio.Event()
        self.task = asyncio.create_task(self._live())

    async def _live(self) -> None:
        """The SDK must be entered and left in one task, so each connection has its own."""
        url, headers = self.key
        try:
            async with (
                httpx2.AsyncClient(
                    transport=self.wire, headers=headers, timeout=httpx2.Timeout(600, connect=10), trust_env=False
                ) as http,
                Client(
                    streamable_http_client(url, http_client=http, max_sse_event_size=MAX_RESPONSE_BYTES),
                    read_timeout_seconds=600,
                    validate_tool_results=False,
                    cache=None,
                ) as client,
            ):
                self.ready.set_result(client)
                while self.users or _connections.get(self.key) is self:
                    self.released.clear()
                    try:
                        await asyncio.wait_for(self.released.wait(), IDLE_SECONDS)
                    except TimeoutError:
                        self.retire()
        except Exception:
            pass  # Whoever waits on it reports the fault, from what the wire saw.
        finally:
            self.retire()
            if not self.ready.done():
                self.ready.set_result(None)

    def retire(self) -> None:
        """New requests get a new connection. Those under way finish on this one."""
        if _connections.get(self.key) is self:
            del _connections[self.key]


_connections: dict[Key, _Connection] = {}


class Server:
    def __init__(self, url: str, token: str | None, timeout: float, headers: Mapping[str, str] | None = None) -> None:
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        self.key, self.timeout = (url, tuple({**bearer, **(headers or {})}.items())), timeout

    def list_tools(self) -> dict[str, Json]:
        return portal.run(self._list_tools())

    async def _list_tools(self) -> dict[str, Json]:
        tools, cursor = {}, None
        for _ in range(MAX_PAGES):
            page = await self._request(Exchange(), lambda client, meta: client.list_tools(cursor=cursor, meta=meta))
            for tool in page.tools:
                tools[tool.name] = {
                    "description": tool.description or "",
                    "inputSchema": exact.loads(json.dumps(tool.input_schema)),
                }
            if (cursor := page.next_cursor) is None:  # An empty string is still a cursor.
                return tools
        raise NoResult(f"its list of tools has over {MAX_PAGES} pages", Exchange(), harmless=True)

    def call(self, tool: str, arguments: Json, idempotency_key: str | None) -> tuple[str, bool]:
        """The result as text, and whether it is an error."""
        exchange = Exchange(arguments, idempotency_key)
        result = self.exchange(tool, exchange)
        return _as_text(result, exchange), result.is_error

    def exchange(self, tool: str, exchange: Exchange) -> CallToolResult:
        """The result as the SDK read it. `exchange` is left with its exact digits."""
        lossy = exact.with_floats(exchange.arguments)
        result = portal.run(
            self._request(
                exchange,
                lambda client, meta: client.session.call_tool(tool, lossy, meta=meta, allow_input_required=True),
            )
        )
        if not isinstance(result, CallToolResult):
            raise NoResult("the tool asked for more input, which Rulith cannot give it", exchange, harmless=True)
        return result

    async def _request(self, exchange: Exchange, send: Callable[[Client, Any], Awaitable[T]]) -> T:
        try:
            return await self._once(exchange, send)
        except NoResult as fault:
            # A restarted server has forgotten the session, and says so with a 404 before it does anything.
            # A listing changes nothing, so it gets a new connection after any refusal.
            if not (fault.status == 404 or (exchange.arguments is None and fault.status)):
                raise
        exchange.sent, exchange.status, exchange.body = False, None, bytearray()
        return await self._once(exchange, send)

    async def _once(self, exchange: Exchange, send: Callable[[Client, Any], Awaitable[T]]) -> T:
        connection = _connections[self.key] = _connections.get(self.key) or _Connection(self.key)
        ticket = uuid4().hex
        connection.users += 1
        connection.wire.exchanges[ticket] = exchange
        try:
            async with asyncio.timeout(self.timeout):
                client = await asyncio.shield(connection.ready)
                if client:
                    return await send(client, cast(Any, {TICKET: ticket}))
            exchange.status, exchange.retry_after = (
                connection.wire.handshake.status,
                connection.wire.handshake.retry_after,
            )
            raise ConnectionError
        except Exception as error:
            connection.retire()
            raise _no_result(error, exchange, self.timeout) from error
        finally:
            del connection.wire.exchanges[ticket]
            connection.users -= 1
            connection.released.set()


def _no_result(error: Exception, exchange: Exchange, timeout: float) -> NoResult:
    status = exchange.status or 0
    refused = 400 <= status < 500 and status not in (408, 409)
    # Only the server's own word counts: the SDK uses the same codes for replies that it cannot read.
    rejected = (
        isinstance(error, MCPError)
        and error.code in (INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS)
        and str(error.code).encode() in exchange.body
    )
    if rejected:
        what = f"the server refused it: {error}"
    elif isinstance(error, TimeoutError):
        what = f"no answer came within {timeout:g} s"
    elif status >= 300:
        what = f"the server answered HTTP {status}"
    elif len(exchange.body) > MAX_RESPONSE_BYTES:
        what = f"the answer is larger than {MAX_RESPONSE_BYTES >> 20} MiB"
    else:
        what = f"the answer broke off or is an error ({error})" if exchange.sent else "the server cannot be reached"
    return NoResult(what, exchange, harmless=not exchange.sent or refused or rejected)


def _as_text(result: CallToolResult, exchange: Exchange) -> str:
    blocks = [
        block.text if isinstance(block, TextContent) else f"[{block.type} content, not shown]"
        for block in result.content
    ]
    structured = result.structured_content
    if structured is not None and not (blocks and _repeats(structured, blocks[0])):
        blocks.append(exact.readable((exchange.exact_result() or {}).get("structuredContent", structured)))
    return "\n".join(blocks)


def _repeats(structured: Any, text: str) -> bool:
    """Servers usually send a result twice: as data, and as that data's text."""
    try:
        return structured == {"result": text} or structured in (said := json.loads(text), {"result": said})
    except (ValueError, RecursionError):
        return False
