"""From a Tool's result to groups of facts, through the Action's `returns`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from engine.board.log import Call, Result
from engine.board.parser import ARGS, RESULT
from engine.board.planning import start
from engine.board.recipe import Action, Recipe, variable_field
from engine.board.relations import HOLE, Declaration, Fault, Group, matches
from engine.board.search import Exhausted, Search, fault_in, finished
from engine.board.syntax import Binding, Rule
from engine.board.values import Incomputable, Record, Row, Value, conform, from_json, show_atom

Given = dict[str, Value]


def restored(value: object, kind: str) -> Value:
    """A value that left the board as JSON, where a time is text."""
    try:
        return conform(from_json(value), "time?" if kind == "time" else "any")
    except Incomputable:  # A recorded agent may have written anything. Rules that use it will say so.
        return from_json(value)


def given_by(recipe: Recipe, call: Call) -> Given:
    types = recipe.program.declarations[recipe.actions[call.action].when].fields
    variables = {name: restored(value, types[variable_field(name)]) for name, value in call.bindings.items()}
    return {ARGS: Record(from_json(call.arguments)), **variables}


def _values(rule: Rule, fact: Declaration, fields: Iterable[str], given: Given) -> Iterator[tuple[Row, Fault | None]]:
    """These fields of the head for each match, with a hole for each value that cannot be had."""
    fields = list(fields)
    try:
        batches = list(finished(Search({}), start(rule, {}, given), tuple(given.values())))
    except Exhausted as exhausted:
        yield (HOLE,) * len(fields), exhausted.fault
        return
    for stage, found in batches:
        read = stage.reader(rule.outputs[field].name if field in rule.outputs else "" for field in fields)
        for match in found:
            row, fault = list(read(match)), match[0][0] if match[0] else None
            for column, field in enumerate(fields):
                try:
                    if row[column] is not HOLE:
                        row[column] = conform(row[column], fact.fields[field])
                    elif fault is None:
                        raise Incomputable("the call does not bind it; make its variable one of the 'args'")
                except Incomputable as cause:
                    row[column], fault = HOLE, fault_in(rule, f"the field '{field}' cannot be filled: {cause}")
            yield tuple(row), fault


def named_group(rule: Rule, fact: Declaration, given: Given) -> Row:
    """The group that the rule speaks of however many rows it gives, with a hole for what only a row can say."""
    bindings = replace(rule, conditions=tuple(each for each in rule.conditions if isinstance(each, Binding)))
    nothing = (HOLE,) * len(fact.group_fields)
    return next((row for row, _ in _values(bindings, fact, fact.group_fields, given)), nothing)


def groups_in(recipe: Recipe, action: Action, entry: Result) -> dict[str, dict[Row, Group]]:
    """By fact. A group with a hole stands for a faulty row that could belong to any group that it matches."""
    given = given_by(recipe, entry.call) | {RESULT: from_json(entry.result)}
    cut = Fault(f"the result of '{action.name}'", "rows were left out; raise the Source's limits, or read less")
    groups: dict[str, dict[Row, Group]] = {}
    for name in dict.fromkeys(rule.head.name for rule in action.returns):
        fact, rules = recipe.program.declarations[name], [rule for rule in action.returns if rule.head.name == name]
        named = [group for rule in rules if HOLE not in (group := named_group(rule, fact, given))]
        found = [each for rule in rules for each in _values(rule, fact, fact.fields, given)]
        faults = {fact.group_of(row): fault for row, fault in found if fault}
        rows = grouped(fact, [row for row, fault in found if not fault], faults, f"the result of '{action.name}'")
        vague = {group: fault for group, fault in faults.items() if HOLE in group}
        groups[name] = {}
        for group in dict.fromkeys([*named, *rows, *faults]):
            gap = faults.get(group) or next((fault for each, fault in vague.items() if matches(each, group)), None)
            groups[name][group] = Group(rows.get(group, ()), entry.origin, gap or (cut if entry.truncated else None))
    return groups


def grouped(fact: Declaration, rows: Iterable[Row], faults: dict[Row, Fault], where: str) -> dict[Row, list[Row]]:
    """Rows that share a key and differ are left out, and their groups are added to `faults`."""
    by_key: dict[Row, list[Row]] = {}
    for row in dict.fromkeys(rows):
        by_key.setdefault(fact.key_of(row), []).append(row)
    groups: dict[Row, list[Row]] = {}
    for twins in by_key.values():
        if len(twins) == 1:
            groups.setdefault(fact.group_of(twins[0]), []).append(twins[0])
            continue
        both = " and ".join(show_atom(fact.name, fact.named(row)) for row in twins[:2])
        faults |= dict.fromkeys(map(fact.group_of, twins), Fault(where, f"{both} share a key; correct one, or the key"))
    return groups
