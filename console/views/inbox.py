"""The Task Inbox: a list of Tasks beside the one being decided."""

from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpResponse, JsonResponse
from django.urls import reverse

from console import forms, reading
from console.pages import Request, done, page, paged, show
from console.task_form import TaskForm
from engine.access.permissions import May
from engine.calls import approvals
from engine.forms import uploads
from engine.forms.serving import as_download
from engine.protocol import exact
from engine.runs import tasks
from engine.runs.models import OPEN_TASK, Status, Task
from engine.runs.payloads import Payloads
from engine.service import drivers

PAGE_SIZE = 50


def _visible(request: Request) -> QuerySet[Task]:
    return tasks.visible_to(request.user, request.project_id).defer("run__variables")


def _open(request: Request) -> QuerySet[Task]:
    return _visible(request).filter(status__in=OPEN_TASK).order_by("id")


def _task(request: Request, task_id: UUID) -> Task:
    return tasks.get(request.user, request.project_id, task_id)


def _form(request: Request, task: Task) -> TaskForm | None:
    form = drivers.form_of(task)
    return (
        TaskForm(request, task, form, request.POST if request.POST.get("do") in ("finish", "peek") else None)
        if form
        else None
    )


def _peek(request: Request, task_id: UUID) -> HttpResponse:
    """Which fields the answers so far leave out."""
    form = _form(request, _task(request, task_id))
    return JsonResponse({"hidden": form.hidden() if form else []})


def _finish(request: Request, task_id: UUID) -> HttpResponse:
    task, outcome, comment = _task(request, task_id), request.POST.get("outcome"), request.POST.get("comment")
    variables = form.submit() if (form := _form(request, task)) else forms.posted_variables(request)
    if not tasks.finish(
        request.user, request.project_id, task_id, outcome=outcome, comment=comment, variables=variables
    ):
        confirmation = f"You signed “{task.name}”. It now waits for another person."
    elif approval := approvals.approval_of(task):
        confirmation = f"You {'approved' if outcome == approvals.APPROVE else 'rejected'} {approval.ref}."
    else:
        confirmation = f"You chose “{outcome}” for “{task.name}”." if outcome else f"You completed “{task.name}”."
    free = _open(request).filter(Q(assignee=None) | Q(assignee=request.user), run__status=Status.ACTIVE)
    free = free.exclude(signers__has_key=request.user.name)
    following = free.filter(id__gt=task_id).first() or free.first()
    return done(request, confirmation, reverse("task", args=[following.id]) if following else reverse("inbox"))


def _claim(request: Request, task_id: UUID) -> HttpResponse:
    tasks.claim(request.user, request.project_id, _task(request, task_id).id)
    return done(request, "You claimed this task. Nobody else can decide it until you release it.")


def _release(request: Request, task_id: UUID) -> HttpResponse:
    tasks.unclaim(request.user, request.project_id, _task(request, task_id).id)
    return done(request, "You released this task.")


@page(May.DO_TASKS)
def inbox(request: Request) -> HttpResponse:
    return _show(request, None)


@page(May.DO_TASKS, finish=_finish, peek=_peek, claim=_claim, release=_release)
def task_page(request: Request, task_id: UUID) -> HttpResponse:
    return _show(request, _task(request, task_id))


def _show(request: Request, task: Task | None) -> HttpResponse:
    finished = request.GET.get("show") == "done"
    rows = _visible(request).exclude(status__in=OPEN_TASK).order_by("-ended_at", "-id") if finished else _open(request)
    listed = paged(request, rows, PAGE_SIZE)
    task = task or next(iter(listed), None)
    return show(request, "inbox", listed=listed, finished=finished, task=task, **_detail(request, task) if task else {})


def _detail(request: Request, task: Task) -> exact.Json:
    approval = approvals.approval_of(task)
    payloads = Payloads(task.run)
    about = {"approval": approval} if approval else reading.variables(task.run) | {"form": _form(request, task)}
    said = {"comment": payloads.open(task.comment), "signed": payloads.open(task.answer)}
    return about | said | {"obstacle": tasks.obstacle(request.user, task)}


@page(None)
def file(request: Request, file_id: UUID) -> HttpResponse:
    return as_download(*uploads.download(request.user, request.project_id, file_id))
