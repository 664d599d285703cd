"""Calls of a tool server that the engine writes, each on a Job of its own (engine/protocol/relays.py).

Every call of a Session is one. So is each read that is made again before an approved call leaves: a person may have
taken hours, and the call is to be judged on the world as it is then.
"""

from uuid import UUID

from engine.gate import approvals, pipeline, tool_servers
from engine.gate.controls import Refusal
from engine.protocol.exact import Json
from engine.protocol.relays import RelayRequest
from engine.protocol.wire import RELAY_TOPIC, CallKind, CallState, Policy, StepReport, ToolBinding
from engine.runs import ending, work
from engine.runs.journal import progress
from engine.runs.models import UNFINISHED_JOB, Call, Job, JobState
from engine.runs.unit import Unit

ATTEMPTS, BACKOFF_MS = 3, 1000


def open_job(unit: Unit, key: str, activity: str, binding: ToolBinding, request: Json) -> tuple[Job, Call]:
    job = work.open_job(unit, key, activity, RELAY_TOPIC, ATTEMPTS, BACKOFF_MS, kind=Job.Kind.ACTION)
    step = StepReport(attempt=1, sequence=1, kind=CallKind.TOOL, state=CallState.PROPOSED, request=request)
    policy, key_window = tool_servers.policy_in_force(job.project_id, binding), tool_servers.key_window(binding)
    return job, pipeline.propose(unit, job, step, tool_ref=binding.ref, policy=policy.value, key_window=key_window)


def request_for(unit: Unit, job: Job, call: Call) -> RelayRequest:
    binding = tool_servers.binding_of(unit.run, call)
    assert binding is not None
    return RelayRequest(
        bindings=[binding.model_copy(update={"policy": Policy(call.policy)})],
        arguments=unit.payloads.open(call.request)["arguments"],
        must_persist=call.state != CallState.PROPOSED or progress.of(job).reread_for is not None,
    )


def read_again_if_approved(unit: Unit, job: Job, call: Call) -> bool:
    """True if this has parked the Job until some reads have ended. It refuses the call if one of them has failed."""
    binding = tool_servers.binding_of(unit.run, call) if call.state == CallState.APPROVED else None
    if binding is None:
        return False
    approved_at = approvals.given_at(unit, call)
    made = [each for each in _rereads(unit, job) if each.created_at >= approved_at]
    if failed := next((each for each in made if each.state != CallState.COMPLETED), None):
        why = f"its approval is void, because {failed.tool_ref} no longer returns what it rested on."
        pipeline.refuse(unit, job, call, Refusal(why))
        return False
    fresh = {(each.tool_ref, each.arguments_digest) for each in made}
    stale = {
        (read.tool_ref, read.arguments_digest): read
        for read in tool_servers.Hearing(unit, call, binding).rests_on()
        if not read.is_write and read.started_at and read.started_at < approved_at
    }
    started = [_start_again(unit, job, read) for same, read in stale.items() if same not in fresh]
    if started:
        progress.update(job, rereads=[str(each.id) for each in [*made, *started]])
        work.park(job, JobState.AWAITING_READS)
    return bool(started)


def _rereads(unit: Unit, job: Job) -> list[Call]:
    return [unit.get(Call, UUID(id)) for id in progress.of(job).rereads]


def _start_again(unit: Unit, waiting: Job, read: Call) -> Call:
    binding = tool_servers.binding_of(unit.run, read)
    assert binding is not None
    # It has the waiting Job's key, so that whatever withdraws that withdraws this too.
    job, call = open_job(unit, waiting.key, read.activity, binding, unit.payloads.open(read.request))
    progress.update(job, reread_for=str(waiting.id))
    if call.is_write:
        pipeline.refuse(unit, job, call, Refusal("this tool counts as a write now, so it is not called again."))
    return call


def settle(unit: Unit) -> None:
    """End each relay whose call has an outcome, however that came about, and wake the Job that waited for it."""
    for job in [job for job in unit.touched(Job) if job.topic == RELAY_TOPIC and job.state in UNFINISHED_JOB]:
        call = progress.last_call(unit, job)
        if call is None or not call.finished:
            continue
        ending.retire(unit, job, JobState.COMPLETED)
        if waiting_id := progress.of(job).reread_for:
            waiting = unit.get(Job, UUID(waiting_id))
            if waiting.state == JobState.AWAITING_READS and all(each.finished for each in _rereads(unit, waiting)):
                work.reopen(unit, waiting)
