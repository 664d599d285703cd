"""A real MCP server that keeps a ledger, so that a test can count effects where they happen.

with serve_tools() as shop:
    shop.drop_next("refund")
    ...  # point a client at shop.url
    assert shop.count("refund") == 1
"""

import asyncio
import json
import socket
import threading
from collections import deque
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

import simplejson
import uvicorn
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INVALID_REQUEST, CallToolResult, ListToolsResult, TextContent, Tool
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response

PAGE = 2
READS = {"get_order"}
KEYED = {"reserve"}


@dataclass(eq=False)
class Received:
    tool: str
    arguments: dict  # fractions are Decimals with the digits that were sent
    meta: dict
    raw: bytes = field(repr=False)
    headers: Headers = field(repr=False)


@contextmanager
def serve_tools(port=0, token=None, legacy=False, json_response=False):
    """`token` is the bearer token to require. `legacy` holds the server to protocol 2025-11-25.

    An exception in a hook is raised again on leaving the block, so that it cannot pass for a
    failure of the tool.
    """
    shop = Shop(port, token, legacy, json_response)
    shop.start()
    try:
        yield shop
    finally:
        shop.stop()
    if shop.hook_errors:
        raise shop.hook_errors[0]


def object_of(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


class Hold:
    """A hook, or a part of a model's script, that keeps requests waiting until the test lets them go."""

    def __init__(self):
        self.held, self.released = [], threading.Event()
        self.release = self.released.set

    def __call__(self, request):
        self.held.append(request)
        self.released.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.release()


class Shop:
    """The tools, the ledger and the test's controls: everything that survives a restart."""

    def __init__(self, port, token, legacy, json_response):
        self.port, self.token, self.legacy, self.json_response = port, token, legacy, json_response
        self.received, self.effects = [], []
        self.before, self.after, self.answers = {}, {}, {}
        self.tools, self.hook_errors = {}, []
        self.drops, self.refusals = [], deque()
        self._keys, self._lock, self._listener = set(), threading.Lock(), None
        self.define("get_order", "Look up an order.")
        self.define("refund", "Refund an order.", object_of(order_id="string", amount="number"))
        self.define("reserve", "Reserve the stock for an order.")
        self.define("notify", "Tell the customer about an order.")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def count(self, tool):
        return sum(effect.tool == tool for effect in self.effects)

    def define(self, name, description=None, schema=None):
        """Add a tool, which is a write without a key, or change what is given of an existing one."""
        old = self.tools.get(name) or Tool(name=name, input_schema=object_of(order_id="string"))
        self.tools[name] = Tool(
            name=name,
            description=old.description if description is None else description,
            input_schema=old.input_schema if schema is None else schema,
        )

    def drop_next(self, tool):
        """Apply the next call of the tool, then break the connection without an answer."""
        self.drops.append(tool)

    def refuse_next(self, status):
        """Answer the next call of any tool with this HTTP status, and do not apply it."""
        self.refusals.append(status)

    def forget_keys(self):
        self._keys.clear()

    def start(self):
        if not self._listener:
            self._listener = Listener(self)
            self.port = self._listener.port

    def stop(self):
        """Like a crash: open connections break, and calls in progress get no answer."""
        if listener := self._listener:
            self._listener = None
            listener.stop()

    def restart(self):
        self.stop()
        self.start()

    def perform(self, call):
        """Run a call to its end, whether or not anyone still waits for the answer."""
        if call.tool not in self.tools:
            return text_result(f"Unknown tool: {call.tool}", is_error=True)
        try:
            if hook := self.before.get(call.tool):
                hook(call)
            answer = self.answers.get(call.tool, usual_answer)(call)
            result = text_result(answer) if isinstance(answer, str) else answer
            if isinstance(result, CallToolResult) and not result.is_error:
                self.apply(call)
            if hook := self.after.get(call.tool):
                hook(call)
        except BaseException as error:  # pytest.fail() raises one that is not an Exception
            self.hook_errors.append(error)
            return text_result(f"The test's hook failed: {error!r}", is_error=True)
        return result

    def apply(self, call):
        key = call.headers.get("Idempotency-Key") if call.tool in KEYED else None
        with self._lock:
            if call.tool not in READS and (key is None or key not in self._keys):
                self._keys.add(key)
                self.effects.append(call)


def usual_answer(call):
    answer = {"order_id": call.arguments.get("order_id")}
    if call.tool == "get_order":
        return simplejson.dumps(answer | {"status": "delivered", "total": Decimal("19.90")})
    return simplejson.dumps(answer | {"done": call.tool})


def text_result(text, is_error=False):
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)


def in_thread(function, *arguments):
    # Not a pool: blocked hooks would fill it, and would keep the server from stopping.
    future = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=lambda: future.set_result(function(*arguments)), daemon=True).start()
    return asyncio.wrap_future(future)


class Listener:
    """One life of the server: uvicorn, the SDK with its sessions, and our gate in front of it."""

    def __init__(self, shop):
        self.shop = shop
        mcp = Server(
            "shop",
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            get_tool_input_schema=lambda name: shop.tools[name].input_schema if name in shop.tools else None,
        )
        self.sessions = StreamableHTTPSessionManager(mcp, json_response=shop.json_response)
        config = uvicorn.Config(
            self.gate,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=600,  # only the test decides when a connection breaks
        )
        self.http = uvicorn.Server(config)
        self.socket = socket.create_server(("127.0.0.1", shop.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self.socket.getsockname()[1]
        started = Future()
        self.thread = threading.Thread(target=lambda: asyncio.run(self.run(started)), daemon=True)
        self.thread.start()
        self.ask_to_stop = started.result(timeout=30)

    def stop(self):
        self.ask_to_stop()
        self.thread.join()

    async def run(self, started):
        # uvicorn's own serve() polls for the stop and then drains, which is slow and unlike a crash.
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        self.http.config.load()
        self.http.lifespan = self.http.config.lifespan_class(self.http.config)
        async with self.sessions.run():
            await self.http.startup([self.socket])
            started.set_result(lambda: loop.call_soon_threadsafe(stopping.set))
            await stopping.wait()
            for server in self.http.servers:
                server.close()
            await asyncio.sleep(0.001)  # lets a connection that was just accepted register
            for connection in list(self.http.server_state.connections):
                connection.transport.abort()

    async def gate(self, scope, receive, send):
        request = Request(scope, receive)
        try:
            raw = await request.body()
        except ClientDisconnect:
            return
        if call := read_call(raw, request.headers):
            self.shop.received.append(call)
        if refusal := self.refusal(request, call):
            await refusal(scope, receive, send)
            return
        unread = [{"type": "http.request", "body": raw}]

        async def replay():
            return unread.pop() if unread else await receive()

        scope["call"] = call
        try:
            await self.sessions.handle_request(scope, replay, send)
        except asyncio.CancelledError:
            return  # the server is stopping; uvicorn would log this as a fault of the application

    def refusal(self, request, call):
        shop, version = self.shop, request.headers.get("MCP-Protocol-Version")
        if request.url.path == "/mcp/":
            return RedirectResponse("/mcp")  # as Starlette's router does
        if request.url.path != "/mcp":
            return Response(status_code=404)
        if shop.token and request.headers.get("Authorization") != f"Bearer {shop.token}":
            return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        if shop.legacy and version and version not in HANDSHAKE_PROTOCOL_VERSIONS:
            error = {"code": INVALID_REQUEST, "message": f"Unsupported protocol version: {version}"}
            return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status_code=400)
        if call and shop.refusals:
            return Response(status_code=shop.refusals.popleft())
        return None

    async def list_tools(self, context, params):
        # The second page's cursor is the empty string, which a careless client takes for the end.
        cursor = params.cursor if params else None
        start = 0 if cursor is None else int(cursor or PAGE)
        tools, end = list(self.shop.tools.values()), start + PAGE
        following = None if end >= len(tools) else "" if end == PAGE else str(end)
        return ListToolsResult(tools=tools[start:end], next_cursor=following)

    async def call_tool(self, context, params):
        scope = context.request.scope
        call = scope["call"]
        if dropped := call.tool in self.shop.drops:
            self.shop.drops.remove(call.tool)
        result = await in_thread(self.shop.perform, call)
        if dropped:
            for connection in list(self.http.server_state.connections):
                if connection.client == scope["client"]:
                    connection.transport.abort()
        if isinstance(result, MCPError):
            raise result  # an answer may be a protocol error
        return result


def read_call(raw, headers):
    """From the bytes, because the SDK reads fractions as floats."""
    try:
        message = json.loads(raw, parse_float=Decimal)
    except ValueError:
        return None
    match message:
        case {"method": "tools/call", "params": {"name": tool} as params}:
            return Received(tool, params.get("arguments") or {}, params.get("_meta") or {}, raw, headers)
    return None
