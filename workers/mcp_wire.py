"""The HTTP layer under the MCP SDK, for what the SDK cannot do or tell.

It writes arguments with their exact digits, adds the Idempotency-Key header, caps the size of a
response, and notes what became of each request. It never raises, because the SDK would take one
broken request for the end of a connection that other calls share.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import httpx2

from engine.protocol import exact
from workers import portal

TICKET = "rulith/exchange"  # In `_meta` as far as this layer, and no further.
MAX_RESPONSE_BYTES = 16 << 20


@dataclass
class Exchange:
    arguments: exact.Json | None = None
    idempotency_key: str | None = None
    fencing_number: int | None = None
    # What became of it.
    sent: bool = False
    status: int | None = None
    retry_after: float | None = None
    body: bytearray = field(default_factory=bytearray)

    def exact_result(self) -> Any:
        """The JSON-RPC result, read again with its digits, from a JSON body or an event stream."""
        text = self.body.decode(errors="replace").replace("\r\n", "\n")
        events = (
            "\n".join(line[5:] for line in event.split("\n") if line.startswith("data:"))
            for event in text.split("\n\n")
        )
        for message in (text, *events):
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                return exact.loads(message.strip())["result"]
        return None


class Wire(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        # Idle connections are dropped before most servers drop them, or a write could go down a dead one.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2)
        self.inner = httpx2.AsyncHTTPTransport(verify=portal.tls(), limits=limits)
        self.exchanges: dict[str, Exchange] = {}
        self.handshake = Exchange()  # Of the latest POST that the SDK made by itself.

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = Exchange()
        if request.method == "POST":
            message = exact.loads(await request.aread())
            ticket = (message.get("params") or {}).get("_meta", {}).pop(TICKET, None)
            if ticket is None:
                self.handshake = exchange
            elif ticket in self.exchanges:
                exchange = self.exchanges[ticket]
            else:  # Its caller gave up while it was queued, and has said that it was not sent.
                return httpx2.Response(502)
            request = _rewritten(request, message, exchange)
        exchange.sent = True
        try:
            response = await self.inner.handle_async_request(request)
        except httpx2.TransportError as error:
            exchange.sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)
            return httpx2.Response(502)
        wait = response.headers.get("retry-after", "")
        exchange.status, exchange.retry_after = (
            response.status_code,
            min(float(wait), 3600) if wait.isdecimal() else None,
        )
        if request.method == "POST":
            exchange.body = bytearray()  # A redirect's is no part of the answer.
            response.stream = _Recorded(cast(httpx2.AsyncByteStream, response.stream), exchange)
        return response

    async def aclose(self) -> None:
        await self.inner.aclose()


def _rewritten(request: httpx2.Request, message: exact.Json, exchange: Exchange) -> httpx2.Request:
    headers = httpx2.Headers(request.headers)
    del headers["content-length"]
    headers["Accept-Encoding"] = "identity"
    if exchange.arguments is not None:
        message["params"]["arguments"] = exchange.arguments
    if exchange.idempotency_key:
        headers["Idempotency-Key"] = message["params"]["_meta"]["idempotencyKey"] = exchange.idempotency_key
    if exchange.fencing_number is not None:
        message["params"]["_meta"]["fencingNumber"] = exchange.fencing_number
    body = exact.dumps(message).encode()
    return httpx2.Request("POST", request.url, headers=headers, content=body, extensions=request.extensions)


class _Recorded(httpx2.AsyncByteStream):
    """A response that breaks off or grows too large simply ends, and so fails to parse."""

    def __init__(self, stream: httpx2.AsyncByteStream, exchange: Exchange) -> None:
        self.stream, self.exchange = stream, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with suppress(httpx2.TransportError):
            async for chunk in self.stream:
                self.exchange.body += chunk
                if len(self.exchange.body) > MAX_RESPONSE_BYTES:
                    return
                yield chunk

    async def aclose(self) -> None:
        await self.stream.aclose()
