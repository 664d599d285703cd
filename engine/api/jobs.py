"""Jobs as an operator sees them."""

from typing import Annotated
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Query

from engine.access.permissions import May, authorize
from engine.api.plumbing import Page, actor, project, router
from engine.gate import delays, incidents
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json, printable
from engine.protocol.wire import Label, Message
from engine.runs.models import UNFINISHED_JOB, Job, JobState
from engine.runs.payloads import Payloads

routes = router("Jobs")


class Retries(incidents.Retry):
    retries: int


class Hurry(Message):
    job_ids: list[UUID]
    model: Label | None = None


def _jobs(request: HttpRequest) -> QuerySet[Job]:
    authorize(actor(request), May.VIEW, project(request))
    return Job.objects.filter(project_id=project(request)).select_related("run")


def _error(job: Job) -> Json:
    return Payloads(job.run).open(job.error) or {}


def _job(job: Job) -> Json:
    return {
        "jobId": job.id,
        "processInstanceId": job.run_id,
        "activityId": job.activity,
        "exceptionMessage": _error(job).get("message"),
        "retries": job.retries,
        "topicName": job.topic,
        "status": job.state,
        "attempt": job.attempt,
        "deferrals": job.deferrals,
        "dueAt": job.due_at,
        "workerId": job.worker_id or None,
        "agent": job.agent,
    }


@routes.get("/jobs")
def list_jobs(
    request: HttpRequest,
    response: HttpResponse,
    page: Query[Page],
    failed: Annotated[bool, Query(alias="withException")] = False,
    active: bool = False,
    instance: Annotated[UUID | None, Query(alias="processInstanceId")] = None,
) -> list[Json]:
    """`withException` lists those that have ever failed, `active` the unfinished, and both those that need a retry."""
    jobs = _jobs(request).order_by("-id")
    if failed and active:
        jobs = jobs.filter(state=JobState.FAILED)
    elif failed:
        jobs = jobs.exclude(error=None)
    elif active:
        jobs = jobs.filter(state__in=UNFINISHED_JOB)
    return [_job(job) for job in page.of(jobs.filter(run_id=instance) if instance else jobs, response)]


@routes.get("/jobs/{uuid:id}/error")
def job_error(request: HttpRequest, id: UUID) -> Json:
    """The Job, with the stack trace of its latest failure."""
    job = _jobs(request).filter(id=id).first()
    if job is None:
        raise NotFound(f"There is no job {id}.")
    return _job(job) | {"stackTrace": _error(job).get("trace")}


@routes.get("/jobs/{uuid:id}/stacktrace")
def stack_trace(request: HttpRequest, id: UUID) -> HttpResponse:
    return HttpResponse(printable(job_error(request, id)["stackTrace"] or ""), content_type="text/plain; charset=utf-8")


@routes.post("/jobs/{uuid:id}/retries", response={200: None})
def set_retries(request: HttpRequest, id: UUID, body: Retries) -> None:
    incidents.set_retries(actor(request), project(request), id, body.retries, body)


@routes.post("/jobs/try-now")
def try_now(request: HttpRequest, body: Hurry) -> Json:
    """End the wait of up to 500 jobs that a failure has put off. With `model`, agents go on with that one."""
    return {"tried": delays.try_now(actor(request), project(request), body.job_ids, body.model)}
