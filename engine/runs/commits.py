"""The one write: a statement that saves what commands have changed in any number of Runs, with their history.

A command that holds its Runs' locks sends it inside its own transaction. An optimistic command holds none. It says
what it has assumed, and writer.py sends it together with whatever else is waiting. Each stands or falls alone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import orjson
from django.db import models

from engine.db import configuration
from engine.db.clock import NOW
from engine.db.prepared import execute
from engine.protocol.exact import Json
from engine.runs import rows
from engine.runs.models import Event, Run, Total

CHANNEL = "rulith_jobs"
CLOCK_TOLERANCE = "250 ms"
OPTIMISTIC_LOCK_WAIT = "100ms"  # For a total. A Run that is locked is not waited for at all.

Change = tuple[models.Model, rows.Values | None]  # A row and its saved values, or None if it is new.
Operation = tuple[type[models.Model], bool]  # A table, and whether rows are inserted into it or updated.


@dataclass
class TotalChange:
    amount: Decimal = Decimal(0)
    most: Decimal | None = None  # What an optimistic command assumes that the total will not pass.


@dataclass(frozen=True)
class Assumed:
    """What an optimistic command took for granted, where one with a lock would have looked."""

    revision: int | None  # The Run's, unless it is new.
    configuration: UUID | None
    at: datetime


class Commit:
    """One Run's part. It is encoded on the command's own thread, so that a value which cannot be fails only there."""

    def __init__(
        self,
        run: Run,
        changed: Iterable[Change],
        events: list[Json],
        topics: Iterable[str],
        totals: Mapping[str, TotalChange],
        assumed: Assumed | None,
    ) -> None:
        self.run_id, self.is_optimistic, self.has_totals = run.id, assumed is not None, bool(totals)
        self.operations: set[Operation] = {(Event, True)}
        changes = [{"operation": _name((Event, True)), "fields": event} for event in events]
        for row, before in changed:
            self.operations.add(operation := (type(row), before is None))
            changes.append({"operation": _name(operation), "id": row.pk, "fields": _changed_fields(row, before)})
        shares = [{"key": key, **vars(each)} for key, each in totals.items()]
        whole = {"run": run.id, "changes": changes, "topics": list(topics), "shares": shares}
        self.encoded = orjson.dumps(whole | (vars(assumed) if assumed else {}), _as_text, orjson.OPT_NON_STR_KEYS)


def _name(operation: Operation) -> str:
    model, is_insert = operation
    return f"{'insert' if is_insert else 'update'}_{rows.table(model).name}"


def _changed_fields(row: models.Model, before: rows.Values | None) -> Json:
    layout = rows.table(type(row))
    if before is None:
        return dict(zip(layout.columns, layout.values(row), strict=True))
    return {name: new for name, new, old in zip(layout.columns, layout.values(row), before, strict=True) if new != old}


def _as_text(value: Any) -> str:
    """As PostgreSQL reads a value of the column's type."""
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"No column holds a {type(value).__name__}.")


def write(commits: list[Commit]) -> set[UUID]:
    """Returns the Runs that were written. No two of the commits may be of one Run."""
    operations = frozenset().union(*(each.operations for each in commits))
    sql = _sql(operations, commits[0].is_optimistic, any(each.has_totals for each in commits))
    [(written, revision, _)] = execute(sql, [b"[%b]" % b",".join(each.encoded for each in commits)])
    configuration.note_revision(revision)
    return set(written)


_GIVEN = """SELECT c.* FROM jsonb_to_recordset(convert_from($1, 'UTF8')::jsonb)
    AS c(run uuid, changes jsonb, topics text[], shares jsonb, revision bigint, configuration uuid, at timestamptz)"""

# The commits whose clock and configuration were right, and whose Run is new, or else free and unchanged.
_AS_ASSUMED = f"""SELECT c.* FROM set_config('lock_timeout', '{OPTIMISTIC_LOCK_WAIT}', true), ({_GIVEN}) c
    WHERE {NOW} - c.at BETWEEN '-{CLOCK_TOLERANCE}' AND '{CLOCK_TOLERANCE}'
    AND c.configuration = {configuration.REVISION}
    AND (c.revision IS NULL OR EXISTS (
        SELECT FROM {Run._meta.db_table} WHERE id = c.run AND revision = c.revision FOR NO KEY UPDATE SKIP LOCKED
    ))"""

# A commit passes only if there is room for all that the whole batch would add. Near a limit each therefore falls back
# to its lock, where the exact sum decides. If another transaction makes a new total first, the statement fails.
_WITH_TOTALS = f"""
    shares AS (
        SELECT c.run, s.* FROM candidates c, jsonb_to_recordset(c.shares) s(key text, amount numeric, most numeric)
    ),
    totals AS (
        SELECT t.* FROM (SELECT DISTINCT key FROM shares ORDER BY key) wanted,
        LATERAL (SELECT key, used FROM {Total._meta.db_table} WHERE key = wanted.key FOR NO KEY UPDATE) t
    ),
    at_worst AS (
        SELECT run, most, coalesce(used, 0) + sum(greatest(amount, 0)) OVER (PARTITION BY key) AS used
        FROM shares LEFT JOIN totals USING (key)
    ),
    passed AS (SELECT * FROM candidates WHERE run NOT IN (SELECT run FROM at_worst WHERE used > most)),
    sums AS (SELECT key, sum(amount) AS amount FROM shares JOIN passed USING (run) GROUP BY key),
    updated_totals AS (
        UPDATE {Total._meta.db_table} t SET used = t.used + (SELECT amount FROM sums WHERE key = t.key)
        WHERE t.key = ANY(ARRAY(SELECT key FROM sums JOIN totals USING (key)))
    ),
    new_totals AS (
        INSERT INTO {Total._meta.db_table} (key, used) SELECT * FROM sums WHERE key NOT IN (SELECT key FROM totals)
    )"""


@lru_cache(maxsize=256)
def _sql(operations: frozenset[Operation], is_optimistic: bool, has_totals: bool) -> str:
    parts = [
        f"candidates AS MATERIALIZED ({_AS_ASSUMED if is_optimistic else _GIVEN})",
        _WITH_TOTALS if has_totals else "passed AS (SELECT * FROM candidates)",
        """changes AS MATERIALIZED (
            SELECT c.* FROM passed, jsonb_to_recordset(passed.changes) c(operation text, id uuid, fields jsonb)
        )""",
        *(f"{_name(each)} AS ({_applying(each)})" for each in sorted(operations, key=_name)),
    ]
    notify = f"SELECT count(pg_notify('{CHANNEL}', topic)) FROM passed, unnest(topics) topic"
    return f"WITH {', '.join(parts)} SELECT ARRAY(SELECT run FROM passed), {configuration.REVISION}, ({notify})"


def _applying(operation: Operation) -> str:
    is_insert, layout = operation[1], rows.table(operation[0])
    # The planner takes the test of `operation` to leave very few rows, and so finds each one by its index.
    source = (
        f"changes c, jsonb_populate_record(NULL::{layout.name}, c.fields) new WHERE c.operation = '{_name(operation)}'"
    )
    if is_insert:
        return f"INSERT INTO {layout.name} SELECT new.* FROM {source}"
    # A column that has not changed keeps its value as it is stored, so a large payload is not written again.
    assignments = ", ".join(
        f'''"{name}" = CASE WHEN c.fields ? '{name}' THEN new."{name}" ELSE t."{name}" END'''
        for name in layout.columns
        if name != "id"
    )
    return f"UPDATE {layout.name} t SET {assignments} FROM {source} AND t.id = c.id"
