"""`discover`: a first document for an MCP server that is running. It needs no Rulith server."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.protocol import config
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from rulith.cli.files import say, visible

if TYPE_CHECKING:
    from workers.mcp.servers import Endpoint, Program

TIMEOUT_SECONDS = 120  # A package runner such as npx may first have to download the server.


def discover(
    server: Annotated[
        str, typer.Argument(metavar="URL", help="Or the name of a stdio server in RULITH_AGENT_MCP_CONFIG.")
    ],
    name: Annotated[str, typer.Option(help="What Rulith is to call it. Default: from its address.")] = "",
    approvers: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Who approves its calls. Default: rulith-admin.")
    ] = None,
    callers: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Serve it through the gateway, to this group.")
    ] = None,
    token: Annotated[
        str, typer.Option(envvar="RULITH_DISCOVER_TOKEN", help="A bearer token, if it needs one. It is not printed.")
    ] = "",
    capability: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Instead, write a Capability, Agent, manifest and vault there.")
    ] = None,
) -> None:
    """Print a tool-server document for a running MCP server. Every tool that may write needs approval."""
    from engine.apl import discovery
    from engine.protocol.documents.writing import inline, quoted

    is_url = "://" in server
    if not is_url and re.search(r"[/:]", server):
        raise InvalidRequest("A server's address begins with https://, or on this machine with http://.")
    if not is_url and name not in ("", server):
        raise InvalidRequest("A stdio server's name is that of its entry in RULITH_AGENT_MCP_CONFIG. Leave --name out.")
    name = name or (discovery.name_from(server) if is_url else server)
    discovery.check_name(name)
    target, approving = reached(server, token), _groups(approvers or discovery.DEFAULT_APPROVERS)
    tools, served_to = _usable_tools(target, token), inline(_groups(callers)) if callers else ""
    if capability:
        from rulith.cli import scaffolding

        for path in scaffolding.write(capability, name, target, tools, inline(approving), served_to):
            say(f"Wrote {path}")
        needs = f" It reads the token from {scaffolding.token_variable(name)}." if token and is_url else ""
        say(f"Deploy the folder, issue the Agent '{name}' a Connection, and start `rulith tool-worker` there.{needs}")
        return
    lines = [
        f"name: {name}",
        *(["transport: streamable-http", f"url: {quoted(server)}"] if is_url else ["transport: stdio"]),
    ]
    lines += [f"credential: {name}-key  # Save the token under Settings, Tool Credentials."] if token and is_url else []
    if callers:
        lines += ["gateway:", f"  callers: {served_to}"]
    else:
        lines += ["# To serve it to outside agents, add:", "# gateway: { callers: [agents] }"]
    lines.append("tools:")
    for tool, definition in tools.items():
        lines += _tool_lines(tool, definition, approving)
    print("\n".join(lines))
    say(f"Found {len(tools)} tools. A worker calls them only if RULITH_AGENT_ALLOWED_TOOLS has {name}.", sys.stderr)


def reached(server: str, token: str) -> "Endpoint | Program":
    from engine.apl.tool_servers import url_fault
    from workers.agent.options import AgentOptions
    from workers.agent.tool_servers import network_for
    from workers.mcp.servers import Endpoint

    options = AgentOptions.from_environment()
    if "://" not in server:
        return options.mcp_config.program(server)
    if fault := url_fault(server, config.settings.tools_allow_insecure_http):
        raise InvalidRequest(" ".join(fault))
    if not (token.isascii() and token.isprintable()):
        raise InvalidRequest("The token must be one line of ASCII characters. Paste it again.")
    headers = (("Authorization", f"Bearer {token.strip()}"),) if token else ()
    return Endpoint(server, headers, network=network_for(options, "", server))


def _usable_tools(server: "Endpoint | Program", token: str) -> dict[str, Json]:
    from engine.apl import discovery
    from engine.apl.tool_servers import MAX_TOOLS
    from rulith import tool_listing

    secrets = {token.strip()} if token.strip() else set()
    try:
        tools = tool_listing.listed(server, TIMEOUT_SECONDS, secrets, "Give its token with --token.")
    except InvalidRequest as refusal:
        raise InvalidRequest(visible(refusal.message)) from None
    kept = discovery.usable(tools)
    if left_out := [name[:80] for name in tools if name not in kept]:
        say(f"Left out, for an odd name or being past the first {MAX_TOOLS}: {', '.join(left_out)}.", sys.stderr)
    return kept


def _tool_lines(name: str, definition: Json, approvers: list[str]) -> list[str]:
    from engine.apl import discovery
    from engine.protocol.documents.writing import inline, quoted

    lines = [f"  # {summary}"] if (summary := discovery.summary_of(definition)) else []
    reads = discovery.claims_to_read(definition)
    remark = "  # It claims to be read-only. Check that it is." if reads else ""
    return [*lines, f"  {quoted(name)}: {inline(discovery.first_policy(reads, approvers))}{remark}"]


def _groups(given: list[str]) -> list[str]:
    return [group.strip() for each in given for group in each.split(",") if group.strip()]
