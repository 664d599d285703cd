"""What the journal does when a Job is claimed, loses its lease, ends or is retried (`runs.hooks.Journal`)."""

from engine.calls import actions, approvals, budgets, delegation, drift, entries, gate, tally, unknown
from engine.calls.models import Call
from engine.protocol.errors import Refused
from engine.protocol.outcomes import WORK_FAILED
from engine.protocol.wire import AttemptMetadata, CallKind, CallState, LockedJob
from engine.providers import prices
from engine.providers.directory import Directory
from engine.runs import files, hooks, incidents, reports, work
from engine.runs.models import Incident, Job
from engine.runs.unit import Unit

approval_decided, approval_expired, child_ended = approvals.decided, approvals.unanswered, delegation.ended


def admit(unit: Unit, job: Job) -> bool:
    if actions.is_action(job):
        return actions.admit(unit, job)
    agent = hooks.driver(unit.run).agent_work(unit.run, job.activity)
    call = tally.last_call(unit, job)
    if unknown.holds(unit, job) or (call and unknown.stops_agents_resending(unit, job, agent, call)):
        return False
    if call and not call.finished:
        if gate.puts_off(unit, job, call) or budgets.waits_for_room(unit, job, call):
            return False
    elif gate.is_stopped(unit, job, None):
        return False
    try:
        hooks.driver(unit.run).job_files(unit, job)
    except files.Unusable as fault:
        reports.fail_unsent(unit, job, fault.code, str(fault))
        return False
    directory = Directory()
    job.model = job.model or directory.default_model or ""
    if not any(directory.can_run(model) for model in [job.model, *agent.fallback_models]):
        work.look_again(unit, job)  # Waiting for a key is no failure and no deferral.
        return False
    return True


def brief(unit: Unit, job: Job, locked: LockedJob) -> None:
    if (last := tally.last_call(unit, job)) and last.state == CallState.STARTED:
        # From now, not from its next step: v1 lets a worker send an interrupted call again without asking.
        last.senders = [*last.senders, entries.sender(unit, job.worker_id)]
    if not actions.is_action(job):
        _brief_agent(unit, job, locked)


def _brief_agent(unit: Unit, job: Job, locked: LockedJob) -> None:
    agent, directory = hooks.driver(unit.run).agent_work(unit.run, job.activity), Directory()
    fallbacks = [model for model in agent.fallback_models if model != job.model]
    rates = {
        model: prices.rates_for(model, directory.provider_for(model), unit.now) for model in [job.model, *fallbacks]
    }
    quoted = {
        model: {"inputPerMillion": rate.input, "outputPerMillion": rate.output} for model, rate in rates.items() if rate
    }
    calls = sorted(unit.find(Call, job_id=job.id), key=lambda call: call.number) if tally.of(job).calls else []
    written = [call for call in calls if call.has_effect and call.state == CallState.COMPLETED and not call.reused]
    locked.agent_work = agent.model_copy(update={"model": job.model, "fallback_models": fallbacks, "prices": quoted})
    locked.agent_work.resolved_files = hooks.driver(unit.run).job_files(unit, job)
    tally.update(job, file_tokens=sum(map(budgets.file_tokens, locked.agent_work.resolved_files)))
    locked.attempt = job.attempt
    locked.steps = [
        entries.as_step(unit.payloads, call, with_payloads=True) for call in calls if call.attempt == job.attempt
    ]
    locked.prior_writes = [
        entries.as_step(unit.payloads, call, with_payloads=True) for call in written if call.attempt < job.attempt
    ]


def lease_ended(unit: Unit, job: Job, metadata: AttemptMetadata | None, last_chance: bool) -> bool:
    if metadata and not tally.of(job).sequence:
        budgets.charge_attempt(unit, job, metadata)
    call = tally.last_call(unit, job)
    if call and call.state == CallState.STARTED:
        if call.kind == CallKind.MODEL and call.lease == job.lease:
            budgets.forfeit(unit, job, call)
            call.lease = 0  # Charged once, however this lease goes on to end.
        if call.is_write and (last_chance or not call.idempotency_key):
            why = "no attempt is left to send it again" if call.idempotency_key else unknown.NO_KEY
            unknown.ask_a_person(unit, job, call, why)
            return True
    return unknown.holds(unit, job)


def write_pending(unit: Unit, job: Job, sent_only: bool) -> bool:
    if actions.is_action(job) and not sent_only:
        return True  # It is one call for life, so it never gets a second attempt's fresh journal.
    call = tally.last_call(unit, job)
    pending = (CallState.STARTED, CallState.OUTCOME_UNKNOWN, *(() if sent_only else (CallState.APPROVED,)))
    return bool(call and (call.is_write if sent_only else call.has_effect) and call.state in pending) or (
        sent_only and unknown.disputed(unit, job)
    )


def retire(unit: Unit, job: Job) -> None:
    call = tally.last_call(unit, job)
    if call is None or call.finished or call.state == CallState.OUTCOME_UNKNOWN:
        return
    if not call.started_at:
        entries.not_sent(unit, job, call, "its step ended first.")
    elif call.is_write:
        unknown.ask_a_person(unit, job, call, "its step was ended meanwhile")
    else:
        lease_ended(unit, job, None, last_chance=True)
        entries.finish(unit, job, call, CallState.FAILED, None, "ABANDONED")


def answer(unit: Unit, incident: Incident, retry: incidents.Retry) -> str:
    job = unit.get(Job, incident.job_id)
    if (incident.type == unknown.TOOL_OUTCOME_UNKNOWN) != bool(retry.tool_outcome):
        needs = "takes no toolOutcome" if retry.tool_outcome else "needs toolOutcome: PERFORMED or NOT_PERFORMED"
        raise Refused(f"This {incident.type} incident {needs}.")
    if retry.accept_change and incident.type != drift.TOOL_DEFINITION_CHANGED:
        raise Refused(f"This {incident.type} incident has no change to accept.")
    if retry.model:
        if incident.type != WORK_FAILED or actions.is_action(job) or not (retry.reason or "").strip():
            raise Refused("Another model can be chosen only for a WORK_FAILED incident, and needs a reason.")
        Directory().require_usable(retry.model, "this retry")
        unit.record("AGENT_MODEL_OVERRIDDEN", job.activity, jobId=str(job.id), model=retry.model, replaced=job.model)
        job.model = retry.model
    if retry.tool_outcome:
        unknown.settle(unit, job, unit.get(Call, incident.call_id), retry.tool_outcome)
    if retry.accept_change:
        drift.accept(unit, incident)
    return retry.tool_outcome or ("CHANGE_ACCEPTED" if retry.accept_change else incidents.RETRIED)
