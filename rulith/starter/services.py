"""Serves the starter's payments and scripted model on loopback, and runs its Tool Worker."""

import secrets
import sys
import threading
import time

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from rulith import folder, starter
from rulith.starter import payments, scripted_model, shop


async def chat(request: Request) -> Response:
    body = await request.json()
    if not str(body.get("model")).startswith("scripted-"):
        return JSONResponse(
            {"error": {"message": "This provider serves only scripted-* models.", "code": "model_not_found"}}, 404
        )
    return JSONResponse(scripted_model.complete(body))


async def models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [{"id": starter.MODEL, "object": "model"}]})


def _serve_tools_once_ready(engine_url: str) -> None:
    while "url" not in folder.read(folder.SERVER):
        time.sleep(0.2)
    shop.serve_tools(engine_url)


def main(engine_url: str) -> None:
    threading.Thread(target=_serve_tools_once_ready, args=[engine_url], daemon=True).start()
    address = starter.address()
    app = payments.server.streamable_http_app(stateless_http=True, json_response=True)
    app.add_route("/v1/chat/completions", chat, ["POST"])
    app.add_route("/payments", payments.over_http, ["GET", "POST"])
    app.add_route("/v1/models", models, ["GET"])

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", [])).get(b"authorization", b"")
        allowed = scope["type"] == "lifespan" or secrets.compare_digest(given, f"Bearer {address['secret']}".encode())
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=address["port"], log_level="error", timeout_graceful_shutdown=2)


if __name__ == "__main__":
    main(sys.argv[1])
