"""The lines that connect each agent framework to the gateway. examples/gateway has each of the first three in full."""

from string import Template

from django.conf import settings
from django.urls import reverse

from console.pages import Request
from engine.access.models import DEFAULT_PROJECT

_PYTHON_HEADERS = 'headers = {"Authorization": f"Bearer {token}", "Rulith-Session": conversation_id$python}'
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
    "TypeScript SDK": """const headers = { Authorization: `Bearer $${token}`, "Rulith-Session": conversationId$script };
await client.connect(new StreamableHTTPClientTransport(new URL("$url"), { requestInit: { headers } }));""",
    "Claude Code": """claude mcp add --transport http $name $url \\
  --header "Authorization: Bearer $$TOKEN" --header "Rulith-Session: my-desk\"""",
    "Cursor, and other mcp.json files": """{"mcpServers": {"$name": {
  "url": "$url",
  "headers": {"Authorization": "Bearer TOKEN", "Rulith-Session": "my-desk"}
}}}""",
}


def endpoint(request: Request, route: str, *names: str) -> str:
    is_default = request.project_id == DEFAULT_PROJECT
    path = reverse(route, args=names) if is_default else reverse(f"project-{route}", args=[request.project_id, *names])
    return str(settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path))


def of(name: str, url: str, *, with_context: bool) -> list[tuple[str, str]]:
    more = {
        "python": ', "Rulith-Context": json.dumps(context)',
        "script": ', "Rulith-Context": JSON.stringify(context)',
    }
    values = {"name": name, "url": url} | (more if with_context else dict.fromkeys(more, ""))
    return [(framework, Template(lines).substitute(values)) for framework, lines in _LINES.items()]
