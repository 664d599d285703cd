"""LangGraph's own agent with sync durability, a PostgresSaver for each slot, and its MCP connections kept."""

import asyncio
import sys
import uuid
from contextlib import AsyncExitStack
from typing import Any

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from benchmarks import workload


async def one(agents: asyncio.Queue[Any]) -> None:
    agent, config = await agents.get(), {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 100}
    state = await agent.ainvoke({"messages": [("user", "Help.")]}, config, durability="sync")
    assert (len(state["messages"]), state["messages"][-2].status) == (2 * workload.STEPS + 2, "success")
    agents.put_nowait(agent)


async def main(url: str) -> None:
    model = ChatOpenAI(model=f"turns-{workload.STEPS}", base_url=f"{url}/v1", api_key="k")
    client = MultiServerMCPClient({"shop": {"url": f"{url}/mcp", "transport": "streamable_http"}})
    agents, loop = asyncio.Queue[Any](), asyncio.get_running_loop()
    async with AsyncExitStack() as kept:
        for _ in range(workload.CONCURRENCY):
            saver = await kept.enter_async_context(AsyncPostgresSaver.from_conn_string(workload.database_url()))
            await saver.setup()
            tools = await load_mcp_tools(await kept.enter_async_context(client.session("shop")))
            agents.put_nowait(create_agent(model, tools, checkpointer=saver))

        def run(count: int) -> None:
            for each in [asyncio.run_coroutine_threadsafe(one(agents), loop) for _ in range(count)]:
                each.result()

        await asyncio.to_thread(workload.measure, run, workload.AGENTS)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[2]))
