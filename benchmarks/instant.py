"""A scripted model and an MCP server that answer at once. Run as a module, it prints its address."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse

server = MCPServer("instant", log_level="CRITICAL")
arrivals: list[float] = []


@server.tool(structured_output=False)
async def look_up(n: int) -> str:
    """Look a number up."""
    arrivals.append(time.time())
    return f"Number {n} is in order."


@server.tool(structured_output=False)
async def refund(n: int, attempt: int = 0) -> str:
    """Refund the order with that number."""
    return f"Number {n} is in order."


async def chat(request: Request) -> JSONResponse:
    """The model `turns-N` calls its first tool N times, and then answers."""
    body = await request.json()
    made, message = sum(each["role"] == "tool" for each in body["messages"]), {"content": "Done."}
    if made < int(body["model"].rpartition("-")[2]):
        function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"n": made})}
        message = {"content": None, "tool_calls": [{"id": f"call_{made}", "type": "function", "function": function}]}
    choice = {
        "index": 0,
        "finish_reason": "stop" if message["content"] else "tool_calls",
        "message": {"role": "assistant", **message},
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return JSONResponse(
        {
            "id": f"r{made}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [choice],
            "usage": usage,
        }
    )


@contextmanager
def serving() -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    app.add_route("/v1/chat/completions", chat, ["POST"])
    app.add_route("/arrivals", lambda request: JSONResponse(arrivals))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
