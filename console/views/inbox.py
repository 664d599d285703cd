"""The Task Inbox: a list of Tasks beside the one being decided."""

from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.urls import reverse

from console import forms, reading
from console.pages import Request, done, page, paged, show
from engine.access.permissions import May
from engine.calls import approvals
from engine.calls.models import ToolDefinitionSeen
from engine.protocol import exact
from engine.protocol.errors import NotFound
from engine.runs import tasks
from engine.runs.models import OPEN_TASK, Status, Task
from engine.runs.payloads import Payloads

PAGE_SIZE = 50


def _visible(request: Request) -> QuerySet[Task]:
    return tasks.visible_to(request.user, request.project_id).defer("run__variables")


def _open(request: Request) -> QuerySet[Task]:
    return _visible(request).filter(status__in=OPEN_TASK).order_by("id")


def _task(request: Request, task_id: UUID) -> Task:
    task = _visible(request).filter(id=task_id).first()
    if task is None:
        raise NotFound("There is no such task for your groups.")
    return task


def _finish(request: Request, task_id: UUID) -> HttpResponse:
    task, outcome = _task(request, task_id), request.POST.get("outcome")
    comment, variables = request.POST.get("comment"), forms.posted_variables(request)
    tasks.finish(request.user, request.project_id, task_id, outcome=outcome, comment=comment, variables=variables)
    if approval := approvals.approval_of(task):
        confirmation = f"You {'approved' if outcome == approvals.APPROVE else 'rejected'} {approval.binding.ref}."
    else:
        confirmation = f"You chose “{outcome}” for “{task.name}”." if outcome else f"You completed “{task.name}”."
    free = _open(request).filter(Q(assignee=None) | Q(assignee=request.user), run__status=Status.ACTIVE)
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


@page(May.DO_TASKS, finish=_finish, claim=_claim, release=_release)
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
    about = {"approval": approval, "purpose": _purpose(approval)} if approval else reading.variables(task.run)
    return about | {"obstacle": tasks.obstacle(request.user, task), "comment": Payloads(task.run).open(task.comment)}


def _purpose(approval: approvals.Approval) -> str:
    """The tool's description: the project's own, or else the one that its server is pinned to."""
    binding = approval.binding
    if binding.description:
        return binding.description
    seen = ToolDefinitionSeen.objects.filter(project_id=approval.call.project_id, url=binding.url, tool=binding.tool)
    pin = seen.filter(accepted_at__lte=approval.call.created_at).order_by("-accepted_at").first()
    return str(exact.loads(pin.definition)["description"]) if pin else ""
