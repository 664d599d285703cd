"""What an operator watches: open Incidents by cause, queues, workers and Connections."""

from contextlib import suppress

from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpResponse, QueryDict

from console import delays, reading
from console.pages import Request, done, page, show
from console.paging import count, paged
from engine.access.permissions import May, authorize
from engine.analysis import earlier_writes
from engine.cases.models import Connection
from engine.db.clock import Now
from engine.gate import incidents, pins, policy
from engine.protocol.errors import InvalidRequest, Refused
from engine.protocol.exact import Json
from engine.protocol.outcomes import CHILD_FAILED
from engine.runs import stops, workers
from engine.runs.journal import outcomes
from engine.runs.models import Incident, Job, JobState, Run, Status, Stop
from engine.runs.payloads import Payloads

PAGE_SIZE, MOST_CAUSES, MOST_QUESTIONS, MOST_RETRIED = 25, 30, 50, 500
CAUSE = {"type": "type", "code": "code", "process": "run__definition_key", "node": "activity"}
NEED_AN_ANSWER = [outcomes.TOOL_OUTCOME_UNKNOWN, outcomes.TOOL_OUTCOME_CONFLICT, pins.TOOL_DEFINITION_CHANGED]


def _open(request: Request, cause: QueryDict | None = None) -> QuerySet[Incident]:
    wanted = {field: cause.get(name, "") for name, field in CAUSE.items()} if cause and "type" in cause else {}
    return Incident.objects.filter(project_id=request.project_id, resolved_at=None, **wanted)


def _retry_all(request: Request) -> HttpResponse:
    authorize(request.user, May.OPERATE, request.project_id)
    alike = _open(request, request.POST).filter(type=request.POST.get("type")).exclude(type__in=NEED_AN_ANSWER)
    found, retried = list(alike.select_related("run").order_by("id")[:MOST_RETRIED]), 0
    harmless = [incident for incident in found if not earlier_writes.of(request.user, incident).count]
    for incident in harmless:
        with suppress(Refused):  # Suspended, or answered by somebody else meanwhile.
            incidents.retry(request.user, request.project_id, incident.run_id, incident.id, incidents.Retry())
            retried += 1
    sentences = [f"Retried {retried}."]
    if risky := len(found) - len(harmless):
        sentences.append(f"{risky} could repeat writes: open each, and read them before you retry.")
    if refused := len(harmless) - retried:
        sentences.append(f"The other {refused} are suspended, or were resolved meanwhile.")
    return done(request, " ".join(sentences), request.path)


def _can_be_retried_at_once(cause: Json) -> bool:
    """Retrying a failed child may repeat its writes. Of many, those without any are picked out; one is best opened."""
    return cause["type"] not in NEED_AN_ANSWER and (cause["type"], cause["count"]) != (CHILD_FAILED, 1)


def _questions(request: Request) -> list[Json]:
    asked = list(
        _open(request).filter(type=outcomes.TOOL_OUTCOME_UNKNOWN).select_related("run").order_by("id")[:MOST_QUESTIONS]
    )
    return [
        {
            "incident": each,
            "message": Payloads(each.run).open(each.message),
            **reading.write_in_question(request.user, each),
        }
        for each in asked
    ]


def _held(request: Request) -> list[tuple[Stop, int, list[Run]]]:
    held = ((stop, stops.held_by(stop).defer("variables")) for stop in stops.thrown(request.project_id))
    return [(stop, runs.count(), list(runs[: stops.MOST_LISTED])) for stop, runs in held]


def _switch(request: Request) -> tuple[Stop.Kind, str]:
    kind, _, name = request.POST.get("switch", "").partition(" ")
    if kind not in Stop.Kind.values:
        raise InvalidRequest("Choose what to stop.")
    return Stop.Kind(kind), name


def _stop(request: Request) -> HttpResponse:
    policy.stop(request.user, request.project_id, *_switch(request), request.POST.get("reason", ""))
    return done(request, "Stopped. Calls that have already left are not called back.")


def _lift(request: Request) -> HttpResponse:
    stops.lift(request.user, request.project_id, *_switch(request))
    return done(request, "The work goes on.")


@page(May.VIEW, retry_all=_retry_all, stop=_stop, lift=_lift, try_now=delays.try_now)
def operations(request: Request) -> HttpResponse:
    causes = (
        _open(request)
        .values(*CAUSE.values())
        .annotate(count=Count("id"), since=Min("created_at"))
        .order_by("-count", "since")
    )
    listed = paged(
        request, _open(request, request.GET).select_related("run").defer("run__variables").order_by("-id"), PAGE_SIZE
    )
    connections = list(
        Connection.objects.filter(agent__project_id=request.project_id)
        .select_related("agent")
        .order_by("agent__key", "name")
    )
    names = {each.topic: f"{each.agent.key}/{each.name}" for each in connections}
    due = Q(state=JobState.OPEN, due_at__lte=Now())
    queues = (
        Job.objects.filter(project_id=request.project_id, due_at__isnull=False, run__status=Status.ACTIVE)
        .values("topic")
        .annotate(
            waiting=Count("id", filter=due),
            oldest=Min("due_at", filter=due),
            running=Count("id", filter=Q(state=JobState.LOCKED)),
            all=Count("id"),
        )
    )
    health = workers.health(request.project_id)
    served = {row["topic"] for row in health if row["status"] == workers.ONLINE}
    return show(
        request,
        "operations",
        questions=_questions(request),
        more_questions=max(0, count(_open(request).filter(type=outcomes.TOOL_OUTCOME_UNKNOWN)) - MOST_QUESTIONS),
        held=_held(request),
        **delays.cards(request),
        switches=policy.switches(request.project_id),
        causes=[cause | {"plain": _can_be_retried_at_once(cause)} for cause in causes[:MOST_CAUSES]],
        listed=listed,
        incidents=[(incident, Payloads(incident.run).open(incident.message)) for incident in listed],
        queues=[
            row
            | {
                "name": names.get(row["topic"], row["topic"]),
                "served": row["topic"] in served,
                "later": row["all"] - row["waiting"] - row["running"],
            }
            for row in queues.order_by("topic")
        ],
        workers=[row | {"topic": names.get(row["topic"], row["topic"])} for row in health],
        connections=[reading.connection(each, served) for each in connections],
    )
