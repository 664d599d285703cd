"""A live lease is the only right to work: granting one, keeping it, and losing it."""

from datetime import timedelta

from engine.access.models import Principal
from engine.protocol.errors import LeaseExpired, LeaseNotOwned, Refused, check_range
from engine.protocol.outcomes import WORK_FAILED
from engine.protocol.wire import MAX_MILLISECONDS, Fetch, Lease, LockedJob
from engine.runs import hooks, rows, work
from engine.runs.journal import open_calls
from engine.runs.models import Job, JobState
from engine.runs.unit import Unit, on_leased_job

MAX_TASKS = 50
MAX_TOPICS = 100
MAX_WAIT_MS = 300_000
SUSPECT_AFTER, MAX_LOST_LEASES, LEASES_LOST = 3, 10, "LEASES_LOST"

# For each topic that a worker may take, the models that it runs; none means all.
Grants = dict[str, list[str]]


def check_fetch(fetch: Fetch) -> None:
    check_range("The number of topics", len(fetch.topics), 1, MAX_TOPICS)
    check_range("lockDuration", fetch.lock_duration, 1, MAX_MILLISECONDS)
    check_range("maxTasks", fetch.max_tasks, 1, MAX_TASKS)
    check_range("asyncResponseTimeout", fetch.async_response_timeout, 0, MAX_WAIT_MS)


def grant(unit: Unit, job: Job, fetch: Fetch) -> LockedJob:
    ends_at = unit.now + timedelta(milliseconds=fetch.lock_duration)
    job.state, job.due_at, job.lease = JobState.LOCKED, ends_at, job.lease + 1
    job.worker_id, job.holder_id, job.held = fetch.worker_id, unit.tx.actor.id, ""
    unit.record("EXTERNAL_TASK_LOCKED", job.activity, jobId=str(job.id), workerId=job.worker_id, lease=job.lease)
    return LockedJob(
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


def expire(unit: Unit, job: Job) -> None:
    """A lost lease costs no attempt: the worker died, the work did not fail."""
    unit.record("EXTERNAL_TASK_LOCK_EXPIRED", job.activity, jobId=str(job.id), workerId=job.worker_id, lease=job.lease)
    work.reopen(unit, job)
    job.lost_leases += 1
    open_calls.interrupt(unit, job, last_chance=False)
    if job.state == JobState.OPEN and job.lost_leases >= MAX_LOST_LEASES:
        _stop_handing_out(unit, job)


def needs_another_worker(unit: Unit, job: Job, worker_id: str) -> bool:
    """A Job that kills its worker costs every Job beside it a lease too, and nothing shows which was to blame.

    So a worker gets only one at a time of those that have lost a few. The others can then finish.
    """
    if job.lost_leases < SUSPECT_AFTER:
        return False
    rows.lock_name(f"suspects of {worker_id}")  # Its threads may be claiming at the same moment.
    held = Job.objects.filter(state=JobState.LOCKED, due_at__gt=unit.now, worker_id=worker_id)
    in_this_claim = [each for other in unit.tx.units.values() for each in other.touched(Job)]
    return any(
        each.lost_leases >= SUSPECT_AFTER and each.worker_id == worker_id and is_live(unit, each)
        for each in [*in_this_claim, *held.filter(lost_leases__gte=SUSPECT_AFTER)[:1]]
    )


def _stop_handing_out(unit: Unit, job: Job) -> None:
    """A Job that crashes its worker would otherwise take down one worker after another, with their other Jobs."""
    message = (
        f"{job.lost_leases} workers in a row took this job and were not heard from again, last '{job.worker_id}'. "
        "The job itself may be what ends them. Look at that worker's log, then retry."
    )
    job.error, job.lost_leases = unit.payloads.seal({"message": message, "trace": "", "keepConversation": True}), 0
    work.park(job, JobState.FAILED)
    work.open_incident(unit, job.key, job.activity, WORK_FAILED, message, code=LEASES_LOST, job_id=job.id)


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

    def extend(unit: Unit, job: Job) -> None:
        require_lease(unit, job, lease)
        job.due_at = unit.now + timedelta(milliseconds=lock_duration)
        if job.extended_lease != job.lease:  # Only the first, or a long Job's history would grow without end.
            job.extended_lease = job.lease
            unit.record("EXTERNAL_TASK_LOCK_EXTENDED", job.activity, jobId=str(job.id), lease=job.lease)

    on_leased_job(actor, lease.job_id, extend)
