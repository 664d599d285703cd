"""Asking a tool server which tools it has, for somebody who is writing its document. The allow-list applies."""

from itertools import count
from uuid import UUID

from engine import library
from engine.access import audit, credentials
from engine.access.models import Principal, ToolCredential
from engine.access.permissions import May, authorize
from engine.apl import discovery
from engine.apl.discovery import Listed, ListedTool
from engine.apl.tool_servers import ToolServer, check_tool_server, url_fault
from engine.db import pool
from engine.definitions import allow_list, hooks
from engine.gate import pins, tool_servers
from engine.protocol import config
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import Conflict, InvalidRequest, Refused
from engine.protocol.wire import STDIO, Policy, ToolBinding


def of_new_server(actor: Principal, project_id: UUID, name: str, url: str, token: str) -> Listed:
    """A token is saved as a tool credential once the server has taken it. Nothing is deployed."""
    authorize(actor, May.DEPLOY, project_id)
    if fault := url_fault(url, config.settings.tools_allow_insecure_http):
        raise InvalidRequest(" ".join(fault))
    discovery.check_name(name)
    if library.every(project_id, TOOL_SERVER, name).exists():
        raise Conflict(f"There is already a tool server '{name}'. Change its rules, or give this one another name.")
    secrets = {}
    if token:
        authorize(actor, May.SAVE_CREDENTIALS, project_id)
        token = credentials.header_safe(token, "token")
        secrets[_credential_name(project_id, name, token)] = token
    credential = next(iter(secrets), None)
    binding = ToolBinding(
        server=name, tool="", policy=Policy.READ, url=url, credential=credential, resource_id="", resource_revision=0
    )
    listed = _list(actor, project_id, binding, secrets)
    if credential:
        credentials.save(actor, project_id, credential, token)
    return listed


def _credential_name(project_id: UUID, server: str, token: str) -> str:
    """Never that of another secret, which something else may rely on."""
    saved = set(ToolCredential.objects.filter(project_id=project_id).values_list("name", flat=True))
    names = (f"{server}-key" if number == 1 else f"{server}-key-{number}" for number in count(1))
    return next(name for name in names if name not in saved or credentials.reveal(project_id, name) == token)


def of_live_server(actor: Principal, project_id: UUID, name: str) -> Listed:
    """Its credentials go only to the address that is deployed with them."""
    authorize(actor, May.DEPLOY, project_id)
    server = library.loaded(library.live_id(project_id, TOOL_SERVER, name), check_tool_server)[1]
    if server.transport == STDIO:
        raise Refused(f"Only a worker starts a program. To see its tools, run `rulith discover {name}` on its host.")
    secrets = {each: credentials.reveal(project_id, each) for each in server.credentials}
    return _list(actor, project_id, allow_list.tools_of_server(server)[0], secrets)


def _list(actor: Principal, project_id: UUID, binding: ToolBinding, secrets: dict[str, str]) -> Listed:
    def is_barred(tool: str) -> bool:
        return bool(allow_list.barred([binding.model_copy(update={"tool": tool})]))

    # As for a worker, one allowed tool is enough to ask the server, and the others are then left out.
    named_singly = any(entry.startswith(f"{binding.server}/") for entry in config.settings.agent.allowed_tools)
    if is_barred("") and not named_singly:
        raise Refused(
            f"The operator's allow-list does not cover '{binding.server}', so its tools were not asked for. "
            + allow_list.remedy([binding])
        )
    audit.record(actor, "TOOLS_LISTED", project_id, binding.server, credentials=sorted(secrets) or None)
    pool.give_back()
    found = hooks.list_tools(binding, secrets)
    allowed = {name: definition for name, definition in found.items() if not is_barred(name)}
    if found and not allowed:
        raise Refused(f"The operator's allow-list covers none of its tools. {allow_list.remedy([binding])}")
    tools = {name: ListedTool.of(definition) for name, definition in discovery.usable(allowed).items()}
    return Listed(url=binding.url, credential=binding.credential, tools=tools, left_out=len(found) - len(tools))


def as_pinned(project_id: UUID, server: ToolServer) -> dict[str, ListedTool]:
    """What workers have seen of its tools so far. It asks no server."""
    found = {
        each.tool: pins.pinned(project_id, tool_servers.gated(each)) for each in allow_list.tools_of_server(server)
    }
    return {name: ListedTool.of(definition) for name, definition in found.items() if definition}
