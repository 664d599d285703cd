"""The tools that a caller is shown: each as it is pinned, so that a server cannot change one behind its owner's back.

Only a worker may reach a tool server, and only a Run has Jobs. So the list is fetched by a small Run of its own, which
keeps the answer in its variables, is shown nowhere, and is deleted by the next one.
"""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import ValidationError

from engine.access.permissions import ENGINE, May
from engine.db import clock, prepared
from engine.gate import pins, tool_servers
from engine.library import Version
from engine.protocol.documents.kinds import LISTING
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.relays import Listing
from engine.protocol.wire import RELAY_TOPIC, ToolDefinition
from engine.runs import rows, work
from engine.runs.models import Run, Status
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit, command
from engine.sessions import output_schemas, served
from engine.sessions.served import Shown

KEY = "list"  # Of its Job.
FRESH_FOR, ERROR_FRESH_FOR = timedelta(minutes=1), timedelta(seconds=2)
_UNPINNED_PARTS = ("title", "annotations", "outputSchema")


def topic_of(version_id: UUID) -> str:
    return f"rulith:listing:{version_id}"


@prepared.query
def _latest(project_id: UUID, key: str, version_id: UUID) -> QuerySet[Run]:
    runs = Run.objects.filter(project=project_id, driver=LISTING, definition_key=key, definition_id=version_id)
    return runs.order_by("-started_at")[:2]


def shown(version: Version, *, may_start: bool) -> Shown:
    """From the last listing. If that is old, this starts another."""
    runs = _latest(version.project_id, version.key, version.id)
    last = next((run for run in runs if run.ended_at and not run.erased_at), None)
    listing = Listing.model_validate(Payloads(last).open(last.variables)) if last else None
    is_under_way = any(run.ended_at is None for run in runs)
    if may_start and not is_under_way and not (last and listing and _is_fresh(last, listing, clock.now())):
        _start(version, last)
        is_under_way = True
    has_list = listing is not None and not listing.error
    tools, bindings = [], served.bindings_of(version.id)
    for name, binding in bindings.items():
        listed = listing.tools.get(name) if listing else None
        if (listed is not None or not has_list) and (
            pinned := pins.pinned(version.project_id, tool_servers.gated(binding))
        ):
            tools.append({"name": name, **pinned, **(listed or {})})
    is_whole = len(tools) == len(bindings)
    return Shown(tools, listing.error if listing else "", has_list or not is_under_way, is_whole)


def _is_fresh(run: Run, listing: Listing, now: datetime) -> bool:
    assert run.ended_at is not None
    return now - run.ended_at < (ERROR_FRESH_FOR if listing.error else FRESH_FOR)


def _start(version: Version, last: Run | None) -> None:
    with command(ENGINE, May.OPERATE, version.project_id) as tx:
        rows.lock_name(topic_of(version.id))
        if any(run.ended_at is None for run in _latest(version.project_id, version.key, version.id)):
            return
        done = Run.objects.filter(project=version.project_id, driver=LISTING, definition_key=version.key)
        done.exclude(ended_at=None).exclude(id__in=[last.id] if last else []).delete()
        run = Run(project_id=version.project_id, driver=LISTING, definition_id=version.id)
        run.definition_key, run.definition_version = version.key, version.version
        run.definition_name = f"Listing the tools of {version.key}"
        work.open_job(tx.create(run), KEY, "", RELAY_TOPIC, attempts=1, backoff_ms=0)


def finish(unit: Unit, reported: Json) -> None:
    """Pin the tools that are new. Of one that differs from its pin nothing is kept, and its next call is held."""
    try:
        listing = Listing.model_validate(reported)
        definitions = {name: ToolDefinition.model_validate(tool) for name, tool in listing.tools.items()}
    except ValidationError:
        raise InvalidRequest("A listing has `tools`, each with its inputSchema, or else an `error`.") from None
    kept: dict[str, Any] = {}
    # Sorted, because two Runs may pin the same tools at once and would otherwise deadlock.
    for name, binding in sorted(served.bindings_of(unit.run.definition_id).items()):
        if name in definitions:
            found = pins.observe(unit.run.project_id, tool_servers.gated(binding), definitions[name], unit.now)
            parts = () if isinstance(found, pins.Drift) else _UNPINNED_PARTS
            kept[name] = {part: listing.tools[name][part] for part in parts if part in listing.tools[name]}
            if isinstance(schema := kept[name].get("outputSchema"), dict):
                kept[name]["outputSchema"] = output_schemas.widened(schema)
    unit.variables = {"tools": kept, "error": listing.error}
    # Not `ending.end`, which would publish an event and ask for a receipt.
    unit.run.status, unit.run.ended_at = Status.COMPLETED, unit.now
    unit.notifies.add(topic_of(unit.run.definition_id))
