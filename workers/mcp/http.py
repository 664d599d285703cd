"""Streamable HTTP: the layer under the SDK's transport, which authenticates each request and records its fate.

It never raises, because the SDK would take one broken request for the end of a connection that other calls share.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from engine.protocol import exact
from workers.client_credentials import NoToken
from workers.mcp.exchange import MAX_RESPONSE_BYTES, TOO_LARGE, Exchange, Exchanges
from workers.mcp.servers import Endpoint
from workers.network import why_unreachable
from workers.transport import DirectTransport

# Idle connections are dropped before most servers drop them, or a write could go down a dead one.
KEEPALIVE_SECONDS = 2
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEPALIVE_SECONDS)
NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)

# A server may close an answer's stream, to be resumed with a GET. The SDK sends that from the task of the POST.
_posted = ContextVar[Exchange]("posted")


@asynccontextmanager
async def transport(endpoint: Endpoint, exchanges: Exchanges) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            transport=Wire(endpoint, exchanges),
            headers=endpoint.headers,
            timeout=httpx2.Timeout(600, connect=10),
            trust_env=False,
        ) as http,
        streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=MAX_RESPONSE_BYTES) as streams,
    ):
        yield streams


class Wire(httpx2.AsyncBaseTransport):
    def __init__(self, endpoint: Endpoint, exchanges: Exchanges) -> None:
        network = endpoint.network
        self.inner: httpx2.AsyncBaseTransport
        if network.proxy:
            self.inner = httpx2.AsyncHTTPTransport(verify=network.tls(), proxy=network.proxy, limits=LIMITS)
        else:
            self.inner = DirectTransport(network.tls(), KEEPALIVE_SECONDS)
        self.oauth, self.exchanges = endpoint.oauth, exchanges

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "POST":
            message = exact.loads(await request.aread())
            _posted.set(exchange := self.exchanges.redeem(message))
            response = await self._send(_rewritten(request, message, exchange), exchange)
            exchange.body = bytearray()  # A redirect's is no part of the answer.
            return _recorded(response, exchange)
        # What becomes of a GET says nothing about whether the POST before it was sent.
        response = await self._send(request, Exchange())
        resumed = _posted.get(None) if "last-event-id" in request.headers else None
        if resumed is None or not (resumed.request.method and response.is_success):
            return response
        resumed.body += b"\n\n"
        return _recorded(response, resumed)

    async def _send(self, request: httpx2.Request, exchange: Exchange) -> httpx2.Response:
        if self.oauth is None:
            return await self._send_once(request, exchange)
        try:
            token = request.headers["Authorization"] = await asyncio.to_thread(self.oauth.header)
            response = await self._send_once(request, exchange)
            if response.status_code != 401:
                return response
            await response.aclose()  # The server turned it away unread, so even a write can go again.
            request.headers["Authorization"] = await asyncio.to_thread(self.oauth.header, token)
            return await self._send_once(request, exchange)
        except NoToken as fault:
            exchange.sent, exchange.status = False, None
            exchange.fault, exchange.misconfigured = str(fault), fault.refused
            return httpx2.Response(502)

    async def _send_once(self, request: httpx2.Request, exchange: Exchange) -> httpx2.Response:
        if exchange.abandoned:
            return httpx2.Response(502)
        exchange.sent, exchange.status = True, None
        try:
            response = await self.inner.handle_async_request(request)
        except NOT_CONNECTED as error:
            exchange.sent, exchange.fault = False, f"the server cannot be reached: {why_unreachable(error)}"
            return httpx2.Response(502)
        except httpx2.TransportError:
            exchange.broke_off = True
            return httpx2.Response(502)
        wait = response.headers.get("retry-after", "")
        exchange.status = response.status_code
        exchange.retry_after = min(float(wait), 3600) if wait.isdecimal() else None
        return response

    async def aclose(self) -> None:
        await self.inner.aclose()


def _rewritten(request: httpx2.Request, message: exact.Json, exchange: Exchange) -> httpx2.Request:
    headers = httpx2.Headers(request.headers)
    del headers["content-length"]
    headers.update({"Accept-Encoding": "identity", **exchange.request.headers})
    body = exact.dumps(message).encode()
    return httpx2.Request("POST", request.url, headers=headers, content=body, extensions=request.extensions)


def _recorded(response: httpx2.Response, exchange: Exchange) -> httpx2.Response:
    headers = httpx2.Headers(response.headers)
    headers.pop("content-encoding", None)  # Some servers compress regardless, and the record is of the plain text.
    return httpx2.Response(response.status_code, headers=headers, stream=_Recording(response, exchange))


class _Recording(httpx2.AsyncByteStream):
    """A response that breaks off or grows too large simply ends, and so fails to parse."""

    def __init__(self, response: httpx2.Response, exchange: Exchange) -> None:
        self.response, self.exchange = response, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with suppress(httpx2.RequestError):
            async for chunk in self.response.aiter_bytes():
                if len(self.exchange.body) + len(chunk) > MAX_RESPONSE_BYTES:
                    self.exchange.fault = TOO_LARGE
                    return
                self.exchange.body += chunk
                yield chunk

    async def aclose(self) -> None:
        await self.response.aclose()
