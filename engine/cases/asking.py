"""A person's fact: the Task that asks for it, and the answer's way onto the board."""

from typing import Any

from engine.apl.forms import FieldType, Form, FormField
from engine.board import log
from engine.board.capability import BY
from engine.board.relations import Declaration
from engine.cases import boards, recipes
from engine.forms import answers
from engine.protocol.errors import FormInvalid
from engine.protocol.exact import Json
from engine.runs import work
from engine.runs.models import OPEN_TASK, Task
from engine.runs.unit import Unit

KEY = "ask"
_FIELD_TYPES: dict[str, FieldType] = {"text": "string", "number": "number", "boolean": "boolean", "time": "datetime"}


def ask(unit: Unit, name: str, about: Json) -> None:
    board = boards.current(unit)
    key = board.key_of(name, "person", about)
    fact = board.recipe.program.declarations[name]
    if board.facts.evidence(name).get(key):
        raise log.Rejected("The question", "a person has answered it already", "Go on from that answer.")
    if unit.find(Task, key=KEY, status=OPEN_TASK):  # Only an outside model gets this far.
        raise log.Rejected("The question", "another one is still open", "Wait for its answer.")
    question = {"question": fact.description, "about": {field: about.get(field) for field in fact.key}}
    title = name.replace("_", " ").capitalize()
    work.open_task(unit, KEY, name, title, list(fact.asked_of), None, about=unit.payloads.seal(question))


def _asked(fact: Declaration) -> dict[str, str]:
    return {name: kind for name, kind in fact.fields.items() if name not in (*fact.key, BY)}


def form_of(task: Task) -> Form | None:
    """None if a field has no control, and the answer must be given as JSON."""
    asked = (
        _asked(recipes.recipe(task.run.definition_id).program.declarations[task.activity]) if task.key == KEY else {}
    )
    if not asked or any(kind.removesuffix("?") not in _FIELD_TYPES for kind in asked.values()):
        return None
    fields = [
        FormField(
            id=name,
            type=_FIELD_TYPES[kind.removesuffix("?")],
            label=name.replace("_", " ").capitalize(),
            required=kind in ("text", "number", "time"),
        )
        for name, kind in asked.items()
    ]
    return Form(fields=fields)


def take_answer(unit: Unit, task: Task, outcome: str, variables: Json) -> Json:
    task.run = unit.run
    answer = answers.take(unit, task, form_of(task), variables, {})
    try:
        boards.current(unit).apply([_statement(unit, task, answer)])
    except log.Rejected as refusal:
        raise FormInvalid(
            f"This is no answer: {refusal.details['cause']}. {refusal.details['repair']}", violations=[]
        ) from None
    return answer


def answered(unit: Unit, answer: Json) -> None:
    [task] = [each for each in unit.touched(Task) if each.key == KEY and each.ended_at == unit.now]
    boards.append(unit, [_statement(unit, task, answer)])


def _statement(unit: Unit, task: Task, answer: dict[str, Any]) -> log.Statement:
    fields, person = answer | unit.payloads.open(task.about)["about"], unit.tx.actor.name
    return log.Statement(origin=f"the answer of {person}", party="person", fact=task.activity, fields=fields, by=person)
