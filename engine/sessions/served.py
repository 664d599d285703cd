"""Which tool servers the gateway serves, and to whom. The live version decides that, at every request."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.access.permissions import May, group_name, is_in_scope, starter, task_groups
from engine.apl import bindings
from engine.gate.governed import Governed, check_governed
from engine.library import Version
from engine.protocol.documents.governance import Gateway
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import Denied, NotFound
from engine.protocol.wire import ToolBinding


@dataclass(frozen=True)
class Access:
    """One principal's way to one tool server."""

    caller: Principal
    groups: list[str]
    version: Version
    rules: Governed
    gateway: Gateway

    @property
    def project_id(self) -> UUID:
        return self.version.project_id

    @property
    def actor(self) -> Principal:
        """The caller in a command. It needs no role in the project, since the document has named it."""
        return starter(self.caller.name, self.caller.id, self.project_id)

    def is_among(self, groups: list[str]) -> bool:
        return not set(self.groups).isdisjoint(map(group_name, groups))


def admit(caller: Principal, project_id: UUID, server: str) -> Access:
    version, rules = _live(project_id, server)
    assert rules.server.gateway is not None
    access = Access(caller, sorted(task_groups(caller, project_id)), version, rules, rules.server.gateway)
    if not access.is_among(access.gateway.callers):
        raise Denied(f"'{caller.name}' is in none of the groups that '{server}' names under gateway.callers.")
    if not is_in_scope(caller, May.CALL_TOOLS):
        raise Denied("This token may not call tools. That needs the scope tools:call.")
    return access


def _live(project_id: UUID, server: str) -> tuple[Version, Governed]:
    with suppress(NotFound):  # Its message would name other servers, which are not this caller's to know.
        version, rules = library.loaded(library.live_id(project_id, TOOL_SERVER, server), check_governed)
        if rules.server.gateway:
            return version, rules
    raise NotFound(f"No tool server '{server[:200]}' is served here. Deploy one that has a 'gateway' section.")


@lru_cache(maxsize=1024)
def bindings_of(version_id: UUID) -> dict[str, ToolBinding]:
    """By the tool's name."""
    version, rules = library.loaded(version_id, check_governed)
    return {
        name: bindings.bind_as_declared(name, rules.server, str(version_id), version.version)
        for name in rules.server.tools
    }
