"""Handing Jobs to workers, and taking their reports. A Job that could not go on is not handed out."""

import random

from engine.access.models import Principal
from engine.access.permissions import May
from engine.db import configuration
from engine.gate import budgets, controls, pipeline, relays
from engine.protocol.wire import (
    RELAY_TOPIC,
    BusinessFailure,
    CallKind,
    CallState,
    Fetch,
    Lease,
    LockedJob,
    Report,
    Step,
)
from engine.providers import prices
from engine.providers.directory import Directory
from engine.runs import files, hooks, leases, reports, work
from engine.runs.faults import blaming, postponing
from engine.runs.journal import entries, once, outcomes, progress
from engine.runs.leases import Grants
from engine.runs.models import Call, Job, JobState
from engine.runs.unit import Unit, command, on_leased_job


def claim(actor: Principal, fetch: Fetch, grants: Grants) -> list[LockedJob]:
    claimed: list[LockedJob] = []
    # In a new order each time, so that one busy topic cannot starve the rest.
    for topic in random.sample(list(grants), len(grants)):
        again = True
        while again and len(claimed) < fetch.max_tasks:
            again = False
            with postponing():
                with command(actor, May.WORK, fetch.project_id) as tx, configuration.reading_once():
                    due = tx.lock_due_jobs(topic, fetch.max_tasks - len(claimed), grants[topic])
                    leased = [lease_out(unit, job, fetch) for unit, job in due]
                claimed += filter(None, leased)
                again = None in leased  # A Job that was parked has left the queue, so there may be more behind it.
    return claimed


def report(
    actor: Principal, lease: Lease, report: Report, then: tuple[Fetch, Grants] | None = None
) -> LockedJob | None:
    def decide(unit: Unit, job: Job) -> LockedJob | None:
        if reports.is_repeat(unit, job, lease, report):
            return None
        leases.require_lease(unit, job, lease)
        unit.require_active()
        metadata = None if isinstance(report, BusinessFailure) else report.agent
        if metadata and job.kind == Job.Kind.AGENT and not progress.of(job).sequence:
            budgets.charge_attempt(unit, job, metadata)
        reports.apply(unit, job, report)
        return _claim_next(unit, *then) if then else None

    return on_leased_job(actor, lease.job_id, decide)


def _claim_next(unit: Unit, fetch: Fetch, grants: Grants) -> LockedJob | None:
    """A Job that this very command opened, so that one worker runs consecutive steps with one commit each."""
    for job in unit.touched(Job):
        fresh = job.state == JobState.OPEN and job.lease == 0 and job.topic in grants
        if fresh and (not grants[job.topic] or job.model in grants[job.topic]):
            return lease_out(unit, job, fetch)
    return None


def lease_out(unit: Unit, job: Job, fetch: Fetch) -> LockedJob | None:
    with blaming(Job, job.id):
        if job.state == JobState.LOCKED:
            leases.expire(unit, job)
        locked = None
        if job.state == JobState.OPEN and leases.needs_another_worker(unit, job, fetch.worker_id):
            work.retry_later(unit, job)
        elif job.state == JobState.OPEN and _admit_or_park(unit, job):
            locked = leases.grant(unit, job, fetch)
            _brief(unit, job, locked, fetch)
        unit.settle()  # Done here, and not at the commit, so that a fault postpones only this Job.
        return locked


def _admit_or_park(unit: Unit, job: Job) -> bool:
    """True if the Job may go to a worker. Otherwise this has taken it out of the queue, for now or for good."""
    last = progress.last_call(unit, job)
    call = last if last and not last.finished else None
    if job.kind == Job.Kind.ACTION and call is None:  # Its driver takes the result as this command ends.
        work.park(job, JobState.AWAITING_BOARD)
        return False
    if job.kind != Job.Kind.HANDLER and outcomes.is_disputed(unit, job):
        work.park(job, JobState.FAILED)
        return False
    if call and (why := pipeline.why_not_resend(unit, job, call)):
        outcomes.ask_a_person(unit, job, call, why)
        return False
    holder = once.holder(call) if call and not call.started_at else None
    if reason := pipeline.hold_reason(unit, call, holder) or (budgets.hold_reason(unit, call) if call else None):
        pipeline.hold(unit, job, call, reason)
        return False
    if call and call.kind == CallKind.TOOL and not controls.of(unit.run).prepare(unit, job, call):
        return False
    if job.kind == Job.Kind.AGENT:
        return _admit_or_park_agent(unit, job)
    return not (call and call.finished)  # It was refused just now, and its driver ends the Job.


def _admit_or_park_agent(unit: Unit, job: Job) -> bool:
    driver, directory = hooks.driver(unit.run), Directory()
    try:
        driver.job_files(unit, job)
    except files.Unusable as fault:
        reports.fail_unsent(unit, job, fault.code, str(fault))
        return False
    job.model = job.model or directory.default_model or ""
    fallbacks = driver.agent_work(unit.run, job.activity).fallback_models
    if not any(directory.can_run(model) for model in [job.model, *fallbacks]):
        work.retry_later(unit, job)  # Waiting for a provider's key costs no attempt and no deferral.
        return False
    return True


def _brief(unit: Unit, job: Job, locked: LockedJob, fetch: Fetch) -> None:
    """Add what a worker needs to go on where the last one stopped."""
    if (last := progress.last_call(unit, job)) and last.state == CallState.STARTED:
        # It counts as a sender from now, since protocol v1 lets it send an interrupted call again without asking.
        last.senders = [*last.senders, entries.sender(unit, job.worker_id)]
    if job.kind == Job.Kind.AGENT:
        _brief_agent(unit, job, locked)
        locked.steps_left_out = last.sequence - 1 if last and fetch.keeps_steps else 0
        locked.steps = steps_after(unit, job, locked.steps_left_out)
    elif last and job.topic == RELAY_TOPIC:
        locked.variables = relays.request_for(unit, job, last).to_wire()


def steps_after(unit: Unit, job: Job, after: int) -> list[Step]:
    last = progress.last_call(unit, job) if job.kind == Job.Kind.AGENT else None
    if last is None or last.sequence <= after:
        return []
    before = list(range(after + 1, last.sequence))
    calls = unit.find(Call, job_id=job.id, attempt=job.attempt, sequence=before) if before else []
    in_order = [*sorted(calls, key=lambda call: call.sequence), last]
    return [entries.as_step(unit.payloads, call, with_payloads=True) for call in in_order]


def _brief_agent(unit: Unit, job: Job, locked: LockedJob) -> None:
    agent, directory = hooks.driver(unit.run).agent_work(unit.run, job.activity), Directory()
    fallbacks = [model for model in agent.fallback_models if model != job.model]
    rates = {
        model: prices.rates_for(model, directory.provider_for(model), unit.now) for model in [job.model, *fallbacks]
    }
    quoted = {
        model: {"inputPerMillion": rate.input, "outputPerMillion": rate.output} for model, rate in rates.items() if rate
    }
    calls = unit.find(Call, job_id=job.id, attempt=list(range(1, job.attempt))) if job.attempt > 1 else []
    earlier = [call for call in sorted(calls, key=lambda call: call.number) if call.has_effect and not call.reused]
    locked.agent_work = agent.model_copy(update={"model": job.model, "fallback_models": fallbacks, "prices": quoted})
    locked.agent_work.resolved_files = hooks.driver(unit.run).job_files(unit, job)
    progress.update(job, file_tokens=sum(map(budgets.file_tokens, locked.agent_work.resolved_files)))
    locked.attempt = job.attempt
    completed = [call for call in earlier if call.state == CallState.COMPLETED]
    in_doubt = [call for call in earlier if call.state == CallState.FAILED and entries.may_have_acted(call)]
    locked.prior_writes = [entries.as_step(unit.payloads, call, with_payloads=True) for call in completed]
    locked.prior_failed_writes = [entries.as_step(unit.payloads, call, with_payloads=True) for call in in_doubt]
