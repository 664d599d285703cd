"""What the conformance suite runs: the workers' MCP client, told what a document and a model would tell it."""

import os
import sys
import time
from contextlib import suppress

import httpx

from engine.protocol import exact
from workers.client_credentials import ClientCredentials
from workers.faults import Fault
from workers.mcp.client import McpClient
from workers.mcp.servers import Endpoint
from workers.network import Network

EXAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def token_url(url):
    """An operator looks this up once, and writes it in the document."""
    resource = httpx.URL(url)
    about = httpx.get(resource.copy_with(path=f"/.well-known/oauth-protected-resource{resource.path}")).json()
    issuer = about["authorization_servers"][0]
    return httpx.get(f"{issuer}/.well-known/oauth-authorization-server").json()["token_endpoint"]


def calls(tools):
    for name, tool in tools.items():
        properties = tool["inputSchema"].get("properties", {})
        if "schema" in properties:  # It wants to see what became of the other tool's schema.
            yield name, {"schema": next(each["inputSchema"] for each in tools.values() if each is not tool)}
        else:
            yield name, {key: EXAMPLES.get(str(each.get("type"))) for key, each in properties.items()}


def main(url):
    given, oauth = exact.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")), None
    if "client_secret" in given:
        oauth = ClientCredentials(token_url(url), given["client_id"], given["client_secret"], {}, Network())
    client = McpClient(Endpoint(url, oauth=oauth), 10)
    tools = client.list_tools()
    # The SDK opens its standing GET stream in the background. If that arrives just after a call, the scenario
    # sse-retry takes it for a reconnection that came too early. In real use a model's turn lies in between.
    time.sleep(0.5)
    for name, arguments in [(each["name"], each["arguments"]) for each in given.get("toolCalls", [])] or calls(tools):
        with suppress(Fault):  # The suite judges what it received.
            print(name, client.call(name, arguments, writes=True).text())


if __name__ == "__main__":
    main(sys.argv[-1])
