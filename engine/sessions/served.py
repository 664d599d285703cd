"""What the gateway serves, and to whom. The live version decides that, at every request."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Self
from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.access.permissions import May, group_name, is_in_scope, starter
from engine.apl import bindings
from engine.gate.governed import check_governed
from engine.library import Version
from engine.protocol.documents.governance import Gateway
from engine.protocol.errors import Denied
from engine.protocol.exact import Json
from engine.protocol.wire import ToolBinding
from engine.runs.models import Call, Run
from engine.runs.unit import Command, Unit


@dataclass(frozen=True)
class Shown:
    tools: list[Json]
    error: str = ""  # Why the server's own list could not be had.
    is_settled: bool = True  # Otherwise a listing is under way, and may add to it.
    is_whole: bool = True


@dataclass(frozen=True)
class NotYet:
    """The Session cannot take a call just now, and has recorded none."""

    run_id: UUID
    topic: str  # Notified when that may have changed.
    waiting_for: str


@dataclass(frozen=True)
class Access(ABC):
    """One principal's way to one endpoint: a tool server (servers.py), or a board (engine/served_agents.py)."""

    caller: Principal
    groups: list[str]
    version: Version
    name: str  # The `definition_key` of its Runs.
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

    def checked(self) -> Self:
        if not self.is_among(self.gateway.callers):
            raise Denied(
                f"'{self.caller.name}' is in none of the groups that '{self.version.key}' names under gateway.callers."
            )
        if not is_in_scope(self.caller, May.CALL_TOOLS):
            raise Denied("This token may not call tools. That needs the scope tools:call.")
        return self

    @property
    @abstractmethod
    def tool_names(self) -> Collection[str]: ...

    @property
    @abstractmethod
    def needs_named_sessions(self) -> bool: ...

    @property
    def instructions(self) -> str | None:
        return None

    @abstractmethod
    def shown(self, *, may_start: bool) -> Shown: ...

    def input_schema(self, tool: str) -> Json | None:
        """If it may name arguments that a client must repeat in headers."""
        return None

    @abstractmethod
    def repeat_window(self, tool: str) -> timedelta: ...

    @abstractmethod
    def begin(self, tx: Command, run: Run, name: str, context: Json) -> Unit: ...

    @abstractmethod
    def context_of(self, unit: Unit) -> Json: ...

    def is_outdated(self, unit: Unit) -> bool:
        """Whether a Session without a name should make way for one on the live version."""
        return False

    @abstractmethod
    def propose(self, unit: Unit, tool: str, arguments: Json) -> Call | NotYet: ...

    @abstractmethod
    def topic_of(self, call: Call) -> str:
        """Notified when the call may have something to tell its caller."""

    def has_more_to_tell(self, call: Call) -> bool:
        """Whether the answer to a call that has ended is worth holding a little longer."""
        return False

    @abstractmethod
    def outcome(self, run: Run, call: Call) -> Json:
        """Of a call that has ended, as an MCP result."""


@lru_cache(maxsize=1024)
def bindings_of(version_id: UUID) -> dict[str, ToolBinding]:
    """By the tool's name."""
    version, rules = library.loaded(version_id, check_governed)
    return {
        name: bindings.bind_as_declared(name, rules.server, str(version_id), version.version)
        for name in rules.server.tools
    }
