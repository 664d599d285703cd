"""Checks the clauses of a Constitution, whichever document holds them."""

from collections.abc import Collection, Sequence

from engine.board import memory
from engine.board.parser import parse_conditions, parse_rules
from engine.board.program import BUILT_IN, REFUSED, Program
from engine.board.recipe import Clause, Recipe, call_fact
from engine.board.relations import Declaration
from engine.board.rule_checks import check_rules, parsed
from engine.board.syntax import Atom, Rule, atoms_in, make_rule
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import ClauseShape, ReviewTerms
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
        clause = Clause(shape.id, shape.text, tuple(shape.action), name, _review(here.at("else"), shape), shape.observe)
        if conditions := parsed(here.at("require"), shape.require, parse_conditions):
            clauses[clause] = make_rule(Atom(name, {}, conditions[0].at), conditions, name)
    return clauses


def _review(check: Checker, shape: ClauseShape) -> ReviewTerms | None:
    if isinstance(shape.otherwise, dict):
        return check.shape(ReviewTerms, shape.otherwise)
    if shape.otherwise != "deny":
        check.error("'else' must deny, or say who reviews.", "Write 'else: deny' or 'else: {review: [group]}'.")
    return None


def check_reach(
    check: Checker, clauses: dict[Clause, Rule], program: Program, never_stated: Collection[str] = ()
) -> None:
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
        else:
            _check_satisfiable(here, clause, rule, program, never_stated)


def _check_satisfiable(
    check: Checker, clause: Clause, rule: Rule, program: Program, never_stated: Collection[str]
) -> None:
    """While a call is judged, it is the only call that is a fact."""
    possible = {action: _possible_facts(program, action, never_stated) for action in clause.actions}
    remedy = 'Only the call that is judged is a fact. Ask for an earlier one as latest(tool: "NAME", result: R).'
    for action, facts in possible.items():
        if missing := _unmet(rule, facts):
            cause = f"The clause '{clause.id}' can never hold for '{action}', because it needs '{missing[0]}'."
            check.warn(cause, remedy)
            return
    ever_possible = set().union(*possible.values())
    for name in sorted(program.reach[clause.require] & ever_possible):
        for each in program.rules.get(name, []):
            # Under `not` and in an aggregate, a missing fact gives the same answer for every call.
            for atom, negated_or_aggregated in atoms_in(each.conditions):
                if negated_or_aggregated and atom.name not in ever_possible:
                    check.warn(f"The clause '{clause.id}' never sees a fact of '{atom.name}'.", remedy)


def _possible_facts(program: Program, action: str, never_stated: Collection[str]) -> set[str]:
    """The names that can have a fact while a call of `action` is judged."""
    other_calls = {name for name, each in program.declarations.items() if each.party == "call"} - {call_fact(action)}
    possible = program.declarations.keys() - program.rules.keys() - other_calls - set(never_stated)
    rules = [rule for each in program.rules.values() for rule in each]
    while derived := {rule.head.name for rule in rules if not _unmet(rule, possible)} - possible:
        possible |= derived
    return possible


def _unmet(rule: Rule, possible: set[str]) -> list[str]:
    """The names of which the rule needs a fact, and can have none."""
    return [each.name for each in rule.conditions if isinstance(each, Atom) and each.name not in possible]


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
    remembered = memory.declarations(rules, taken=calls)
    program = check_rules(check, Program(calls | BUILT_IN | remembered, {}), rules)
    if program is None:
        return None
    memory.check_tools(check, program, tools)
    check_reach(check, clauses, program, never_stated=[REFUSED])  # A tool server has no log of earlier refusals.
    return Recipe(program, clauses={clause.id: clause for clause in clauses})
