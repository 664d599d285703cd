"""The lines that connect each agent framework to the gateway. examples/gateway has each of the first three in full."""

from string import Template

_PYTHON_HEADERS = 'headers = {"Authorization": f"Bearer {token}", "Rulith-Session": conversation_id}'
_LINES = {
    "OpenAI Agents SDK": f"""from agents.mcp import MCPServerStreamableHttp

{_PYTHON_HEADERS}
async with MCPServerStreamableHttp({{"url": "$url", "headers": headers}}) as tools:
    agent = Agent(name="Support", mcp_servers=[tools])""",
    "LangGraph": f"""from fastmcp.client.transports import StreamableHttpTransport
from langchain.mcp import MCPAdapter

{_PYTHON_HEADERS}
async with MCPAdapter(StreamableHttpTransport("$url", headers=headers)) as adapter:
    agent = create_agent(model, await adapter.list_tools())""",
    "pydantic-ai": f"""from pydantic_ai.mcp import MCPToolset

{_PYTHON_HEADERS}
agent = Agent(model, toolsets=[MCPToolset("$url", headers=headers)])""",
    "TypeScript SDK": """const headers = { Authorization: `Bearer $${token}`, "Rulith-Session": conversationId };
await client.connect(new StreamableHTTPClientTransport(new URL("$url"), { requestInit: { headers } }));""",
    "Claude Code": """claude mcp add --transport http $name $url \\
  --header "Authorization: Bearer $$TOKEN" --header "Rulith-Session: my-desk\"""",
    "Cursor, and other mcp.json files": """{"mcpServers": {"$name": {
  "url": "$url",
  "headers": {"Authorization": "Bearer TOKEN", "Rulith-Session": "my-desk"}
}}}""",
}


def of(name: str, url: str) -> list[tuple[str, str]]:
    return [(framework, Template(lines).substitute(name=name, url=url)) for framework, lines in _LINES.items()]
