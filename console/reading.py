"""Reads that several pages share. The page has checked the permission."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from engine.access import library
from engine.access.models import Version
from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.calls.models import Call
from engine.processes import versions
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.exact import Json
from engine.providers.directory import Directory
from engine.runs.models import OPEN_TASK, Incident, Run, Task
from engine.runs.payloads import Payloads


def open_incident() -> Exists:
    return Exists(Incident.objects.filter(run=OuterRef("id"), resolved_at=None))


def runs(project_id: UUID) -> QuerySet[Run]:
    """Newest first, with what a row shows about each, in one query."""
    rows = Run.objects.filter(project_id=project_id).defer("variables", "note")
    return rows.annotate(
        has_incident=open_incident(),
        has_task=Exists(Task.objects.filter(run=OuterRef("id"), status__in=OPEN_TASK)),
        has_estimate=Exists(Call.objects.filter(run=OuterRef("id"), estimated=True)),
    ).order_by("-id")


def variables(run: Run) -> Json:
    """For the `values` tag: a Run's variables, and the names of those that are declared sensitive."""
    declared = versions.definition(run.definition_id).process.metadata.variables or []
    masked = frozenset(variable.name for variable in declared if variable.sensitive)
    return {"variables": Payloads(run).open(run.variables), "masked": masked}


def tool_servers(project_id: UUID) -> list[tuple[Version, ToolServer]]:
    return [
        library.loaded(id, check_tool_server)
        for id in library.live(project_id, TOOL_SERVER).values_list("id", flat=True)
    ]


def models_by_provider(directory: Directory, also: Iterable[str | None] = ()) -> list[tuple[str, list[str]]]:
    """The models that can be chosen, under the name of the provider that would serve each."""
    groups: dict[str, list[str]] = {}
    for model in dict.fromkeys(filter(None, [*also, *directory.allowed_models])):
        if provider := directory.provider_for(model):
            groups.setdefault(provider.display_name, []).append(model)
    return list(groups.items())
