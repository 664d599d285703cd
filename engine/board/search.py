"""Runs matches through a plan, all of them at once, one condition at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from engine.board import functions
from engine.board.planning import Match, Stage
from engine.board.relations import (
    HOLE,
    MAX_FACTS,
    Columns,
    Declaration,
    Fault,
    Gaps,
    Relation,
    Stated,
    Unread,
    known_columns,
    merged,
    picker,
)
from engine.board.syntax import Aggregate, Atom, Binding, Member, Negation, Rule, Test, write_term
from engine.board.values import Boolean, Incomputable, Record, Row, Value, clipped, show

MAX_WORK = 4_000_000  # For one derived name, or for all that derive each other. A unit is one match at one condition.
MAX_BOARD_WORK = 6_000_000  # For all names together. One name that never ends leaves room for the others.
_STAGE_WORK = 10  # What running a condition costs, however few the matches.
_DOUBT_WORK = 10

_PASS: Sequence[Row] = ((),)

Rows = Callable[[Match], Sequence[Row]]  # What a condition contributes to a match.
Doubt = Callable[[Match, Gaps, Row | None], None]  # Notes that it might contribute a row.


class Counted(NamedTuple):
    """The rows of an aggregate."""

    stage: Stage
    matches: list[Match]


class Exhausted(Exception):
    def __init__(self, rule: Rule, limit: str) -> None:
        cause = f"the limit of {limit} is reached; bound the recursion, or join the conditions on a shared variable"
        self.fault = fault_in(rule, cause)


class BoardExhausted(Exhausted):
    def __init__(self, rule: Rule) -> None:
        self.fault = fault_in(
            rule,
            f"the board's limit of {MAX_BOARD_WORK:,} steps of work for all its rules together is reached; "
            "use fewer rules or facts, or join each rule's conditions on a shared variable",
        )


def fault_in(rule: Rule, cause: object) -> Fault:
    return Fault(rule.title, str(cause), rule.head.at[0])


@dataclass
class Search:
    relations: Mapping[str, Relation]
    only: dict[Atom, Relation] = field(default_factory=dict)  # For these atoms, instead of `relations`.
    consulted: set[Unread] = field(default_factory=set)
    work: int = 0
    work_elsewhere: int = 0  # What the same board, or the same proof, has already cost.

    def spend(self, work: int, rule: Rule) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise Exhausted(rule, f"{MAX_WORK:,} steps of work")
        if self.work + self.work_elsewhere > MAX_BOARD_WORK:
            raise BoardExhausted(rule)


def finished(search: Search, first: Stage, given: Row = ()) -> Iterator[tuple[Stage, list[Match]]]:
    """The matches that no condition made false. In each batch, either all have gaps or none has."""
    return ((stage, matches) for stage, matches in walk(search, first, given) if stage.condition is None)


def walk(search: Search, first: Stage, given: Row = ()) -> Iterator[tuple[Stage, list[Match]]]:
    """Every stage that some match reaches."""
    pending = [(first, [((), *given)])]
    while pending:
        stage, matches = pending.pop()
        for left, right in stage.twins:
            matches = [match for match in matches if match[left] == match[right]]
        if matches:
            yield stage, matches
            if stage.condition:
                pending += advance(search, stage, matches)


def advance(search: Search, stage: Stage, matches: list[Match]) -> list[tuple[Stage, list[Match]]]:
    """Run one condition. The matches for which it holds come last."""
    doubtful: dict[Columns, list[Match]] = {}
    passed: list[Match] = []

    def doubt(match: Match, gaps: Gaps, row: Row | None) -> None:
        search.spend(_DOUBT_WORK + len(gaps) + len(match[0]), stage.rule)
        row = row or (HOLE,) * len(stage.outputs)
        doubtful.setdefault(known_columns(row), []).append((merged(match[0], gaps), *match[1:], *row))

    rows_for = _CONDITIONS[type(stage.condition)](search, stage, doubt)
    for match in matches:
        try:
            for row in rows_for(match):
                passed.append(match + row)
        except Incomputable as cause:
            doubt(match, (fault_in(stage.rule, cause),), None)
        if len(passed) > MAX_FACTS:
            raise Exhausted(stage.rule, f"{MAX_FACTS:,} matches at once")
    search.spend(_STAGE_WORK + max(len(matches), len(passed)), stage.rule)
    return [*((stage.after(known), each) for known, each in doubtful.items()), (stage.after(), passed)]


def _facts(search: Search, stage: Stage, doubt: Doubt) -> Rows:
    atom, (columns, key_of) = stage.atom, stage.lookup
    relation, declaration = search.only.get(atom) or search.relations[atom.name], stage.declarations[atom.name]
    if declaration.party == "context" and (gaps := _not_given(atom, declaration, relation)):
        return partial(_in_doubt, doubt, gaps)
    index = relation.index(columns)
    # An atom that binds nothing only asks whether there is such a fact, and one is proof enough.
    enough = 1 if len(columns) == len(atom.fields) and atom is not stage.lead else None

    if declaration.per is None and not relation.maybes and not enough:
        return lambda match: index.get(key_of(match), ())
    group_of = picker([columns.index(column) for column in declaration.columns(declaration.per or ())])

    def rows_for(match: Match) -> Sequence[Row]:
        key = key_of(match)
        rows = index.get(key, ())[:enough]
        is_settled = enough and rows
        if isinstance(relation, Stated) and declaration.per is not None:
            search.consulted.add(asked := Unread(atom.name, group_of(key)))
            if not is_settled and (gap := relation.gap(asked)):
                doubt(match, (gap,), None)
        elif relation.maybes and not is_settled:
            for row in relation.maybes_matching(columns, key):
                doubt(match, relation.maybes[row], row)
        return rows

    return rows_for


def _not_given(atom: Atom, declaration: Declaration, context: Relation) -> Gaps:
    """The context is one fact, with a hole for each value that was not given. An atom that asks for one is unknown."""
    given = {name for row in context.rows for name in declaration.named(row)}
    return tuple(
        Fault("the context", f"'{name}' is not given (see Rulith-Context, or the node's context)")
        for name in atom.fields
        if name not in given
    )


def _in_doubt(doubt: Doubt, gaps: Gaps, match: Match) -> Sequence[Row]:
    doubt(match, gaps, None)
    return ()


def _absence(search: Search, stage: Stage, doubt: Doubt) -> Rows:
    doubts: list[Gaps] = []
    facts = _facts(search, stage, lambda _match, gaps, _row: doubts.append(gaps))

    def rows_for(match: Match) -> Sequence[Row]:
        doubts.clear()
        if facts(match):
            return ()
        if not doubts:
            return _PASS
        search.spend(_DOUBT_WORK * len(doubts), stage.rule)
        doubt(match, reduce(merged, doubts), None)
        return ()

    return rows_for


def _test(_search: Search, stage: Stage, _doubt: Doubt) -> Rows:
    compute, true, false = stage.compute, Boolean.TRUE, Boolean.FALSE

    def rows_for(match: Match) -> Sequence[Row]:
        value = compute(match)
        if value is not true and value is not false:
            raise Incomputable(f"the condition gives {show(value)}, not true or false; compare it with something")
        return _PASS if value is true else ()

    return rows_for


def _binding(_search: Search, stage: Stage, _doubt: Doubt) -> Rows:
    compute = stage.compute
    return lambda match: ((compute(match),),)


def _members(_search: Search, stage: Stage, _doubt: Doubt) -> Rows:
    def rows_for(match: Match) -> Sequence[Row]:
        container = stage.compute(match)
        if not isinstance(container, tuple | Record):
            assert isinstance(stage.condition, Member)
            name = write_term(stage.condition.container)
            raise Incomputable(f"{name} is {show(container)}; 'in' takes a list or a record")
        return list(container.items() if isinstance(container, Record) else enumerate(container))

    return rows_for


def _aggregate(search: Search, stage: Stage, doubt: Doubt) -> Rows:
    aggregate = stage.condition
    assert isinstance(aggregate, Aggregate)
    group_of = stage.reader(aggregate.group)
    totals: dict[Row, tuple[Sequence[Row], Gaps]] = {}

    def rows_for(match: Match) -> Sequence[Row]:
        group = group_of(match)
        if group not in totals:
            totals[group] = _total(search, aggregate, stage.inner, group)
        rows, gaps = totals[group]
        if gaps:
            doubt(match, gaps, None)
        return rows

    return rows_for


def _total(search: Search, aggregate: Aggregate, first: Stage, group: Row) -> tuple[Sequence[Row], Gaps]:
    row_of = picker(range(first.width, first.after().width))
    terms: dict[Row, Row] = {}
    counted, gaps = Counted(first, []), Gaps()
    for stage, matches in finished(search, first, group):  # Those without gaps come first.
        term_of = stage.reader([aggregate.term.name] if aggregate.term else [])
        if not matches[0][0]:
            counted = Counted(stage, [])
        for match in matches:
            row, term = row_of(match), term_of(match)
            earlier = terms.get(row)
            if earlier == term:
                continue
            if match[0]:
                gaps = merged(gaps, match[0])
            elif earlier is None:
                terms[row] = term
                counted.matches.append(match)
            else:
                raise Incomputable(
                    f"one row of {clipped(aggregate.text, 80)} has two terms, {show(earlier[0])} and {show(term[0])}; "
                    "start with the condition that has one fact for each term"
                )
    if gaps or (not terms and aggregate.function in ("min", "max")):
        return (), gaps
    return [(_fold(aggregate.function, list(terms.values())), counted)], ()


def _fold(name: str, terms: list[Row]) -> Value:
    if name == "count":
        return len(terms)
    values = [term[0] for term in terms]
    if name == "sum":
        return reduce(functions.function("+"), values, 0)
    return reduce(functions.function(name), values, values[0])


_CONDITIONS: dict[type, Callable[[Search, Stage, Doubt], Rows]] = {
    Atom: _facts,
    Negation: _absence,
    Test: _test,
    Binding: _binding,
    Member: _members,
    Aggregate: _aggregate,
}
