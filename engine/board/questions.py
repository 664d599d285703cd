"""What a model or a person asks of a board: why, what is missing, and whether the work is done."""

from collections.abc import Iterable
from dataclasses import dataclass

from engine.board.board import Board
from engine.board.log import Rejected
from engine.board.parser import parse_conditions
from engine.board.planning import compiled
from engine.board.proofs import Proof, explain
from engine.board.relations import Gap, Unread
from engine.board.rule_checks import check_atom
from engine.board.syntax import NOW, Atom, names_in
from engine.board.values import Incomputable, conform, plain, show_atom, to_json
from engine.protocol.documents.checking import Checker, Surroundings
from engine.protocol.documents.problems import Unreadable
from engine.protocol.documents.yaml_text import Tree
from engine.protocol.exact import Json


@dataclass(frozen=True)
class Missing:
    fact: str
    group: Json
    actions: list[str]  # That would read it.
    ask: list[str]  # Or the groups whose members may state it.
    text: str


@dataclass(frozen=True)
class Outcome:
    name: str
    result: Json
    proof: Proof


def why(board: Board, question: str) -> Proof:
    """Why, or why not. The question is one atom; a variable in it matches anything."""
    form = 'Ask about one fact, such as owed(order: "A").'
    try:
        atom, *others = parse_conditions(question, lambda offset: (1, offset + 1))
    except Unreadable as unreadable:
        raise Rejected("The question", unreadable.problem.cause.rstrip("."), form) from None
    if others or not isinstance(atom, Atom):
        raise Rejected("The question", "it is not one atom", form)
    declarations, check = board.recipe.program.declarations, Checker(Tree(), Surroundings())
    if not check_atom(check, atom, declarations, binds_group=False):
        raise Rejected("The question", check.problems[0].cause.rstrip("."), check.problems[0].remedy)
    fields = {}
    try:
        for name, term in atom.fields.items():
            if not names_in(term):
                is_time = declarations[atom.name].fields[name].startswith("time")
                fields[name] = conform(compiled(term, {})(()), "time?" if is_time else "any")
    except Incomputable as cause:
        raise Rejected("The question", str(cause), form) from None
    return explain(board.facts, atom.name, fields)


def missing_in(board: Board, gaps: Iterable[Gap]) -> list[Missing]:
    missing = []
    for name, values in (gap for gap in gaps if isinstance(gap, Unread)):
        fact, readers = board.recipe.program.declarations[name], board.recipe.readers(name)
        group = dict(zip(fact.group_fields, values, strict=True))
        writers = board.recipe.returning(name, "write")
        remedy = f"it comes back from {' or '.join(writers)}" if writers else "no Action reads it"
        remedy = f"call {' or '.join(readers)}" if readers else remedy
        remedy = f"ask {' or '.join(fact.asked_of)}" if fact.asked_of else remedy
        text = "now: give the time" if name == NOW else f"{show_atom(name, group)}: {remedy}"
        missing.append(Missing(name, {k: plain(v) for k, v in group.items()}, readers, list(fact.asked_of), text))
    return missing


def missing(board: Board, case_type: str) -> list[Missing]:
    """The unread groups that keep an outcome or an Action's `when` unknown."""
    names = [*board.recipe.cases[case_type].outcomes.values(), *(each.when for each in board.recipe.actions.values())]
    return missing_in(board, board.facts.gaps(names))


def outcome(board: Board, case_type: str) -> Outcome | None:
    """The first that is true. `Rejected` if its result cannot be written exactly."""
    for name, derived in board.recipe.cases[case_type].outcomes.items():
        for row in board.facts[derived].rows:
            fields = board.recipe.program.declarations[derived].named(row)
            try:
                result = {variable: to_json(value) for variable, value in fields.items()}
            except Incomputable as cause:
                raise Rejected(f"The outcome '{name}'", str(cause), "The Capability must be corrected.") from None
            return Outcome(name, result, explain(board.facts, derived, fields))
    return None


def explain_outcomes(board: Board, case_type: str) -> dict[str, Proof]:
    return {name: explain(board.facts, each, {}) for name, each in board.recipe.cases[case_type].outcomes.items()}
