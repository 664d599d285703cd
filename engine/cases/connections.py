"""Connections: issuing a key, binding Sources, and pinning what a Tool Worker says that it has."""

import re
from uuid import UUID

from engine import library
from engine.access import audit, tokens
from engine.access.models import Principal, Token
from engine.access.permissions import CONNECTION, May, authorize
from engine.cases import recipes, slots
from engine.cases.models import Agent, Connection
from engine.db import clock, prepared
from engine.db.models import new_id
from engine.gate import pins
from engine.gate.controls import GatedTool
from engine.protocol.actions import ACTION_TOPIC, MANIFEST_DRIFT
from engine.protocol.documents.governance import DOCUMENT_NAME
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import Conflict, Denied, InvalidRequest, NotFound, Refused, Unauthenticated
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import Fetch
from engine.runs import leases, workers

MAX_CONNECTIONS = 50


def _locked_agent(actor: Principal, project_id: UUID, key: str) -> Agent:
    authorize(actor, May.MANAGE, project_id)
    return Agent.objects.select_for_update(no_key=True).get(id=slots.agent_of(project_id, key).id)


def _named(agent: Agent, name: str) -> Connection:
    connection = agent.connection_set.select_for_update(no_key=True).filter(name=name).first()
    if connection is None:
        raise NotFound(f"The Agent '{agent.key}' has no Connection '{name[:200]}'.")
    return connection


@audit.audited("CONNECTION_ISSUED", "key", "name", "sources")
def issue(actor: Principal, project_id: UUID, key: str, name: str, sources: list[str] | None, exclusive: bool) -> str:
    """Returns its key, this once. With no `sources`, it gets all that are not bound yet."""
    agent = _locked_agent(actor, project_id, key)
    if not re.fullmatch(DOCUMENT_NAME, name):
        raise InvalidRequest("A Connection's name has up to 64 lowercase letters, digits, _ and -.")
    if agent.connection_set.filter(name=name).exists():
        raise Conflict(f"'{key}' already has the Connection '{name}'. For a new key, reissue it.")
    if agent.connection_set.count() >= MAX_CONNECTIONS:
        raise InvalidRequest(f"An Agent has up to {MAX_CONNECTIONS} Connections. Reissue one.")
    # No token can be created for this name, since it holds a slash.
    principal = Principal.objects.create(name=f"{key}/{name} {new_id().hex[-6:]}", groups=[CONNECTION])
    connection = Connection(agent=agent, name=name, principal=principal, exclusive=exclusive)
    _bind(connection, [each for each in _sources(agent) if each not in bound(agent.id)] if sources is None else sources)
    return _new_key(connection)


@audit.audited("CONNECTION_REISSUED", "key", "name")
def reissue(actor: Principal, project_id: UUID, key: str, name: str) -> str:
    """The old key stops working, and the next poll pins the manifest anew."""
    return _new_key(_named(_locked_agent(actor, project_id, key), name))


def _new_key(connection: Connection) -> str:
    Token.objects.filter(principal=connection.principal_id).delete()
    connection.issued_at, connection.revoked_at, connection.pinned, connection.drifted = clock.now(), None, None, None
    connection.save()
    return tokens.issue(connection.principal, Token.Purpose.API)


@audit.audited("CONNECTION_REVOKED", "key", "name")
def revoke(actor: Principal, project_id: UUID, key: str, name: str) -> None:
    connection = _named(_locked_agent(actor, project_id, key), name)
    Token.objects.filter(principal=connection.principal_id).delete()
    connection.revoked_at = connection.revoked_at or clock.now()
    connection.save()


@audit.audited("SOURCES_BOUND", "key", "name", "sources")
def bind(actor: Principal, project_id: UUID, key: str, name: str, sources: list[str]) -> None:
    connection = _named(_locked_agent(actor, project_id, key), name)
    _bind(connection, sources)
    connection.save()


def _sources(agent: Agent) -> list[str]:
    return list(recipes.recipe(library.live_id(agent.project_id, AGENT, agent.key)).sources)


def _bind(connection: Connection, sources: list[str]) -> None:
    known = _sources(connection.agent)
    for source in set(sources) - set(known):
        remedy = did_you_mean(source, known, f"Its Sources are: {', '.join(known) or 'none'}.")
        raise InvalidRequest(f"'{connection.agent.key}' has no Source '{source[:200]}'. {remedy}")
    for other in connection.agent.connection_set.exclude(id=connection.id):
        if (taken := set(other.sources) & set(sources)) and not other.revoked_at:
            raise Conflict(f"'{min(taken)}' is bound to '{other.name}'. Unbind it there first, or revoke that.")
        if taken:
            Connection.objects.filter(id=other.id).update(sources=sorted(set(other.sources) - taken))
    connection.sources = sorted(set(sources))


# A Case's commands ask these, and an ORM query would make them take the lock.
_bindings = prepared.query(lambda agent_id: Connection.objects.filter(agent=agent_id).values_list("id", "sources"))
_with_id = prepared.query(lambda id: Connection.objects.filter(id=id))


def bound(agent_id: UUID) -> dict[str, str]:
    """The id of each bound Source's Connection."""
    return {source: str(id) for id, sources in _bindings(agent_id) for source in sources}


def with_id(id: str | None) -> Connection | None:
    return next(iter(_with_id(UUID(id))), None) if id else None


def of_topic(topic: str) -> Connection | None:
    return with_id(topic.removeprefix(f"{ACTION_TOPIC}:"))


def pin_address(agent_key: str, source: str) -> str:
    """Where the definitions of a Source's MCP Tools are pinned. The engine never learns the server's own address."""
    return f"source:{agent_key}/{source}"


def inert(connection: Connection | None, source: str, tool: str) -> str | None:
    """Why no Tool Worker can run this Tool. None if one can, or if the manifest has not been pinned yet."""
    if connection is None:
        return f"{tool} is inert: the Source '{source}' is bound to no Connection."
    if connection.pinned is not None and connection.pinned.get(tool, {}).get("source") != source:
        return f"{tool} is inert: the Connection '{connection.name}' has pinned no such Tool for the Source '{source}'."
    return None


def changes(connection: Connection) -> dict[str, str]:
    """How the manifest that was refused differs from the pinned one, by Tool."""
    old, new = connection.pinned or {}, connection.drifted
    tools = (
        sorted(tool for tool in old.keys() | new.keys() if old.get(tool) != new.get(tool)) if new is not None else []
    )
    return {tool: "added" if tool not in old else "changed" if tool in new else "removed" for tool in tools}


def _offered(fetch: Fetch) -> Json:
    return {tool.id: {"digest": tool.digest, "source": tool.source} for tool in fetch.tools or []}


def pin(actor: Principal, fetch: Fetch) -> Fetch:
    """Check a Tool Worker's manifest against the pinned one, and return its fetch with its Connection's topic."""
    leases.check_fetch(fetch)
    own = Connection.objects.filter(principal=actor, revoked_at=None)
    if fetch.topics != [ACTION_TOPIC] or not fetch.tools:
        raise Denied(f"A Connection's key fetches only {ACTION_TOPIC}, and names its Tools.")
    own.filter(pinned__isnull=True).update(pinned=_offered(fetch))
    connection = own.select_related("agent").first()
    if connection is None:
        raise Unauthenticated("This Connection is revoked. Reissue it.")
    fetch = fetch.model_copy(update={"topics": [connection.topic], "project_id": None})
    if connection.pinned != _offered(fetch):
        is_news, connection.drifted = connection.drifted != _offered(fetch), _offered(fetch)
        own.update(drifted=connection.drifted)
        if is_news:  # It stays in the audit log when the manifest is restored, or another Worker polls.
            audit.record(actor, MANIFEST_DRIFT, connection.agent.project_id, connection.name, tools=changes(connection))
        listed = ", ".join(f"{tool} was {how}" for tool, how in changes(connection).items())
        refusal = Refused(
            f"Since it was pinned, {listed}. Restore that, or reissue the Connection.", reason=MANIFEST_DRIFT
        )
        workers.note(actor, fetch, connection.agent.project_id, refusal)
        raise refusal
    if connection.drifted:
        own.update(drifted=None)
    for each in fetch.tools or []:
        if each.definition:  # If it differs from the pin, the Tool's next call opens the incident.
            tool = GatedTool(each.id, each.source, each.id, pin_address(connection.agent.key, each.source))
            pins.observe(connection.agent.project_id, tool, each.definition, clock.now())
    return fetch


def grants(actor: Principal, fetch: Fetch) -> leases.Grants:
    """The topics that a Tool Worker may take. This is asked all through a long poll, so that a revocation ends it."""
    own = Connection.objects.filter(principal=actor, revoked_at=None, pinned=_offered(fetch))
    if not (project_id := own.values_list("agent__project", flat=True).first()):
        return {}
    workers.note(actor, fetch, project_id, None)
    return {fetch.topics[0]: []}
