"""A project's deployed tool servers."""

from functools import lru_cache
from uuid import UUID

from engine.access import clock
from engine.access.models import Principal
from engine.apl import documents
from engine.apl.tool_servers import ToolServer
from engine.calls.models import ToolServerVersion


def live_versions(project_id: UUID) -> dict[str, ToolServerVersion]:
    versions = ToolServerVersion.objects.filter(project_id=project_id).order_by("name", "-revision").distinct("name")
    return {version.name: version for version in versions}


@lru_cache(maxsize=256)
def definition(version_id: UUID) -> ToolServer:
    server = documents.load(ToolServerVersion.objects.get(id=version_id).source)
    assert isinstance(server, ToolServer)
    return server


def store(actor: Principal, project_id: UUID, server: ToolServer, source: str) -> tuple[ToolServerVersion, bool]:
    """The live version, and whether it is new. Needs the project's lock."""
    live = ToolServerVersion.objects.filter(project_id=project_id, name=server.name).order_by("-revision").first()
    if live and live.source == source:
        return live, False
    return ToolServerVersion.objects.create(
        project_id=project_id,
        name=server.name,
        revision=live.revision + 1 if live else 1,
        source=source,
        deployed_by=actor.name,
        created_at=clock.now(),
    ), True
