"""The HTTP layer under the vendors' SDKs. It caps each reply, and keeps what the SDKs lose in reading one."""

import atexit
import json
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any
from urllib.request import getproxies

import httpx2

from engine.protocol import exact
from workers import portal
from workers.agent import chat_replies
from workers.network import tls
from workers.transport import DirectTransport

MAX_REPLY_BYTES = 8 << 20
KEEPALIVE_SECONDS = 5


@dataclass
class Exchange:
    """One model call. The caller says what it asks, and this layer what came of it."""

    api: str
    tool_names: list[str]
    sent: bool = False
    body: Any = None  # With its exact digits.
    stop_reason: str = ""  # Where the library would not report it.
    too_large: bool = False


current: ContextVar[Exchange] = ContextVar("exchange")


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange = current.get()
        exchange.sent = True
        request.headers["Accept-Encoding"] = "identity"  # A compressed piece could unpack to far more than the cap.
        options["stream"], received = True, bytearray()
        async with aclosing(await super().send(request, **options)) as response:
            async for piece in response.aiter_bytes():
                received += piece
                if len(received) > MAX_REPLY_BYTES:
                    exchange.too_large = True
                    raise httpx2.ReadError("The reply is too large.", request=request)
        status, text = response.status_code, received.decode("utf-8-sig", errors="replace")
        headers = {name: value for name, value in response.headers.items() if name.startswith("retry-after")}
        if response.is_success:
            status, body = _mended(exchange, text)
            text = exact.dumps(body)
        headers["content-type"] = "application/json"
        return httpx2.Response(status, headers=headers, text=text, request=request)


def _mended(exchange: Exchange, text: str) -> tuple[int, Any]:
    is_stream = exchange.api == "chat" and text.lstrip().startswith(("data:", "event:", ":"))
    # Unlike `exact.parse`, this takes the raw line breaks and the -Infinity that local servers write.
    body = (
        chat_replies.from_event_stream(text)
        if is_stream
        else json.loads(text, parse_float=Decimal, parse_constant=str, strict=False)
    )
    exchange.body = body
    if exchange.api == "chat":
        if error := chat_replies.error_in(body):
            code = exact.whole_number(str(error.get("code"))) if isinstance(error, dict) else None
            return code if code and 400 <= code < 600 else 502, {"error": error}
        body, exchange.stop_reason = chat_replies.tidy(body, exchange.tool_names)
    if exchange.api == "responses":
        _mend_responses(exchange, body)
    if exchange.api == "anthropic" and not body.get("usage"):
        # pydantic-ai would throw away an answer that has been paid for.
        return 200, body | {"usage": {"input_tokens": 0, "output_tokens": 0}}
    return 200, body


def _mend_responses(exchange: Exchange, body: exact.Json) -> None:
    """Local servers and gateways speak this API too, with the same habits as on Chat Completions."""
    items = body.get("output") or []
    has_reasoning = any(item.get("type") == "reasoning" for item in items)
    for item in (item for item in items if item.get("type") in ("message", "function_call")):
        if item.get("status") == "incomplete" and body.get("status") != "incomplete":
            exchange.stop_reason = "incomplete"
        for part in item.get("content") or []:
            if isinstance(part.get("text"), str):
                part["text"] = chat_replies.answer_in(part["text"], has_reasoning)


@cache
def client() -> httpx2.AsyncClient:
    # The worker's slots already limit how many there are.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEPALIVE_SECONDS)
    # httpx follows HTTPS_PROXY, NO_PROXY and their like only when it is given no transport.
    has_proxy = getproxies().keys() & {"http", "https", "all"}
    transport = None if has_proxy else DirectTransport(tls(), KEEPALIVE_SECONDS)
    shared = _Client(transport=transport, verify=tls(), limits=limits, timeout=3600)
    atexit.register(lambda: portal.run(shared.aclose()))  # aiohttp logs an error for a session that is left open.
    return shared


def exact_arguments(exchange: Exchange) -> list[str] | None:
    """Gemini and Anthropic send a call's arguments as an object, which their SDKs read into floats."""
    if exchange.api == "anthropic":
        found = [block["input"] for block in exchange.body["content"] if block["type"] == "tool_use"]
    elif exchange.api == "gemini":
        parts = exchange.body["candidates"][0]["content"]["parts"]
        found = [part["functionCall"].get("args") for part in parts if part.get("functionCall")]
    else:
        return None
    return [exact.dumps(arguments or {}) for arguments in found]
