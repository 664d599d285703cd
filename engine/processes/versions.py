"""Immutable process versions, with the tool bindings that were frozen into them."""

from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

from django.db.models import QuerySet

from engine.access import clock
from engine.access.models import Principal
from engine.apl import bindings, documents
from engine.apl.nodes.agent import Agent
from engine.apl.process import Process
from engine.calls import tool_servers
from engine.calls.models import ToolServerVersion
from engine.processes.models import ProcessVersion
from engine.protocol.errors import NotFound
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import AgentWork


@dataclass(frozen=True)
class Definition:
    version: ProcessVersion
    process: Process
    agents: dict[str, AgentWork]  # By node.


def _agent_nodes(process: Process) -> list[Agent]:
    return [node for node in process.nodes.values() if isinstance(node, Agent)]


@lru_cache(maxsize=1024)
def definition(version_id: UUID) -> Definition:
    version = ProcessVersion.objects.get(id=version_id)
    process = documents.load(version.source)
    assert isinstance(process, Process)
    frozen = {server.name: server for server in ToolServerVersion.objects.filter(id__in=version.tool_servers.values())}
    agents = {}
    for node in _agent_nodes(process):
        used = [(use, frozen[use.server]) for use in node.tools if use.server]
        bound = [
            bindings.bind(use, tool_servers.definition(server.id), str(server.id), server.revision)
            for use, server in used
        ]
        agents[node.id] = node.work(bound)
    return Definition(version, process, agents)


def live_versions(project_id: UUID) -> QuerySet[ProcessVersion]:
    return ProcessVersion.objects.filter(project_id=project_id).order_by("key", "-version").distinct("key")


def live(project_id: UUID, key: str) -> Definition:
    versions = ProcessVersion.objects.filter(project_id=project_id)
    version_id = versions.filter(key=key).order_by("-version").values_list("id", flat=True).first()
    if version_id is None:
        hint = did_you_mean(key, versions.values_list("key", flat=True).distinct(), "Deploy it first.")
        raise NotFound(f"There is no process '{key[:200]}'. {hint}")
    return definition(version_id)


def store(actor: Principal, project_id: UUID, document: documents.Document) -> tuple[ProcessVersion, bool]:
    """The live version, and whether it is new. Needs the project's lock, and a valid document."""
    process = document.definition
    assert isinstance(process, Process)
    servers = tool_servers.live_versions(project_id)
    frozen = {
        use.server: str(servers[use.server].id) for node in _agent_nodes(process) for use in node.tools if use.server
    }
    latest = live_versions(project_id).filter(key=process.key).first()
    if latest and (latest.source, latest.tool_servers) == (document.source, frozen):
        return latest, False
    return ProcessVersion.objects.create(
        project_id=project_id,
        key=process.key,
        version=latest.version + 1 if latest else 1,
        name=process.metadata.name,
        description=process.metadata.description,
        source=document.source,
        tool_servers=frozen,
        warnings=[problem.to_wire() for problem in document.problems],
        deployed_by=actor.name,
        created_at=clock.now(),
    ), True
