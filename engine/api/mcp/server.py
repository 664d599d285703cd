"""The protocol's methods: tools, and the Tasks extension. The SDK's server does the rest."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any, TypeVar
from uuid import UUID

from django.http import HttpRequest
from mcp import MCPError, Method
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY, RequestParams, Result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Message, Receive, Scope, Send

from engine.api.handover import in_thread, wait
from engine.api.mcp.reply import Reply
from engine.protocol import exact
from engine.protocol.documents.governance import MAX_HOLD_SECONDS
from engine.protocol.errors import EngineUnavailable, InvalidRequest, Refused
from engine.protocol.exact import Json
from engine.runs import listener
from engine.runs.models import Call
from engine.sessions import answers, calls, listing, repeats
from engine.sessions.answers import Answer
from engine.sessions.calls import Accepted, Incoming
from engine.sessions.served import Access, NotYet

log = logging.getLogger(__name__)

T = TypeVar("T")

TASKS = "io.modelcontextprotocol/tasks"
TASK_POLL_MS = 1000
LISTING_SECONDS = 30  # A package runner may first have to download the server.
PINNED_LISTING_SECONDS = 2  # When every tool is pinned already, the server's own list adds little.
LONGEST_PAUSE_SECONDS = 15


class _TaskParams(RequestParams):
    task_id: str


_GET, _UPDATE, _CANCEL = (
    Method(f"tasks/{name}", _TaskParams, Result, name_param="taskId") for name in ("get", "update", "cancel")
)
_own_version = cache(partial(version, "rulith"))


class Exchange:
    """One request. It is made on a view's thread, and then called on the event loop."""

    def __init__(self, access: Access, request: HttpRequest) -> None:
        self.access, self.body, self.headers = access, request.body, request.headers
        # The SDK checks the headers that mirror a tool's arguments, and cannot wait for the database to name them.
        self.input_schema = access.input_schema(self.headers.get("Mcp-Name", ""))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.reply, unread = Reply(send), [{"type": "http.request", "body": self.body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        manager = StreamableHTTPSessionManager(
            self._server(), json_response=True, stateless=True, max_request_body_size=exact.MAX_BYTES
        )
        try:
            async with manager.run():
                await manager.handle_request(scope, receive_again, self.reply.send)
        finally:
            self.reply.close()

    def _server(self) -> Server[Any]:
        server: Server[Any] = Server(
            self.access.name,
            instructions=self.access.instructions,
            version=_own_version(),
            get_tool_input_schema=lambda name: exact.with_floats(self.input_schema),
            on_list_tools=self._guarded(self._list_tools),
            on_call_tool=self._guarded(self._call_tool),
        )
        server.middleware, server.extensions = [], {TASKS: {}}
        for method in (_GET, _UPDATE, _CANCEL):
            server.add_method(method, self._guarded(self._on_task))
        return server

    def _guarded(self, handler: Any) -> Any:
        """The SDK would send the caller an exception's own text, which could hold anything."""

        async def guarded(context: Any, params: Any) -> Any:
            try:
                return await handler(context, params)
            except MCPError:
                raise
            except EngineUnavailable:
                raise MCPError(INTERNAL_ERROR, "The database is not answering. Try again shortly.") from None
            except Exception:
                log.exception("an MCP request failed")
                raise MCPError(INTERNAL_ERROR, "Rulith failed on this request. Its log has the place.") from None

        return guarded

    def _expect_delay(self, context: Any) -> None:
        if "text/event-stream" in self.headers.get("Accept", ""):
            self.reply.expect_delay((context.params or {}).get("_meta", {}).get("progressToken"))

    async def _list_tools(self, context: Any, params: Any) -> Json:
        shown = await in_thread(self.access.shown, may_start=True)
        if not shown.is_settled:
            self._expect_delay(context)
            seconds = PINNED_LISTING_SECONDS if shown.is_whole else LISTING_SECONDS
            look = partial(self.access.shown, may_start=False)
            shown = await _watch(
                listing.topic_of(self.access.version.id), time.monotonic() + seconds, look, lambda each: each.is_settled
            )
        if not shown.tools and (shown.error or not shown.is_settled):
            waiting = "No Agent Worker has listed this server's tools yet. See whether one is running, and try again."
            raise MCPError(INTERNAL_ERROR, shown.error or waiting)
        self.reply.result = {"tools": shown.tools}
        return {"resultType": "complete", "tools": [], "ttlMs": 0, "cacheScope": "private"}

    async def _call_tool(self, context: Any, params: Any) -> Json:
        try:
            incoming, hold = self._incoming(), self._hold()
            self._expect_delay(context)
            answer = await self._answer(incoming, time.monotonic() + hold)
        except Refused as refusal:
            answer = answers.refusal(refusal.message)
        except EngineUnavailable:
            answer = answers.unavailable()
        if answer.call and answer.state == "pending" and _takes_tasks(context):
            self.reply.result = _task(answer.call, answer) | {"_meta": answer.to_wire()["_meta"]}
            return {"resultType": "task"}
        self.reply.result = answer.to_wire()
        return {"resultType": "complete", "content": []}

    async def _answer(self, incoming: Incoming, deadline: float) -> Answer:
        accept = partial(calls.accept, self.access, incoming)
        if isinstance(accepted := await in_thread(accept), NotYet):
            accepted = await _watch(accepted.topic, deadline, accept, lambda each: isinstance(each, Accepted))
        if isinstance(accepted, NotYet):
            return answers.not_begun(accepted)
        call = accepted.call
        if not answers.is_ready(call) or await in_thread(self.access.has_more_to_tell, call):
            look = partial(self._look_at, call.id)
            call, _ = await _watch(self.access.topic_of(call), deadline, look, lambda found: found[1])
        if not call.finished and not call.is_write:
            await in_thread(repeats.remember, call, accepted.fingerprint)
        return await in_thread(answers.of, self.access, call, is_repeat=accepted.is_repeat)

    def _look_at(self, call_id: UUID) -> tuple[Call, bool]:
        """The call as it is now, and whether to answer."""
        call = answers.current(call_id)
        return call, answers.is_ready(call) and not self.access.has_more_to_tell(call)

    def _incoming(self) -> Incoming:
        """From the body itself, since the SDK's copy has lost digits. What `_meta` says goes before a header."""
        try:
            params = exact.parse(self.body)["params"]
        except exact.InvalidJson as error:
            raise InvalidRequest(f"the request is not usable JSON: {error}.") from None
        try:
            context = exact.parse(text) if (text := self._header("Rulith-Context")) else None
        except exact.InvalidJson as error:
            raise InvalidRequest(f"Rulith-Context is not usable JSON: {error}.") from None
        meta = params.get("_meta") or {}
        return Incoming(
            params["name"],
            params.get("arguments") or {},
            meta.get("rulith/session") or self._header("Rulith-Session"),
            context,
            meta.get("idempotencyKey") or self._header("Idempotency-Key"),
        )

    def _header(self, name: str) -> str | None:
        """Python's clients send a header in UTF-8 and JavaScript's in Latin-1, which is how it has been read."""
        text = self.headers.get(name, "").strip()
        with suppress(UnicodeError):
            text = text.encode("latin-1").decode()
        return text or None

    def _hold(self) -> float:
        try:
            seconds = float(self._header("Rulith-Hold") or self.access.gateway.hold)
        except ValueError:
            seconds = math.nan
        if not seconds >= 0:
            raise InvalidRequest(f"Rulith-Hold must be a number of seconds, from 0 to {MAX_HOLD_SECONDS}.")
        return min(seconds, MAX_HOLD_SECONDS)

    async def _on_task(self, context: Any, params: _TaskParams) -> Result:
        if not _takes_tasks(context):
            needed: Json = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            raise MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, f"Declare the extension {TASKS} first.", needed)
        self.reply.result = await in_thread(self._attend_task, context.method, params.task_id)
        return Result()

    def _attend_task(self, method: str, task_id: str) -> Json:
        """A task is a call. None ever asks for input, so an update has nothing to do."""
        try:
            call = calls.own_call(self.access, UUID(task_id))
        except ValueError:
            call = None
        if call is None:
            raise MCPError(INVALID_PARAMS, "There is no such task.")
        if method == _CANCEL.name:
            calls.cancel(self.access, call.id)
        if method != _GET.name:
            return {}
        if call.finished and not call.is_write:
            repeats.note_fetched(call)
        return _task(call, answers.of(self.access, call))


async def _watch(topic: str, deadline: float, look: Callable[[], T], is_ready: Callable[[T], bool]) -> T:
    """Look again at each notification, and at growing intervals in case one is lost."""
    pause = 1.0
    with listener.listening_on_loop([topic]) as notified:
        while not is_ready(found := await in_thread(look)) and (remaining := deadline - time.monotonic()) > 0:
            await wait(notified, min(pause, remaining))
            pause = min(LONGEST_PAUSE_SECONDS, pause * 4)
    return found


def _takes_tasks(context: Any) -> bool:
    capabilities = (context.params or {}).get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities") or {}
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS and TASKS in (capabilities.get("extensions") or {})


def _task(call: Call, answer: Answer) -> Json:
    task = {"taskId": str(call.id), "createdAt": call.created_at, "lastUpdatedAt": call.finished_at or call.created_at}
    task |= {"ttlMs": None, "pollIntervalMs": TASK_POLL_MS}
    if not call.finished:  # Also while its outcome is unknown, since a task that has ended cannot change its result.
        return task | {"status": "working", "statusMessage": answer.result["structuredContent"]["message"]}
    if call.error_type == calls.CANCELLED:
        return task | {"status": "cancelled"}
    return task | {"status": "completed", "result": {"resultType": "complete"} | answer.to_wire()}
