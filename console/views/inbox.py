"""The Task Inbox: a list of Tasks beside the one being decided."""

from uuid import UUID

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpResponse, JsonResponse
from django.urls import reverse

from console import editing, forms, reading
from console.pages import Request, done, page, show, warn
from console.paging import count, paged
from console.task_form import TaskForm
from engine import readers
from engine.access.permissions import May
from engine.forms import uploads
from engine.forms.serving import as_download
from engine.gate import approvals, decisions
from engine.protocol import edits, exact
from engine.runs import tasks
from engine.runs.journal.answers import APPROVE
from engine.runs.models import OPEN_TASK, Call, Status, Task
from engine.runs.payloads import Payloads

PAGE_SIZE = 50
CLAIMED = "You claimed this task. Nobody else can decide it until you release it."


def _visible(request: Request) -> QuerySet[Task]:
    return tasks.visible_to(request.user, request.project_id).defer("run__variables")


def _open(request: Request) -> QuerySet[Task]:
    return _visible(request).filter(status__in=OPEN_TASK).order_by("id")


def _task(request: Request, task_id: UUID) -> Task:
    return tasks.get(request.user, request.project_id, task_id)


def _name(task: Task) -> str:
    return exact.printable(approvals.title_of(task)) or task.name


def _form(request: Request, task: Task) -> TaskForm | None:
    form = readers.form_of(task)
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
    if "claim" in request.POST:
        return _claim_and_go_on(request, task_id)
    task, outcome, comment = _task(request, task_id), request.POST.get("outcome"), request.POST.get("comment")
    variables = form.submit() if (form := _form(request, task)) else forms.posted_variables(request)
    approval = approvals.approval_of(task)
    arguments = editing.changed_arguments(request, approval) if approval and outcome == APPROVE else {}
    if not decisions.decide(
        request.user,
        request.project_id,
        task_id,
        outcome=outcome,
        comment=comment,
        variables=variables,
        arguments=arguments,
        arguments_digest=request.POST.get("digest"),
    ):
        confirmation = f"You signed “{_name(_task(request, task_id))}”. It needs another signature."
        if replaced := Payloads(task.run).open(_task(request, task_id).answers)[-1]["replaces"]:
            warn(request, f"Your answer differs from that of {' and '.join(replaced)}, and has replaced it.")
        if arguments:
            confirmation = "Your changes are kept. The changed call waits for its approvers, who sign it afresh."
    elif approval:
        title = approvals.title_of(_task(request, task_id))
        what = f"“{exact.printable(title)}”" if title else approval.ref
        verb = "changed and approved" if arguments else "approved" if outcome == APPROVE else "rejected"
        confirmation = f"You {verb} {what}."
    else:
        confirmation = f"You chose “{outcome}” for “{task.name}”." if outcome else f"You completed “{task.name}”."
    shown = request.GET.get("show", "")
    wanted = {"mine": Q(assignee=request.user), "unassigned": Q(assignee=None)}
    free = _open(request).filter(wanted.get(shown, wanted["mine"] | wanted["unassigned"]), run__status=Status.ACTIVE)
    free = free.exclude(signers__has_key=request.user.name).exclude(barred__has_key=request.user.name)
    following = free.filter(id__gt=task_id).first() or free.first()
    address = reverse("task", args=[following.id]) if following else reverse("inbox")
    return done(request, confirmation, f"{address}?show={shown}" if shown in wanted else address)


def _claim(request: Request, task_id: UUID) -> HttpResponse:
    tasks.claim(request.user, request.project_id, _task(request, task_id).id)
    return done(request, CLAIMED)


def _claim_and_go_on(request: Request, task_id: UUID) -> HttpResponse:
    """Claim posts the task's own form. It is shown again as it was typed, and a reload only claims it again."""
    tasks.claim(request.user, request.project_id, (task := _task(request, task_id)).id)
    if form := _form(request, task):
        form.upload()
    messages.success(request, CLAIMED)
    return _show(request, _task(request, task_id))


def _release(request: Request, task_id: UUID) -> HttpResponse:
    tasks.unclaim(request.user, request.project_id, _task(request, task_id).id)
    return done(request, "You released this task.")


@page(May.READ_TASKS)
def inbox(request: Request) -> HttpResponse:
    return _show(request, None)


@page(May.READ_TASKS, finish=_finish, peek=_peek, claim=_claim, release=_release)
def task_page(request: Request, task_id: UUID) -> HttpResponse:
    return _show(request, _task(request, task_id))


def _show(request: Request, task: Task | None) -> HttpResponse:
    lists = {
        "open": _open(request),
        "mine": _open(request).filter(assignee=request.user),
        "unassigned": _open(request).filter(assignee=None),
        "done": _visible(request).filter(ended_at__isnull=False).order_by("-ended_at"),
    }
    chosen = name if (name := request.GET.get("show", "")) in lists else "open"
    listed = paged(request, lists[chosen], PAGE_SIZE)
    task = task or next(iter(listed), None)
    tabs = [(name, count(rows) if name in ("mine", "unassigned") else None) for name, rows in lists.items()]
    return show(
        request,
        "inbox",
        listed=listed,
        rows=[(each, _name(each)) for each in listed],
        tabs=tabs,
        chosen=chosen,
        task=task,
        **_detail(request, task) if task else {},
    )


def _detail(request: Request, task: Task) -> exact.Json:
    approval = approvals.approval_of(task)
    payloads = Payloads(task.run)
    about = reading.variables(task.run) | {"approval": approval, "business_key": payloads.open(task.run.business_key)}
    if approval:
        about |= {"editable": editing.editable(request, approval), "edits": _edits(approval)}
    else:
        about |= {"form": _form(request, task), "question": payloads.open(task.about)}
    said = {"comment": payloads.open(task.comment), "signed": payloads.open(task.answer)}
    said |= {"answers": payloads.open(task.answers), "title": approvals.title_of(task)}
    said["call"] = Call.objects.filter(id=task.call_id).first() if task.call_id and task.outcome == APPROVE else None
    return about | said | {"obstacle": tasks.obstacle(request.user, task)}


def _edits(approval: approvals.Approval) -> list[exact.Json]:
    results = [*(each["before"] for each in approval.edits[1:]), approval.arguments]
    return [
        each | {"changes": edits.changes(each["before"], after)}
        for each, after in zip(approval.edits, results, strict=False)
    ]


@page(None)
def file(request: Request, file_id: UUID) -> HttpResponse:
    return as_download(*uploads.download(request.user, request.project_id, file_id))
