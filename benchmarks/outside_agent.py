"""An outside agent's calls as bare HTTP, since an MCP client would cost more than what is being measured."""

import json

from engine.protocol import exact
from engine.protocol.exact import Json
from rulith.client import Client

VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def deploy(owner: Client, document: Json) -> None:
    owner.request("POST", "/deployments", {"documents": [{"name": "a.yaml", "source": json.dumps(document, indent=1)}]})


def token(owner: Client, group: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {owner.request('POST', '/tokens', {'name': group, 'groups': [group]})['token']}"}


def request(tool: str, arguments: Json | None, headers: dict[str, str], *, modern: bool = True) -> Json:
    """The arguments for an HTTP client."""
    params = {"name": tool, "arguments": arguments} | ({"_meta": META} if modern else {})
    mirrored = {"MCP-Protocol-Version": VERSION, "Mcp-Method": "tools/call", "Mcp-Name": tool} if modern else {}
    body = exact.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return {"content": body, "headers": HEADERS | mirrored | headers}


def result_in(body: str) -> Json:
    """From a JSON body, or from the last event of a stream."""
    message = json.loads(body if body.startswith("{") else body.rpartition("data: ")[2])
    assert "result" in message, message
    return message["result"]
