"""Runs as every command on a Session ends. It looks only at the rows that the command has touched.

Reads run side by side. Writes leave one at a time: one has the turn, and is judged when it gets it. It gives the turn
up when it ends, and also when it begins to wait for a person or a stop switch, so that it blocks no other.
"""

from uuid import UUID

from engine.gate import pipeline, relays
from engine.protocol.wire import RELAY_TOPIC, CallState
from engine.runs import ending, idle, work
from engine.runs.journal import progress
from engine.runs.models import UNFINISHED_JOB, Call, Job, JobState, Status
from engine.runs.unit import Unit
from engine.sessions import state


def topic_of(call_id: UUID) -> str:
    """Notified when the call has something to tell its caller."""
    return f"rulith:call:{call_id}"


def begin(unit: Unit, job: Job, call: Call) -> None:
    """Judge a new call now if it can be, so that a refusal or a question for a person needs no worker."""
    idle.note_activity(unit)
    if call.is_write:
        wait_for_turn(unit, job)
        _pass_turns(unit)
    elif unit.run.status == Status.ACTIVE:
        pipeline.screen(unit, job, call)


def wait_for_turn(unit: Unit, job: Job) -> None:
    work.park(job, JobState.AWAITING_TURN)
    state.update(unit, queue=[*state.of(unit).queue, str(job.id)])


def settle(unit: Unit) -> None:
    _pass_turns(unit)
    _tell_callers(unit)
    _remind_workers(unit)
    if idle.is_closed(unit.run) and not unit.run.ended_at and not has_pending(unit):
        ending.withdraw(unit, key=idle.IDLE)
        ending.end(unit, Status.COMPLETED)


def has_pending(unit: Unit) -> bool:
    return bool(unit.find(Job, state=UNFINISHED_JOB))


def _pass_turns(unit: Unit) -> None:
    while True:
        relays.settle(unit)
        now = state.of(unit)
        if any(str(job.id) == now.turn and not _keeps_turn(unit, job) for job in unit.touched(Job)):
            state.update(unit, turn=None)
        elif now.turn is None and now.queue and unit.run.status == Status.ACTIVE:
            state.update(unit, turn=now.queue[0], queue=now.queue[1:])
            _start_turn(unit, unit.get(Job, UUID(now.queue[0])))
        else:
            return


def _keeps_turn(unit: Unit, job: Job) -> bool:
    if job.state != JobState.OPEN:
        return job.state in (JobState.LOCKED, JobState.AWAITING_READS)
    # One that is put off keeps its place only if it may have arrived already, and is to be sent again.
    call = progress.last_call(unit, job)
    is_put_off = job.due_at is not None and job.due_at > unit.now
    return not job.held and (not is_put_off or bool(call and call.started_at))


def _start_turn(unit: Unit, job: Job) -> None:
    call = progress.last_call(unit, job)
    if call and job.state == JobState.AWAITING_TURN:  # It may have been cancelled meanwhile.
        work.reopen(unit, job)
        if call.state == CallState.PROPOSED:
            pipeline.screen(unit, job, call)


def _tell_callers(unit: Unit) -> None:
    for call in unit.touched(Call):
        if call.finished_at == unit.now or call.state == CallState.OUTCOME_UNKNOWN:
            unit.notifies.add(topic_of(call.id))
            idle.note_activity(unit)


def _remind_workers(unit: Unit) -> None:
    """A claim passes over a Run that is locked, as a busy Session often is. So each commit wakes the workers again."""
    for job in unit.touched(Job):
        if job.state == JobState.OPEN and job.due_at is not None and job.due_at <= unit.now:
            state.update(unit, unclaimed=str(job.id))
        elif state.of(unit).unclaimed == str(job.id):
            state.update(unit, unclaimed=None)
    if state.of(unit).unclaimed:
        unit.notifies.add(RELAY_TOPIC)
