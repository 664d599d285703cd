"""One call through the gateway, as any MCP client makes it, with no model. Without a tool, it lists them.

python examples/gateway/call.py URL TOKEN [TOOL [ARGUMENTS_AS_JSON]]
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, token, tool=None, arguments="{}"):
    headers = {"Authorization": f"Bearer {token}", "Rulith-Session": "example"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        if (answer := await http.get(url)).status_code != 405:  # The SDK would not show why it is turned away.
            sys.exit(answer.json()["message"])
        async with Client(streamable_http_client(url, http_client=http)) as client:
            if tool is None:
                print(*(each.name for each in (await client.list_tools()).tools), sep="\n")
            else:
                result = await client.call_tool(tool, json.loads(arguments))
                print(*(getattr(block, "text", f"[{block.type}]") for block in result.content), sep="\n")


if len(sys.argv) < 3:
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
