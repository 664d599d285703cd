"""Reading and operating Instances."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Body, Query

from engine.access import audit
from engine.access.permissions import May, allowed, authorize
from engine.analysis import earlier_writes, waiting
from engine.api.plumbing import BusinessKey, Page, actor, project, router
from engine.evidence import archive, disclosure
from engine.gate import incidents
from engine.processes import driver
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.protocol.wire import Message
from engine.providers import prices
from engine.runs import control, starts
from engine.runs.journal import entries
from engine.runs.models import Call, Incident, Run, Status
from engine.runs.payloads import Payloads

listing = router("Instances")
routes = router("Instances")

WireStatus = Literal["RUNNING", "ACTIVE", "SUSPENDED", "COMPLETED", "FAILED", "CANCELLED"]
_TYPE_NAMES = {
    str: "String",
    bool: "Boolean",
    int: "Integer",
    Decimal: "Double",
    type(None): "Null",
    list: "List",
    dict: "Map",
}


class Instance(Message):
    id: UUID
    process_definition_id: str
    process_definition_deployment_id: UUID
    process_definition_name: str
    process_definition_version: int
    current_activity_id: str | None
    status: str
    suspended: bool
    start_date: datetime
    end_date: datetime | None
    started_by: str
    business_key: str | None
    parent_instance_id: UUID | None
    erased_at: datetime | None
    variables: Json
    agent_cost: Json
    waiting_for: list[Json] | None = None


class HistoryEntry(Message):
    id: str
    number: int
    process_instance_id: UUID
    process_definition_id: str
    activity_id: str | None
    event_type: str
    actor: str
    occurred_at: datetime
    trace_id: str | None
    details: Json
    flow: Json | None


class EarlierWrite(Message):
    process_instance_id: UUID
    activity_id: str
    target: str
    state: str
    at: datetime
    arguments: Any


class IncidentOut(Message):
    id: UUID
    project_id: UUID
    process_instance_id: UUID
    token_id: str
    activity_id: str
    type: str
    code: str | None
    job_id: UUID | None
    message: str
    created_at: datetime
    resolved_at: datetime | None
    resolution: str | None
    earlier_writes: list[EarlierWrite]
    earlier_write_count: int


class Reason(Message):
    reason: str | None = None


class Suspension(Message):
    suspended: bool


class TypedValue(Message):
    value: Any = None
    type: str | None = None


class Modifications(Message):
    modifications: dict[str, TypedValue]


def wire_status(run: Run) -> str:
    return "RUNNING" if run.status == Status.ACTIVE else run.status


def current_activity(run: Run) -> str | None:
    return next((node.id for node in driver.positions(run).values()), None)


def waiting_for(run: Run) -> list[Json]:
    return [{"kind": wait.kind, "activityId": wait.activity, "message": wait.sentence} for wait in waiting.waits(run)]


def _runs(request: HttpRequest) -> QuerySet[Run]:
    authorize(actor(request), May.VIEW, project(request))
    return Run.objects.filter(project_id=project(request))


def _run(request: HttpRequest, id: UUID) -> Run:
    run = _runs(request).filter(id=id).first()
    if run is None:
        raise NotFound(f"There is no instance {id}.")
    return run


def _variables(run: Run) -> Json:
    variables: Json = Payloads(run).open(run.variables)
    return variables


def _instance(run: Run) -> Instance:
    return Instance(
        id=run.id,
        process_definition_id=run.definition_key,
        process_definition_deployment_id=run.definition_id,
        process_definition_name=run.definition_name,
        process_definition_version=run.definition_version,
        current_activity_id=current_activity(run),
        status=wire_status(run),
        suspended=run.status == Status.SUSPENDED,
        start_date=run.started_at,
        end_date=run.ended_at,
        started_by=run.started_by,
        business_key=Payloads(run).open(run.business_key),
        parent_instance_id=run.parent_id,
        erased_at=run.erased_at,
        variables=_variables(run),
        agent_cost={"usd": prices.plain(run.cost_usd), "unpricedCalls": run.unpriced_calls},
    )


@listing.get("/processes/instances", response=list[Instance])
@listing.get("/instances", response=list[Instance])
def list_instances(
    request: HttpRequest,
    response: HttpResponse,
    page: Query[Page],
    status: WireStatus | None = None,
    key: Annotated[str | None, Query(alias="processDefinitionId")] = None,
    business_key: BusinessKey = None,
) -> list[Instance]:
    """Newest first."""
    runs = _runs(request).filter(driver=driver.NAME).order_by("-started_at", "-id")
    runs = runs.filter(status=Status.ACTIVE if status == "RUNNING" else status) if status else runs
    runs = runs.filter(starts.with_business_key(project(request), business_key)) if business_key else runs
    return [_instance(run) for run in page.of(runs.filter(definition_key=key) if key else runs, response)]


@listing.get("/processes/instances/{uuid:id}", response=Instance)
@routes.get("/{uuid:id}", response=Instance)
def get_instance(request: HttpRequest, id: UUID) -> Instance:
    """With `waitingFor`: why a live instance is not moving."""
    run = _run(request, id)
    instance = _instance(run)
    instance.waiting_for = waiting_for(run)
    return instance


@routes.delete("/{uuid:id}", response={204: None})
def cancel(request: HttpRequest, id: UUID, body: Body[Reason | None] = None) -> None:
    control.cancel(actor(request), project(request), id, body.reason if body else None)


@listing.post("/processes/instance/{uuid:id}/fail")
def fail(request: HttpRequest, id: UUID) -> Json:
    control.fail(actor(request), project(request), id)
    return {"status": "Failed", "processInstanceId": id}


@routes.put("/{uuid:id}/suspension", response={200: None})
def set_suspension(request: HttpRequest, id: UUID, body: Suspension) -> None:
    control.set_suspended(actor(request), project(request), id, body.suspended)


@routes.get("/{uuid:id}/variables")
def get_variables(request: HttpRequest, id: UUID) -> Json:
    return {
        name: {"value": value, "type": _TYPE_NAMES[type(value)]}
        for name, value in _variables(_run(request, id)).items()
    }


@routes.patch("/{uuid:id}/variables", response={200: None})
def set_variables(request: HttpRequest, id: UUID, body: Modifications) -> None:
    control.set_variables(
        actor(request), project(request), id, {name: typed.value for name, typed in body.modifications.items()}
    )


@routes.get("/{uuid:id}/activity-instances")
def activity_instances(request: HttpRequest, id: UUID) -> Json:
    positions = driver.positions(_run(request, id))
    waiting_at = [
        {"activityId": node.id, "activityName": node.label, "executionId": token} for token, node in positions.items()
    ]
    return {"instanceId": id, "childActivityInstances": waiting_at}


@routes.get("/{uuid:id}/history", response=list[HistoryEntry])
def history(request: HttpRequest, response: HttpResponse, id: UUID, page: Query[Page]) -> list[HistoryEntry]:
    """Oldest first."""
    run = _run(request, id)
    return [
        HistoryEntry(
            id=f"{run.id}:{event.number}",
            number=event.number,
            process_instance_id=run.id,
            process_definition_id=run.definition_key,
            activity_id=event.activity or None,
            event_type=event.type,
            actor=event.actor,
            occurred_at=event.at,
            trace_id=run.trace_parent[3:35] or None,
            details=event.details,
            flow=event.details if event.type == "FLOW_TAKEN" else None,
        )
        for event in page.of(run.history.order_by("number"), response)
    ]


@routes.get("/{uuid:id}/lineage")
def lineage(request: HttpRequest, response: HttpResponse, id: UUID, page: Query[Page]) -> Json:
    """Its ancestors from the root down, and a page of its children."""
    run, ancestors = _run(request, id), list[Run]()
    while parent_id := (ancestors[0] if ancestors else run).parent_id:
        ancestors.insert(0, _run(request, parent_id))
    children = page.of(_runs(request).filter(parent=run).order_by("id"), response)
    return {"instanceId": id, "ancestors": [*map(_relative, ancestors)], "children": [*map(_relative, children)]}


def _relative(run: Run) -> Json:
    return {"id": run.id, "processDefinitionId": run.definition_key, "status": wire_status(run), "depth": run.depth}


@routes.get("/{uuid:id}/agent-steps/{uuid:step_id}/payloads")
def step_payloads(request: HttpRequest, id: UUID, step_id: UUID) -> Json:
    call, shown = disclosure.read(actor(request), _run(request, id), step_id)
    return {"stepId": call.id, **_payloads(shown)}


def _payloads(shown: Json) -> Json:
    return {"request": shown["request"], "result": shown["result"]}


@routes.get("/{uuid:id}/agent-steps")
def agent_steps(request: HttpRequest, response: HttpResponse, id: UUID, page: Query[Page]) -> list[Json]:
    """The journal, with each call's cost. Payloads need the group rulith-evidence-reader."""
    run = _run(request, id)
    payloads, readable = Payloads(run), allowed(actor(request), May.READ_PAYLOADS)
    if readable:
        audit.record(actor(request), "PAYLOADS_READ", run.project_id, run.id, page=page.page)
    return [
        entries.as_step(payloads, call, with_payloads=False).to_wire()
        | (_payloads(disclosure.shown(run.project, run, call)) if readable else {})
        | {"id": call.id, "jobId": call.job_id, "activityId": call.activity}
        | {
            "costUsd": prices.plain(call.cost_usd),
            "costEstimated": call.estimated,
            "priceSource": call.price_source or None,
            "pricedAs": call.priced_as or None,
            "promptVersion": call.prompt_version or None,
            "objections": (call.verdict or {}).get("objections", []),
        }
        for call in page.of(Call.objects.filter(run=run).order_by("number"), response)
    ]


@routes.get("/{uuid:id}/receipt")
def receipt(request: HttpRequest, id: UUID) -> Json:
    """Of an ended Instance or Case. Its entries have their content only for the group rulith-evidence-reader."""
    return archive.receipt(actor(request), project(request), id)


def _incident(request: HttpRequest, incident: Incident) -> IncidentOut:
    written = earlier_writes.of(actor(request), incident)
    return IncidentOut(
        id=incident.id,
        project_id=incident.project_id,
        process_instance_id=incident.run_id,
        token_id=incident.key,
        activity_id=incident.activity,
        type=incident.type,
        code=incident.code or None,
        job_id=incident.job_id,
        message=Payloads(incident.run).open(incident.message),
        created_at=incident.created_at,
        resolved_at=incident.resolved_at,
        resolution=incident.resolution or None,
        earlier_writes=[_earlier_write(write) for write in written.shown],
        earlier_write_count=written.count,
    )


def _earlier_write(write: earlier_writes.Write) -> EarlierWrite:
    return EarlierWrite(
        process_instance_id=write.run.id,
        activity_id=write.activity,
        target=write.target,
        state=write.state,
        at=write.at,
        arguments=write.arguments,
    )


@routes.get("/{uuid:id}/incidents", response=list[IncidentOut])
def instance_incidents(request: HttpRequest, response: HttpResponse, id: UUID, page: Query[Page]) -> list[IncidentOut]:
    return [
        _incident(request, incident)
        for incident in page.of(_run(request, id).incident_set.order_by("created_at", "id"), response)
    ]


@listing.get("/incidents", response=list[IncidentOut])
def list_incidents(
    request: HttpRequest, response: HttpResponse, page: Query[Page], open: bool | None = None
) -> list[IncidentOut]:
    authorize(actor(request), May.VIEW, project(request))
    rows = Incident.objects.filter(project_id=project(request)).select_related("run").order_by("-id")
    return [
        _incident(request, incident)
        for incident in page.of(rows if open is None else rows.filter(resolved_at__isnull=open), response)
    ]


@routes.post("/{uuid:id}/incidents/{uuid:incident_id}/retry", response={204: None})
def retry(request: HttpRequest, id: UUID, incident_id: UUID, body: Body[incidents.Retry | None] = None) -> None:
    """TOOL_OUTCOME_UNKNOWN needs `toolOutcome`; a failed agent may take `model` with `reason`.

    Read the incident's `earlierWrites` first: a child that starts afresh may make them again.
    """
    incidents.retry(actor(request), project(request), id, incident_id, body or incidents.Retry())
