"""The order in which a rule's conditions run, and where each variable is kept meanwhile.

A *match* is one tuple: first the gaps that make it doubtful, then the row that each condition contributed.
So joining is concatenation, and a finished match is its own proof.

A condition that cannot be decided binds nothing. The match goes on through whatever can still run, since a
false condition beats an unknown one wherever it is written. That makes a plan a tree, grown as it is needed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from engine.board import functions
from engine.board.relations import HOLE, Columns, Declaration, picker
from engine.board.syntax import (
    LIST,
    Aggregate,
    Atom,
    Binding,
    Condition,
    Constant,
    Member,
    Negation,
    Rule,
    Term,
    Test,
    Variable,
    names_in,
)
from engine.board.values import Row, Value

Match = Row
Declarations = Mapping[str, Declaration]


def needs(condition: Condition, declarations: Declarations) -> set[str]:
    """The variables that must have values before the condition can run."""
    match condition:
        case Atom(name, fields):
            per = declarations[name].per or ()
            return names_in(*(term for each, term in fields.items() if each in per or not isinstance(term, Variable)))
        case Binding():
            return names_in(condition.term)
        case Member():
            return names_in(condition.container)
        case Aggregate():
            return set(condition.group)
    return names_in(condition)


def compiled(term: Term, slots: Mapping[str, int]) -> Callable[[Match], Value]:
    if isinstance(term, Constant):
        value = term.value
        return lambda _: value
    if isinstance(term, Variable):
        return itemgetter(slots[term.name])
    call = functions.build_list if term.function == LIST else functions.function(term.function)
    arguments = [compiled(each, slots) for each in term.arguments]
    if len(arguments) == 2:  # By far the commonest, and twice as fast without the list.
        left, right = arguments
        return lambda match: call(left(match), right(match))
    return lambda match: call(*[each(match) for each in arguments])


@dataclass(eq=False)
class Stage:
    """A point in a plan: what is bound, and what is still to run."""

    rule: Rule
    declarations: Declarations
    remaining: tuple[Condition, ...]
    slots: dict[str, int]
    width: int
    lead: Condition | None = None  # Runs as early as it can, and contributes every row that it has.
    parent: "Stage | None" = None
    undecided: bool = False  # Whether the parent's condition was.
    twins: tuple[tuple[int, int], ...] = ()  # Slots that hold the same variable, and so must be equal.
    _children: dict[Columns | None, "Stage"] = field(default_factory=dict)

    @cached_property
    def condition(self) -> Condition | None:
        """The next to run. None finishes the match."""
        ready = (each for each in self.remaining if needs(each, self.declarations) <= self.slots.keys())
        return min(ready, key=self._cost, default=None)

    def _cost(self, condition: Condition) -> int:
        if condition is self.lead:
            return 0
        if isinstance(condition, Test | Negation):
            return 1
        if isinstance(condition, Binding):
            return 2
        is_cross_product = isinstance(condition, Atom) and not names_in(condition) & self.slots.keys()
        return 4 if is_cross_product else 3

    @cached_property
    def outputs(self) -> list[Term | None]:
        """What each column of the condition's row is matched with."""
        match self.condition:
            case Atom(name, fields):
                return [fields.get(each) for each in self.declarations[name].fields]
            case Binding(variable):
                return [variable]
            case Member(key, item):
                return [key, item]
            case Aggregate(variable):
                return [variable, None]  # The second column holds the rows that were counted.
        return []

    def after(self, known: Columns | None = None) -> "Stage":
        """The stage after the condition holds or, given the columns that are `known`, after it might."""
        if known not in self._children:
            slots, twins = dict(self.slots), []
            for column, term in enumerate(self.outputs):
                if isinstance(term, Variable) and (known is None or column in known):
                    slot = slots.setdefault(term.name, self.width + column)
                    is_looked_up = isinstance(self.condition, Atom) and slot < self.width
                    if slot != self.width + column and not is_looked_up:
                        twins.append((slot, self.width + column))
            remaining = tuple(each for each in self.remaining if each is not self.condition)
            width, undecided = self.width + len(self.outputs), known is not None
            self._children[known] = Stage(
                self.rule, self.declarations, remaining, slots, width, self.lead, self, undecided, tuple(twins)
            )
        return self._children[known]

    @cached_property
    def atom(self) -> Atom:
        atom = self.condition.atom if isinstance(self.condition, Negation) else self.condition
        assert isinstance(atom, Atom)
        return atom

    @cached_property
    def lookup(self) -> tuple[Columns, Callable[[Match], Row]]:
        """The columns of the atom whose values are known here, and how to get those from a match."""
        bound = {name: term for name, term in self.atom.fields.items() if names_in(term) <= self.slots.keys()}
        columns = self.declarations[self.atom.name].columns(list(bound))
        if all(isinstance(term, Variable) for term in bound.values()):
            return columns, self.reader(name for term in bound.values() for name in names_in(term))
        parts = [compiled(term, self.slots) for term in bound.values()]
        return columns, lambda match: tuple([part(match) for part in parts])

    @cached_property
    def compute(self) -> Callable[[Match], Value]:
        assert isinstance(self.condition, Test | Binding | Member)
        term = self.condition.container if isinstance(self.condition, Member) else self.condition.term
        return compiled(term, self.slots)

    @cached_property
    def inner(self) -> "Stage":
        """Where the aggregate's own conditions start."""
        assert isinstance(self.condition, Aggregate)
        body = self.condition.conditions
        return start(self.rule, self.declarations, self.condition.group, body[0], body)

    @cached_property
    def head(self) -> Callable[[Match], Row]:
        return self.reader(self.rule.outputs[name].name for name in self.declarations[self.rule.head.name].fields)

    def reader(self, names: Iterable[str]) -> Callable[[Match], Row]:
        """Gives those variables' values, with a hole for each that is not bound."""
        slots = [self.slots.get(name) for name in names]
        if None in slots:
            return lambda match: tuple(HOLE if slot is None else match[slot] for slot in slots)
        return picker([slot for slot in slots if slot is not None])

    def lineage(self) -> Iterator[tuple["Stage", bool]]:
        """Each stage that led here, from the first, and whether its condition was left undecided."""
        if self.parent:
            yield from self.parent.lineage()
            yield self.parent, self.undecided


def start(
    rule: Rule,
    declarations: Declarations,
    given: Iterable[str] = (),
    lead: Condition | None = None,
    conditions: tuple[Condition, ...] | None = None,
) -> Stage:
    """The first stage, for a match that holds no gaps and then the `given` variables."""
    slots = {name: slot for slot, name in enumerate(given, 1)}
    return Stage(rule, declarations, rule.conditions if conditions is None else conditions, slots, len(slots) + 1, lead)
