"""Messages and signals going in, and the event stream coming out."""

import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError
from pydantic import Field
from starlette.types import Receive, Scope, Send

from engine.access.permissions import May, authorize
from engine.api.handover import EventStream, Handover, in_thread, wait
from engine.api.plumbing import actor, project, router
from engine.protocol import exact
from engine.protocol.errors import EngineUnavailable, InvalidRequest
from engine.protocol.wire import Label, Message
from engine.runs import listener, messages, outbox

routes = router("Events")

MILLISECOND = timedelta(milliseconds=1)
STREAM_SECONDS = 300  # Its client then reconnects, which also checks its token again.
MAX_STREAMS, QUIET_SECONDS = 1000, 5

_open_streams: set[object] = set()


class MessageIn(Message):
    message_name: Label
    correlation_key: Any
    variables: exact.Json | None = None
    time_to_live: Annotated[int, Field(ge=0, le=messages.MAX_TIME_TO_LIVE // MILLISECOND)] | None = None


class SignalIn(Message):
    signal_name: Label
    variables: exact.Json | None = None


@routes.post("/events/messages", response={202: None})
def send_message(request: HttpRequest, body: MessageIn) -> None:
    """Wakes the instance that has waited longest for it. If none waits, it is kept for `timeToLive` ms."""
    key = exact.as_key(body.correlation_key)
    if key is None:
        raise InvalidRequest("correlationKey must be text or a number, and not blank.")
    kept = messages.DEFAULT_TIME_TO_LIVE if body.time_to_live is None else body.time_to_live * MILLISECOND
    messages.send(actor(request), project(request), body.message_name, key, body.variables or {}, kept)


@routes.post("/events/signals", response={202: None})
def send_signal(request: HttpRequest, body: SignalIn) -> None:
    """Wakes every instance that is waiting for it now."""
    messages.send(actor(request), project(request), body.signal_name, None, body.variables or {})


@routes.get("/events/stream")
def stream(request: HttpRequest, after: int | None = None) -> HttpResponse:
    """Server-sent events, from now on or from after `Last-Event-ID` (or `after`; 0 is the beginning)."""
    authorize(actor(request), May.VIEW, project(request))
    last = request.headers.get("Last-Event-ID") or ("" if after is None else str(after))
    if last and exact.whole_number(last, 18) is None:
        raise InvalidRequest("Last-Event-ID must be the id of an event of this stream.")
    outbox.publish()
    position = int(last) if last else outbox.latest()
    if len(_open_streams) >= MAX_STREAMS:
        raise HttpError(429, f"This server has {MAX_STREAMS:,} streams open. Close one, or use a webhook.")
    return Handover(partial(_stream, project(request), position))


async def _stream(project_id: UUID, position: int, scope: Scope, receive: Receive, send: Send) -> None:
    stream, ends_at = EventStream(send), time.monotonic() + STREAM_SECONDS
    _open_streams.add(stream)
    try:
        await stream.write(f"retry: 1000\nid: {position}\n\n")
        with listener.listening_on_loop([outbox.TOPIC]) as notified, suppress(EngineUnavailable):
            while time.monotonic() < ends_at:
                if events := await in_thread(outbox.after, project_id, position):
                    position = events[-1]["position"]
                    await stream.write(
                        "".join(f"id: {each['position']}\ndata: {exact.dumps(each)}\n\n" for each in events)
                    )
                elif not await wait(notified, QUIET_SECONDS):
                    await stream.keep_alive()
        await stream.end()
    finally:
        _open_streams.remove(stream)
