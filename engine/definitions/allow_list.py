"""Warns of tools that the operator's allow-list does not cover, so that no Run has to find that out.

It goes by this process's own setting. Workers on other hosts have theirs, which the engine cannot see.
"""

from collections.abc import Iterable
from uuid import UUID

from engine import library
from engine.apl import bindings
from engine.apl.nodes.agent import AgentNode
from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.definitions import hooks
from engine.definitions.documents import Document
from engine.library import Version
from engine.processes import versions
from engine.protocol import config
from engine.protocol.allowed_tools import addresses_of, is_allowed
from engine.protocol.documents.checking import Checker, Surroundings
from engine.protocol.documents.kinds import PROCESS, TOOL_SERVER
from engine.protocol.wire import ToolBinding

CODE = "RULITH-TOOL-NOT-ALLOWED"
MAX_NAMED = 5


def barred(used: Iterable[ToolBinding]) -> list[ToolBinding]:
    allowed = [*config.settings.agent.allowed_tools, *hooks.also_allowed()]
    return list({each.ref: each for each in used if not is_allowed(each, allowed)}.values())


def remedy(missing: list[ToolBinding]) -> str:
    """The whole line, since one with only the new entry would shut out the servers that work today."""
    listed = config.settings.agent.allowed_tools
    # A name would let whoever deploys choose the address, which an operator who lists addresses does not want.
    by_address = any("://" in entry for entry in listed)
    added = [entry for each in missing for entry in (sorted(addresses_of(each)) if by_address else [each.server])]
    line = ",".join(dict.fromkeys([*listed, *added]))
    return f"Set `RULITH_AGENT_ALLOWED_TOOLS={line}` for the server and its Agent Workers, and restart them."


def _cause(missing: list[ToolBinding]) -> str:
    named = ", ".join(each.ref for each in missing[:MAX_NAMED])
    more = f" and {len(missing) - MAX_NAMED} more" if len(missing) > MAX_NAMED else ""
    return f"The operator's allow-list does not cover {named}{more}, so such calls will fail."


def warning(used: Iterable[ToolBinding]) -> str:
    """Empty if the list covers them all."""
    missing = barred(used)
    return f"{_cause(missing)} {remedy(missing)}" if missing else ""


def tools_of_server(server: ToolServer) -> list[ToolBinding]:
    return [bindings.bind_as_declared(tool, server, "", 0) for tool in server.tools]


def tools_of_version(version: Version) -> list[ToolBinding]:
    if version.kind == TOOL_SERVER:
        return tools_of_server(library.loaded(version.id, check_tool_server)[1])
    return _tools_of_processes([str(version.id)]) if version.kind == PROCESS else []


def _tools_of_processes(version_ids: Iterable[str]) -> list[ToolBinding]:
    """With those of every process that they call, however indirectly."""
    pending, seen, found = list(version_ids), set(), []
    while pending:
        if (version_id := pending.pop()) not in seen:
            seen.add(version_id)
            process = versions.definition(UUID(version_id))
            found += [binding for work in process.agents.values() for binding in work.tool_bindings]
            pending += process.version.frozen.get(PROCESS, {}).values()
    return found


def check(document: Document, live: dict[str, library.Live]) -> None:
    """Add the warning to a document that has just been checked against `live`."""
    if document.tree is None or not document.valid or document.kind not in (TOOL_SERVER, PROCESS):
        return
    place = Checker(document.tree, Surroundings(), problems=document.problems)
    if document.kind == TOOL_SERVER:
        place, missing = place.at("name"), barred(tools_of_server(document.definition))
    else:
        place, own = place.at("flow"), list[ToolBinding]()
        for index, written in enumerate(document.tree.value["flow"]["nodes"]):
            node = document.definition.nodes.get(written["id"])
            uses = [use for use in node.tools if use.server] if isinstance(node, AgentNode) else []
            of_node = barred(bindings.bind(use, live[TOOL_SERVER][use.server or ""], "", 0) for use in uses)
            if of_node and not own:
                place = place.at("nodes", index, "tools")
            own += of_node
        missing = barred([*own, *_tools_of_processes(live[PROCESS].used.values())])
    if missing:
        place.warn(_cause(missing), remedy(missing), CODE)
