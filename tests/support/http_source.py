"""A real HTTP server that records each request, and answers as the test tells it to."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from engine.protocol import exact


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return exact.loads(self.body)


@dataclass
class Answer:
    body: object = field(default_factory=dict)  # Bytes are sent as they are, and anything else as JSON.
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP, SILENCE = "hang up", "silence"


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        source = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        source.received.append(request := Received(self.command, self.path, self.headers, body))
        answer = source.answer(request) if callable(source.answer) else source.answer
        if answer == SILENCE:
            source.closing.wait()
        if not isinstance(answer, Answer):
            return
        content = answer.body if isinstance(answer.body, bytes) else exact.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **answer.headers,
        }.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_http():
    """Set `answer` to an `Answer`, HANG_UP, SILENCE, or a function from the request to one of those."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as source:
        source.received, source.answer, source.closing = [], Answer(), threading.Event()
        source.url = f"http://127.0.0.1:{source.server_port}"
        threading.Thread(target=source.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield source
        finally:
            source.closing.set()
            source.shutdown()
