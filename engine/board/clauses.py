"""Checks the clauses of a Constitution, whichever document holds them."""

from collections.abc import Collection, Sequence

from engine.board.parser import parse_conditions, parse_rules
from engine.board.program import BUILT_IN, Program
from engine.board.recipe import Clause, Recipe, call_fact
from engine.board.relations import Declaration
from engine.board.rule_checks import check_rules, parsed
from engine.board.syntax import Atom, Rule, atoms_in, make_rule
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import ClauseShape, Review
from engine.protocol.suggest import did_you_mean


def read_clauses(check: Checker, shapes: Sequence[ClauseShape], actions: Collection[str]) -> dict[Clause, Rule]:
    clauses = {}
    for index, shape in enumerate(shapes):
        here = check.at(index)
        if any(shape.id == earlier.id for earlier in shapes[:index]):
            here.at("id").error(f"Two clauses are called '{shape.id}'.", "Rename one.")
            continue
        for action in set(shape.action) - set(actions):
            remedy = did_you_mean(action, actions, "Name an Action that exists.")
            here.at("action").error(f"There is no Action '{action}'.", remedy)
        name = f"the clause '{shape.id}'"
        clause = Clause(shape.id, shape.text, tuple(shape.action), name, _review(here.at("else"), shape))
        if conditions := parsed(here.at("require"), shape.require, parse_conditions):
            clauses[clause] = make_rule(Atom(name, {}, conditions[0].at), conditions, name)
    return clauses


def _review(check: Checker, shape: ClauseShape) -> Review | None:
    if isinstance(shape.otherwise, dict):
        return check.shape(Review, shape.otherwise)
    if shape.otherwise != "deny":
        check.error("'else' must deny, or say who reviews.", "Write 'else: deny' or 'else: {review: [group]}'.")
    return None


def check_reach(check: Checker, clauses: dict[Clause, Rule], program: Program) -> None:
    for clause, rule in clauses.items():
        here = check.within(rule.head.at)
        for claim in program.reached(clause.require, "agent"):
            here.error(
                f"The clause '{clause.id}' depends on '{claim}', which the agent may state or withhold at will.",
                "Judge the call's arguments, and facts from input, a Source or a person.",
            )
        calls = program.reached(clause.require, "call")
        if calls and (unseen := [action for action in clause.actions if call_fact(action) not in calls]):
            here.warn(
                f"The clause '{clause.id}' applies to '{unseen[0]}', but looks only at calls of {', '.join(calls)}.",
                f"Add a rule for calls of '{unseen[0]}', or take it out of 'action'.",
            )


def check_constitution(
    check: Checker, shapes: Sequence[ClauseShape], rules_text: str, tools: Collection[str]
) -> Recipe | None:
    """Clauses with no Capability, from the `constitution` and `rules` at this place.

    Nothing declares these tools' arguments, so each has those that the rules name.
    """
    clauses = read_clauses(check.at("constitution"), shapes, tools)
    rules = parsed(check.at("rules"), rules_text, parse_rules)
    if rules is None or len(clauses) < len(shapes):
        return None
    rules += clauses.values()
    fields: dict[str, dict[str, str]] = {call_fact(tool): {} for tool in tools}
    for rule in rules:
        for atom, _ in atoms_in(rule.conditions):
            fields.get(atom.name, {}).update(dict.fromkeys(atom.fields, "any"))
    calls = {name: Declaration(name, "call", each) for name, each in fields.items()}
    program = check_rules(check, Program(calls | BUILT_IN, {}), rules)
    if program is None:
        return None
    check_reach(check, clauses, program)
    return Recipe(program, clauses={clause.id: clause for clause in clauses})
