"""Opening and withdrawing a Run's work. Everything here needs the Run's lock, which a Unit holds."""

from datetime import timedelta
from typing import Any

from engine.access.permissions import group_name
from engine.runs import hooks, rows
from engine.runs.models import (
    OPEN_TASK,
    UNFINISHED_JOB,
    Child,
    Incident,
    Job,
    JobState,
    Status,
    Subscription,
    Task,
    TaskStatus,
    Timer,
)
from engine.runs.unit import Unit

MAX_REMINDERS = 10
_UNCLOSED = [state for state in Child.State if state != Child.State.CLOSED]


def open_job(unit: Unit, key: str, activity: str, topic: str, attempts: int, backoff_ms: int, **fields: Any) -> Job:
    job = unit.add(
        Job,
        key,
        activity,
        topic=topic,
        due_at=unit.now,
        max_attempts=attempts,
        retries=attempts,
        backoff_ms=backoff_ms,
        **fields,
    )
    unit.record("EXTERNAL_TASK_CREATED", activity, jobId=str(job.id), topic=topic)
    return job


def reopen(unit: Unit, job: Job, delay_ms: float = 0) -> None:
    job.state, job.due_at = JobState.OPEN, unit.now + timedelta(milliseconds=delay_ms)


def look_again(unit: Unit, job: Job) -> None:
    """For a Job that waits on something that sends no word. The longer the wait, the rarer the look."""
    reopen(unit, job, min(30, max(0.25, (unit.now - job.created_at).total_seconds() / 20)) * 1000)


def hold(unit: Unit, job: Job, why: str) -> None:
    """Keep a Job from its workers, ending any lease. It costs no attempt."""
    if not job.held:
        unit.record("EXTERNAL_TASK_HELD", job.activity, jobId=str(job.id))
    job.held = why
    look_again(unit, job)


def park(job: Job, state: JobState) -> None:
    """Take the Job out of the queue, ending any lease."""
    job.state, job.due_at, job.held = state, None, ""


def retire(unit: Unit, job: Job, state: JobState) -> None:
    park(job, state)
    if job.tally is not None:
        hooks.journal.retire(unit, job)


def open_task(
    unit: Unit, key: str, activity: str, name: str, groups: list[str], due_in: timedelta | None, **fields: Any
) -> Task:
    names = [group_name(group) for group in groups]
    task = unit.add(Task, key, activity, name=name, groups=names, due_at=due_in and unit.now + due_in, **fields)
    set_alarm(unit, task)
    unit.record("TASK_CREATED", activity, taskId=str(task.id), kind=task.kind, candidateGroups=names)
    return task


def set_alarm(unit: Unit, task: Task) -> None:
    every = unit.project.remind_every_seconds if task.reminders < MAX_REMINDERS else None
    reminder = unit.now + timedelta(seconds=every) if every else None
    task.wakes_at = min(filter(None, [reminder, task.expires_at]), default=None)


def cancel_task(unit: Unit, task: Task) -> None:
    task.status, task.ended_at = TaskStatus.CANCELLED, unit.now
    unit.record("TASK_CANCELLED", task.activity, taskId=str(task.id))


def escalate(unit: Unit, key: str, groups: list[str]) -> None:
    for task in unit.find(Task, key=key, status=OPEN_TASK):
        task.groups = list(dict.fromkeys([*task.groups, *map(group_name, groups)]))
        task.escalated_at = unit.now
        unit.record("TASK_SLA_BREACHED", task.activity, taskId=str(task.id), escalatedTo=groups)


def open_incident(unit: Unit, key: str, activity: str, type: str, message: str, **fields: Any) -> Incident:
    incident = unit.add(Incident, key, activity, type=type, message=unit.payloads.seal(message), **fields)
    unit.record("INCIDENT_OPENED", activity, incidentId=str(incident.id), type=type, code=incident.code)
    return incident


def resolve(unit: Unit, incident: Incident, resolution: str) -> None:
    incident.resolved_at, incident.resolution = unit.now, resolution
    unit.record("INCIDENT_RESOLVED", incident.activity, incidentId=str(incident.id), resolution=resolution)


def lock_descendants(unit: Unit, **where: str) -> list[Unit]:
    """The live Runs below `key=...`, or below the whole Run."""
    found = []
    for child in sorted(unit.find(Child, state=Child.State.RUNNING, **where), key=lambda child: child.id):
        if not child.result and not (descendant := unit.tx.lock(child.id)).run.ended_at:
            found += [descendant, *lock_descendants(descendant)]
    return found


def withdraw(unit: Unit, resolution: str = "WITHDRAWN", **where: str) -> None:
    """Cancel what is open under `key=...`, or in the whole Run."""
    descendants = lock_descendants(unit, **where)  # Before any limit's row, which retiring a Job may lock.
    for job in unit.find(Job, state=UNFINISHED_JOB, **where):
        unit.record("EXTERNAL_TASK_CANCELLED", job.activity, jobId=str(job.id))
        retire(unit, job, JobState.CANCELLED)
    for task in unit.find(Task, status=OPEN_TASK, **where):
        cancel_task(unit, task)
    for timer in unit.find(Timer, **where):
        timer.due_at = None
    for subscription in unit.find(Subscription, is_open=True, **where):
        subscription.is_open = False
    for child in unit.find(Child, state=_UNCLOSED, **where):
        child.state, child.due_at = Child.State.CLOSED, None
    for descendant in (each for each in descendants if each.run.parent_id == unit.run.id):
        end(descendant, Status.CANCELLED)
    for incident in unit.find(Incident, resolved_at=None, outlives_work=False, **where):
        resolve(unit, incident, resolution)


def end(unit: Unit, status: Status) -> None:
    hooks.driver(unit.run).allows(unit, status)
    # A Run that completes has, by its driver's word, nothing open.
    if status != Status.COMPLETED:
        withdraw(unit, f"INSTANCE_{status}")
    unit.run.status, unit.run.ended_at = status, unit.now
    unit.record(f"PROCESS_{status}")
    if unit.run.parent_id:
        parent = unit.tx.units.get(unit.run.parent_id)
        awaited = parent.get(Child, unit.run.id) if parent else unit.track(rows.find(Child, {"id": unit.run.id})[0])
        if awaited.state == Child.State.RUNNING:
            awaited.due_at = unit.now
