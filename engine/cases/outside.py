"""A Case whose model runs outside Rulith, and calls through the gateway.

It has no model's Job, and a chat must go on while a person decides. So several of its Actions may be under way at
once, each on a Job of its own, and each answer is put together when it is fetched.
"""

from uuid import UUID

from engine.board import calls
from engine.board.log import Rejected
from engine.cases import actions, boards, operations, slots, toolbox
from engine.cases.actions import REFUSED, Answer
from engine.cases.models import Case
from engine.cases.operations import Ending
from engine.protocol.errors import Refused
from engine.protocol.exact import Json
from engine.protocol.wire import CASE_TOPIC, FINISH, NOT_SENT, CallKind, CallState, StepReport
from engine.runs import ending, idle, work
from engine.runs.journal import entries
from engine.runs.models import OPEN_TASK, UNFINISHED_JOB, Call, Job, JobState, Status, Task
from engine.runs.unit import Unit

KEY = "operation"  # Of the Job that a board operation is journaled under. It ends in the same command.


def topic_of(run_id: UUID) -> str:
    """Notified whenever the Case changes."""
    return f"rulith:case:{run_id}"


def has_pending(unit: Unit) -> bool:
    return bool(unit.find(Job, state=UNFINISHED_JOB) or unit.find(Task, status=OPEN_TASK))


def waiting_for(unit: Unit) -> str | None:
    """What keeps the Case from taking a call just now. It raises if the Case will take none."""
    case = boards.case_of(unit)
    if unit.run.ended_at:
        how = f"as '{case.outcome}'" if case.outcome else "without an outcome"
        raise Refused(f"this conversation's Case has ended, {how}. Only the application can begin another.")
    if case.state == Case.State.STOPPED:
        raise Refused("this conversation's Case has stopped, and waits for an operator.")
    if case.state != Case.State.ACTIVE:
        return "a free slot" if case.state == Case.State.QUEUED else "an operator, who has paused this Case"
    return "the board's own reads" if unit.find(Job, key=actions.READ, state=UNFINISHED_JOB) else None


def take(unit: Unit, name: str, arguments: Json) -> Call:
    """The Call that answers for it: an Action's own, or else one that records the operation or the refusal."""
    idle.note_activity(unit)
    request = {"arguments": arguments}
    try:
        if name not in boards.current(unit).recipe.actions:
            if name in (FINISH, toolbox.STOP) and has_pending(unit):
                raise Rejected("Ending the Case", "a call or a question is still open", "Try again when it has ended.")
            answer = operations.perform(unit, name, request, f"call {unit.run.calls + 1}")
        elif isinstance(proposed := _propose(unit, name, arguments), Call):
            return proposed
        else:
            answer = proposed
    except Rejected as refusal:
        answer = Answer(refusal.message, REFUSED)
    except Ending as cause:
        call = _record(unit, name, request, Answer(cause.why))
        operations.end(unit, cause)
        return call
    return _record(unit, name, request, answer)


def _propose(unit: Unit, name: str, arguments: Json) -> Call | Answer:
    """A model may leave out what the board binds, so two spellings of a pending write are told apart only here."""
    wanted = calls.resolve(boards.current(unit), name, arguments)
    under_way = (actions.call_of(unit, job) for job in unit.find(Job, activity=name, state=UNFINISHED_JOB))
    same = next((each for each in under_way if each.is_write and actions.board_call(unit, each) == wanted), None)
    # A key of its own, since the kernel withdraws Jobs and Tasks by their key.
    return same or actions.propose(unit, wanted, f"{actions.ASKED}-{unit.run.calls + 1}")


def _record(unit: Unit, name: str, request: Json, answer: Answer) -> Call:
    job = work.open_job(unit, KEY, name, CASE_TOPIC, attempts=1, backoff_ms=0, kind=Job.Kind.ACTION)
    step = StepReport(attempt=1, sequence=1, kind=CallKind.BOARD, state=CallState.STARTED, request=request)
    call, result = entries.append(unit, job, step, tool_ref=name), {"content": answer.text}
    if answer.error:
        entries.finish(unit, job, call, CallState.FAILED, result | {"isError": True}, NOT_SENT)
    else:
        entries.start(unit, job, call)
        entries.finish(unit, job, call, CallState.COMPLETED, result)
    ending.retire(unit, job, JobState.COMPLETED)
    return call


def answer_to(unit: Unit, call: Call) -> Answer:
    """For a call that has ended, with whatever has changed on the board since the last answer.

    An Action's own facts are always in it, because a chat application may not have kept the earlier answers.
    """
    if call.kind == CallKind.BOARD:
        stored = unit.payloads.open(call.result)
        answer = Answer(stored["content"], REFUSED if stored.get("isError") else "")
    else:
        answer = actions.answer_to(unit, call)
    news = "" if unit.run.ended_at else operations.news(unit, repeat=[str(call.id)])
    return Answer(f"{answer.text}\n\n{news}".rstrip(), answer.error, answer.images)


def settle(unit: Unit) -> None:
    """The last part of `settling.settle`, for an active Case. One that is closed ends as its board stands."""
    slots.release_while_waiting(unit)
    if not idle.is_closed(unit.run) or has_pending(unit):
        return
    try:
        operations.accept_if_done(unit)
    except Ending as accepted:
        operations.end(unit, accepted)
        return
    except Rejected as refusal:
        why = refusal.message
    else:
        why = "The conversation ended, and no outcome was true."
    unit.run.note = unit.payloads.seal(why)
    ending.end(unit, Status.CANCELLED)
