"""Joins a Session to the kernel (`runs.hooks.Driver`), and a listing too, which is a Run with one Job and no calls."""

import time
from typing import NoReturn

from engine.protocol.documents import kinds
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.outcomes import Failed, Outcome, OutputVerdict, TimerFired
from engine.protocol.relays import RelayRequest
from engine.protocol.wire import ResolvedFile
from engine.runs import idle
from engine.runs.models import Job, Run, Status, Task
from engine.runs.unit import Command, Unit
from engine.sessions import controls, lifecycle, listing, repeats, settling
from engine.sessions.models import Session

NAME, DOCUMENT = kinds.SESSION, kinds.TOOL_SERVER
TIDY_SECONDS = 60
_NO_REPORT = "A Session's call ends with a step of its journal, or with a failure."

_tidied_at = float("-inf")


def begin(tx: Command, run: Run, request: Json) -> NoReturn:
    raise InvalidRequest("Only a call through the gateway begins a Session.")


def take_answer(unit: Unit, task: Task, outcome: str, variables: Json) -> NoReturn:
    raise InvalidRequest("A Session's only tasks are approvals.")


def agent_work(run: Run, activity: str) -> NoReturn:
    raise InvalidRequest("A Session's agent runs outside Rulith.")


def job_files(unit: Unit, job: Job) -> list[ResolvedFile]:
    return []


def allows(unit: Unit, status: Status) -> bool:
    if status not in (Status.ACTIVE, Status.SUSPENDED):
        for session in unit.find(Session):
            session.address = None
    return True


def sweep() -> int:
    global _tidied_at
    if time.monotonic() > _tidied_at + TIDY_SECONDS:
        _tidied_at = time.monotonic()
        repeats.forget_old()
        lifecycle.free_old_names()
    return 0


def job_variables(unit: Unit, job: Job) -> Json:
    """The gate adds what a call's worker needs."""
    is_listing = job.kind == Job.Kind.HANDLER
    return RelayRequest(bindings=controls.bindings(unit.run, "")).to_wire() if is_listing else {}


def judge(unit: Unit, job: Job, variables: Json) -> OutputVerdict:
    if job.kind != Job.Kind.HANDLER:
        raise InvalidRequest(_NO_REPORT)
    return OutputVerdict(variables)


def resume(unit: Unit, key: str, outcome: Outcome) -> bool:
    match outcome:
        case Failed(business=True):
            raise InvalidRequest(_NO_REPORT)
        case Failed() if key == listing.KEY:
            listing.finish(unit, {"error": "Its worker could not list them."})
        case Failed():
            return False
        case OutputVerdict(variables):
            listing.finish(unit, variables)
        case TimerFired():
            idle.close_if_idle(unit, has_pending=settling.has_pending(unit))
    return True
