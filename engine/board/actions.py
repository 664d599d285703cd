"""Checks an Action: when it may be called, with what, and what its result says."""

from functools import partial

from engine.board.parser import ARGS, RESULT, parse_conditions, parse_rules, parse_term
from engine.board.program import Program
from engine.board.recipe import Action, variable_field
from engine.board.relations import Declaration
from engine.board.rule_checks import check_atom, head_types, parsed, unify
from engine.board.shapes import ActionShape
from engine.board.syntax import Atom, Constant, Rule, Term, Variable, atoms_in, make_rule, names_in, write_term
from engine.board.values import from_json
from engine.protocol import exact
from engine.protocol.actions import SourcePolicy
from engine.protocol.documents import titles
from engine.protocol.documents.checking import Checker
from engine.protocol.schemas import schema_fault
from engine.protocol.suggest import did_you_mean


def read_action(check: Checker, name: str, spec: ActionShape, counted_by: set[str]) -> tuple[Action, Rule] | None:
    """The Action, and the rule for its `when`. Limits use the names in `counted_by`."""
    errors = len(check.problems)
    conditions = parsed(check.at("when"), spec.when, parse_conditions) or []
    bound = sorted(each for each in names_in(*conditions) if each.isidentifier() and each[0].isupper())
    arguments = {each: term for each, value in spec.args.items() if (term := _argument(check.at("args", each), value))}
    returns = parsed(check.at("returns"), spec.returns, partial(parse_rules, given=[RESULT, ARGS, *bound])) or []
    outdates = _read_outdates(check.at("outdates"), spec.outdates, name)
    for variable in set(spec.once_per or ()) - set(bound):
        remedy = did_you_mean(variable, bound, "List variables that 'when' binds.")
        check.at("once_per").error(f"'when' has no variable {variable}.", remedy)
    for variable in (each for each in bound if variable_field(each) in spec.args):
        cause = f"This argument cannot be told from the variable {variable}."
        check.at("args", variable_field(variable)).error(cause, "Give the variable another name.")
    if len(check.problems) > errors:
        return None
    used = {each for rule in (*returns, *outdates) for each in _names_of(rule)} | set(spec.once_per or ()) | counted_by
    variables, at = tuple(each for each in bound if each in used), conditions[0].at
    title = f"the 'when' of '{name}'"
    head = Atom(title, arguments | {variable_field(each): Variable(each, at) for each in variables}, at)
    return Action(name, spec, title, variables, tuple(returns), outdates), make_rule(head, conditions, title)


def _names_of(rule: Rule) -> set[str]:
    groups = (name for each in rule.conditions for name in getattr(each, "group", ()))
    return names_in(rule.head, *rule.conditions).union(groups)


def _argument(check: Checker, value: object) -> Term | None:
    if isinstance(value, str):
        return parsed(check, value, parse_term)
    if isinstance(value, list | dict):
        check.error("An argument is one term.", "Put a list in quotes, as '[A, B]'.")
        return None
    return Constant(from_json(value), check.tree.place(check.path))


def _read_outdates(check: Checker, text: str, action: str) -> tuple[Rule, ...]:
    conditions = (parsed(check, text, parse_conditions) if text.strip() else None) or []
    for each in conditions:
        if not isinstance(each, Atom):
            check.within(each.at).error("'outdates' lists facts.", "Write it as 'payout(order: O), balance()'.")
    return tuple(make_rule(each, [], f"the 'outdates' of '{action}'") for each in conditions if isinstance(each, Atom))


def check_settings(check: Checker, spec: ActionShape, sources: dict[str, SourcePolicy]) -> None:
    if spec.source not in sources:
        remedy = did_you_mean(spec.source, sources, "Declare it under 'sources'.")
        check.at("source").error(f"There is no Source '{spec.source}'.", remedy)
    elif spec.effect == "write" and sources[spec.source].access == "read":
        check.at("effect").error(f"'{spec.source}' may only be read.", "Give the Source 'access: write'.")
    if spec.auto and (spec.effect == "write" or spec.choose):
        check.at("auto").error("Only a read with nothing to choose can run by itself.", "Remove 'auto'.")
    if spec.effect == "read" and (spec.once_per is not None or spec.outdates):
        check.at("effect").error("'once_per' and 'outdates' are for writes.", "Remove them, or set 'effect: write'.")
    if "match" in spec.model_fields_set and spec.once_per is None:
        check.at("match").error("'match' says how 'once_per' compares.", "Add 'once_per'. A limit has its own 'match'.")
    titles.check(check.at("title"), spec.title, [*spec.args, *spec.choose])
    for name, schema in spec.choose.items():
        if name in spec.args:
            check.at("choose", name).error(f"The board already binds '{name}'.", "Keep it in 'args' or in 'choose'.")
        if fault := schema_fault(schema):
            check.at("choose", name).error(f"This is not a JSON Schema: {fault.message}.", "Write {type: string}.")
    for setting, names in (("required", spec.required), ("editable", spec.editable)):
        for name in set(names) - spec.choose.keys():
            check.at(setting).error(f"'{name}' is not in 'choose'.", "List only arguments that the model chooses.")


def check_match(check: Checker, action: Action, program: Program) -> None:
    """A Source writes an id in one way. People and models do not, and an exact key takes each way for a new one."""
    if not action.spec.once_per or "match" in action.spec.model_fields_set:
        return
    kinds = program.declarations[action.when].fields
    for variable in action.spec.once_per:
        is_text = kinds[variable_field(variable)].removesuffix("?") in ("text", "any", "list", "record")
        if is_text and (fact := _typed_in(program, action.when, variable_field(variable), set())):
            check.at("once_per").warn(
                f"{variable} can come from '{fact}' as it was typed, and 'INV-7' and 'inv-7' would be two keys.",
                "Add 'match: folded' to make them one, or 'match: exact' if letter case tells these ids apart.",
            )
            return


def _typed_in(program: Program, fact: str, field: str, seen: set[tuple[str, str]]) -> str | None:
    """The fact of an input, a person or the agent from which this field can take its value."""
    if (party := program.declarations[fact].party) in ("input", "person", "agent"):
        return fact
    if party == "source" or (fact, field) in seen:
        return None
    seen.add((fact, field))
    for rule in program.rules.get(fact, ()):
        atoms = [each for each in rule.conditions if isinstance(each, Atom)]
        names = names_in(rule.head.fields[field])
        if not names <= names_in(*atoms):  # It is computed, so any other value of the rule may go into it.
            names = names_in(*atoms)
        for atom in atoms:
            for name, term in atom.fields.items():
                if names & names_in(term) and (found := _typed_in(program, atom.name, name, seen)):
                    return found
    return None


def check_results(check: Checker, action: Action, program: Program) -> None:
    when = program.declarations[action.when].fields
    given = {ARGS: "record"} | {each: when[variable_field(each)] for each in action.variables}
    for rule in action.outdates:
        if declaration := _source_fact(check, rule.head, program):
            head_types(check, rule, program.declarations, given)
            if declaration.once:
                check.within(rule.head.at).error(f"'{rule.head.name}' is written once.", "Take it out of 'outdates'.")
            if extra := [field for field in rule.head.fields if field not in declaration.group_fields]:
                cause = f"'outdates' names whole groups, and '{extra[0]}' is not in the 'per' of '{rule.head.name}'."
                check.within(rule.head.at).error(cause, f"Leave out '{extra[0]}'.")
    for rule in action.returns:
        if declaration := _source_fact(check, rule.head, program):
            _check_returned(check.within(rule.head.at), action, rule, declaration, given | {RESULT: "any"})


def _source_fact(check: Checker, atom: Atom, program: Program) -> Declaration | None:
    if not check_atom(check, atom, program.declarations, binds_group=False):
        return None
    if program.declarations[atom.name].party != "source":
        check.within(atom.at).error(f"'{atom.name}' is not a Source's fact.", "Name a fact that is 'from' a Source.")
        return None
    return program.declarations[atom.name]


def _check_returned(check: Checker, action: Action, rule: Rule, fact: Declaration, given: dict[str, str]) -> None:
    if fact.source != action.spec.source:
        cause = f"Only '{fact.source}' may state '{fact.name}', and this Action uses '{action.spec.source}'."
        check.error(cause, "Return a fact of the Action's own Source.")
    elif absent := [field for field in fact.fields if field not in rule.head.fields]:
        check.error(f"This leaves out {', '.join(absent)}.", f"Give every field of '{fact.name}' a value.")
    elif any(atoms_in(rule.conditions)):
        remedy = "Use only 'result', 'args' and the variables of 'when'."
        check.error("'returns' says what the Tool said, so it cannot look at facts or at 'now'.", remedy)
    else:
        for field, kind in head_types(check, rule, {fact.name: fact}, given).items():
            if (kind, fact.fields[field].removesuffix("?")) != ("text", "time"):
                variable = rule.outputs[field]
                unify(check, variable, fact.fields[field], {variable.name: kind})
        if action.spec.effect == "read":
            _check_choices(check, action, rule, fact)


def _check_choices(check: Checker, action: Action, rule: Rule, fact: Declaration) -> None:
    """A chosen filter would let the model pass part of a group off as the whole."""
    terms = [rule.head.fields[field] for field in fact.group_fields]
    is_named_by_result = bool(names_in(*terms) - {ARGS, *action.variables})
    if fact.once or (is_named_by_result and set(fact.key) <= set(fact.group_fields)):
        return  # Each row is a whole group, and no result can say that there is none.
    for name in action.spec.choose:
        chosen = f"{ARGS}.{name}" if name.isidentifier() else f"{ARGS}[{exact.readable(name)}]"
        if chosen not in map(write_term, terms):
            check.error(
                f"The model chooses '{name}', which could hide rows of '{fact.name}'.",
                f"Fill a 'per' field of '{fact.name}' with {chosen}, or bind '{name}' in 'args'. "
                "If the first one that is found is to stand for the whole Case, give the fact 'once: true'.",
            )
