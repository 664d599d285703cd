"""Agents, their Connections, and Cases. A Case's history, steps and incidents are under /instances/{id}."""

from typing import Annotated
from uuid import UUID

from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Body, Query
from pydantic import Field

from engine import library
from engine.access.permissions import May, authorize
from engine.api.case_shapes import AgentOut, BoardOut, CaseDetail, CaseOut, FactsOut, KeyOut, Opened, ProofOut
from engine.api.instances import Reason, waiting_for, wire_status
from engine.api.plumbing import BusinessKey, Page, actor, project, router, secret_response
from engine.board import questions
from engine.cases import commands, connections, recipes, report, slots
from engine.cases.models import Agent, Case, Connection
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.protocol.wire import Label, Message
from engine.providers import prices
from engine.runs import control, starts
from engine.runs.models import Run
from engine.runs.payloads import Payloads

routes = router("Agents and Cases")
keys = router("Agents and Cases", replayable=False)

Sources = Annotated[list[Label], Field(max_length=1000)]


class Concurrency(Message):
    max_concurrency: int
    release_while_waiting: bool | None = None  # Left as it is, if absent.


class NewConnection(Message):
    name: Label
    sources: Sources | None = None
    exclusive: bool = False


class Bindings(Message):
    sources: Sources


class Input(Message):
    state: Json | None = None
    retract: Json | None = None


def _connection(connection: Connection) -> Json:
    return {
        "name": connection.name,
        "sources": connection.sources,
        "exclusive": connection.exclusive,
        "issuedAt": connection.issued_at,
        "revokedAt": connection.revoked_at,
        "pinned": connection.pinned,
        "drift": connections.changes(connection),
    }


def _agent(agent: Agent) -> Json:
    version_id = library.live_id(agent.project_id, AGENT, agent.key)
    (version, document), recipe = recipes.loaded(version_id), recipes.recipe(version_id)
    counts = agent.case_set.exclude(state=Case.State.ENDED).values_list("state").annotate(Count("id"))
    return {
        "key": agent.key,
        "version": version.version,
        "description": version.description,
        "capabilities": document.spec.capabilities,
        "caseTypes": list(recipe.cases),
        "sources": list(recipe.sources),
        "maxConcurrency": agent.max_concurrency,
        "releaseWhileWaiting": slots.releases_while_waiting(agent),
        "cases": dict(counts),
        "connections": [_connection(each) for each in agent.connection_set.order_by("name")],
    }


@routes.get("/agents", response=list[AgentOut])
def list_agents(request: HttpRequest, response: HttpResponse, page: Query[Page]) -> list[Json]:
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    return [
        _agent(each) for each in page.of(Agent.objects.filter(project_id=project(request)).order_by("key"), response)
    ]


@routes.get("/agents/{key}", response=AgentOut)
def get_agent(request: HttpRequest, key: str) -> Json:
    authorize(actor(request), May.READ_DEFINITIONS, project(request))
    return _agent(slots.agent_of(project(request), key))


@routes.put("/agents/{key}/concurrency", response={204: None})
def set_concurrency(request: HttpRequest, key: str, body: Concurrency) -> None:
    slots.set_limit(actor(request), project(request), key, body.max_concurrency, body.release_while_waiting)


@keys.post("/agents/{key}/connections", response=KeyOut)
def issue_connection(request: HttpRequest, key: str, body: NewConnection) -> HttpResponse:
    """The answer has its `key`, this once. Without `sources` it gets all that are not bound yet."""
    secret = connections.issue(actor(request), project(request), key, body.name, body.sources, body.exclusive)
    return secret_response({"name": body.name, "key": secret})


@keys.post("/agents/{key}/connections/{name}/reissue", response=KeyOut)
def reissue_connection(request: HttpRequest, key: str, name: str) -> HttpResponse:
    """A new key. The old one stops working, and the next poll pins the manifest anew."""
    return secret_response({"name": name, "key": connections.reissue(actor(request), project(request), key, name)})


@routes.put("/agents/{key}/connections/{name}/sources", response={204: None})
def bind_sources(request: HttpRequest, key: str, name: str, body: Bindings) -> None:
    connections.bind(actor(request), project(request), key, name, body.sources)


@routes.delete("/agents/{key}/connections/{name}", response={204: None})
def revoke_connection(request: HttpRequest, key: str, name: str) -> None:
    connections.revoke(actor(request), project(request), key, name)


@routes.post("/agents/{key}/cases/{type}", response=Opened)
def open_case(
    request: HttpRequest, key: str, type: str, given: Body[Json | None] = None, business_key: BusinessKey = None
) -> Json:
    """The body is the fields of the fact that opens it."""
    return {"caseId": commands.open_case(actor(request), project(request), key, type, given or {}, business_key).id}


def _cases(request: HttpRequest) -> QuerySet[Case]:
    authorize(actor(request), May.VIEW, project(request))
    return Case.objects.filter(project_id=project(request)).select_related("run")


def _case(request: HttpRequest, id: UUID) -> Case:
    case = _cases(request).filter(id=id).first()
    if case is None:
        raise NotFound(f"There is no Case {id}.")
    return case


def _on_the_wire(case: Case) -> Json:
    run, payloads = case.run, Payloads(case.run)
    variables = payloads.open(run.variables)
    return {
        "id": case.id,
        "agent": run.document_key,
        "recipeVersion": run.definition_version,
        "type": case.activity,
        "status": wire_status(run),
        "state": case.state,
        "holdsSlot": case.state == Case.State.ACTIVE and not case.has_released_slot,
        "stopCode": case.stop_code or None,
        "outcome": case.outcome or None,
        "result": variables.get("result") if case.outcome else None,
        "input": variables.get("input"),
        "revision": case.revision,
        "businessKey": payloads.open(run.business_key),
        "parentInstanceId": run.parent_id,
        "startDate": run.started_at,
        "endDate": run.ended_at,
        "agentCost": {"usd": prices.plain(run.cost_usd), "unpricedCalls": run.unpriced_calls},
    }


@routes.get("/cases", response=list[CaseOut])
def list_cases(
    request: HttpRequest,
    response: HttpResponse,
    page: Query[Page],
    agent: Label | None = None,
    state: Case.State | None = None,
    business_key: BusinessKey = None,
) -> list[Json]:
    """Newest first."""
    cases = _cases(request).filter(
        **{name: value for name, value in {"agent__key": agent, "state": state}.items() if value}
    )
    if business_key:
        cases = cases.filter(run__in=Run.objects.filter(starts.with_business_key(project(request), business_key)))
    return [_on_the_wire(case) for case in page.of(cases.order_by("-id"), response)]


@routes.get("/cases/{uuid:id}", response=CaseDetail)
def get_case(request: HttpRequest, id: UUID) -> Json:
    case = _case(request, id)
    return _on_the_wire(case) | {"waitingFor": waiting_for(case.run)}


@routes.get("/cases/{uuid:id}/board", response=BoardOut | FactsOut)
def get_board(
    request: HttpRequest, id: UUID, fact: str = "", page: Annotated[int, Query(ge=0, le=100_000)] = 0
) -> Json:
    """The goal, outcomes, what is missing, and up to 100 facts of each name. With `fact`, a page of that name's."""
    case = _case(request, id)
    board = report.board_of(case.run)
    if fact and fact not in report.names(board):
        raise NotFound(f"This board has no fact '{fact[:200]}'.")
    if fact:
        return report.facts(board, fact, page)
    return report.summary(board, case.activity) | {"facts": [report.facts(board, name) for name in report.names(board)]}


@routes.get("/cases/{uuid:id}/why", response=ProofOut)
def why(request: HttpRequest, id: UUID, fact: str) -> Json:
    """The proof of an atom such as `due(order: "A")`, or the premise that fails."""
    return dict(questions.why(report.board_of(_case(request, id).run), fact))


@routes.post("/cases/{uuid:id}/input", response={204: None})
def add_input(request: HttpRequest, id: UUID, body: Input) -> None:
    """`state` and `retract` each give an input fact's name a row of fields, or a list of rows."""
    commands.add_input(actor(request), project(request), id, body.state, body.retract)


@routes.post("/cases/{uuid:id}/pause", response={204: None})
def pause(request: HttpRequest, id: UUID) -> None:
    control.set_suspended(actor(request), project(request), _case(request, id).id, True)


@routes.post("/cases/{uuid:id}/resume", response={204: None})
def resume(request: HttpRequest, id: UUID, body: Body[Reason | None] = None) -> None:
    """After a pause or a stop. A stopped Case's agent reads the `reason`."""
    commands.resume(actor(request), project(request), _case(request, id).id, body.reason if body else None)


@routes.delete("/cases/{uuid:id}", response={204: None})
def cancel(request: HttpRequest, id: UUID, body: Body[Reason | None] = None) -> None:
    control.cancel(actor(request), project(request), _case(request, id).id, body.reason if body else None)
