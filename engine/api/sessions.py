"""Finding and ending Sessions. A Session's history, steps, incidents and receipt are under /instances/{id}."""

from datetime import datetime
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query

from engine import readers
from engine.api.instances import wire_status
from engine.api.plumbing import Page, actor, project, router
from engine.protocol.exact import Json
from engine.protocol.wire import Label, Message
from engine.runs import starts
from engine.runs.models import Run
from engine.runs.payloads import Payloads
from engine.sessions import lifecycle
from engine.sessions.models import Session

routes = router("Sessions")


class SessionOut(Message):
    id: UUID
    name: str | None
    server: str
    server_version: int
    caller: str
    context: Json
    status: str
    closed: bool  # It takes no more calls.
    calls: int
    start_date: datetime
    end_date: datetime | None


def _session(session: Session) -> SessionOut:
    run, payloads = session.run, Payloads(session.run)
    return SessionOut(
        id=run.id,
        name=payloads.open(run.business_key),
        server=run.definition_key,
        server_version=run.definition_version,
        caller=run.started_by,
        context=readers.of(run).subject(payloads.open(run.variables)),
        status=wire_status(run),
        closed=session.address is None,
        calls=run.calls,
        start_date=run.started_at,
        end_date=run.ended_at,
    )


@routes.get("/sessions", response=list[SessionOut])
def list_sessions(
    request: HttpRequest,
    response: HttpResponse,
    page: Query[Page],
    name: Label | None = None,
    server: Label | None = None,
    live: bool | None = None,
) -> list[SessionOut]:
    """Newest first. A caller that may not read the project's Runs gets only its own."""
    sessions = lifecycle.visible_to(actor(request), project(request)).order_by("-id")
    if name:
        sessions = sessions.filter(run__in=Run.objects.filter(starts.with_business_key(project(request), name)))
    sessions = sessions.filter(run__definition_key=server) if server else sessions
    sessions = sessions if live is None else sessions.filter(run__ended_at__isnull=live)
    return [_session(each) for each in page.of(sessions, response)]


@routes.get("/sessions/{uuid:id}", response=SessionOut)
def get_session(request: HttpRequest, id: UUID) -> SessionOut:
    return _session(lifecycle.find(actor(request), project(request), id))


@routes.delete("/sessions/{uuid:id}", response={204: None})
def close(request: HttpRequest, id: UUID) -> None:
    """It takes no more calls, and ends once nothing is pending. This cancels nothing."""
    lifecycle.close(actor(request), project(request), id)
