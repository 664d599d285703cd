"""A Call that waits for a person or for a child Run gets its answer, and its Job goes back into the queue."""

from engine.protocol.outcomes import ChildResult
from engine.protocol.wire import CallState
from engine.runs import work
from engine.runs.journal import entries, states
from engine.runs.models import OPEN_TASK, Call, Child, Job, Task
from engine.runs.unit import Unit

APPROVE, REJECT = "approve", "reject"  # The outcomes of an approval.
EXPIRED = "APPROVAL_EXPIRED"  # An `errorType`.


def approval_decided(unit: Unit, task: Task, comment: str | None) -> None:
    call = unit.get(Call, task.call_id)
    job, others = unit.get(Job, call.job_id), unit.find(Task, call_id=call.id, status=OPEN_TASK)
    if task.outcome == REJECT:
        clause = {name: each for name, each in (unit.payloads.open(task.about) or {}).items() if name == "clause"}
        entries.finish(unit, job, call, CallState.REJECTED, {"rejected": True, "comment": comment, **clause})
        for other in others:
            work.cancel_task(unit, other)
    elif others:
        return
    else:
        states.move(call, CallState.APPROVED)
        entries.record(unit, call)
    work.reopen(unit, job)


def approval_unanswered(unit: Unit, task: Task) -> None:
    call = unit.get(Call, task.call_id)
    job = unit.get(Job, call.job_id)
    for each in unit.find(Task, call_id=call.id, status=OPEN_TASK):
        work.cancel_task(unit, each)
    refuse_as_expired(unit, job, call)
    work.reopen(unit, job)


def refuse_as_expired(unit: Unit, job: Job, call: Call) -> None:
    entries.not_sent(unit, job, call, "its approval expired first. Ask again if it is still right.", EXPIRED)


def delegation_ended(unit: Unit, child: Child, result: ChildResult) -> None:
    call = unit.get(Call, child.call_id)
    job, state = unit.get(Job, call.job_id), CallState.FAILED if result.error else CallState.COMPLETED
    told = {"reason": result.why} if result.error else {"outputs": result.outputs}
    entries.finish(
        unit, job, call, state, {"status": state.value, "childInstanceId": str(child.id), **told}, result.error
    )
    work.reopen(unit, job)
