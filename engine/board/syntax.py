"""Rules as trees, and how each part is written.

Whatever is computed gets a variable of its own, named by its text: an aggregate, `now`, a term in a head.
So the evaluator knows one way to compute, and a proof can say "count(for ...) = 2".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from engine.board.values import Value, show
from engine.protocol import exact

Place = tuple[int, int]  # Line and column in the file.
NOW = "now"
LIST = "[,]"  # The function that a list such as [A, B] applies.

_BINDS_TIGHTER = {"*": 3, "/": 3, "+": 2, "-": 2} | dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in"], 1)


@dataclass(frozen=True, eq=False)
class Constant:
    value: Value
    at: Place


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    at: Place
    definition: "Condition | None" = None  # Of one that stands for something computed.


@dataclass(frozen=True, eq=False)
class Apply:
    function: str
    arguments: tuple["Term", ...]
    at: Place


Term = Constant | Variable | Apply


@dataclass(frozen=True, eq=False)
class Atom:
    name: str
    fields: dict[str, Term]
    at: Place


@dataclass(frozen=True, eq=False)
class Negation:
    atom: Atom
    at: Place


@dataclass(frozen=True, eq=False)
class Test:
    term: Term
    at: Place


@dataclass(frozen=True, eq=False)
class Binding:
    variable: Variable
    term: Term
    at: Place


@dataclass(frozen=True, eq=False)
class Member:
    key: Variable | None
    item: Variable
    container: Term
    at: Place


@dataclass(frozen=True, eq=False)
class Aggregate:
    variable: Variable
    function: str
    term: Variable | None  # `count` has none.
    conditions: tuple["Condition", ...]
    text: str
    at: Place
    group: tuple[str, ...] = ()  # Its variables that are bound outside it.


Condition = Atom | Negation | Test | Binding | Member | Aggregate


@dataclass(frozen=True, eq=False)
class Rule:
    head: Atom
    outputs: dict[str, Variable]  # What fills each field of the head.
    conditions: tuple[Condition, ...]
    title: str  # How a message names it.


def make_rule(head: Atom, conditions: Iterable[Condition], title: str = "", given: Iterable[str] = ()) -> Rule:
    outputs = {field: named(term) for field, term in head.fields.items()}
    body = with_definitions(conditions, outputs.values())
    if now := next((each for each in (*_all_variables(body), *outputs.values()) if each.name == NOW), None):
        body += (Atom(NOW, {"time": now}, now.at),)
    return Rule(head, outputs, _grouped(body, set(given)), title or f"the rule for '{head.name}'")


def named(term: Term) -> Variable:
    if isinstance(term, Variable):
        return term
    name = write_term(term)
    return Variable(name, term.at, Binding(Variable(name, term.at), term, term.at))


def with_definitions(conditions: Iterable[Condition], wanted: Iterable[Variable]) -> tuple[Condition, ...]:
    """The conditions, followed by the definition of each computed variable that they use or that is wanted."""
    body = list(conditions)
    pending = [*(each for condition in body for each in variables_in(condition)), *wanted]
    defined = set()
    for variable in pending:
        if variable.definition and variable.name not in defined:
            defined.add(variable.name)
            body.append(variable.definition)
            pending += variables_in(variable.definition)
    return tuple(body)


def _grouped(conditions: tuple[Condition, ...], outside: set[str]) -> tuple[Condition, ...]:
    visible = outside | {each.name for condition in conditions for each in variables_in(condition)}

    def grouped(aggregate: Aggregate) -> Aggregate:
        inside = {each.name for each in _all_variables(aggregate.conditions)}
        group = visible & (inside | {aggregate.term.name} if aggregate.term else inside)
        return replace(aggregate, group=tuple(sorted(group)), conditions=_grouped(aggregate.conditions, group))

    return tuple(grouped(each) if isinstance(each, Aggregate) else each for each in conditions)


def _all_variables(conditions: Iterable[Condition]) -> Iterator[Variable]:
    for condition in conditions:
        yield from variables_in(condition)
        if isinstance(condition, Aggregate):
            yield from _all_variables(condition.conditions)
            yield from filter(None, [condition.term])


def terms_in(condition: Condition) -> list[Term]:
    """Leaves out what is inside an aggregate, which is a scope of its own."""
    match condition:
        case Atom():
            return list(condition.fields.values())
        case Negation():
            return terms_in(condition.atom)
        case Test():
            return [condition.term]
        case Binding():
            return [condition.variable, condition.term]
        case Member():
            return [*filter(None, [condition.key]), condition.item, condition.container]
        case Aggregate():
            return [condition.variable]


def variables_in(part: Term | Condition) -> Iterator[Variable]:
    if isinstance(part, Variable):
        yield part
    elif not isinstance(part, Constant):
        for term in part.arguments if isinstance(part, Apply) else terms_in(part):
            yield from variables_in(term)


def names_in(*parts: Term | Condition) -> set[str]:
    return {variable.name for part in parts for variable in variables_in(part)}


def atoms_in(conditions: Iterable[Condition], whole: bool = False) -> Iterator[tuple[Atom, bool]]:
    """Each atom, and whether all of its facts must be known first, as under `not` and in an aggregate."""
    for condition in conditions:
        if isinstance(condition, Atom):
            yield condition, whole
        elif isinstance(condition, Negation):
            yield condition.atom, True
        elif isinstance(condition, Aggregate):
            yield from atoms_in(condition.conditions, True)


def write_term(term: Term, beside: int = 0) -> str:
    match term:
        case Constant(value):
            return exact.readable(value) if isinstance(value, str) else _write_constant(value)
        case Variable(name):
            return name
        case Apply("[]", (owner, Constant(str(field)))) if field.isidentifier():
            return f"{write_term(owner, 4)}.{field}"
        case Apply("[]", (owner, position)):
            return f"{write_term(owner, 4)}[{write_term(position)}]"
        case Apply("not", (inner,)):
            return f"not {write_term(inner)}"
        case Apply("-", (inner,)):
            return f"-{write_term(inner, 4)}"
        case Apply(sign, (left, right)) if strength := _BINDS_TIGHTER.get(sign):
            text = f"{write_term(left, strength)} {sign} {write_term(right, strength + 1)}"
            return f"({text})" if strength < beside else text
    arguments = ", ".join(map(write_term, term.arguments))
    return f"[{arguments}]" if term.function == LIST else f"{term.function}({arguments})"


def _write_constant(value: Value) -> str:
    # `show` clips a long number, and two variables with one name would be one variable.
    return str(value) if type(value) in exact.NUMBERS else show(value)


def write(condition: Condition) -> str:
    match condition:
        case Atom(name, fields):
            return f"{name}({', '.join(f'{field}: {write_term(term)}' for field, term in fields.items())})"
        case Negation(atom):
            return f"not {write(atom)}"
        case Test(term):
            return write_term(term)
        case Member(key, item, container):
            return f"{f'{key.name}: ' if key else ''}{item.name} in {write_term(container)}"
        case Binding() | Aggregate():
            text = write_term(condition.term) if isinstance(condition, Binding) else condition.text
            return text if condition.variable.name == text else f"{condition.variable.name} = {text}"
