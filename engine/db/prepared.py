"""Prepared statements, for the few queries that run with every request, step or sweep.

The ORM spends more time building a query than PostgreSQL spends running it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections, models
from psycopg import Connection, abc, errors, pq
from psycopg.adapt import AdaptersMap, Loader, PyFormat, Transformer
from pydantic_core import from_json

R = TypeVar("R")

MOST_STATEMENTS = 500  # On one connection.

_names = count()
# By connection: each statement's name there, by its text and its parameters' types.
_prepared = WeakKeyDictionary[Connection[Any], tuple[abc.Transformer, dict[tuple[str, Any], bytes]]]()


class _JsonLoader(Loader):
    """Several times faster than the standard library's, and unlike orjson it keeps a long integer whole."""

    format = pq.Format.BINARY

    def load(self, data: abc.Buffer) -> Any:
        return from_json(bytes(data[1:]))  # The first byte is the format's version.


def execute(sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Through libpq's blocking call, which gives up the interpreter's lock once.

    A cursor gives it up about ten times, and among busy threads each time is a switch to another core.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    database.connection.begin_waiting()  # See time_limits.py.
    try:
        with database.wrap_database_errors:
            return _execute(database.connection, sql, parameters)
    finally:
        database.connection.end_waiting()


def _execute(connection: Connection[Any], sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    link: Any = connection.pgconn
    if connection not in _prepared:
        adapters = AdaptersMap(connection.adapters)
        adapters.register_loader("jsonb", _JsonLoader)
        _prepared[connection] = Transformer(adapters), {}
    convert, statements = _prepared[connection]
    if not connection.autocommit and link.transaction_status == pq.TransactionStatus.IDLE:
        _checked(link.exec_(b"BEGIN"))  # psycopg leaves it until the transaction's first statement.
    dumped = convert.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
    if (sql, convert.types) not in statements:
        if len(statements) >= MOST_STATEMENTS:
            _checked(link.exec_(b"DEALLOCATE " + statements.pop(next(iter(statements)))))
        name = b"rulith_%d" % next(_names)
        _checked(link.prepare(name, sql.encode(), convert.types))
        statements[sql, convert.types] = name
    result = _checked(link.exec_prepared(statements[sql, convert.types], dumped, convert.formats, pq.Format.BINARY))
    convert.set_pgresult(result)
    return convert.load_rows(0, result.ntuples, tuple)


def _checked(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status != pq.ExecStatus.FATAL_ERROR:
        return result
    error = errors.error_from_result(result)
    link_is_lost = not error.sqlstate or isinstance(error, errors.IdleInTransactionSessionTimeout)
    raise errors.OperationalError(str(error)) if link_is_lost else error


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
