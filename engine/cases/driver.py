"""Joins a board to the kernel (`runs.hooks.Driver`)."""

from engine.board import view
from engine.board.board import Board
from engine.board.log import Rejected
from engine.cases import actions, asking, boards, connections, controls, operations, outside, recipes, slots, toolbox
from engine.cases.actions import REFUSED, Answer
from engine.cases.models import Case
from engine.cases.operations import CASE_STOPPED, Ending
from engine.cases.settling import AGENT
from engine.protocol.documents import kinds
from engine.protocol.errors import InvalidRequest, NotFound
from engine.protocol.exact import Json
from engine.protocol.outcomes import Decided, Failed, Outcome, OutputVerdict, Retried, TimerFired
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import AgentWork, ResolvedFile
from engine.providers.directory import Directory
from engine.runs import ending, idle, starts
from engine.runs.journal import progress
from engine.runs.models import UNFINISHED_JOB, Incident, Job, Run
from engine.runs.unit import Command, Unit

NAME, DOCUMENT = kinds.CASE, kinds.AGENT
_NO_REPORT = "Work in a Case ends with a step of its journal, or with a failure."

allows, sweep, take_answer = slots.allows, slots.sweep, asking.take_answer


def begin(tx: Command, run: Run, request: Json, business_key: str | None = None) -> None:
    """`request` has the case `type` and the `input`.

    A `case` node adds the `facts` that it wants, and its `catches`. The gateway adds `outside`.
    """
    (version, agent), recipe, name = (
        recipes.loaded(run.definition_id),
        recipes.recipe(run.definition_id),
        request["type"],
    )
    if name not in recipe.cases:
        remedy = did_you_mean(name, recipe.cases, f"Its case types are: {', '.join(recipe.cases) or 'none'}.")
        raise NotFound(f"The Agent '{version.key}' has no case type '{name[:200]}'. {remedy}")
    facts, opens = recipe.program.declarations, recipe.cases[name].spec.opens
    # The input is the opening fact's fields. Beside them, other input facts may stand under their own names.
    stated = {key: rows for key, rows in request["input"].items() if key in facts and key not in facts[opens].fields}
    fields = {key: value for key, value in request["input"].items() if key not in stated}
    try:
        entries = boards.batch(
            ({opens: fields} if fields or not stated.get(opens) else {}) | stated, None, "input", "the opening"
        )
        Board.of(recipe, entries)
    except Rejected as refusal:
        raise InvalidRequest(
            f"The input does not fit '{opens}': {refusal.details['cause']}. {refusal.details['repair']}"
        ) from None
    if not request.get("outside"):
        Directory().require_provider(agent.spec.model, f"the Agent '{version.key}'")
    owner = slots.agent_of(run.project_id, version.key)
    run.driver, run.definition_key, run.definition_version = NAME, f"{version.key}/{name}", version.version
    run.definition_name = f"{version.key}: {name.replace('_', ' ')}"
    unit = starts.create(tx, run, business_key)
    unit.variables = {"input": request["input"]}
    caller = {wish: request[wish] for wish in ("facts", "catches") if wish in request}
    unit.add(
        Case,
        "",
        name,
        id=run.id,
        agent_id=owner.id,
        queued_at=unit.now,
        bindings=connections.bound(owner.id),
        caller=caller,
        is_outside=bool(request.get("outside")),
    )
    unit.record("PROCESS_STARTED", version=version.version)
    slots.move(unit, Case.State.QUEUED)
    boards.append(unit, entries)


def job_files(unit: Unit, job: Job) -> list[ResolvedFile]:
    return []


def agent_work(run: Run, activity: str) -> AgentWork:
    return toolbox.agent_work(run.definition_id)


def job_variables(unit: Unit, job: Job) -> Json:
    if job.key != AGENT:
        return controls.request_for(unit, job, actions.call_of(unit, job)).to_wire()
    if progress.of(job).turns:  # The first turn has recorded the opening message, and the worker replays it.
        return {}
    board, last = boards.current(unit), progress.last_call(unit, job)
    if last is None or last.finished:  # An interrupted first turn is asked again as it was, without this.
        boards.note_seen(unit)
    # What differs from Case to Case comes last, since providers cache a prompt by its start.
    lines = [view.view(board, boards.case_of(unit).activity), f"The time is {unit.now:%Y-%m-%dT%H:%M:%SZ}."]
    for stop in unit.find(Incident, type=CASE_STOPPED)[-1:]:
        note = unit.payloads.open(stop.note) or "nothing"
        lines.append(f"An earlier try stopped with {stop.code}. An operator has resumed it, and says: {note}")
    return {"board": "\n".join(lines), "descriptions": toolbox.borrowed_descriptions(unit.run.definition_id)}


def judge(unit: Unit, job: Job, variables: Json) -> OutputVerdict:
    raise InvalidRequest(_NO_REPORT)


def resume(unit: Unit, key: str, outcome: Outcome) -> bool:
    """Only note what has happened. `settling.settle` moves the Case on before the command commits."""
    match outcome:
        case Failed(business=True):
            raise InvalidRequest(_NO_REPORT)
        case Failed(code) if key == AGENT:
            _agent_failed(unit, code)
        case Failed() if key == asking.KEY:
            boards.case_of(unit).reply = unit.payloads.seal(vars(Answer("The person could not answer.", REFUSED)))
        case Failed():
            return False
        case Decided(answer):
            asking.answered(unit, answer)
        case TimerFired() if key == idle.IDLE:
            idle.close_if_idle(unit, has_pending=outside.has_pending(unit))
        case TimerFired():
            boards.case_of(unit).awaits_input = False
        case Retried(operations.CASE_STOPPED):
            slots.move(unit, Case.State.QUEUED)
    return True


def _agent_failed(unit: Unit, code: str) -> None:
    [job] = unit.find(Job, key=AGENT, state=UNFINISHED_JOB)
    out_of_turns = progress.of(job).turns >= (agent_work(unit.run, AGENT).limits.max_turns or 0)
    spent = operations.TURN_LIMIT if out_of_turns else operations.BUDGET_EXHAUSTED
    ending.withdraw(unit, key=AGENT)
    why = unit.payloads.open(job.error)["message"]
    operations.end(unit, Ending(spent if code == operations.BUDGET_EXHAUSTED else operations.AGENT_FAILED, why))
