"""Prepared SQL for the commit path, generated from the models. Only `unit` calls this.

The ORM spends more time building a query than PostgreSQL spends running it, so commands read and write
through here. Everything else in the project is plain Django.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from psycopg import RawCursor

from engine.access.clock import NOW
from engine.runs.models import Event, Job, Run

M = TypeVar("M", bound=models.Model)
Values = tuple[Any, ...]

CHANNEL = "rulith_jobs"
_ROWS_PER_STATEMENT = 16


@dataclass(frozen=True)
class Table(Generic[M]):
    model: type[M]
    name: str
    columns: tuple[str, ...]
    json_columns: frozenset[str]
    values: Callable[[Any], Values]

    def selected(self, alias: str) -> str:
        return ", ".join(f'{alias}."{column}"' for column in self.columns)

    def build(self, values: Sequence[Any]) -> M:
        return self.model(*values)


@cache
def table(model: type[M]) -> Table[M]:
    fields = model._meta.concrete_fields
    columns = tuple(field.attname for field in fields)
    json_columns = frozenset(field.attname for field in fields if isinstance(field, models.JSONField))
    return Table(model, model._meta.db_table, columns, json_columns, attrgetter(*columns))


def _execute(sql: str, parameters: Sequence[Any]) -> list[Values]:
    database = connections[DEFAULT_DB_ALIAS]
    with database.wrap_database_errors:
        return RawCursor(database.connection).execute(sql, parameters, prepare=True, binary=True).fetchall()


def find(model: type[M], conditions: dict[str, Any]) -> list[M]:
    """Rows by column, oldest first. A list means any of its values, and None means NULL."""
    tests = tuple(
        (name, "IS NULL" if value is None else "= ANY(${})" if isinstance(value, list) else "= ${}")
        for name, value in sorted(conditions.items(), key=lambda condition: condition[1] is None)
    )
    parameters = [value for value in conditions.values() if value is not None]
    return [table(model).build(values) for values in _execute(_find_sql(model, tests), parameters)]


@cache
def _find_sql(model: type[models.Model], tests: tuple[tuple[str, str], ...]) -> str:
    where = " AND ".join(f't."{name}" {test.format(index)}' for index, (name, test) in enumerate(tests, 1))
    return f"SELECT {table(model).selected('t')} FROM {table(model).name} t WHERE {where} ORDER BY t.id"


def now() -> Any:
    return _execute(f"SELECT {NOW}", ())[0][0]


def lock_run(run_id: Any) -> list[tuple[Any, Run]]:
    runs = table(Run)
    sql = f"SELECT {NOW}, {runs.selected('r')} FROM {runs.name} r WHERE r.id = $1 FOR NO KEY UPDATE"
    return [(values[0], runs.build(values[1:])) for values in _execute(sql, [run_id])]


def lock_owned(model: type[M], row_id: Any) -> list[tuple[Any, Run, M]]:
    return _with_runs(model, "t.id = $1", "", [row_id])


def lock_due_jobs(topic: str, count: int, project_id: Any, model_names: list[str]) -> list[tuple[Any, Run, Job]]:
    where = f"""t.topic = $1 AND t.due_at <= {NOW} AND r.status = 'ACTIVE'
        AND ($3::uuid IS NULL OR t.project_id = $3) AND ($4::text[] IS NULL OR t.model = ANY($4))
        ORDER BY t.due_at LIMIT $2"""
    return _with_runs(Job, where, "SKIP LOCKED", [topic, count, project_id, model_names or None])


def _with_runs(model: type[M], where: str, skip: str, parameters: list[Any]) -> list[tuple[Any, Run, M]]:
    runs, owned = table(Run), table(model)
    split = 1 + len(runs.columns)
    return [
        (values[0], runs.build(values[1:split]), owned.build(values[split:]))
        for values in _execute(_with_runs_sql(model, where, skip), parameters)
    ]


@cache
def _with_runs_sql(model: type[models.Model], where: str, skip: str) -> str:
    # The Run first, as everywhere. Locking the row too makes PostgreSQL read it afresh after a wait.
    runs, owned = table(Run), table(model)
    return f"""SELECT {NOW}, {runs.selected("r")}, {owned.selected("t")}
        FROM {runs.name} r JOIN {owned.name} t ON t.run_id = r.id WHERE {where} FOR NO KEY UPDATE OF r, t {skip}"""


def write(changed: list[tuple[models.Model, Values | None]], events: list[dict[str, Any]], topics: set[str]) -> None:
    """Save rows against their earlier values (None if new), append history and wake workers."""
    for start in range(0, len(changed), _ROWS_PER_STATEMENT):
        last = start + _ROWS_PER_STATEMENT >= len(changed)
        shape: list[tuple[type[models.Model], tuple[str, ...] | None]] = []
        parameters: list[Any] = [json.dumps(events if last else []), json.dumps(sorted(topics) if last else [])]
        for row, before in changed[start : start + _ROWS_PER_STATEMENT]:
            layout = table(type(row))
            cells = list(zip(layout.columns, layout.values(row), strict=True))
            if before is not None:
                cells = [cell for cell, old in zip(cells, before, strict=True) if cell[1] != old]
            shape.append((type(row), None if before is None else tuple(name for name, _ in cells)))
            for name, value in cells:
                parameters.append(json.dumps(value) if name in layout.json_columns and value is not None else value)
            parameters += [] if before is None else [row.pk]
        _execute(_write_sql(tuple(shape)), parameters)


@lru_cache(maxsize=1024)
def _write_sql(shape: tuple[tuple[type[models.Model], tuple[str, ...] | None], ...]) -> str:
    history = Event._meta.db_table
    parts = [f"INSERT INTO {history} SELECT * FROM json_populate_recordset(NULL::{history}, $1::json)"]
    slots = (f"${number}" for number in range(3, 65_536))
    for model, updated in shape:
        layout = table(model)
        if updated is None:
            names = ", ".join(f'"{name}"' for name in layout.columns)
            parts.append(
                f"INSERT INTO {layout.name} ({names}) VALUES ({', '.join(next(slots) for _ in layout.columns)})"
            )
        else:
            assignments = ", ".join(f'"{name}" = {next(slots)}' for name in updated)
            parts.append(f"UPDATE {layout.name} SET {assignments} WHERE id = {next(slots)}")
    writes = ", ".join(f"w{index} AS ({part})" for index, part in enumerate(parts))
    return f"WITH {writes} SELECT pg_notify('{CHANNEL}', topic) FROM json_array_elements_text($2::json) topic"
