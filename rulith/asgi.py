"""The web server's entry.

Django's own handler keeps a thread for each request for as long as that lasts. This one borrows a thread only while
the view runs, so a held call, a long poll or an event stream costs none (engine/api/handover.py).
"""

import asyncio
import os
from collections.abc import Callable
from io import BytesIO

import django
from django.conf import settings
from django.core import signals
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http import HttpResponse, HttpResponseBadRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rulith import bodies
from rulith.startup import allow_more_open_files, tune_collector

tune_collector()
if not settings.configured:
    os.environ["DJANGO_SETTINGS_MODULE"] = "rulith.settings"
    django.setup()

from engine.api.handover import Handover, threads  # noqa: E402

allow_more_open_files()

_django = BaseHandler()
_django.load_middleware()


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    read = await _read_body(scope, receive)
    if read is None:
        return
    loop = asyncio.get_running_loop()

    def send_from_thread(message: Message) -> None:
        asyncio.run_coroutine_threadsafe(_awaited(send, message), loop).result()

    response = await loop.run_in_executor(threads, _respond, scope, *read, send_from_thread)
    if isinstance(response, Handover):
        await _until_client_goes(response.app, scope, receive, send)
    elif isinstance(response, HttpResponse):
        await send(_start(response))
        await send({"type": "http.response.body", "body": response.content})


async def _read_body(scope: Scope, receive: Receive) -> tuple[BytesIO, int] | None:
    """The body and its length, which a streaming sender does not state. None if the client has gone.

    One that is too large is not read to its end. Its length is enough for `refuse_unreadable` to answer.
    """
    body, limit, stated = BytesIO(), bodies.size_limit(scope["path"]), Headers(scope=scope).get("content-length", "")
    if stated.isdecimal() and int(stated) > limit:
        return body, int(stated)
    while body.tell() <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        body.write(message.get("body", b""))
        if not message.get("more_body"):
            break
    length = body.tell()
    body.seek(0)
    return body, length


def _respond(scope: Scope, body: BytesIO, length: int, send: Callable[[Message], None]) -> HttpResponseBase:
    """A download is sent from here, since its rows come from this thread's connection to the database."""
    try:
        request = ASGIRequest(scope, body)
    except UnicodeDecodeError:
        return HttpResponseBadRequest()
    request.META["CONTENT_LENGTH"] = str(length)
    signals.request_started.send(sender=BaseHandler, scope=scope)
    response = _django.get_response(request)
    try:
        if isinstance(response, StreamingHttpResponse):
            send(_start(response))
            for chunk in response:
                send({"type": "http.response.body", "body": chunk, "more_body": True})
            send({"type": "http.response.body"})
    finally:
        response.close()  # This gives that connection back.
    return response


async def _awaited(send: Send, message: Message) -> None:
    await send(message)


def _start(response: HttpResponseBase) -> Message:
    headers = [*response.items(), *(("Set-Cookie", each.OutputString()) for each in response.cookies.values())]
    encoded = [(name.encode("ascii"), value.encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": response.status_code, "headers": encoded}


async def _until_client_goes(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    async def nothing_more() -> Message:
        return await asyncio.Future()

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        serving.cancel()

    serving, watching = asyncio.ensure_future(app(scope, nothing_more, send)), asyncio.ensure_future(watch())
    try:
        await asyncio.wait([serving])
    finally:
        serving.cancel()
        watching.cancel()
    if not serving.cancelled():
        serving.result()
