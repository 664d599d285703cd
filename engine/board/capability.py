"""The Capability document: facts, rules, Actions, a Constitution and case types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.board import memory
from engine.board.actions import check_match, check_results, check_settings, read_action
from engine.board.clauses import check_reach, read_clauses
from engine.board.limits import check_limits
from engine.board.parser import RESERVED, parse_conditions, parse_rules
from engine.board.program import BUILT_IN, Program
from engine.board.recipe import CaseType, Recipe
from engine.board.relations import Declaration
from engine.board.rule_checks import check_rules, parsed
from engine.board.shapes import CapabilityShape, CaseShape, FactShape, Person
from engine.board.syntax import Atom, Rule, Term, make_rule, variables_in
from engine.protocol.actions import SourcePolicy
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.problems import SCHEMA, has_errors
from engine.protocol.suggest import did_you_mean

BY = "by"  # The field of a person's fact that says who stated it.
OPERATION_PREFIX = "board_"  # Of the tools that a model gets beside the Actions.
_LOCAL = {
    "url",
    "address",
    "host",
    "dsn",
    "path",
    "headers",
    "token",
    "password",
    "credential",
    "adapter",
    "connection",
}


@dataclass(frozen=True)
class Capability:
    name: str
    version: int
    description: str
    recipe: Recipe

    @property
    def key(self) -> str:
        return f"{self.name}@{self.version}"


def check_capability(check: Checker) -> Capability | None:
    check = replace(check, unknown_fields="ERROR")
    shape = check.shape(CapabilityShape, check.tree.value)
    for index, problem in enumerate(check.problems):
        if problem.code == SCHEMA and problem.path[-1] in _LOCAL:
            remedy = "A Capability holds no address, credential, Adapter or Connection. Give it to the Tool Worker."
            check.problems[index] = replace(problem, remedy=remedy)
    recipe = _check_recipe(check, shape) if shape else None
    if shape is None or recipe is None or has_errors(check.problems):
        return None
    return Capability(shape.name, shape.version, shape.description, recipe)


def _check_recipe(check: Checker, shape: CapabilityShape) -> Recipe | None:
    errors = len(check.problems)
    declarations = _declarations(check, shape)
    rules = parsed(check.at("rules"), shape.rules, parse_rules) or []
    actions, cases = {}, {}
    for name, spec in shape.actions.items():
        counted_by = {each for limit in shape.limits if name in limit.action for each in (*limit.per, limit.sum or "")}
        if read := read_action(check.at("actions", name), name, spec, counted_by):
            actions[name] = read[0]
            rules.append(read[1])
    clauses = read_clauses(check.at("constitution"), shape.constitution, shape.actions)
    for name, case in shape.cases.items():
        outcomes = _read_outcomes(check.at("cases", name), name, case, declarations)
        cases[name] = CaseType(name, case, {outcome: rule.head.name for outcome, rule in outcomes.items()})
        rules += outcomes.values()
    is_readable = len(check.problems) == errors
    sources = {name: SourcePolicy(**each.model_dump(exclude={"description"})) for name, each in shape.sources.items()}
    for name, spec in shape.actions.items():
        check_settings(check.at("actions", name), spec, sources)
    rules += clauses.values()
    declarations |= memory.declarations_for_a_case(rules, taken=declarations)
    program = check_rules(check, Program(declarations, {}), rules) if is_readable else None
    if program is None:
        return None
    memory.check_tools(check, program, shape.actions)
    check_reach(check, clauses, program)
    for name, action in actions.items():
        check_results(check.at("actions", name), action, program)
        check_match(check.at("actions", name), action, program)
        _check_trust(check.at("actions", name), [action.when], action.spec.trusts, program)
    for name, case_type in cases.items():
        _check_trust(check.at("cases", name), list(case_type.outcomes.values()), case_type.spec.trusts, program)
    writes = {name: [*each.spec.args, *each.variables] for name, each in actions.items() if each.spec.effect == "write"}
    limits = check_limits(check.at("limits"), shape.limits, writes)
    return Recipe(program, sources, actions, {clause.id: clause for clause in clauses}, cases, limits)


def _declarations(check: Checker, shape: CapabilityShape) -> dict[str, Declaration]:
    for name in shape.sources.keys() & {"input", "agent"}:
        check.at("sources", name).error(f"'{name}' is a party of its own.", "Give the Source another name.")
    facts = {name: _declare(check.at("facts", name), name, fact, shape) for name, fact in shape.facts.items()}
    calls = {
        name: Declaration(name, "call", dict.fromkeys([*spec.args, *spec.choose], "any"))
        for name, spec in shape.actions.items()
    }
    taken = {*BUILT_IN, *RESERVED, *(name for name in calls if name.startswith(OPERATION_PREFIX))}
    for section, names in (("facts", facts), ("actions", calls)):
        for name in taken & names.keys():
            check.at(section, name).error(f"The name '{name}' is taken.", "Facts and Actions each need their own.")
        taken |= names.keys()
    return facts | calls | BUILT_IN


def _declare(check: Checker, name: str, fact: FactShape, capability: CapabilityShape) -> Declaration:
    for part, fields in (("key", fact.key), ("per", fact.per)):
        for field in set(fields or ()) - fact.fields.keys():
            remedy = did_you_mean(field, fact.fields, "Add it to 'fields'.")
            check.at(part).error(f"'{name}' has no field '{field}'.", remedy)
    key = tuple(fact.fields if fact.key is None else fact.key)
    declaration = Declaration(name, "input", fact.fields, key, description=fact.description, once=fact.once)
    is_sourced = isinstance(fact.party, str) and fact.party in capability.sources
    if fact.per is not None and not is_sourced:
        check.at("per").error("Only a Source's fact comes in groups.", "Remove 'per'.")
    if fact.key is None and (is_sourced or isinstance(fact.party, dict)):
        remedy = "Add 'key' with the fields that tell one from another, or 'key: []' if there is only one."
        check.error(f"'{name}' needs a key, or two rows that look alike would count once.", remedy)
    if fact.once and fact.per is not None and set(fact.per) != set(key):
        check.at("once").error("Facts that come in groups cannot be written once.", "Remove 'per' or 'once'.")
    if is_sourced:
        return replace(declaration, party="source", source=fact.party, per=key if fact.per is None else tuple(fact.per))
    if isinstance(fact.party, dict):
        if BY in fact.fields:
            check.at("fields", BY).error(f"The engine fills '{BY}' with who answered.", "Remove it from 'fields'.")
        person = check.at("from").shape(Person, fact.party)
        groups = tuple(person.person) if person else ()
        return replace(declaration, party="person", fields=fact.fields | {BY: "text"}, per=key, asked_of=groups)
    if fact.party not in ("input", "agent"):
        otherwise = "Write input, agent, {person: [group]}, or the name of a Source."
        remedy = did_you_mean(str(fact.party), [*capability.sources, "input", "agent"], otherwise)
        check.at("from").error(f"There is no party '{fact.party}'.", remedy)
    return replace(declaration, party=fact.party)


def _read_outcomes(check: Checker, name: str, case: CaseShape, facts: dict[str, Declaration]) -> dict[str, Rule]:
    inputs = [each.name for each in facts.values() if each.party == "input"]
    if case.opens not in inputs:
        remedy = did_you_mean(case.opens, inputs, "Declare it with 'from: input'.")
        check.at("opens").error(f"'{case.opens}' is not an input fact.", remedy)
    rules = {}
    for outcome, text in case.outcomes.items():
        if conditions := parsed(check.at("outcomes", outcome), text, parse_conditions):
            variables = (each for condition in conditions for each in variables_in(condition))
            result: dict[str, Term] = {v.name: v for v in variables if v.name.isidentifier() and v.name[0].isupper()}
            title = f"the outcome '{outcome}' of '{name}'"
            rules[outcome] = make_rule(Atom(title, result, conditions[0].at), conditions, title)
    return rules


def _check_trust(check: Checker, names: Sequence[str], trusts: list[str], program: Program) -> None:
    claims = [each.name for each in program.declarations.values() if each.party == "agent"]
    for claim in set(trusts) - set(claims):
        remedy = did_you_mean(claim, claims, "List only facts that are 'from: agent'.")
        check.at("trusts").error(f"'{claim}' is not a claim of the agent.", remedy)
    for name in names:
        here = check.within(program.rules[name][0].head.at)
        for claim in set(program.reached(name, "agent")) - set(trusts):
            cause = f"This depends on '{claim}', which is only the agent's word."
            here.error(cause, f"If that is intended, add '{claim}' to 'trusts', and bound the damage with a clause.")
        for call in program.reached(name, "call"):
            cause = f"This depends on '{call}', and a call is a fact only while a clause judges it."
            here.error(cause, "Use a fact that the Action returns.")
