"""http: one request to a relative path under the Source's address. No redirect, cookie or retry."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

import httpx

from engine.protocol import exact
from engine.protocol.actions import ActionResult
from workers import faults, portal
from workers.client_credentials import NoToken
from workers.network import Network, why_unreachable
from workers.tools.manifest import SLOT, Completion, Entry
from workers.tools.tool import Invocation, Tool, Traits, Unfit
from workers.tools.vault import Source

MAX_TARGET = 8192
PROBE_SECONDS = 10

_RELATIVE = re.compile(r"(?!//|[^/?]*:)[A-Za-z0-9._~!$&'()*+,;=:@%/?\[\]-]*")
_SAFE_METHODS = ("GET", "HEAD")


@dataclass
class _Answer:
    sent: bool = False
    status: int = 0
    is_json: bool = False
    charset: str = "utf-8"
    body: bytearray = field(default_factory=bytearray)


def inspect(entry: Entry, source: Source, root: Path) -> Traits:
    if not source.url:
        raise Unfit("Its Source has no 'url'.", "Add one to the vault.", ("source",))
    example = SLOT.sub("x", entry.entry)
    if not _RELATIVE.fullmatch(example) or {".", ".."} & set(re.split(r"[/\\]", unquote(example.partition("?")[0]))):
        raise Unfit(
            "The entry is not a relative path that stays under its Source.",
            "Write one such as /orders/{id}, with other characters percent-encoded. The address goes in the vault.",
        )
    for name in SLOT.findall(entry.entry):
        if entry.params.get(name) not in ("string", "number", "boolean"):
            raise Unfit(f"{{{name}}} needs a value.", "Declare it in 'params' as string, number or boolean, without ?.")
    writes = _method(entry) not in _SAFE_METHODS
    fences = ("method", "completion") if writes or entry.kind in ("write", "run") else ("method",)
    return Traits(("http", "device"), writes, fences)


def probe(tool: Tool) -> None:
    request = httpx.Request("HEAD", tool.source.url, headers=tool.source.headers)
    if _exchange(tool.source, request, PROBE_SECONDS, 0).status == 401:
        raise faults.Rejected("The Source answered HTTP 401. Check its token in the vault.")


def run(call: Invocation) -> ActionResult:
    answer = _exchange(call.tool.source, _request(call), call.seconds, call.max_bytes)
    _check_status(call, answer)
    marker = (call.tool.entry.fence.completion or Completion()).marker
    if marker is None:
        return ActionResult(result=_result(call, answer), is_text=bool(answer.body) and not answer.is_json)
    with suppress(faults.Undeliverable):
        result = _result(call, answer)
        if isinstance(result, dict) and exact.dumps(result.get(marker.field)) == exact.dumps(marker.equals):
            return ActionResult(result=result, is_text=bool(answer.body) and not answer.is_json)
    raise faults.InDoubt(f"The Source answered HTTP {answer.status}, but its body does not confirm the write.")


def _method(entry: Entry) -> str:
    return entry.fence.method or ("GET" if entry.kind in (None, "read") else "POST")


def _request(call: Invocation) -> httpx.Request:
    tool, request, method = call.tool, call.request, _method(call.tool.entry)
    headers, body = {"accept": "application/json", **tool.source.headers, "accept-encoding": "identity"}, None
    if tool.writes:
        headers["idempotency-key"] = request.idempotency_key
    if request.fencing_number is not None:
        headers["x-rulith-fencing-number"] = str(request.fencing_number)
    if method not in _SAFE_METHODS:
        headers.setdefault("content-type", "application/json")
        body = exact.dumps(request.arguments)
    try:
        target = _target(tool.entry.entry, request.arguments, rest_in_query=body is None)
    except UnicodeEncodeError:
        raise faults.NotSent("An argument holds half a surrogate pair, which no address can.") from None
    return httpx.Request(method, f"{tool.source.url.rstrip('/')}/{target}", headers=headers, content=body)


def _target(template: str, arguments: exact.Json, *, rest_in_query: bool) -> str:
    path, _, query = template.removeprefix("/").partition("?")
    texts = {name: _as_text(value) for name, value in arguments.items() if value is not None}
    for name in SLOT.findall(path):
        # Encoding is not enough: many servers decode a slash before they route.
        if not texts[name].strip(". ") or re.search(r"[/\\\x00-\x1f]", texts[name]):
            raise faults.NotSent(f"'{name}' must be one path segment: not empty, not only dots, and with no slash.")
    path, query = (SLOT.sub(lambda slot: quote(texts[slot[1]], safe=""), part) for part in (path, query))
    rest = {name: text for name, text in texts.items() if rest_in_query and f"{{{name}}}" not in template}
    query = "&".join(filter(None, [query, urlencode(rest, quote_via=quote)]))
    if len(path) + len(query) > MAX_TARGET:
        raise faults.NotSent(f"With its arguments the address is longer than {MAX_TARGET:,} characters.")
    return f"{path}?{query}" if query else path


def _as_text(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"  # JSON may write 0.00000050 with an exponent, which a query's reader may not take.
    return value if isinstance(value, str) else exact.dumps(value)


def _exchange(source: Source, request: httpx.Request, seconds: float, max_bytes: int) -> _Answer:
    if source.oauth is None:
        return portal.run(_send(source.network, request, seconds, max_bytes))
    try:
        token = request.headers["authorization"] = source.oauth.header()
        if (answer := portal.run(_send(source.network, request, seconds, max_bytes))).status != 401:
            return answer
        request.headers["authorization"] = source.oauth.header(refused=token)
    except NoToken as fault:
        raise (faults.NotSent if fault.refused else faults.Unreachable)(f"Nothing was sent: {fault}.") from None
    return portal.run(_send(source.network, request, seconds, max_bytes))  # A 401 is no effect, even of a write.


async def _send(network: Network, request: httpx.Request, seconds: float, max_bytes: int) -> _Answer:
    """On a new connection, since a write that goes down a stale one is in doubt. Async, for one deadline on it all."""
    answer = _Answer()

    async def note(event: str, about: dict[str, Any]) -> None:
        # Asking a proxy for a tunnel sends nothing to the Source.
        answer.sent |= event.endswith("send_request_headers.started") and about["request"].method != b"CONNECT"

    request.extensions["trace"] = note
    try:
        async with (
            asyncio.timeout(seconds),
            httpx.AsyncHTTPTransport(verify=network.tls(), proxy=network.proxy) as transport,
        ):
            response = await transport.handle_async_request(request)
            answer.status, answer.charset = response.status_code, response.encoding or "utf-8"
            answer.is_json = "json" in response.headers.get("content-type", "").lower()
            async for chunk in response.aiter_raw():  # Raw, so that nothing is unpacked past the limit.
                answer.body += chunk
                if len(answer.body) > max_bytes:
                    break
    except (httpx.TransportError, TimeoutError) as error:
        if not answer.sent:
            raise faults.Unreachable(f"The Source cannot be reached: {why_unreachable(error)}.") from None
        if isinstance(error, TimeoutError):
            raise faults.timed_out(seconds) from None
        raise faults.Interrupted("The connection broke before the answer was complete.") from None
    return answer


def _check_status(call: Invocation, answer: _Answer) -> None:
    status, said = answer.status, f"The Source answered HTTP {answer.status}"
    # A read's 202 or 206 is not the whole answer, and a write's 202 is only a promise.
    if status in (call.tool.entry.fence.completion or Completion()).statuses:
        return
    if status == 429:
        raise faults.Unreachable(f"{said}.")
    if status in (408, 502, 503, 504):
        raise faults.Interrupted(f"{said}.")
    if 400 <= status < 500:
        words = answer.body.decode(errors="replace").strip() if len(answer.body) <= call.max_bytes else ""
        raise faults.Rejected(f"{said}: {words}" if words else f"{said}.")
    raise faults.InDoubt(f"{said}, and redirects are not followed." if 300 <= status < 400 else f"{said}.")


def _result(call: Invocation, answer: _Answer) -> Any:
    if len(answer.body) > call.max_bytes:
        raise faults.too_large(call.max_bytes)
    if not answer.body:
        return None
    try:
        return exact.parse(bytes(answer.body)) if answer.is_json else {"text": answer.body.decode(answer.charset)}
    except exact.InvalidJson as error:
        raise faults.Undeliverable(f"The answer is not valid JSON: {error}.") from None
    except (UnicodeError, LookupError):
        raise faults.Undeliverable("The answer is neither JSON nor text in the charset that it names.") from None
