"""Stop switches and suspensions. Either holds back whatever has not left yet, in a Run and in every Run below it."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import ENGINE, May, authorize
from engine.db import clock, configuration, prepared
from engine.protocol import exact
from engine.protocol.errors import InvalidRequest, NotFound
from engine.protocol.wire import CallState
from engine.runs import hooks, rows
from engine.runs.models import LIVE, Call, Job, JobState, Run, Status, Stop
from engine.runs.unit import command

MAX_REASON = 500
MOST_LISTED = 50  # Of the Runs that a switch holds.
WOKEN_AT_ONCE = 500


@dataclass(frozen=True)
class Hold:
    """Why work must wait."""

    sentence: str
    stopped_at: datetime | None = None  # If the cause is a stop switch.


def thrown(project_id: UUID) -> QuerySet[Stop]:
    return Stop.objects.filter(project=project_id).order_by("at")


@prepared.query
def _outline(run_id: UUID) -> QuerySet[Run, tuple[UUID | None, str, str, str]]:
    return Run.objects.filter(id=run_id).values_list("parent", "driver", "definition_key", "status")


def ancestors(run: Run) -> list[Run]:
    """Nearest first, and with only the fields that a hold depends on."""
    found, next_id = [], run.parent_id
    while next_id:
        [(parent_id, driver, definition_key, status)] = _outline(next_id)
        found.append(Run(id=next_id, driver=driver, definition_key=definition_key, status=status))
        next_id = parent_id
    return found


@configuration.cached(Stop)
def _newest_first(project_id: UUID) -> list[Stop]:
    return rows.find(Stop, {"project_id": project_id})[::-1]


def hold_on(run: Run, tool: str = "") -> Hold | None:
    """What holds this Run, or its calls of this tool. A Tool's version makes no difference."""
    above = ancestors(run)
    if stops := _newest_first(run.project_id):
        switches = [(Stop.Kind.PROJECT.value, ""), (Stop.Kind.TOOL.value, tool.partition("@")[0])]
        switches += [(hooks.driver(each).DOCUMENT, each.document_key) for each in [run, *above]]
        for stop in stops:
            if (stop.kind, stop.name) in switches:
                return Hold(stop.sentence, stop.at)
    for each in above:
        if each.status == Status.SUSPENDED:
            return Hold(f"This is part of the run {each.id} of '{each.definition_key}', which is suspended.")
    return None


def held_by(stop: Stop) -> QuerySet[Run]:
    """The live Runs that a switch holds, oldest first. For a tool, they are those that have tried to call it."""
    live = Run.objects.filter(project=stop.project_id, status__in=LIVE).order_by("started_at")
    if stop.kind == Stop.Kind.PROJECT:
        return live
    if stop.kind == Stop.Kind.TOOL:
        this_tool = Q(tool_ref=stop.name) | Q(tool_ref__startswith=f"{stop.name}@")
        waiting = Call.objects.filter(run__in=live.values("id"), state__in=[CallState.PROPOSED, CallState.APPROVED])
        return live.filter(id__in=waiting.filter(this_tool).values("run"))
    drivers = [name for name, driver in hooks.drivers.items() if stop.kind == driver.DOCUMENT]
    named = Q(definition_key=stop.name) | Q(definition_key__startswith=f"{stop.name}/")
    held = generation = set(live.filter(named, driver__in=drivers).values_list("id", flat=True))
    while generation := set(live.filter(parent__in=generation).values_list("id", flat=True)) - held:
        held = held | generation
    return live.filter(id__in=held)


@audit.audited("STOPPED", "name", "kind", "reason")
def throw(actor: Principal, project_id: UUID, kind: Stop.Kind, name: str, reason: str) -> None:
    authorize(actor, May.CORRECT, project_id)
    if not 0 < len(reason := exact.printable(reason.strip())) <= MAX_REASON:
        raise InvalidRequest(f"Say why, in up to {MAX_REASON} characters. Whoever finds the work waiting reads it.")
    about = {"reason": reason, "by": actor.name, "at": clock.now()}
    Stop.objects.get_or_create(project_id=project_id, kind=kind, name=name.partition("@")[0], defaults=about)


@audit.audited("STOP_LIFTED", "name", "kind")
def lift(actor: Principal, project_id: UUID, kind: Stop.Kind, name: str) -> None:
    authorize(actor, May.CORRECT, project_id)
    if not thrown(project_id).filter(kind=kind, name=name.partition("@")[0]).delete()[0]:
        raise NotFound(f"The {f'{kind} {name}'.strip()} is not stopped.")
    wake_held(project_id)


def wake_held(project_id: UUID) -> None:
    """Once this transaction has committed. It only saves time: a held Job is tried again within 30 seconds anyway."""
    transaction.on_commit(partial(_make_due, project_id), robust=True)


def _make_due(project_id: UUID) -> None:
    held = Job.objects.filter(project=project_id, state=JobState.OPEN, due_at__gt=clock.Now()).exclude(held="")
    with command(ENGINE, May.OPERATE, project_id) as tx:
        free = held.select_related("run").select_for_update(of=["run", "self"], no_key=True, skip_locked=True)
        for job in free[:WOKEN_AT_ONCE]:
            unit = tx.adopt(job.run)
            unit.track(job).due_at = unit.now
