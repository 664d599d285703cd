"""Refuses rules that could have no meaning, and works out the type of each derived field."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from engine.board import functions
from engine.board.parser import RESERVED, Locate
from engine.board.planning import Declarations, Stage, needs, start
from engine.board.program import Program
from engine.board.relations import Declaration
from engine.board.syntax import (
    LIST,
    Aggregate,
    Atom,
    Binding,
    Condition,
    Constant,
    Member,
    Negation,
    Place,
    Rule,
    Term,
    Test,
    Variable,
    atoms_in,
    variables_in,
    write_term,
)
from engine.board.values import KINDS, Incomputable, a_kind, as_time
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.problems import Unreadable
from engine.protocol.suggest import did_you_mean

MAX_RULES = 1000

T = TypeVar("T")
Types = dict[str, str]  # By variable, or by field.
_LOOSE = ("any", "null")


def parsed(check: Checker, text: str, parse: Callable[[str, Locate], T]) -> T | None:
    """What the text at this place of the document says."""
    try:
        return parse(text, check.tree.locator(check.path, text))
    except Unreadable as unreadable:
        check.problems.append(replace(unreadable.problem, path=check.path))
        return None


def check_rules(check: Checker, base: Program, rules: list[Rule]) -> Program | None:
    """`base` with these rules added. Each pass relies on the one before, so a pass with errors is the last."""
    errors = len(check.problems)
    if len(rules) > MAX_RULES:
        _error(check, rules[MAX_RULES].head.at, f"There are over {MAX_RULES:,} rules.", "Move data into facts.")
        return None
    declarations, added = dict(base.declarations), dict[str, list[Rule]]()
    for rule in rules:
        _declare(check, rule.head, base, declarations)
        added.setdefault(rule.head.name, []).append(rule)
    for rule in rules:
        for atom, _ in atoms_in(rule.conditions):
            check_atom(check, atom, declarations)
    if len(check.problems) > errors:
        return None
    program = Program(declarations, base.rules | added)
    for name in sorted(added, key=lambda name: len(program.reach[name])):
        for rule in added[name]:
            _check_cycles(check, rule, program)
        heads = [head_types(check, rule, declarations, {}) for rule in added[name]]
        fields = {field: _common(head[field] for head in heads) for field in declarations[name].fields}
        declarations[name] = replace(declarations[name], fields=fields)
    return None if len(check.problems) > errors else program


def _error(check: Checker, at: Place, cause: str, remedy: str) -> None:
    check.within(at).error(cause, remedy)


def _common(kinds: Iterable[str]) -> str:
    found = set(kinds) - {"null"}
    return found.pop() if len(found) == 1 else "any"


def _declare(check: Checker, head: Atom, base: Program, declarations: dict[str, Declaration]) -> None:
    if head.name in base.declarations or head.name in RESERVED:
        cause = f"'{head.name}' is stated by its own party, so no rule may derive it."
        _error(check, head.at, cause, "Give the conclusion another name.")
        return
    first = declarations.setdefault(head.name, Declaration(head.name, "rules", dict.fromkeys(head.fields, "any")))
    if first.fields.keys() != head.fields.keys():
        cause = f"An earlier rule gives '{head.name}' other fields: {', '.join(first.fields) or 'none'}."
        _error(check, head.at, cause, "Name the same fields in every head.")


def check_atom(check: Checker, atom: Atom, declarations: Declarations, *, binds_group: bool = True) -> bool:
    """Whether its fact and its fields exist."""
    errors, declaration = len(check.problems), declarations.get(atom.name)
    if declaration is None:
        remedy = did_you_mean(atom.name, filter(str.isidentifier, declarations), "Declare it, or derive it by a rule.")
        _error(check, atom.at, f"There is no fact '{atom.name}'.", remedy)
        return False
    for field, term in atom.fields.items():
        if field not in declaration.fields:
            remedy = did_you_mean(field, declaration.fields, f"Its fields are: {', '.join(declaration.fields)}.")
            _error(check, term.at, f"'{atom.name}' has no field '{field}'.", remedy)
    if binds_group and (absent := [field for field in declaration.per or () if field not in atom.fields]):
        cause = f"'{atom.name}' is known one group at a time, and this does not say which."
        _error(check, atom.at, cause, f"Give it a value for {', '.join(absent)}.")
    return len(check.problems) == errors


def _check_cycles(check: Checker, rule: Rule, program: Program) -> None:
    for atom, whole in atoms_in(rule.conditions):
        if whole and rule.head.name in program.reach[atom.name]:
            cause = f"'{rule.head.name}' depends on itself through 'not' or an aggregate over '{atom.name}'."
            _error(check, atom.at, cause, f"Derive '{atom.name}' without '{rule.head.name}'.")


def head_types(check: Checker, rule: Rule, declarations: Declarations, given: Mapping[str, str]) -> Types:
    """Follows the rule's own plan, so what passes here is what the evaluator can run."""
    types = _follow(check, start(rule, declarations, given), dict(given))
    if types is not None:
        for variable in rule.outputs.values():
            if variable.name not in types:
                _unbound(check, variable, types)
    return {field: (types or {}).get(variable.name, "any") for field, variable in rule.outputs.items()}


def _follow(check: Checker, stage: Stage, types: Types) -> Types | None:
    """The type of each variable, or None if some condition can never run."""
    while stage.condition:
        _infer(check, stage, stage.condition, types)
        stage = stage.after()
    for condition in stage.remaining[:1]:
        _stuck(check, stage, condition, types)
    return None if stage.remaining else types


def _stuck(check: Checker, stage: Stage, first: Condition, types: Types) -> None:
    lacking = {name for each in stage.remaining for name in needs(each, stage.declarations)} - types.keys()
    waiting = [variable for each in stage.remaining for variable in variables_in(each) if variable.name in lacking]
    # Blame a variable that nothing defines, rather than one that only waits for it.
    defined = {each.variable.name for each in stage.remaining if isinstance(each, Binding | Aggregate)}
    defined |= {each.item.name for each in stage.remaining if isinstance(each, Member)}
    waiting.sort(key=lambda variable: variable.name in defined)
    _unbound(check, waiting[0] if waiting else Variable(min(lacking), first.at), types)


def _unbound(check: Checker, variable: Variable, types: Types) -> None:
    remedy = (
        f"Bind it with a fact, '=' or 'in'. 'not', a comparison, a 'per' field and the inside of an aggregate "
        f'bind nothing. If it is text, write "{variable.name}".'
    )
    nearest = did_you_mean(variable.name, filter(str.isidentifier, types))
    _error(check, variable.at, f"Nothing gives {variable.name} a value.", f"{nearest} {remedy}".strip())


def _infer(check: Checker, stage: Stage, condition: Condition, types: Types) -> None:
    match condition:
        case Atom() | Negation():
            for field, term in stage.atom.fields.items():
                unify(check, term, stage.declarations[stage.atom.name].fields[field], types)
        case Test(term):
            unify(check, term, "boolean", types)
        case Binding(variable, term):
            unify(check, variable, _type(check, term, types), types)
        case Member(key, item, container):
            kind = _type(check, container, types)
            if kind not in ("list", "record", "any"):
                cause = f"{write_term(container)} is {a_kind(kind)}, and has no members."
                _error(check, container.at, cause, "'in' takes a list or a record. For text, use contains().")
            types.setdefault(item.name, "any")
            if key:
                unify(check, key, {"list": "number", "record": "text"}.get(kind, "any"), types)
        case Aggregate():
            unify(check, condition.variable, _aggregate_type(check, stage.inner, condition, types), types)


def _aggregate_type(check: Checker, inner: Stage, aggregate: Aggregate, outside: Types) -> str:
    types = _follow(check, inner, {name: outside[name] for name in aggregate.group})
    if types is None:
        return "any"
    if inner.condition is not aggregate.conditions[0]:
        cause = "An aggregate's first condition gives its rows, so it cannot wait for a later one."
        _error(check, aggregate.conditions[0].at, cause, "Put the condition that binds its variables first.")
    if aggregate.term is None:
        return "number"
    if aggregate.term.name not in types:
        _unbound(check, aggregate.term, types)
    elif aggregate.function == "sum":
        unify(check, aggregate.term, "number", types)
    return "number" if aggregate.function == "sum" else types.get(aggregate.term.name, "any")


def unify(check: Checker, term: Term, declared: str, types: Types) -> None:
    wanted = declared.removesuffix("?")
    if isinstance(term, Variable) and types.get(term.name, "any") == "any":
        types[term.name] = "any" if wanted in _LOOSE else wanted
    elif (found := _type(check, term, types)) != wanted and found not in _LOOSE and wanted not in _LOOSE:
        cause = f"{write_term(term)} is {a_kind(found)}, and {a_kind(wanted)} is needed here."
        _error(check, term.at, cause, "Use a term of that type; time() and number() convert text.")


def _type(check: Checker, term: Term, types: Types) -> str:
    if isinstance(term, Constant):
        return KINDS[type(term.value)]
    if isinstance(term, Variable):
        return types.get(term.name, "any")
    kinds = [_type(check, each, types) for each in term.arguments]
    if term.function == LIST:
        return "list"
    if term.function in ("==", "!=") and not set(kinds) & set(_LOOSE):
        unify(check, term.arguments[1], kinds[0], types)
    if term.function == "time" and kinds == ["text"] and isinstance(written := term.arguments[0], Constant):
        try:
            as_time(written.value)
        except Incomputable:
            _error(check, written.at, "This is not a time.", "Write it in ISO 8601, as 2027-01-31T09:00:00Z.")
    gives = [
        each.gives
        for each in functions.SIGNATURES[term.function]
        if len(each.takes) == len(kinds)
        and all(kind == taken or "any" in (kind, taken) for kind, taken in zip(kinds, each.takes, strict=True))
    ]
    if not gives:
        cause, remedy = functions.misuse(term.function, [a_kind(kind) for kind in kinds])
        _error(check, term.at, f"{cause}.", f"{remedy.capitalize()}.")
    return _common(gives)
