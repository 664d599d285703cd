"""aiohttp beneath the httpx clients of the model and MCP SDKs, because it takes much less CPU than httpx's own layer.

It only moves bytes. Redirects, cookies, credentials and decompression stay with httpx, and errors keep httpx's types,
by which callers tell a request that never left from one that may have arrived. The adapter that comes with the vendors'
SDKs cannot serve: it reports a connection that broke after sending as one that was never made.

aiohttp repeats an idempotent request whose connection broke, and never a POST. Requests through a proxy do not come
here; they keep httpx's own transport.
"""

import asyncio
import select
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import aiohttp
import httpx2
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

MAX_HEADER_BYTES = 100 << 10  # As in httpx. aiohttp's own limit is 8 KB.


class DirectTransport(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, keepalive_seconds: float) -> None:
        self.tls, self.keepalive_seconds = tls, keepalive_seconds
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._session = self._session or self._new_session()  # It can be made only on the loop that will run it.
        url, encoding = request.url, request.headers.encoding
        connect, write, read = map(request.extensions.get("timeout", {}).get, ("connect", "write", "read"))
        with _httpx_errors():
            # aiohttp has no timeout for writing, so a server that stops reading is given up on after all three.
            async with asyncio.timeout(connect + write + read if connect and write and read else None):
                response = await self._session.request(
                    request.method,
                    # Without any user and password, which httpx has made a header of.
                    URL(f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}", encoded=True),
                    headers=[(name.decode(encoding), value.decode(encoding)) for name, value in request.headers.raw],
                    data=await request.aread() or None,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=connect, sock_read=read),
                )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # The worker's slots already limit how many connections there are.
            connector=_Connector(ssl=self.tls, limit=0, keepalive_timeout=self.keepalive_seconds, use_dns_cache=False),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()


class _Protocol(ResponseHandler):
    was_used = False

    def is_stale(self) -> bool:
        """Whether the server has closed this kept connection or written to it, which the loop may not have seen yet."""
        if not self.was_used:
            return False
        if self.transport is None or self.should_close:
            return True
        poll = select.poll()
        poll.register(self.transport.get_extra_info("socket"), select.POLLIN)
        return bool(poll.poll(0))

    def connection_lost(self, exc: BaseException | None) -> None:
        """After a malformed chunk aiohttp closes the connection, but would leave the body's reader waiting for ever."""
        body = self._payload
        super().connection_lost(exc)
        if body and not body.is_eof():
            body.set_exception(aiohttp.ClientPayloadError())


class _Connector(aiohttp.TCPConnector):
    """Passes over a stale connection, as httpx does, because a write that went down one would be in doubt."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory: Any = partial(_Protocol, loop=asyncio.get_running_loop())

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(*arguments, **options)
            protocol = cast(_Protocol, connection.protocol)
            if not protocol.is_stale():
                protocol.was_used = True
                return connection
            connection.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self.response.content
        try:
            with _httpx_errors():
                while piece := await content.readany():
                    yield piece
        except httpx2.TransportError:
            # aiohttp withholds what had arrived before the connection broke, and that may be a write's whole result.
            if piece := content._read_nowait(-1):
                yield piece
            raise

    async def aclose(self) -> None:
        self.response.release()  # This closes the connection unless the body came to its end.


@contextmanager
def _httpx_errors() -> Iterator[None]:
    """Only the first two say that nothing was sent, so an error that is not known to mean that is one of the others."""
    try:
        yield
    except aiohttp.ConnectionTimeoutError as error:
        raise httpx2.ConnectTimeout(str(error)) from error
    except (aiohttp.ClientConnectorError, aiohttp.InvalidURL) as error:
        raise httpx2.ConnectError(str(error)) from error
    except TimeoutError as error:
        raise httpx2.ReadTimeout(str(error)) from error
    except (aiohttp.ClientError, HttpProcessingError, OSError, RuntimeError, ValueError) as error:
        # The message may quote the address or a header, and either may hold a secret.
        raise httpx2.ReadError(type(error).__name__) from error
