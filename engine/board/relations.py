"""All the facts of one name: those that are true, and those that might be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from engine.board.values import Row, Value

MAX_FACTS = 500_000  # Of one name.
MAX_GAPS = 100  # Kept for one unknown fact.

Party = Literal["input", "agent", "person", "source", "engine", "context", "call", "rules"]
Columns = tuple[int, ...]


class Hole(Enum):
    """Stands for a value that is not known, in a fact that might be true."""

    HOLE = "?"


HOLE = Hole.HOLE


class Unread(NamedTuple):
    fact: str
    group: Row


@dataclass(frozen=True)
class Fault:
    where: str
    cause: str
    line: int = 0  # Of the rule, if a rule is at fault.

    def __str__(self) -> str:
        return f"In {self.where}{f' (line {self.line})' if self.line else ''}, {self.cause}."


Gap = Unread | Fault  # Why something is unknown.
Gaps = tuple[Gap, ...]


def merged(old: Gaps, new: Gaps) -> Gaps:
    if not old:
        return new
    return tuple(sorted(dict.fromkeys(old + new), key=lambda gap: isinstance(gap, Unread))[:MAX_GAPS])


def picker(columns: Sequence[int]) -> Callable[[Row], Row]:
    if len(columns) > 1:
        return itemgetter(*columns)
    return itemgetter(slice(columns[0], columns[0] + 1) if columns else slice(0))


def known_columns(row: Row) -> Columns:
    return tuple(column for column, value in enumerate(row) if value is not HOLE)


@dataclass(frozen=True)
class Declaration:
    name: str
    party: Party
    fields: dict[str, str]  # Each with its type.
    key: tuple[str, ...] = ()
    per: tuple[str, ...] | None = None  # Set where absence needs evidence: a Source's facts, and a person's.
    source: str = ""
    asked_of: tuple[str, ...] = ()  # The groups whose members may state a person's fact.
    description: str = ""
    once: bool = False  # The first fact with a key stands for the life of the Case.

    def columns(self, names: Sequence[str]) -> Columns:
        return tuple(map(list(self.fields).index, names))

    @property
    def group_fields(self) -> tuple[str, ...]:
        """What is replaced together. A statement replaces the one fact that has its key."""
        return self.key if self.per is None else self.per

    @cached_property
    def group_of(self) -> Callable[[Row], Row]:
        return picker(self.columns(self.group_fields))

    @cached_property
    def key_of(self) -> Callable[[Row], Row]:
        return picker(self.columns(self.key))

    def named(self, row: Row) -> dict[str, Value]:
        return {name: value for name, value in zip(self.fields, row, strict=True) if value is not HOLE}


class Relation:
    def __init__(self, rows: dict[Row, Any] | None = None) -> None:
        self.rows = rows or {}  # Each with its origin if it is stated, or its stage and match if it is derived.
        self.maybes: dict[Row, Gaps] = {}
        self.consulted: set[Unread] = set()  # The groups that its rules looked at, whether read or not.
        self.work = 0  # What deriving it cost. Of names that derive each other, the first has it all.
        self.is_cut_short = False  # The board had no work left for it.
        self._indexes: dict[Columns, dict[Row, list[Row]]] = {}
        self._maybe_indexes: dict[Columns, dict[Columns, dict[Row, list[Row]]]] = {}

    def index(self, columns: Columns) -> dict[Row, list[Row]]:
        if columns not in self._indexes:
            self._indexes[columns] = _indexed({}, columns, self.rows)
        return self._indexes[columns]

    def maybes_matching(self, columns: Columns, key: Row) -> Iterator[Row]:
        """A hole matches anything, so there is one index for each pattern of holes."""
        if columns not in self._maybe_indexes:
            self._maybe_indexes[columns] = _indexed_by_holes({}, columns, self.maybes)
        for known, index in self._maybe_indexes[columns].items():
            yield from (row for row in index.get(picker(known)(key), ()) if row not in self.rows)

    def absorb(self, fresh: "Relation") -> None:
        for columns, index in self._indexes.items():
            _indexed(index, columns, fresh.rows)
        for columns, indexes in self._maybe_indexes.items():
            _indexed_by_holes(indexes, columns, [row for row in fresh.maybes if row not in self.maybes])
        self.rows.update(fresh.rows)
        self.maybes.update(fresh.maybes)


def _indexed(index: dict[Row, list[Row]], columns: Columns, rows: Iterable[Row]) -> dict[Row, list[Row]]:
    key_of = picker(columns)
    for row in rows:
        index.setdefault(key_of(row), []).append(row)
    return index


def _indexed_by_holes(
    indexes: dict[Columns, dict[Row, list[Row]]], columns: Columns, rows: Iterable[Row]
) -> dict[Columns, dict[Row, list[Row]]]:
    key_of = picker(columns)
    for row in rows:
        key = key_of(row)
        known = known_columns(key)
        indexes.setdefault(known, {}).setdefault(picker(known)(key), []).append(row)
    return indexes


class Group(NamedTuple):
    rows: Sequence[Row]
    origin: str
    gap: Gap | None = None  # Set if there may be more rows: the result was truncated or faulty.


@dataclass
class Evidence:
    """What has been said of one name, group by group."""

    groups: dict[Row, Group] = field(default_factory=dict)
    complete: str | None = None  # The origin that vouches that every other group is empty,
    outdated: tuple[Row, ...] = ()  # except for those that match one of these.

    def copy(self) -> "Evidence":
        return Evidence(dict(self.groups), self.complete, self.outdated)

    def get(self, group: Row) -> Group | None:
        """None if nothing is known of it."""
        found = self.groups.get(group)
        if found or self.complete is None or any(matches(pattern, group) for pattern in self.outdated):
            return found
        return Group((), self.complete)


def matches(pattern: Row, row: Row) -> bool:
    return all(wanted is HOLE or wanted == value for wanted, value in zip(pattern, row, strict=True))


class Stated(Relation):
    """Never changed once built, so boards can share it and a refused batch leaves no trace."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__({row: group.origin for group in evidence.groups.values() for row in group.rows})
        self.evidence = evidence

    def gap(self, asked: Unread) -> Gap | None:
        group = self.evidence.get(asked.group)
        return group.gap if group else asked
