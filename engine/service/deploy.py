"""Checking and deploying documents of any kind."""

from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from engine.access.models import Principal, Project
from engine.access.permissions import May, authorize
from engine.apl import documents
from engine.apl.checking import Surroundings
from engine.apl.problems import Problem
from engine.apl.tool_servers import ToolServer
from engine.calls import tool_servers
from engine.processes import versions
from engine.protocol import config
from engine.protocol.errors import InvalidDocument
from engine.providers.directory import Directory


@dataclass(frozen=True)
class Deployed:
    kind: str
    key: str
    id: UUID
    version: int
    changed: bool
    warnings: list[Problem]


def _check(project_id: UUID, document: documents.Document) -> documents.Document:
    servers = {name: tool_servers.definition(live.id) for name, live in tool_servers.live_versions(project_id).items()}
    insecure = config.flag("TOOLS_ALLOW_INSECURE_HTTP", False)
    return documents.check(
        document, Surroundings(servers, Directory().allows, complete=True, allow_insecure_http=insecure)
    )


def validate(actor: Principal, project_id: UUID, source: str | bytes) -> documents.Document:
    authorize(actor, May.READ_DEFINITIONS, project_id)
    return _check(project_id, documents.read(source))


def deploy(actor: Principal, project_id: UUID, source: str | bytes, *, strict: bool = False) -> Deployed:
    """Deploying what is already live changes nothing. With `strict`, a warning refuses it too."""
    authorize(actor, May.DEPLOY, project_id)
    document = documents.read(source)
    with transaction.atomic():
        Project.objects.select_for_update(no_key=True).get(id=project_id)  # Versions are numbered without gaps.
        problems = _check(project_id, document).problems
        if blocking := [problem for problem in problems if strict or problem.severity == "ERROR"]:
            first, more = blocking[0], f" ({len(blocking) - 1} more problems.)" if len(blocking) > 1 else ""
            raise InvalidDocument(
                f"Line {first.line}: {first.cause} {first.remedy}{more}",
                issues=[problem.to_wire() for problem in problems],
            )
        if isinstance(document.definition, ToolServer):
            server, changed = tool_servers.store(actor, project_id, document.definition, document.source)
            return Deployed(document.kind, server.name, server.id, server.revision, changed, problems)
        process, changed = versions.store(actor, project_id, document)
        return Deployed(document.kind, process.key, process.id, process.version, changed, problems)
