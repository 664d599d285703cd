"""A Case's board. Only its log is stored; each process keeps the boards that it has lately worked out."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple
from uuid import UUID

from engine.board.board import Board
from engine.board.log import Entry, Rejected, Result, Retraction, Statement, read_entry
from engine.cases import recipes
from engine.cases.models import Case, LogEntry
from engine.protocol.caches import RunCache
from engine.runs.models import Call
from engine.runs.unit import Unit

MAX_BATCH, MAX_ENTRIES = 1000, 20_000
CACHED_BOARDS = 200


class _Cached(NamedTuple):
    revision: int
    head: UUID | None  # The id of the last log entry. A rolled-back command can leave the same revision.
    board: Board


_cache = RunCache[_Cached](CACHED_BOARDS)
_seen = RunCache[_Cached](CACHED_BOARDS)  # As each Case's model was last shown it.


def case_of(unit: Unit) -> Case:
    return unit.get(Case, unit.run.id)


def current(unit: Unit) -> Board:
    """The Case's board at the command's time. It is cached, so that the next command reuses its derived facts."""
    case, cached = case_of(unit), _cache.get(unit.run.id)
    board = cached.board if cached and cached.head == case.head else _brought_to(unit, cached, case.revision)
    return _keep(_cache, unit, _at(board, unit.run.ended_at or unit.now))


def last_seen(unit: Unit) -> Board:
    case = case_of(unit)
    return _at(_brought_to(unit, _seen.get(case.id), case.seen), case.seen_at or unit.now)


def note_seen(unit: Unit) -> None:
    case = case_of(unit)
    case.seen, case.seen_at = case.revision, unit.now
    _keep(_seen, unit, current(unit))


def _at(board: Board, moment: datetime) -> Board:
    return board if (moment,) in board.facts["now"].rows else board.at(moment)


def _brought_to(unit: Unit, cached: _Cached | None, revision: int) -> Board:
    """Only the entries that a cached board lacks are applied, so another process's work costs what it added."""
    if cached and 0 < cached.revision <= revision:
        rows = _rows(unit, cached.revision, revision)
        if rows[0].id == cached.head:
            return cached.board.apply(_entries(unit, rows[1:]))
    return Board.of(recipes.recipe(unit.run.definition_id), _entries(unit, _rows(unit, 0, revision)))


def log_of(unit: Unit) -> list[Entry]:
    return list(_entries(unit, _rows(unit, 0, case_of(unit).revision)))


def _rows(unit: Unit, first: int, last: int) -> list[LogEntry]:
    wanted = {"number": list(range(first, last + 1))} if last - first < 100 else {}
    return sorted(
        (row for row in unit.find(LogEntry, **wanted) if first <= row.number <= last), key=lambda row: row.number
    )


def _entries(unit: Unit, rows: list[LogEntry]) -> Iterator[Entry]:
    for row in rows:
        result = unit.payloads.open(unit.get(Call, row.call_id).result).get("result") if row.call_id else None
        yield read_entry(unit.payloads.open(row.entry) | ({"result": result} if row.call_id else {}))


def _keep(cache: RunCache[_Cached], unit: Unit, board: Board) -> Board:
    """A board that is ahead of the log is of no use, and the next command would have to work it all out again."""
    case = case_of(unit)
    if (before := cache.get(case.id)) and before.head != case.head:
        unit.tx.undo.append(partial(cache.put, case.id, case.id, before))
    cache.put(case.id, case.id, _Cached(case.revision, case.head, board))
    return board


def append(unit: Unit, entries: Sequence[Entry]) -> None:
    """Append all of the entries, or raise `Rejected` and append none. A result's origin is the id of its Call."""
    case, board = case_of(unit), current(unit).apply(entries)
    if case.revision + len(entries) > MAX_ENTRIES and any(isinstance(each, Statement | Retraction) for each in entries):
        raise Rejected("The statement", f"a Case takes {MAX_ENTRIES:,} statements and results", "Split the work.")
    for entry in entries:
        case.revision += 1
        case.head = unit.add(
            LogEntry,
            "",
            entry.kind,
            number=case.revision,
            entry=unit.payloads.seal(entry.model_dump(exclude={"result"})),
            call_id=UUID(entry.origin) if isinstance(entry, Result) else None,
        ).id
    _keep(_cache, unit, board)


def batch(stated: Any, retracted: Any, party: Literal["input", "agent"], origin: str) -> list[Entry]:
    """Make log entries from objects that map a fact's name to one row of fields, or to a list of rows."""
    entries: list[Entry] = []
    for kind, facts in ((Retraction, retracted or {}), (Statement, stated or {})):
        given = facts.items() if isinstance(facts, dict) else [("", None)]
        rows: list[tuple[str, Any]] = [
            (name, row) for name, each in given for row in (each if isinstance(each, list) else [each])
        ]
        if not all(isinstance(row, dict) for _, row in rows):
            raise Rejected("The batch", "it is not facts by name", 'Write it as {"name": [{"field": value}]}.')
        entries += [kind(origin=origin, party=party, fact=name, fields=row) for name, row in rows]
    if not 0 < len(entries) <= MAX_BATCH:
        raise Rejected("The batch", f"it has {len(entries):,} facts", f"Give from 1 to {MAX_BATCH:,}.")
    return entries
