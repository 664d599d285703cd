"""What the model may do, and the two ways in which its work ends: acceptance, and a stop."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from engine.board import calls, proofs, questions, view
from engine.board.log import Clock, Rejected
from engine.board.program import REFUSED as REFUSED_FACT
from engine.board.values import Incomputable, as_time, clipped, to_json
from engine.cases import actions, asking, boards, slots, toolbox
from engine.cases.actions import REFUSED, Answer
from engine.cases.models import Case
from engine.gate.controls import DENIED
from engine.protocol import exact, schemas
from engine.protocol.exact import Json
from engine.protocol.wire import FINISH
from engine.runs import ending, idle, work
from engine.runs.models import Status, Timer
from engine.runs.unit import Unit

CASE_STOPPED = "CASE_STOPPED"
BUDGET_EXHAUSTED, TURN_LIMIT, NO_PROGRESS = "AGENT_BUDGET_EXHAUSTED", "TURN_LIMIT", "NO_PROGRESS"
GAVE_UP, AGENT_FAILED = "GAVE_UP", "AGENT_FAILED"
ACCEPTED = "ACCEPTED"  # The code of an `Ending` that is no stop.
WAITING = "wait"  # The key of its Timer.
LONGEST_WAIT = timedelta(days=365)


class Ending(Exception):
    """The operation ends the agent's work."""

    def __init__(self, code: str, why: str) -> None:
        self.code, self.why = code, why


def perform(unit: Unit, name: str, request: Any, origin: str) -> Answer:
    """If this opens an Action's Job, its result will replace the answer."""
    try:
        arguments = _arguments(unit, name, request)
        match name:
            case toolbox.VIEW:
                return Answer(shown(unit, arguments.get("topic", ""), arguments.get("page", 1)))
            case toolbox.STATE:
                boards.append(unit, boards.batch(arguments.get("state"), arguments.get("retract"), "agent", origin))
                return Answer("Done.")
            case toolbox.WHY:
                return Answer(_tree(questions.why(boards.current(unit), arguments["fact"])))
            case toolbox.ASK:
                asking.ask(unit, arguments["fact"], arguments.get("about", {}))
                is_outside = boards.case_of(unit).is_outside  # Ours gets this only once the person has answered.
                return Answer(
                    "A person is asked. Their answer will appear on the board."
                    if is_outside
                    else "A person has answered."
                )
            case toolbox.WAIT:
                return _wait(unit, arguments.get("until"))
            case toolbox.STOP:
                denied = bool(boards.current(unit).facts[REFUSED_FACT].rows)
                raise Ending(DENIED if denied else GAVE_UP, f"The agent says: {arguments['reason'][:2000]}")
        if name == FINISH:
            return _finish(unit)
        proposed = actions.propose(unit, calls.resolve(boards.current(unit), name, arguments))
        return proposed if isinstance(proposed, Answer) else Answer("")
    except Rejected as refusal:
        return Answer(clipped(refusal.message, view.MAX_PAGE), REFUSED)


def _arguments(unit: Unit, name: str, request: Any) -> Json:
    given = request.get("arguments") if isinstance(request, dict) else None
    if not isinstance(given, dict):
        cause = request.get("unreadable") if isinstance(request, dict) else None
        raise Rejected("The call", str(cause or "its arguments are not an object").rstrip("."), "Send one JSON object.")
    given = {field: value for field, value in given.items() if value is not None}  # Models pad calls with nulls.
    [schema] = [
        each["inputSchema"] for each in toolbox.agent_work(unit.run.definition_id).board_tools if each["name"] == name
    ]
    if name not in boards.current(unit).recipe.actions:
        # Only the top level is checked here, because the board gives better messages about what is inside.
        outline = schema | {
            "properties": {field: {"type": each["type"]} for field, each in schema["properties"].items()}
        }
        if broken := schemas.violation(outline, given):
            raise Rejected(
                "The call", broken.message[:300], f"Its arguments are: {', '.join(schema['properties']) or 'none'}."
            )
    return given


def shown(unit: Unit, topic: str = "", page: int = 1) -> str:
    text = view.view(boards.current(unit), boards.case_of(unit).activity, topic, int(page))
    if not topic:
        boards.note_seen(unit)
    return text


def news(unit: Unit, repeat: Collection[str] = ()) -> str:
    """What has changed since the model was last told. The first time, that is the whole board."""
    case = boards.case_of(unit)
    if not case.seen:
        return shown(unit)
    text = view.changes(boards.last_seen(unit), boards.current(unit), case.activity, repeat=repeat)
    boards.note_seen(unit)
    return text


def _tree(*found: proofs.Proof) -> str:
    return clipped("\n".join(line for proof in found for line in proofs.lines(proof)), view.MAX_PAGE // 2)


def _wait(unit: Unit, until: str | None) -> Answer:
    case = boards.case_of(unit)
    try:
        due_at = as_time(until) if until else None
    except Incomputable as cause:
        raise Rejected("The wait", str(cause), "Or leave 'until' out.") from None
    if due_at and not unit.now < due_at <= unit.now + LONGEST_WAIT:
        raise Rejected("The wait", "that time is past, or over a year away", "Give one in the coming year.")
    if case.seen == case.revision and not case.has_unread_input:
        case.awaits_input = True
        unit.record("CASE_WAITING")
        if due_at:
            unit.add(Timer, WAITING, "", name=WAITING, due_at=due_at)
    return Answer("The wait is over.")


def _finish(unit: Unit) -> Answer:
    case = boards.case_of(unit)
    if case.seen != case.revision or (case.has_unread_input and not case.is_outside):
        return Answer("The board has changed since you saw it. Read it first.", REFUSED)
    accept_if_done(unit)
    proofs_of_each = questions.explain_outcomes(boards.current(unit), case.activity)
    return Answer(f"No outcome is true.\n{_tree(*proofs_of_each.values())}", REFUSED)


def accept_if_done(unit: Unit) -> None:
    """Raises `Ending` if an outcome is true."""
    case, board = boards.case_of(unit), boards.current(unit)
    outcome = questions.outcome(board, case.activity)
    if outcome is None:
        return
    try:
        facts = {
            name: [
                {field: to_json(value) for field, value in board.recipe.program.declarations[name].named(row).items()}
                for row in board.facts[name].rows
            ]
            for name in case.caller.get("facts", [])
        }
    except Incomputable as cause:
        raise Rejected("The outcome", str(cause), "The Capability must be corrected.") from None
    boards.append(unit, [Clock(now=unit.now.isoformat())])
    case.outcome = outcome.name
    unit.variables = (
        unit.variables | {"outcome": outcome.name, "result": outcome.result} | ({"facts": facts} if facts else {})
    )
    raise Ending(ACCEPTED, f"The board accepts the case as '{outcome.name}'.")


def end(unit: Unit, cause: Ending) -> None:
    """The agent's Job has been retired. A stop fails the Case if a `case` node catches it, else it waits."""
    case = boards.case_of(unit)
    if cause.code == ACCEPTED:
        unit.record("CASE_ACCEPTED", outcome=case.outcome)
        if case.is_outside:
            ending.withdraw(unit, key=idle.IDLE)
        ending.end(unit, Status.COMPLETED)
        return
    case.stop_code = cause.code
    unit.record(CASE_STOPPED, code=cause.code)
    if {cause.code, None} & set(case.caller.get("catches", [])):
        unit.run.end_code, unit.run.note = cause.code, unit.payloads.seal(cause.why)
        ending.end(unit, Status.FAILED)
    else:
        slots.move(unit, Case.State.STOPPED)
        remedy = "Resume the Case to let the agent try again, or cancel it."
        message = f"{cause.code}: {exact.printable(cause.why)} {remedy}"
        work.open_incident(unit, CASE_STOPPED, "", CASE_STOPPED, message, code=cause.code)
