"""An agent of the OpenAI Agents SDK, behind the gateway. docs/gateway.md says how to run it."""

import asyncio
import os
import sys
import uuid

from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp

URL = os.environ.get("GATEWAY_URL", "http://127.0.0.1:5601/api/v1/mcp/starter-payments")
MODEL = os.environ.get("MODEL", "gpt-5.5")
INSTRUCTIONS = "You handle refunds. Look the order up first. If a call is pending, say so."


async def main(message):
    headers = {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}", "Rulith-Session": str(uuid.uuid4())}
    async with MCPServerStreamableHttp({"url": URL, "headers": headers}) as tools:
        agent = Agent(name="Support", instructions=INSTRUCTIONS, model=MODEL, mcp_servers=[tools])
        print((await Runner.run(agent, message)).final_output)


asyncio.run(main(sys.argv[1]))
