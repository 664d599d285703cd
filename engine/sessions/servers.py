"""A tool server behind the gateway. Its Sessions are Runs of this package's own driver."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.access.permissions import task_groups
from engine.gate import pins, relays, tool_servers
from engine.gate.governed import Governed, check_governed
from engine.protocol.documents.kinds import SESSION, TOOL_SERVER
from engine.protocol.errors import NotFound, TooMany
from engine.protocol.exact import Json
from engine.runs import starts
from engine.runs.models import Call, Run
from engine.runs.unit import Command, Unit
from engine.sessions import answers, listing, served, settling, state
from engine.sessions.served import Access, Shown

MAX_QUEUED_WRITES = 2000


def admit(caller: Principal, project_id: UUID, server: str) -> Access:
    with suppress(NotFound):  # Its message would name other servers, which are not this caller's to know.
        version, rules = library.loaded(library.live_id(project_id, TOOL_SERVER, server), check_governed)
        if gateway := rules.server.gateway:
            groups = sorted(task_groups(caller, project_id))
            return ServerAccess(caller, groups, version, version.key, gateway, rules).checked()
    raise NotFound(f"No tool server '{server[:200]}' is served here. Deploy one that has a 'gateway' section.")


@dataclass(frozen=True)
class ServerAccess(Access):
    rules: Governed

    @property
    def tool_names(self) -> Collection[str]:
        return self.rules.server.tools

    @property
    def needs_named_sessions(self) -> bool:
        return self.rules.needs_named_sessions

    def shown(self, *, may_start: bool) -> Shown:
        return listing.shown(self.version, may_start=may_start)

    def input_schema(self, tool: str) -> Json | None:
        binding = served.bindings_of(self.version.id).get(tool)
        pinned = binding and pins.pinned(self.project_id, tool_servers.gated(binding))
        return pinned["inputSchema"] if pinned else None

    def repeat_window(self, tool: str) -> timedelta:
        return self.rules.server.tools[tool].repeat_window

    def begin(self, tx: Command, run: Run, name: str, context: Json) -> Unit:
        run.driver, run.definition_version = SESSION, self.version.version
        run.definition_key = run.definition_name = self.name
        unit = tx.create(run)
        if name:
            run.business_key, run.business_digest = (
                unit.payloads.seal(name),
                starts.business_digest(run.project_id, name),
            )
        unit.variables = {"context": context}
        unit.record("PROCESS_STARTED", version=self.version.version)
        return unit

    def context_of(self, unit: Unit) -> Json:
        return dict(unit.variables["context"])

    def is_outdated(self, unit: Unit) -> bool:
        return unit.run.definition_id != self.version.id and not self.rules.remembers

    def propose(self, unit: Unit, tool: str, arguments: Json) -> Call:
        binding = served.bindings_of(unit.run.definition_id).get(tool)
        if binding is None:
            raise NotFound(f"'{tool}' was added after this Session began. It can be called in a new one.")
        if len(state.of(unit).queue) >= MAX_QUEUED_WRITES:
            raise TooMany(f"{MAX_QUEUED_WRITES:,} writes of this Session are waiting for their turn. Try again later.")
        request = {"arguments": arguments, "groups": self.groups}
        job, call = relays.open_job(unit, f"call-{unit.run.calls + 1}", tool, binding, request)
        pins.note_read_as_pinned(job, tool_servers.gated(binding))
        settling.begin(unit, job, call)
        return call

    def topic_of(self, call: Call) -> str:
        return settling.topic_of(call.id)

    def outcome(self, run: Run, call: Call) -> Json:
        return answers.relayed_outcome(run, call)
