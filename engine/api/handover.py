"""Waiting without a thread. Every view runs on a thread, and one that must wait hands its request to the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

from django.http import HttpResponse
from starlette.types import ASGIApp, Send

from engine.db.pool import borrowed_connection

P = ParamSpec("P")
T = TypeVar("T")

threads = ThreadPoolExecutor(64, "web")  # More than there are connections to the database, as some views call out.


class Handover(HttpResponse):
    """`rulith.asgi` runs `app` in place of sending this, and cancels it if the client goes away."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(status=204)  # Only the middleware ever sees this.
        self.app = app


class EventStream:
    """A response of server-sent events. It begins with the first thing that is written."""

    def __init__(self, send: Send) -> None:
        self.send, self.has_begun = send, False

    async def write(self, text: str) -> None:
        if not self.has_begun:
            self.has_begun = True
            headers = {
                b"content-type": b"text/event-stream",
                b"cache-control": b"no-store",
                b"x-accel-buffering": b"no",
            }
            await self.send({"type": "http.response.start", "status": 200, "headers": list(headers.items())})
        await self.send({"type": "http.response.body", "body": text.encode(), "more_body": True})

    async def keep_alive(self) -> None:
        """Proxies and clients give up on a connection that says nothing."""
        await self.write(":\n\n")

    async def end(self, text: str = "") -> None:
        await self.send({"type": "http.response.body", "body": text.encode()})


async def in_thread(function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """For code that uses the database. Raises `EngineUnavailable` if that does not answer."""

    def run() -> T:
        with borrowed_connection():
            return function(*arguments, **options)

    return await asyncio.get_running_loop().run_in_executor(threads, run)


async def wait(notified: asyncio.Event, seconds: float) -> bool:
    """Whether it was set in time. It is cleared again, for the next wait."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await notified.wait()
    was_set = notified.is_set()
    notified.clear()
    return was_set
