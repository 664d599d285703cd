"""A pydantic-ai agent, behind the gateway. docs/gateway.md says how to run it."""

import asyncio
import os
import sys
import uuid

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

URL = os.environ.get("GATEWAY_URL", "http://127.0.0.1:5601/api/v1/mcp/starter-payments")
MODEL = os.environ.get("MODEL", "gpt-5.5")
INSTRUCTIONS = "You handle refunds. Look the order up first. If a call is pending, say so."


async def main(message):
    headers = {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}", "Rulith-Session": str(uuid.uuid4())}
    # By default a tool's second refusal in a row ends the run. With tool_error_behavior="failed", the model goes on.
    agent = Agent(f"openai:{MODEL}", instructions=INSTRUCTIONS, toolsets=[MCPToolset(URL, headers=headers)])
    print((await agent.run(message)).output)


asyncio.run(main(sys.argv[1]))
