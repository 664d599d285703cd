"""Jobs that wait to be tried again, and an operator who does not want to wait."""

from uuid import UUID

from django.db.models import QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.db.clock import Now
from engine.gate import incidents
from engine.protocol.errors import InvalidRequest
from engine.providers.directory import Directory
from engine.runs import work
from engine.runs.models import Job, JobState, Status
from engine.runs.unit import command

MOST_AT_ONCE = 500


def delayed(project_id: UUID) -> QuerySet[Job]:
    """Those that a failure has put off, and not a stop switch or a limit."""
    waiting = Job.objects.filter(project=project_id, state=JobState.OPEN, held="", due_at__gt=Now())
    return waiting.filter(error__isnull=False, run__status=Status.ACTIVE)


def try_now(actor: Principal, project_id: UUID, job_ids: list[UUID], model: str | None = None) -> int:
    """Returns how many were still waiting. With a `model`, only agents are, and each goes on with that model."""
    permission = May.CORRECT if model else May.OPERATE
    authorize(actor, permission, project_id)
    if len(job_ids) > MOST_AT_ONCE:
        raise InvalidRequest(f"Name up to {MOST_AT_ONCE} jobs at once.")
    if model:
        Directory().require_usable(model, "these jobs")
    found, tried = delayed(project_id).filter(id__in=job_ids), 0
    for job_id in list((found.filter(kind=Job.Kind.AGENT) if model else found).values_list("id", flat=True)):
        with command(actor, permission, project_id) as tx:
            unit, job = tx.lock_owner(Job, job_id)
            if job.state != JobState.OPEN:  # A worker or a colleague was quicker.
                continue
            if model and model != job.model:
                incidents.change_model(unit, job, model)
            job.deferrals = 0  # So that trying does not use up the deferrals that cost no attempt.
            work.reopen(unit, job)
            unit.record("EXTERNAL_TASK_HURRIED", job.activity, jobId=str(job.id))
            audit.record(actor, "JOB_TRIED_NOW", project_id, job.run_id, job=job.id, model=model)
            tried += 1
    return tried
