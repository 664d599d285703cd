"""An operator's answer to an Incident."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.gate import pins
from engine.protocol.errors import NotFound, Refused, check_range
from engine.protocol.outcomes import WORK_FAILED, Retried
from engine.protocol.wire import MAX_NOTE, Label, Message
from engine.providers.directory import Directory
from engine.runs import ending, hooks, reports, work
from engine.runs.journal import outcomes
from engine.runs.models import Incident, Job, JobState
from engine.runs.unit import Unit, command

RETRIED = "RETRIED"


class Retry(Message):
    model: Label | None = None
    reason: Annotated[str, Field(max_length=MAX_NOTE)] | None = None
    tool_outcome: Literal["PERFORMED", "NOT_PERFORMED"] | None = None
    accept_change: bool = False


def retry(actor: Principal, project_id: UUID, run_id: UUID, incident_id: UUID, answer: Retry) -> None:
    # Support staff see no payloads, so they may only try again.
    with command(actor, May.OPERATE if answer == Retry() else May.CORRECT, project_id) as tx:
        unit, incident = tx.lock_owner(Incident, incident_id)
        if incident.run_id != run_id:
            raise NotFound(f"Instance {run_id} has no incident {incident_id}.")
        if incident.resolved_at:
            raise Refused(f"This incident is already resolved ({incident.resolution}).")
        _retry(unit, incident, answer, None)


def set_retries(actor: Principal, project_id: UUID, job_id: UUID, retries: int, answer: Retry) -> None:
    check_range("retries", retries, 1, 1000)
    with command(actor, May.CORRECT, project_id) as tx:
        unit, job = tx.lock_owner(Job, job_id)
        stopping = unit.find(Incident, job_id=job.id, resolved_at=None)
        if any(incident.type != WORK_FAILED for incident in stopping):
            raise Refused(f"This job has a {stopping[0].type} incident. Answer that first.")
        if not stopping and (answer.model or job.state not in (JobState.OPEN, JobState.LOCKED)):
            raise Refused(
                f"This job is {job.state}. Only a failed job takes another model, and no finished one retries."
            )
        job.retries = retries
        unit.record("EXTERNAL_TASK_RETRIES_SET", job.activity, jobId=str(job.id), retries=retries)
        for incident in stopping:
            _retry(unit, incident, answer, retries)


def _retry(unit: Unit, incident: Incident, answer: Retry, retries: int | None) -> None:
    if not incident.outlives_work:
        unit.require_active()
    job = unit.get(Job, incident.job_id) if incident.job_id else None
    if job and job.kind != Job.Kind.HANDLER:
        resolution = _take_answer(unit, job, incident, answer)
    elif answer.model or answer.tool_outcome or answer.accept_change:
        raise Refused(f"This {incident.type} incident takes a plain retry.")
    else:
        resolution = RETRIED
    if incident.outlives_work:
        authorize(unit.tx.actor, May.CORRECT, unit.run.project_id)
    incident.note = unit.payloads.seal(answer.reason)
    work.resolve(unit, incident, resolution)
    audit.record(
        unit.tx.actor, "INCIDENT_ANSWERED", unit.run.project_id, unit.run.id, type=incident.type, answer=resolution
    )
    if job is None:
        ending.withdraw(unit, key=incident.key)
        hooks.driver(unit.run).resume(unit, incident.key, Retried(incident.type))
    elif incident.type == WORK_FAILED:
        job.retries, job.deferrals = retries or job.max_attempts, 0
        reports.next_attempt(unit, job)
    else:
        work.resume_if_clear(unit, job)


def _take_answer(unit: Unit, job: Job, incident: Incident, retry: Retry) -> str:
    """The parts of an operator's answer that concern Calls and models. Returns the resolution."""
    if (incident.type == outcomes.TOOL_OUTCOME_UNKNOWN) != bool(retry.tool_outcome):
        needs = "takes no toolOutcome" if retry.tool_outcome else "needs toolOutcome: PERFORMED or NOT_PERFORMED"
        raise Refused(f"This {incident.type} incident {needs}.")
    if retry.accept_change and incident.type != pins.TOOL_DEFINITION_CHANGED:
        raise Refused(f"This {incident.type} incident has no change to accept.")
    if retry.model:
        if incident.type != WORK_FAILED or job.kind != Job.Kind.AGENT or not (retry.reason or "").strip():
            raise Refused("Another model can be chosen only for a WORK_FAILED incident, and needs a reason.")
        Directory().require_usable(retry.model, "this retry")
        change_model(unit, job, retry.model)
    if retry.tool_outcome:
        outcomes.record_outcome(unit, job, incident, retry.tool_outcome)
    if retry.accept_change:
        pins.accept(unit, incident)
    return retry.tool_outcome or ("CHANGE_ACCEPTED" if retry.accept_change else RETRIED)


def change_model(unit: Unit, job: Job, model: str) -> None:
    unit.record("AGENT_MODEL_OVERRIDDEN", job.activity, jobId=str(job.id), model=model, replaced=job.model)
    job.model = model
