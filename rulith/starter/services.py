"""Serves the starter's payments and scripted model on loopback."""

import secrets
import socket

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from rulith import starter
from rulith.starter import payments, scripted_model


async def chat(request: Request) -> Response:
    body = await request.json()
    if not str(body.get("model")).startswith("scripted-"):
        return JSONResponse(
            {"error": {"message": "This provider serves only scripted-* models.", "code": "model_not_found"}}, 404
        )
    return JSONResponse(scripted_model.complete(body))


async def models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [{"id": starter.MODEL, "object": "model"}]})


def listen() -> socket.socket:
    """From here on a caller waits for `serve`, and is not refused."""
    listener = socket.create_server(("127.0.0.1", starter.address()["port"]))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Asyncio sets this only on sockets that it makes.
    return listener


def serve(listener: socket.socket) -> None:
    address = starter.address()
    app = payments.server.streamable_http_app(stateless_http=True, json_response=True)
    app.add_route("/v1/chat/completions", chat, ["POST"])
    app.add_route("/payments", payments.over_http, ["GET", "POST"])
    app.add_route("/v1/models", models, ["GET"])

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", [])).get(b"authorization", b"")
        allowed = scope["type"] == "lifespan" or secrets.compare_digest(given, f"Bearer {address['secret']}".encode())
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    # The process is shared, so its logging and its kind of event loop are left as they are.
    options = uvicorn.Config(guarded, loop="asyncio", ws="none", log_config=None, log_level="error")
    uvicorn.Server(options).run([listener.dup()])
