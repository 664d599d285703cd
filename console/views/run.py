"""One Run of any kind: why it waits, what it did, and an operator's hand on it."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse

from console import case_board, delays, forms, history, inspector, reading
from console.canvas import canvas
from console.pages import Request, done, page, show
from console.paging import paged
from engine import readers
from engine.access.permissions import May, allowed, authorize
from engine.analysis import earlier_writes, saved_tests, waiting
from engine.apl.nodes.base import Node
from engine.apl.process import Process
from engine.cases import commands as cases
from engine.evidence import archive, disclosure
from engine.gate import incidents, pins
from engine.processes import driver, versions
from engine.protocol import exact
from engine.protocol.documents.kinds import CASE, LISTING, PROCESS, SESSION
from engine.protocol.errors import InvalidRequest, NotFound
from engine.protocol.exact import Json
from engine.protocol.outcomes import WORK_FAILED
from engine.providers.directory import Directory
from engine.runs import control, idle, tasks
from engine.runs.models import OPEN_TASK, Incident, Job, Run, Task, TaskStatus
from engine.runs.payloads import Payloads
from engine.sessions import lifecycle

EVENTS_PER_PAGE, INCIDENTS_SHOWN, ANSWERS_SHOWN = 200, 20, 10


def _suspend(request: Request, run_id: UUID) -> HttpResponse:
    control.set_suspended(request.user, request.project_id, run_id, True)
    return done(request, "Suspended. Nothing new starts until you resume it.")


def _resume(request: Request, run_id: UUID) -> HttpResponse:
    cases.resume(request.user, request.project_id, run_id, None)
    return done(request, "Resumed.")


def _cancel(request: Request, run_id: UUID) -> HttpResponse:
    control.cancel(request.user, request.project_id, run_id, request.POST.get("note", "").strip() or None)
    return done(request, "It is cancelled.")


def _close(request: Request, run_id: UUID) -> HttpResponse:
    authorize(request.user, May.OPERATE, request.project_id)
    lifecycle.close(request.user, request.project_id, run_id)
    return done(request, "It takes no more calls, and ends once nothing is pending.")


def _set_variables(request: Request, run_id: UUID) -> HttpResponse:
    changes = forms.posted_variables(request)
    if not changes:
        raise InvalidRequest("Name at least one variable.")
    control.set_variables(request.user, request.project_id, run_id, changes)
    return done(request, "The variables are set.")


def _answer(request: Request, run_id: UUID) -> HttpResponse:
    answer = forms.message(incidents.Retry, **{name: request.POST.get(name) for name in incidents.Retry.model_fields})
    incidents.retry(request.user, request.project_id, run_id, forms.posted_id(request, "incident"), answer)
    return done(request, "The incident is resolved.")


def _release(request: Request, run_id: UUID) -> HttpResponse:
    authorize(request.user, May.CORRECT, request.project_id)
    tasks.unclaim(request.user, request.project_id, forms.posted_id(request, "task"))
    return done(request, "The task is released. Anybody in its groups can decide it.")


def _run(request: Request, run_id: UUID) -> Run:
    run = reading.runs(request.project_id).defer(None).filter(id=run_id).first()
    if run is None:
        raise NotFound(f"There is no Run {run_id}.")
    return run


def _try_now(request: Request, run_id: UUID) -> HttpResponse:
    return delays.try_now(request, _run(request, run_id).id)


def _add_input(request: Request, run_id: UUID) -> HttpResponse:
    cases.add_input(request.user, request.project_id, run_id, forms.posted_variables(request), None)
    return done(request, "The input is on the board.")


def _save_test(request: Request, run_id: UUID) -> HttpResponse:
    saved_tests.save(request.user, request.project_id, run_id, request.POST.get("name", ""))
    return done(request, "The test is saved. You can download it here.", reverse("designer"))


@page(
    May.VIEW,
    save_test=_save_test,
    suspend=_suspend,
    resume=_resume,
    cancel=_cancel,
    close=_close,
    release=_release,
    set_variables=_set_variables,
    answer=_answer,
    add_input=_add_input,
    try_now=_try_now,
)
def run_page(request: Request, run_id: UUID) -> HttpResponse:
    run = _run(request, run_id)
    payloads, raised = Payloads(run), Incident.objects.filter(run=run).select_related("job")
    incidents = list(raised.filter(resolved_at=None).order_by("id")[:INCIDENTS_SHOWN])
    own = _OWN_PART[run.driver](request, run, incidents)
    # The first page of each list is its newest, so a live page follows the Run.
    events = paged(request, history.newest_first(run), EVENTS_PER_PAGE, "history")
    steps = history.steps(events, own.nodes, run)
    return show(
        request,
        readers.of(run).NOUN,
        run=run,
        noun=readers.of(run).NOUN,
        note=payloads.open(run.note),
        waits=[wait for wait in waiting.waits(run) if wait.kind != "INCIDENT"],
        claimed=Task.objects.filter(run=run, status=TaskStatus.CLAIMED).values_list("id", flat=True),
        my_tasks=_my_tasks(request, run),
        incidents=[_question(request, payloads, incident) for incident in incidents],
        answered=[
            (incident, payloads.open(incident.note))
            for incident in raised.exclude(resolved_at=None).order_by("-resolved_at")[:ANSWERS_SHOWN]
        ],
        business_key=payloads.open(run.business_key),
        events=events,
        steps=steps,
        failures=inspector.failures(run, events),
        **inspector.of(request, run, own.selected),
        below=reading.spent_below(run) if vars(run)["has_children"] else None,
        **delays.cards(request, run.id),
        **reading.variables(run),
        **own.context,
    )


class _OwnPart(NamedTuple):
    """What a Run's page shows that is particular to its driver."""

    context: Json
    nodes: Mapping[str, Node]
    selected: Node | None


def _of_instance(request: Request, run: Run, incidents: list[Incident]) -> _OwnPart:
    process = versions.definition(run.definition_id).process
    context = {"canvas": canvas(process, run), "selectable": True}
    return _OwnPart(context, process.nodes, _selected(request, run, process, incidents))


def _of_case(request: Request, run: Run, incidents: list[Incident]) -> _OwnPart:
    return _OwnPart(case_board.of(request, run), {}, None)


def _of_session(request: Request, run: Run, incidents: list[Incident]) -> _OwnPart:
    return _OwnPart({"is_closed": bool(run.ended_at) or idle.is_closed(run)}, {}, None)


_OWN_PART = {PROCESS: _of_instance, CASE: _of_case, SESSION: _of_session, LISTING: _of_session}


def _selected(request: Request, run: Run, process: Process, incidents: list[Incident]) -> Node:
    """Unless one is asked for: where it is stuck, else its latest agent, failure or child, else where it waits."""
    notable = Job.objects.filter(~Q(kind=Job.Kind.HANDLER) | Q(error__isnull=False), run=run)
    latest = notable.values_list("created_at", "activity").union(run.child_set.values_list("created_at", "activity"))
    candidates = [
        request.GET.get("node"),
        *(incident.activity for incident in incidents),
        *(activity for _, activity in latest.order_by("-created_at")[:1]),
        *(node.id for node in driver.positions(run).values()),
        process.entry,
    ]
    return next(process.nodes[name] for name in candidates if name in process.nodes)


@page(May.VIEW)
def proof(request: Request, run_id: UUID, fact: str, digest: str) -> HttpResponse:
    run = _run(request, run_id)
    return show(request, "proof", run=run, proof=case_board.proof(run, fact, digest))


def _my_tasks(request: Request, run: Run) -> set[UUID]:
    if not allowed(request.user, May.READ_TASKS, request.project_id):
        return set()
    mine = tasks.visible_to(request.user, request.project_id)
    return set(mine.filter(run=run, status__in=OPEN_TASK).values_list("id", flat=True))


def _question(request: Request, payloads: Payloads, incident: Incident) -> Json:
    """An open Incident, with what an operator needs in order to answer it."""
    question = {"incident": incident, "message": payloads.open(incident.message), "change": pins.change_of(incident)}
    question["written"] = earlier_writes.of(request.user, incident)
    question |= reading.write_in_question(request.user, incident)
    if incident.type == WORK_FAILED and incident.job and incident.job.model:
        question["models"] = Directory().choices()
    if request.POST.get("incident") == str(incident.id):
        question["typed"] = request.POST
    return question


def _plain_text(payload: Any) -> str | None:
    """Of an answer that is just words. Another worker's steps can have any shape."""
    text = payload.get("content") if isinstance(payload, dict) and not payload.get("toolCalls") else None
    return text if isinstance(text, str) else None


@page(May.VIEW)
def call_payloads(request: Request, run_id: UUID, call_id: UUID) -> HttpResponse:
    call, shown = disclosure.read(request.user, run := _run(request, run_id), call_id)
    parts = [(name, payload, _plain_text(payload)) for name, payload in shown.items() if payload is not None]
    return show(request, "call", run=run, call=call, parts=parts)


@page(May.VIEW)
def receipt(request: Request, run_id: UUID) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{run_id}.receipt.json"'}
    signed = archive.receipt(request.user, request.project_id, run_id)
    return HttpResponse(exact.readable(signed, 1), content_type="application/json", headers=headers)
