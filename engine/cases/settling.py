"""Runs as every command on a Case ends, and moves it as far as it can go.

It looks only at what is there, never at what has just happened. So a result counts the same whether it came from a
Worker, from a person or late, and no path can forget to tell the board.
"""

from datetime import timedelta

from engine.cases import actions, boards, operations, outside, slots, toolbox
from engine.cases.actions import Answer
from engine.cases.models import Case
from engine.cases.operations import NO_PROGRESS, Ending
from engine.gate.controls import DENIED
from engine.protocol import recorded
from engine.protocol.wire import CASE_TOPIC, CallKind, CallState
from engine.providers.directory import Directory
from engine.runs import ending, work
from engine.runs.journal import entries, outcomes, progress
from engine.runs.models import OPEN_TASK, UNFINISHED_JOB, Call, Incident, Job, JobState, Task
from engine.runs.unit import Unit

AGENT = "agent"  # The key and the activity of the model's Job.
MAX_REPEATS, MAX_REFUSALS, REMEMBERED = 3, 8, 20
WORTH_TELLING = timedelta(seconds=30)  # After an operation that took longer, the model is told the time.


def settle(unit: Unit) -> None:
    while not unit.run.ended_at and _step(unit, boards.case_of(unit)):
        pass
    if boards.case_of(unit).is_outside:
        unit.notifies.add(outside.topic_of(unit.run.id))


def _step(unit: Unit, case: Case) -> bool:
    """True if it did something that may have more consequences."""
    jobs, incidents = unit.find(Job, state=UNFINISHED_JOB), unit.find(Incident, resolved_at=None)
    pending = [job for job in jobs if job.key != AGENT]
    if _take_results(unit, case, pending, incidents):
        return True
    if case.state != Case.State.ACTIVE:
        return False
    if all(each.type != actions.READ_FAILED for each in incidents):
        if actions.start_reads(unit, pending):
            return True
        if all(job.key != actions.READ for job in pending):
            for job in [job for job in pending if job.state == JobState.AWAITING_BOARD]:
                work.reopen(unit, job)  # The reads that were repeated after its approval have finished.
    if case.is_outside:
        outside.settle(unit)
        return False
    agent = next((job for job in jobs if job.key == AGENT), None)
    call = progress.last_call(unit, agent) if agent else None
    if call and call.kind == CallKind.MODEL and case.seen == case.revision:
        case.has_unread_input = False
    if agent and not (call and call.kind == CallKind.BOARD and call.state == CallState.STARTED):
        return False  # It is the model's move.
    waits_long = bool(incidents or case.awaits_input or unit.find(Task, status=OPEN_TASK))
    if waits_long or pending or case.has_released_slot:
        if agent:
            work.park(agent, JobState.AWAITING_BOARD)
        if waits_long:
            slots.release_while_waiting(unit)
        elif not pending:
            slots.queue_again(unit)
        return False
    if agent and call:
        return _attend(unit, case, agent, call)
    _start_agent(unit, case)
    return False


def _take_results(unit: Unit, case: Case, pending: list[Job], incidents: list[Incident]) -> bool:
    finished = [(job, call) for job in pending if (call := actions.call_of(unit, job)).finished]
    for job, call in finished:
        actions.take_result(unit, job, call)
        if job.key == actions.ASKED:
            case.reply = unit.payloads.seal(vars(actions.answer_to(unit, call)))
    for incident in incidents:
        if incident.type == outcomes.TOOL_OUTCOME_CONFLICT and not incident.details:
            incident.details = {"outdated": True}
            actions.outdate(unit, unit.get(Call, incident.call_id))
    return bool(finished)


def _start_agent(unit: Unit, case: Case) -> None:
    agent = toolbox.agent_work(unit.run.definition_id)
    model = agent.model or Directory().default_model or ""
    work.open_job(
        unit, AGENT, AGENT, CASE_TOPIC, agent.max_attempts, agent.retry_backoff_ms, kind=Job.Kind.AGENT, model=model
    )
    case.reply, case.answers, case.refusals, case.stop_code = None, [], 0, ""


def _attend(unit: Unit, case: Case, job: Job, call: Call) -> bool:
    """Perform the model's operation once no read or Action is under way, and answer it when that is so again."""
    try:
        if case.reply is None:
            answer = operations.perform(unit, call.tool_ref, unit.payloads.open(call.request), str(call.id))
            case.reply = unit.payloads.seal(vars(answer))
            return True
        reply = Answer(**unit.payloads.open(case.reply))
        changes = _changes(unit, case, call)
        _check_progress(unit, case, call, reply, changes)
    except Ending as cause:
        entries.finish(unit, job, call, CallState.COMPLETED, {"content": cause.why, "final": True})
        ending.retire(unit, job, JobState.COMPLETED)
        operations.end(unit, cause)
        return False
    case.reply, state = None, CallState.FAILED if reply.error else CallState.COMPLETED
    waited = f"The time is {unit.now:%Y-%m-%dT%H:%M:%SZ}." if unit.now - call.created_at > WORTH_TELLING else ""
    result = {"content": "\n".join(filter(None, [reply.text, changes, waited])), "isError": bool(reply.error)}
    entries.finish(unit, job, call, state, result | ({"images": reply.images} if reply.images else {}), reply.error)
    if job.state == JobState.AWAITING_BOARD:
        work.reopen(unit, job)
    return False


def _changes(unit: Unit, case: Case, call: Call) -> str:
    was_written_to = case.seen != case.revision
    if not (was_written_to or call.tool_ref == toolbox.WAIT):  # After a wait, the clock alone may have changed it.
        return ""
    return operations.news(unit) or ("Nothing on the board has changed." if was_written_to else "")


def _check_progress(unit: Unit, case: Case, call: Call, reply: Answer, changes: str) -> None:
    request = unit.payloads.open(call.request)
    digest = unit.payloads.digest([call.tool_ref, recorded.arguments_of(request), reply.text, changes, *reply.images])[
        :16
    ]
    case.answers, case.refusals = [*case.answers[1 - REMEMBERED :], digest], case.refusals + 1 if reply.error else 0
    code, last = DENIED if reply.error == DENIED else NO_PROGRESS, reply.text.partition("\n")[0][:500]
    if case.answers.count(digest) >= MAX_REPEATS:
        raise Ending(code, f"The agent called {call.tool_ref} {MAX_REPEATS} times, to the same effect: {last}")
    if case.refusals >= MAX_REFUSALS:
        raise Ending(code, f"The agent was refused {MAX_REFUSALS} times in a row, last with: {last}")
