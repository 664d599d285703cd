"""Our transport beside httpx's own, which requests through a proxy take. Callers must see no difference."""

import asyncio
import gzip
import socket
import threading
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from socketserver import StreamRequestHandler, ThreadingTCPServer

import httpx2
import pytest

from tests.support.http_source import serve_http
from workers.agent import provider_http
from workers.mcp.http import NOT_CONNECTED
from workers.network import tls
from workers.transport import DirectTransport

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def reply(body=b"ok", status="200 OK", header="X-A: b"):
    return f"HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class Handler(StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while head := b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b"")):
                self.server.received.append(head + self.rfile.read(len(b"write")))
                self.server.connections.put(self.connection)
                if (answer := self.server.answers.pop(0)) is None:
                    return
                self.wfile.write(answer)


@contextmanager
def serve(*answers):
    """It keeps its connections, and answers each request with the next of these bytes. None hangs up."""
    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.received, server.connections = list(answers), [], SimpleQueue()
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(params=["ours", "httpx"])
def run(request):
    """Runs a story, to which it gives a client."""

    async def with_client(story):
        transport = DirectTransport(tls(), 60) if request.param == "ours" else httpx2.AsyncHTTPTransport(verify=tls())
        async with httpx2.AsyncClient(transport=transport, timeout=20) as client:
            return await story(client)

    return lambda story: asyncio.run(with_client(story))


def post(client, url, **options):
    return client.post(url, content=b"write", **options)


@pytest.mark.parametrize("answer", [None, b"This is not HTTP.\r\n\r\n", CHUNKED + b"not a length\r\n"])
def test_a_post_that_fails_on_a_kept_connection_is_not_repeated_and_may_have_arrived(run, answer):
    async def story(client):
        await post(client, server.url)
        await post(client, server.url)

    with serve(reply(), answer, reply()) as server, pytest.raises(httpx2.TransportError) as raised:
        run(story)

    assert server.connections.get() is server.connections.get()
    assert (len(server.received), isinstance(raised.value, NOT_CONNECTED)) == (2, False)


def test_a_refused_connection_is_known_to_have_sent_nothing(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(NOT_CONNECTED):
            run(lambda client: post(client, f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=1))


@pytest.mark.parametrize(("scheme", "error"), [("https", httpx2.ConnectTimeout), ("http", httpx2.ReadTimeout)])
def test_silence_means_not_sent_only_during_the_handshake(run, scheme, error):
    timeout = httpx2.Timeout(20, **{"connect" if scheme == "https" else "read": 0.01})
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(error):
        run(lambda client: post(client, f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=timeout))


@pytest.mark.parametrize("last_words", [b"", reply(b"", "408 Request Timeout")])
def test_a_kept_connection_that_the_server_has_given_up_is_passed_over(run, last_words):
    async def story(client):
        await post(client, server.url)
        kept = server.connections.get()
        # Nothing is awaited here, so the loop has had no chance to notice.
        kept.sendall(last_words) if last_words else kept.shutdown(socket.SHUT_WR)
        return await post(client, server.url)

    with serve(reply(), reply(b"second")) as server:
        assert (run(story).text, len(server.received)) == ("second", 2)


@pytest.mark.parametrize("ending", [b"", b"not a length\r\n"])
def test_what_arrived_before_a_stream_broke_is_delivered(run, ending):
    async def story(client):
        async with client.stream("POST", server.url, content=b"write") as response:
            connection = server.connections.get()
            connection.sendall(b"6\r\nresult\r\n")
            connection.sendall(ending) if ending else connection.shutdown(socket.SHUT_WR)
            await post(client, server.url)  # The reader is busy while the end arrives.
            async for piece in response.aiter_bytes():
                pieces.append(piece)

    pieces = []
    with serve(CHUNKED, reply()) as server, pytest.raises(httpx2.TransportError):
        run(story)

    assert pieces == [b"result"]


def test_a_reader_that_waits_is_told_at_once_when_the_stream_turns_to_nonsense(run):
    async def story(client):
        async with asyncio.timeout(5), client.stream("POST", server.url, content=b"write") as response:
            asyncio.get_running_loop().call_soon(server.connections.get().sendall, b"not a length\r\n")
            await response.aread()

    with serve(CHUNKED) as server, pytest.raises(httpx2.TransportError):
        run(story)


def test_the_request_goes_as_it_was_written_and_a_redirect_is_left_to_the_client(run):
    moved = reply(gzip.compress(b"moved"), "307 Moved", f"Location: /{'a' * 20_000}\r\nContent-Encoding: gzip")
    with serve(moved) as server:
        url = server.url.replace("//", "//user:secret@") + "/a%2Fb?c=%7E+d"
        response = run(lambda client: post(client, url, headers={"X-Mixed-Case": "e"}))

    [received] = server.received
    assert (response.status_code, response.text) == (307, "moved")
    assert received.startswith(b"POST /a%2Fb?c=%7E+d HTTP/1.1\r\n")
    assert all(b"%s: %s\r\n" % header in received for header in response.request.headers.raw)
    assert b"Authorization: Basic dXNlcjpzZWNyZXQ=" in received


def test_a_header_with_a_line_break_is_an_error_of_the_transport(run):
    with serve() as server, pytest.raises(httpx2.TransportError):
        run(lambda client: post(client, server.url, headers={"X-A": "b\r\nX-C: d"}))

    assert server.received == []


@pytest.mark.parametrize(("no_proxy", "proxied"), [("", True), ("127.0.0.1", False)])
def test_a_provider_is_reached_through_the_proxy_of_the_environment(monkeypatch, no_proxy, proxied):
    async def ask():
        provider_http.current.set(provider_http.Exchange("gemini", []))
        async with provider_http.client.__wrapped__() as client:
            await post(client, provider.url)

    with serve_http() as provider, serve_http() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", no_proxy)
        asyncio.run(ask())

    assert (bool(proxy.received), bool(provider.received)) == (proxied, not proxied)
