"""An OpenAI Agents SDK chat that works the retail board. It keeps the conversation, and Rulith keeps the facts."""

import asyncio
import os
import sys
import uuid

import httpx2
from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp

API = os.environ.get("RULITH_API", "http://127.0.0.1:5601/api/v1")
MODEL = os.environ.get("MODEL", "gpt-5.5")
INSTRUCTIONS = "You help a shop's customer. Identify them first. Before a change, say what it is and get their yes."


async def main():
    name = str(uuid.uuid4())
    headers = {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}", "Rulith-Session": name}
    async with MCPServerStreamableHttp({"url": f"{API}/mcp/agents/retail-desk/chat", "headers": headers}) as board:
        agent, history = Agent(name="Support", instructions=INSTRUCTIONS, model=MODEL, mcp_servers=[board]), []
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await Runner.run(agent, [*history, {"role": "user", "content": line}], max_turns=30)
            history = result.to_input_list()
            print(result.final_output, flush=True)
    # Closing the Session ends its Case, once nothing is pending.
    async with httpx2.AsyncClient(base_url=API, headers=headers) as api:
        for session in (await api.get("/sessions", params={"name": name})).json():
            await api.delete(f"/sessions/{session['id']}")


asyncio.run(main())
