"""Runs that wait for other Runs.

A child starts in its parent's transaction. Its end only marks its `Child` row as due, and the sweeper then
tells the parent in a command of its own, so locks are always taken from the root downwards.
"""

from dataclasses import dataclass
from uuid import UUID

from engine.protocol import config
from engine.protocol.errors import InvalidRequest, Refused
from engine.protocol.exact import Json
from engine.protocol.outcomes import (
    CHILD_CANCELLED,
    CHILD_DEPTH_EXCEEDED,
    CHILD_FAILED,
    CHILD_INPUT_INVALID,
    CHILD_START_REFUSED,
    ChildrenEnded,
    ChildResult,
)
from engine.runs import hooks
from engine.runs.journal import answers
from engine.runs.models import Child, Run, Status
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit

RUNS_PER_COMMAND = 50  # A for-each inside a for-each could otherwise start thousands in one transaction.


@dataclass(frozen=True)
class Callee:
    driver: str
    definition_id: UUID
    outputs: list[str] | None
    max_depth: int | None = None


def depth_fault(run: Run, max_depth: int | None) -> str | None:
    limit = min(max_depth or 10, config.settings.call_max_depth)
    return f"Calls may nest {limit} deep, and this one would be deeper." if run.depth >= limit else None


def open_all(
    unit: Unit,
    key: str,
    activity: str,
    callee: Callee,
    requests: list[Json],
    at_once: int = 1,
    call_id: UUID | None = None,
    already_done: dict[int, Child] | None = None,
) -> None:
    """Ask for one child for each request. `already_done` has, by index, earlier children whose results still count."""
    already_done = already_done or {}
    to_run = [(index, request) for index, request in enumerate(requests) if index not in already_done]
    kept = [unit.get(Child, earlier.id) for earlier in already_done.values()]
    for index, child in zip(already_done, kept, strict=True):
        child.index, child.state = index, Child.State.ENDED
    if not to_run:
        # The driver is still in the middle of asking, so one child ends again, and the sweeper tells the driver.
        kept[0].state, kept[0].due_at = Child.State.RUNNING, unit.now
    for position, (index, request) in enumerate(to_run):
        child = unit.add(
            Child,
            key,
            activity,
            index=index,
            state=Child.State.QUEUED,
            request=unit.payloads.seal(request),
            call_id=call_id,
            **vars(callee),
        )
        if position < at_once:
            _start(unit, child)


def _start(unit: Unit, child: Child) -> None:
    if len(unit.tx.units) >= RUNS_PER_COMMAND:
        child.state, child.due_at = Child.State.STARTING, unit.now
        return
    child.state, parent = Child.State.RUNNING, unit.run
    if fault := depth_fault(parent, child.max_depth):
        _refuse(unit, child, CHILD_DEPTH_EXCEEDED, fault)
        return
    run = Run(
        id=child.id,
        project_id=parent.project_id,
        parent_id=parent.id,
        depth=parent.depth + 1,
        definition_id=child.definition_id,
        started_by=parent.started_by,
        starter_groups=parent.starter_groups,
        trace_parent=parent.trace_parent,
    )
    try:
        hooks.drivers[child.driver].begin(unit.tx, run, unit.payloads.open(child.request))
    except Refused as refusal:
        code = CHILD_INPUT_INVALID if isinstance(refusal, InvalidRequest) else CHILD_START_REFUSED
        _refuse(unit, child, code, refusal.message)
    else:
        unit.record("CHILD_STARTED", child.activity, childInstanceId=str(child.id), process=run.definition_key)


def _refuse(unit: Unit, child: Child, code: str, why: str) -> None:
    """It ends like any child, by way of the sweeper: the driver is still in the middle of asking for it."""
    child.result, child.due_at = unit.payloads.seal(vars(ChildResult(error=code, why=why))), unit.now


def attend(unit: Unit, child: Child) -> None:
    """The sweeper's command for a Child that is due: start it, or take its result."""
    child.due_at = None
    if child.state == Child.State.STARTING:
        _start(unit, child)
    elif child.state == Child.State.RUNNING:
        result = _result(unit, child)
        child.state, child.result = Child.State.ENDED, unit.payloads.seal(vars(result))
        unit.record("CHILD_ENDED", child.activity, childInstanceId=str(child.id), errorCode=result.error or None)
        _go_on(unit, child, result)


def _result(unit: Unit, child: Child) -> ChildResult:
    if child.result:
        return ChildResult(**unit.payloads.open(child.result))
    run = Run.objects.get(id=child.id)  # It has ended, so it needs no lock.
    if run.status != Status.COMPLETED:
        code, verb = (CHILD_FAILED, "failed") if run.status == Status.FAILED else (CHILD_CANCELLED, "was cancelled")
        return ChildResult(error=run.end_code or code, why=f"The run {run.id} of '{run.definition_key}' {verb}.")
    variables = Payloads(run).open(run.variables)
    return ChildResult(variables if child.outputs is None else {name: variables.get(name) for name in child.outputs})


def _go_on(unit: Unit, child: Child, result: ChildResult) -> None:
    siblings = Child.objects.filter(run=unit.run, key=child.key).exclude(id=child.id)
    if child.call_id:
        child.state = Child.State.CLOSED
        answers.delegation_ended(unit, child, result)
    elif queued := siblings.filter(state=Child.State.QUEUED).order_by("index").first():
        _start(unit, unit.track(queued))
    elif not siblings.filter(state__in=[Child.State.STARTING, Child.State.RUNNING]).exists():
        ended = sorted(unit.find(Child, key=child.key, state=Child.State.ENDED), key=lambda each: each.index)
        for each in ended:
            each.state = Child.State.CLOSED
        hooks.driver(unit.run).resume(unit, child.key, ChildrenEnded([_result(unit, each) for each in ended]))
