"""Lists a running MCP server's tools, for `rulith discover` and for the Console (`engine.definitions.hooks`).

The web process and the command line import this at their start, so the MCP client loads only when it is used.
"""

from typing import TYPE_CHECKING

from engine.protocol.config import BadSetting
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.wire import ToolBinding
from rulith import starter

if TYPE_CHECKING:
    from workers.mcp.servers import Endpoint, Program

CONSOLE_TIMEOUT_SECONDS = 15


def listed(server: "Endpoint | Program", timeout: float, secrets: set[str], token_remedy: str) -> dict[str, Json]:
    """A server may repeat a secret that it was sent, so they are taken out of whatever it says."""
    from workers import failures
    from workers.mcp.client import McpClient
    from workers.mcp.exchange import NoResult
    from workers.tools import scrub

    try:
        tools = McpClient(server, timeout).describe_tools()
    except NoResult as fault:
        remedy = token_remedy if fault.status in (401, 403) else "Check its address, and that it is running."
        cause = scrub.error(f"{fault}.{fault.last_words}", secrets | server.secrets)
        raise InvalidRequest(f"The server's tools could not be listed: {cause} {remedy}") from None
    return dict(scrub.result(tools, failures.spellings(secrets | server.secrets)))


def list_tools(binding: ToolBinding, secrets: dict[str, str]) -> dict[str, Json]:
    """The server is reached as a worker would reach it, with the same headers, authorities and proxy."""
    from workers.agent.options import AgentOptions
    from workers.agent.tool_servers import resolve

    try:
        server = resolve(binding, AgentOptions.from_environment(), secrets.__getitem__)
    except BadSetting as fault:
        raise InvalidRequest(str(fault)) from None
    remedy = "Check its token." if secrets else "It needs a token."
    return listed(server, CONSOLE_TIMEOUT_SECONDS, set(secrets.values()), remedy)


def also_allowed() -> list[str]:
    return [starter.tool_server_url()] if starter.is_on_this_folder() else []
