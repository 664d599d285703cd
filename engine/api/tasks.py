"""Tasks for people, and their decisions."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Body, Query

from engine import readers
from engine.api.instances import current_activity, wire_status
from engine.api.plumbing import Page, actor, project, router
from engine.forms import uploads
from engine.forms.serving import as_download
from engine.gate import approvals, decisions
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.protocol.wire import Message
from engine.runs import tasks
from engine.runs.models import OPEN_TASK, Status, Task, TaskStatus
from engine.runs.payloads import Payloads

routes = router("Tasks")

TaskId = Annotated[UUID, Query(alias="taskId")]


class TaskOut(Message):
    id: UUID
    task_definition_key: str
    name: str
    assignee: str | None
    status: str
    start_date: datetime
    end_date: datetime | None
    due_at: datetime | None
    escalated_at: datetime | None
    candidate_users: list[str] = []
    candidate_groups: list[str]
    form_key: str | None
    process_instance_id: UUID
    process_definition_id: str
    process_definition_name: str
    process_status: str
    process_suspended: bool
    process_start_date: datetime
    process_end_date: datetime | None
    current_activity_id: str | None
    project_id: UUID
    variables: Json
    outcomes: list[Json]
    kind: str
    tool_approval: Json | None
    question: Json | None
    signatures_needed: int
    signed_by: list[str]
    signed_answer: Json | None
    answers: list[Json]  # Each signer's: `by`, `at`, `outcome`, `comment`, `variables`, and whose it `replaces`.


class Decision(Message):
    outcome: str
    comment: str | None = None
    variables: Json | None = None
    arguments: Json | None = None  # New values for an approval's `editable` ones.
    arguments_digest: str | None = None  # Of those that were read. Needed once somebody has changed the call.


class Done(Message):
    status: str
    task_id: UUID


def _task(task: Task) -> TaskOut:
    run, approval = task.run, approvals.approval_of(task)
    return TaskOut(
        id=task.id,
        task_definition_key=task.activity,
        name=task.name,
        assignee=task.assignee.name if task.assignee else None,
        status=task.status,
        start_date=task.created_at,
        end_date=task.ended_at,
        due_at=task.due_at,
        escalated_at=task.escalated_at,
        candidate_groups=task.groups,
        form_key=task.form_key or None,
        process_instance_id=run.id,
        process_definition_id=run.definition_key,
        process_definition_name=run.definition_name,
        process_status=wire_status(run),
        process_suspended=run.status == Status.SUSPENDED,
        process_start_date=run.started_at,
        process_end_date=run.ended_at,
        current_activity_id=current_activity(run),
        project_id=task.project_id,
        variables={} if approval else Payloads(run).open(run.variables),
        outcomes=[{"name": name, "commentRequired": required} for name, required in task.outcomes],
        kind=task.kind,
        question=None if approval else Payloads(run).open(task.about),
        signatures_needed=task.signatures,
        signed_by=task.signers,
        answers=Payloads(run).open(task.answers) or [],
        signed_answer={"outcome": task.outcome or None, "variables": Payloads(run).open(task.answer)}
        if task.answer
        else None,
        tool_approval=approval.to_wire() if approval else None,
    )


@routes.get("/tasks", response=list[TaskOut])
def list_tasks(
    request: HttpRequest,
    response: HttpResponse,
    page: Query[Page],
    status: TaskStatus | None = None,
    run_id: Annotated[UUID | None, Query(alias="processInstanceId")] = None,
) -> list[TaskOut]:
    """The caller's tasks, oldest first: the open ones, unless `status` says otherwise.

    `processInstanceId` is the id of any Run: an Instance, a Case or a Session.
    """
    rows = tasks.visible_to(actor(request), project(request)).filter(status__in=[status] if status else OPEN_TASK)
    rows = rows.filter(run=run_id) if run_id else rows
    return [_task(task) for task in page.of(rows.order_by("id"), response)]


def _mine(request: HttpRequest, id: UUID) -> Task:
    return tasks.get(actor(request), project(request), id)


@routes.get("/tasks/{uuid:id}", response=TaskOut)
def get_task(request: HttpRequest, id: UUID) -> TaskOut:
    return _task(_mine(request, id))


@routes.get("/tasks/{uuid:id}/form")
def get_form(request: HttpRequest, id: UUID) -> Json:
    """The form as it was frozen with the task's process."""
    form = readers.form_of(_mine(request, id))
    if form is None:
        raise NotFound("This task has no form.")
    return form.to_wire()


@routes.post("/tasks/{uuid:id}/files")
def upload(request: HttpRequest, id: UUID, field: str, name: str) -> Json:
    """The body is the file. Submit the answer's `fileId` as the field's value."""
    task = _mine(request, id)
    return uploads.upload(actor(request), task, readers.form_of(task), field, name, request.body)


@routes.get("/files/{uuid:id}")
def download(request: HttpRequest, id: UUID) -> HttpResponse:
    return as_download(*uploads.download(actor(request), project(request), id))


@routes.post("/tasks/claim", response=Done)
def claim(request: HttpRequest, id: TaskId) -> Done:
    tasks.claim(actor(request), project(request), id)
    return Done(status="Claimed", task_id=id)


@routes.post("/tasks/unclaim", response=Done)
def unclaim(request: HttpRequest, id: TaskId) -> Done:
    tasks.unclaim(actor(request), project(request), id)
    return Done(status="Unclaimed", task_id=id)


@routes.post("/tasks/fail", response=Done)
def fail(request: HttpRequest, id: TaskId) -> Done:
    tasks.fail(actor(request), project(request), id)
    return Done(status="Failed", task_id=id)


@routes.post("/tasks/complete", response=Done)
def complete(request: HttpRequest, id: TaskId, variables: Body[Json | None] = None) -> Done:
    """The body is the variables to set."""
    finished = tasks.finish(actor(request), project(request), id, variables=variables)
    return Done(status="Completed" if finished else "Signed", task_id=id)


@routes.post("/tasks/{uuid:id}/complete", response=Done)
def complete_by_path(request: HttpRequest, id: UUID, variables: Body[Json | None] = None) -> Done:
    return complete(request, id, variables)


@routes.post("/tasks/{uuid:id}/decision", response=Done)
def decide(request: HttpRequest, id: UUID, body: Decision) -> Done:
    """For an approval, `approve`, or `reject` with a comment."""
    finished = decisions.decide(actor(request), project(request), id, **dict(body))
    return Done(status="Decided" if finished else "Signed", task_id=id)
