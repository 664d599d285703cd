"""A tool's definition is pinned when first seen. While its server says otherwise, its calls are held."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from engine.access.permissions import May, authorize
from engine.db import configuration, prepared
from engine.gate.controls import GatedTool
from engine.gate.models import ToolDefinitionSeen
from engine.protocol import exact
from engine.protocol.wire import ToolDefinition
from engine.runs import work
from engine.runs.journal import progress
from engine.runs.models import Call, Incident, Job, JobState
from engine.runs.unit import Unit

TOOL_DEFINITION_CHANGED = "TOOL_DEFINITION_CHANGED"


@dataclass(frozen=True)
class Change:
    old: exact.Json
    new: exact.Json


@dataclass(frozen=True)
class Drift:
    tool: GatedTool
    pinned: ToolDefinitionSeen
    seen: ToolDefinitionSeen


def _seen(project_id: UUID, tool: GatedTool) -> QuerySet[ToolDefinitionSeen]:
    return ToolDefinitionSeen.objects.filter(project_id=project_id, url=tool.address or "", tool=tool.name)


@configuration.cached(ToolDefinitionSeen)
@prepared.query
def _latest_accepted(project_id: UUID, url: str, tool: str) -> QuerySet[ToolDefinitionSeen]:
    seen = ToolDefinitionSeen.objects.filter(project_id=project_id, url=url, tool=tool)
    return seen.exclude(accepted_at=None).order_by("-accepted_at")[:1]


def _pin(project_id: UUID, tool: GatedTool) -> ToolDefinitionSeen | None:
    pins = _latest_accepted(project_id, tool.address, tool.name) if tool.address else []
    return pins[0] if pins else None


def pinned(project_id: UUID, tool: GatedTool) -> exact.Json | None:
    """Its `description` and `inputSchema`, unless no worker has seen it yet."""
    pin = _pin(project_id, tool)
    return exact.loads(pin.definition) if pin else None


def description(project_id: UUID, tool: GatedTool, at: datetime) -> str:
    """The project's own words for a tool, or else those that its server was pinned to then."""
    pin = _seen(project_id, tool).filter(accepted_at__lte=at).order_by("-accepted_at").first()
    return tool.description or (str(exact.loads(pin.definition)["description"]) if pin else "")


def observe(project_id: UUID, tool: GatedTool, definition: ToolDefinition, now: datetime) -> str | Drift:
    """Store what a worker has just read from the tool's server. Returns its digest, if that is the pinned one."""
    pin = _pin(project_id, tool)
    digest = _digest(definition, pin)
    if pin and pin.digest == digest:
        return digest
    seen, _ = ToolDefinitionSeen.objects.get_or_create(
        project_id=project_id,
        url=tool.address or "",
        tool=tool.name,
        digest=digest,
        defaults={"definition": exact.dumps(definition.to_wire()), "accepted_at": None if pin else now},
    )
    return Drift(tool, pin, seen) if pin else digest


def _digest(definition: ToolDefinition, pin: ToolDefinitionSeen | None) -> str:
    """An earlier release pinned schemas as they came. Tidying one is no change of the tool."""
    digest = exact.digest(definition.to_wire())
    if pin and pin.digest != digest:
        pinned = ToolDefinition.model_validate(exact.loads(pin.definition)).tidied()
        return pin.digest if exact.digest(pinned.to_wire()) == exact.digest(definition.tidied().to_wire()) else digest
    return digest


def stop_for(unit: Unit, job: Job, call: Call | None, drift: Drift) -> None:
    work.park(job, JobState.FAILED)
    work.open_incident(
        unit,
        job.key,
        job.activity,
        TOOL_DEFINITION_CHANGED,
        f"The server now describes {drift.tool.ref} differently, so nothing is sent to it. "
        "Accept the change, or restore the tool and retry.",
        code=drift.tool.ref,
        job_id=job.id,
        call_id=call and call.id,
        details={"pinned": str(drift.pinned.id), "seen": str(drift.seen.id)},
    )


def accept(unit: Unit, incident: Incident) -> None:
    authorize(unit.tx.actor, May.MANAGE, unit.run.project_id)
    ToolDefinitionSeen.objects.filter(id=incident.details["seen"]).update(accepted_at=unit.now)


def note_judged(job: Job, tool: GatedTool) -> None:
    """Remember under which pinned definition of its tool the Job's last call was judged."""
    pin = _pin(job.project_id, tool)
    progress.update(job, judged_under=pin.digest if pin else None)


def changed_since_judged(job: Job, tool: GatedTool) -> str | None:
    """The digest under which the last call was judged, if the pin has moved since."""
    digest = progress.of(job).judged_under
    pin = _pin(job.project_id, tool) if digest else None
    return digest if pin and pin.digest != digest else None


def definition_change_notice(job: Job, tool: GatedTool) -> str | None:
    """What to tell a model that chose its arguments for a definition of the tool that has changed since."""
    so_far = progress.of(job)
    read_as = so_far.definitions.get(tool.ref)
    if read_as is None or read_as == so_far.judged_under:
        return None
    new = exact.readable(change_since(job.project_id, tool, read_as).new)
    return f"this tool has changed since you read it. Call it again if that is still right. It is now: {new}"


def note_model_told(job: Job, tool: GatedTool) -> None:
    so_far = progress.of(job)
    progress.update(job, notices=so_far.notices | {tool.ref: so_far.judged_under})


def note_read_as_pinned(job: Job, tool: GatedTool) -> None:
    """For an outside agent, which is only ever shown a tool as it is pinned."""
    if pin := _pin(job.project_id, tool):
        progress.update(job, definitions={tool.ref: pin.digest})


def note_new_turn(job: Job) -> None:
    """Only now has the model read its notices. The other calls of its last turn were chosen without them."""
    so_far = progress.of(job)
    progress.update(job, definitions=so_far.definitions | so_far.notices, notices={})


def change_since(project_id: UUID, tool: GatedTool, digest: str) -> Change:
    pin = _pin(project_id, tool)
    assert pin is not None
    return Change(exact.loads(_seen(project_id, tool).get(digest=digest).definition), exact.loads(pin.definition))


def change_of(incident: Incident) -> Change | None:
    if incident.type != TOOL_DEFINITION_CHANGED:
        return None
    old, new = (ToolDefinitionSeen.objects.get(id=incident.details[name]).definition for name in ("pinned", "seen"))
    return Change(exact.loads(old), exact.loads(new))
