"""Prepared statements, for the few queries that run with every request, step or sweep.

The ORM spends more time building a query than PostgreSQL spends running it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from psycopg import RawCursor

R = TypeVar("R")


def execute(sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    database = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()
    with database.wrap_database_errors:
        return RawCursor(database.connection).execute(sql, parameters, prepare=True, binary=True).fetchall()


class _Slot(models.Expression):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return f"${self.number}", []


def query(build: Callable[..., "models.QuerySet[Any, R]"]) -> Callable[..., list[R]]:
    """Build a query once, with a slot in place of each argument. It selects whole rows, or a `values_list`."""

    @cache
    def compiled(slots: int) -> tuple[str, Any]:
        built = build(*(_Slot(number + 1) for number in range(slots))).query
        # Constants go into the text, where the planner can match them to a partial index.
        sql = connections[DEFAULT_DB_ALIAS].ops.compose_sql(*built.sql_with_params())  # type: ignore[attr-defined]
        return sql, built.model if built.default_cols else None

    def run(*values: Any) -> list[Any]:
        sql, model = compiled(len(values))
        found = execute(sql, values)
        return [model.from_db(DEFAULT_DB_ALIAS, None, row) for row in found] if model else found

    return run
