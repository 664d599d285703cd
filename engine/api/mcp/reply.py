"""The answer to one request, as it is really sent.

The SDK would turn 49.90 into 49.9, and refuse a whole result for one odd block. So it is given only an empty result,
and this puts the real one into what it writes. It also opens an event stream early when the answer takes a while: a
connection that breaks before any response crashes agent frameworks, and one that breaks in a stream is a tool error.
"""

import asyncio
from itertools import count
from typing import Any

from starlette.types import Message, Send

from engine.api.handover import EventStream
from engine.protocol import exact
from engine.protocol.exact import Json

STREAM_AFTER_SECONDS, KEEP_ALIVE_SECONDS = 0.25, 5


class Reply:
    def __init__(self, send: Send) -> None:
        self.result: Json = {}  # It goes on top of the SDK's.
        self._send, self._stream = send, EventStream(send)
        self._start: Message = {}
        self._keeping_alive: asyncio.Task[None] | None = None

    def expect_delay(self, progress_token: Any) -> None:
        self._keeping_alive = asyncio.create_task(self._keep_alive(progress_token))

    def close(self) -> None:
        if self._keeping_alive:
            self._keeping_alive.cancel()

    async def _keep_alive(self, progress_token: Any) -> None:
        await asyncio.sleep(STREAM_AFTER_SECONDS)
        await self._stream.keep_alive()
        for progress in count(1):
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            if progress_token is None:
                await self._stream.keep_alive()
            else:  # Some clients wait longer only for this.
                params = {"progressToken": progress_token, "progress": progress, "message": "Still waiting."}
                await self._stream.write(
                    _event({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
                )

    async def send(self, message: Message) -> None:
        """For the SDK, which answers in JSON and in one piece."""
        if message["type"] == "http.response.start":
            self._start = message
            return
        self.close()
        body = message.get("body", b"")
        if self.result or self._stream.has_begun:
            answer = self._with_result(exact.loads(body))
            if self._stream.has_begun:
                await self._stream.end(_event(answer))
                return
            body = exact.dumps(answer).encode()
        headers = [(name, value) for name, value in self._start["headers"] if name != b"content-length"]
        await self._send({**self._start, "headers": [*headers, (b"content-length", b"%d" % len(body))]})
        await self._send({"type": "http.response.body", "body": body})

    def _with_result(self, answer: Json) -> Json:
        if "result" not in answer:
            return answer
        meta = answer["result"].get("_meta", {}) | self.result.get("_meta", {})
        return answer | {"result": answer["result"] | self.result | ({"_meta": meta} if meta else {})}


def _event(message: Json) -> str:
    return f"event: message\ndata: {exact.dumps(message)}\n\n"
