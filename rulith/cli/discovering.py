"""`discover`: a first document for an MCP server that is running. It needs no Rulith server."""

import re
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from engine.protocol import config, exact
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
    from engine.apl.tool_servers import SERVER_NAME

    is_url = "://" in server
    if not is_url and re.search(r"[/:]", server):
        raise InvalidRequest("A server's address begins with https://, or on this machine with http://.")
    if not is_url and name not in ("", server):
        raise InvalidRequest("A stdio server's name is that of its entry in RULITH_AGENT_MCP_CONFIG. Leave --name out.")
    name = name or (_name_from(server) if is_url else server)
    if not re.fullmatch(SERVER_NAME, name):
        raise InvalidRequest(f"A tool server cannot be called '{name}'. Use lowercase letters, digits, _ and -.")
    target, approving = reached(server, token), _groups(approvers or ["rulith-admin"])
    tools = usable(listed_tools(target))
    if capability:
        from rulith.cli import scaffolding

        for path in scaffolding.write(capability, name, target, tools, approving, _groups(callers) if callers else ""):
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
        lines += ["gateway:", f"  callers: {_groups(callers)}"]
    else:
        lines += ["# To serve it to outside agents, add:", "# gateway: { callers: [agents] }"]
    lines.append("tools:")
    for tool, definition in tools.items():
        lines += _tool_lines(tool, definition, approving)
    print("\n".join(lines))
    say(f"Found {len(tools)} tools. A worker calls them only if RULITH_AGENT_ALLOWED_TOOLS has {name}.", sys.stderr)


def _name_from(url: str) -> str:
    """payments.example.com is `payments`, and so is mcp.payments.com."""
    try:
        labels = (urlsplit(url).hostname or "").split(".")
    except ValueError:
        labels = []
    return next(
        (each for each in labels if each[:1].isalpha() and each not in ("mcp", "api", "www", "localhost")), "tools"
    )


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


def listed_tools(server: "Endpoint | Program") -> dict[str, Json]:
    from workers.mcp.client import McpClient
    from workers.mcp.exchange import NoResult

    try:
        return McpClient(server, TIMEOUT_SECONDS).describe_tools()
    except NoResult as fault:
        hint = " Give its token with --token." if fault.status in (401, 403) else ""
        raise InvalidRequest(
            visible(f"The server's tools could not be listed: {fault}.{fault.last_words}{hint}")
        ) from None


def usable(tools: dict[str, Json]) -> dict[str, Json]:
    from engine.apl.tool_servers import MAX_TOOLS, TOOL_NAME

    kept = [name for name in tools if re.fullmatch(TOOL_NAME, name)][:MAX_TOOLS]
    if not kept:
        raise InvalidRequest("The server lists no tool that a document can name.")
    if left_out := [name[:80] for name in tools if name not in kept]:
        say(f"Left out, for an odd name or being past the first {MAX_TOOLS}: {', '.join(left_out)}.", sys.stderr)
    return {name: tools[name] for name in kept}


def claims_to_read(definition: Json) -> bool:
    return definition.get("annotations", {}).get("readOnlyHint") is True


def summary_of(definition: Json) -> str:
    return textwrap.shorten(
        visible(next(iter(definition["description"].strip().splitlines()), "")), 100, placeholder=" ..."
    )


def _tool_lines(name: str, definition: Json, approvers: str) -> list[str]:
    lines = [f"  # {summary}"] if (summary := summary_of(definition)) else []
    if claims_to_read(definition):
        return [*lines, f"  {quoted(name)}: {{ policy: read }}  # It claims to be read-only. Check that it is."]
    return [*lines, f"  {quoted(name)}: {{ policy: approval_required, approvers: {approvers}, idempotency: none }}"]


def _groups(given: list[str]) -> str:
    return f"[{', '.join(quoted(group.strip()) for each in given for group in each.split(',') if group.strip())}]"


def quoted(text: str) -> str:
    """As YAML, in quotation marks only where it might be read as anything but this text."""
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*|https?://[\w.:/-]*[\w/]", text, re.ASCII)
    is_a_word = text.lower() in ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
    return text if is_plain and not is_a_word else exact.dumps(text)
