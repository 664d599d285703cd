"""A LangGraph agent, behind the gateway. docs/gateway.md says how to run it."""

import asyncio
import os
import sys
import uuid

from fastmcp.client.transports import StreamableHttpTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter

URL = os.environ.get("GATEWAY_URL", "http://127.0.0.1:5601/api/v1/mcp/starter-payments")
MODEL = os.environ.get("MODEL", "gpt-5.5")
INSTRUCTIONS = "You handle refunds. Look the order up first. If a call is pending, say so."


async def main(message):
    headers = {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}", "Rulith-Session": str(uuid.uuid4())}
    async with MCPAdapter(StreamableHttpTransport(URL, headers=headers)) as adapter:
        agent = create_agent(f"openai:{MODEL}", await adapter.list_tools(), system_prompt=INSTRUCTIONS)
        print((await agent.ainvoke({"messages": [message]}))["messages"][-1].text)


asyncio.run(main(sys.argv[1]))
