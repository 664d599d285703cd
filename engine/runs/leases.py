"""A live lease is the only right to work: claiming one, keeping it, and losing it."""

import random
from datetime import timedelta

from engine.access.models import Principal
from engine.access.permissions import May
from engine.protocol.errors import LeaseExpired, LeaseNotOwned, Refused, check_range
from engine.protocol.wire import MAX_MILLISECONDS, Fetch, Lease, LockedJob
from engine.runs import hooks, stops, work
from engine.runs.faults import blaming, postponing
from engine.runs.models import Job, JobState
from engine.runs.unit import Unit, command

MAX_TASKS = 50
MAX_TOPICS = 100
MAX_WAIT_MS = 300_000

# For each topic that a worker may take, the models that it runs; none means all.
Grants = dict[str, list[str]]


def check_fetch(fetch: Fetch) -> None:
    check_range("The number of topics", len(fetch.topics), 1, MAX_TOPICS)
    check_range("lockDuration", fetch.lock_duration, 1, MAX_MILLISECONDS)
    check_range("maxTasks", fetch.max_tasks, 1, MAX_TASKS)
    check_range("asyncResponseTimeout", fetch.async_response_timeout, 0, MAX_WAIT_MS)


def claim(actor: Principal, fetch: Fetch, grants: Grants) -> list[LockedJob]:
    claimed: list[LockedJob] = []
    # In a new order each time, so that one busy topic cannot starve the rest.
    for topic in random.sample(list(grants), len(grants)):
        again = True
        while again and len(claimed) < fetch.max_tasks:
            again = False
            with postponing():
                with command(actor, May.WORK, fetch.project_id) as tx:
                    due = tx.lock_due_jobs(topic, fetch.max_tasks - len(claimed), grants[topic])
                    leased = [lease_out(unit, job, fetch) for unit, job in due]
                claimed += filter(None, leased)
                again = None in leased  # A withheld Job has left the queue; others may stand behind it.
    return claimed


def claim_next(unit: Unit, fetch: Fetch, grants: Grants) -> LockedJob | None:
    """A Job that this very command opened, so that one worker runs consecutive steps with one commit each."""
    for job in unit.touched(Job):
        fresh = job.state == JobState.OPEN and job.lease == 0 and job.topic in grants
        if fresh and (not grants[job.topic] or job.model in grants[job.topic]):
            return lease_out(unit, job, fetch)
    return None


def lease_out(unit: Unit, job: Job, fetch: Fetch) -> LockedJob | None:
    with blaming(Job, job.id):
        locked = _lease_out(unit, job, fetch)
        unit.settle()  # Here, so that a fault in it postpones this Job alone.
        return locked


def _lease_out(unit: Unit, job: Job, fetch: Fetch) -> LockedJob | None:
    if job.state == JobState.LOCKED:
        expire(unit, job)
    if job.state != JobState.OPEN or not _admit(unit, job):
        return None
    ends_at = unit.now + timedelta(milliseconds=fetch.lock_duration)
    job.state, job.due_at, job.lease = JobState.LOCKED, ends_at, job.lease + 1
    job.worker_id, job.holder_id, job.held = fetch.worker_id, unit.tx.actor.id, ""
    unit.record("EXTERNAL_TASK_LOCKED", job.activity, jobId=str(job.id), workerId=job.worker_id, lease=job.lease)
    locked = LockedJob(
        id=job.id,
        topic_name=job.topic,
        variables=hooks.driver(unit.run).job_variables(unit, job),
        process_instance_id=unit.run.id,
        activity_id=job.activity,
        retries=job.retries,
        lock_expiration_time=ends_at,
        trace_parent=unit.run.trace_parent or None,
        project_id=job.project_id,
        lease_number=job.lease,
    )
    if job.tally is not None:
        hooks.journal.brief(unit, job, locked)
    return locked


def _admit(unit: Unit, job: Job) -> bool:
    if job.tally is not None:
        return hooks.journal.admit(unit, job)
    if stop := stops.holding(unit):
        work.hold(unit, job, stop.sentence)
        return False
    return True


def expire(unit: Unit, job: Job) -> None:
    """A lost lease costs no attempt: the worker died, the work did not fail."""
    unit.record("EXTERNAL_TASK_LOCK_EXPIRED", job.activity, jobId=str(job.id), workerId=job.worker_id, lease=job.lease)
    work.reopen(unit, job)
    if job.tally is not None:
        hooks.journal.lease_ended(unit, job, None, last_chance=False)


def is_latest_holder(unit: Unit, job: Job, lease: Lease) -> bool:
    same_worker = (job.worker_id, job.holder_id) == (lease.worker_id, unit.tx.actor.id)
    return same_worker and lease.number in (None, job.lease)


def is_live(unit: Unit, job: Job) -> bool:
    return job.state == JobState.LOCKED and job.due_at is not None and job.due_at > unit.now


def require_lease(unit: Unit, job: Job, lease: Lease) -> None:
    ran_out = job.state == JobState.OPEN and job.lease > 0 and str(job.lease) not in job.reports
    if job.state != JobState.LOCKED and not ran_out:
        raise Refused(f"Job {job.id} needs a live lease, but it is {job.state}.")
    if not is_live(unit, job):
        raise LeaseExpired(f"The lease on job {job.id} has ended. Fetch again.")
    if not is_latest_holder(unit, job, lease):
        refusal = LeaseExpired if lease.number and lease.worker_id == job.worker_id else LeaseNotOwned
        raise refusal(f"Job {job.id} is leased to another worker, or under a newer lease.")


def heartbeat(actor: Principal, lease: Lease, lock_duration: int) -> None:
    check_range("lockDuration", lock_duration, 1, MAX_MILLISECONDS)
    with command(actor, May.WORK) as tx:
        unit, job = tx.lock_owner(Job, lease.job_id)
        require_lease(unit, job, lease)
        job.due_at = unit.now + timedelta(milliseconds=lock_duration)
        unit.record("EXTERNAL_TASK_LOCK_EXTENDED", job.activity, jobId=str(job.id), lease=job.lease)
