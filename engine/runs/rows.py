"""The commit path's queries, generated from the models. Commands read and lock through here, and commits.py writes."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.db import models
from django.db.models.base import ModelState

from engine.db.clock import NOW
from engine.db.prepared import execute
from engine.runs.models import Job, Run

M = TypeVar("M", bound=models.Model)
Values = tuple[Any, ...]


class Table(Generic[M]):
    """A model's rows as plain values. It fills their attributes directly, since Django's constructor is slow."""

    def __init__(self, model: type[M]) -> None:
        fields = model._meta.concrete_fields
        self.model, self.name = model, model._meta.db_table
        self.columns = tuple(field.attname for field in fields)
        self.values: Callable[[M], Values] = attrgetter(*self.columns)
        self._sealed = [each.attname for each in fields if isinstance(each, models.BinaryField)]
        self._factories = {
            each.attname: each.default for each in fields if each.has_default() and callable(each.default)
        }
        self._constants = {each.attname: each.get_default() for each in fields if each.attname not in self._factories}

    def selected(self, alias: str) -> str:
        return ", ".join(f'{alias}."{column}"' for column in self.columns)

    def sealed_bytes(self, row: M) -> int:
        return sum(map(len, filter(None, map(vars(row).get, self._sealed))))

    def build(self, values: Sequence[Any]) -> M:
        return self._row(dict(zip(self.columns, values, strict=True)))

    def new(self, **given: Any) -> M:
        """The names are those of columns, such as `job_id`."""
        attributes = self._constants | {name: make() for name, make in self._factories.items()} | given
        assert len(attributes) == len(self.columns), given.keys() - self.columns
        return self._row(attributes)

    def _row(self, attributes: dict[str, Any]) -> M:
        row = object.__new__(self.model)
        row.__dict__ = attributes
        row._state = ModelState()
        return row


@cache
def table(model: type[M]) -> Table[M]:
    return Table(model)


def find(model: type[M], conditions: dict[str, Any]) -> list[M]:
    """Rows by column, oldest first. A list means any of its values, and None means NULL."""
    tests = tuple(
        (name, "IS NULL" if value is None else "= ANY(${})" if isinstance(value, list) else "= ${}")
        for name, value in sorted(conditions.items(), key=lambda condition: condition[1] is None)
    )
    parameters = [value for value in conditions.values() if value is not None]
    return [table(model).build(values) for values in execute(_find_sql(model, tests), parameters)]


@cache
def _find_sql(model: type[models.Model], tests: tuple[tuple[str, str], ...]) -> str:
    where = " AND ".join(f't."{name}" {test.format(index)}' for index, (name, test) in enumerate(tests, 1))
    return f"SELECT {table(model).selected('t')} FROM {table(model).name} t WHERE {where} ORDER BY t.id"


def lock_name(name: str) -> None:
    """Take an advisory lock on a name until the transaction ends. It is for things that have no row to lock yet."""
    execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))::text", [name])


def lock_run(run_id: Any) -> list[tuple[Any, Run]]:
    runs = table(Run)
    sql = f"SELECT {NOW}, {runs.selected('r')} FROM {runs.name} r WHERE r.id = $1 FOR NO KEY UPDATE"
    return [(values[0], runs.build(values[1:])) for values in execute(sql, [run_id])]


def lock_owned(model: type[M], row_id: Any, *, skip_locked: bool = False) -> list[tuple[Any, Run, M]]:
    return _with_runs(model, "t.id = $1", "SKIP LOCKED" if skip_locked else "", [row_id])


def lock_due_jobs(topic: str, most: int, project_id: Any, model_names: list[str]) -> list[tuple[Any, Run, Job]]:
    where = f"""t.topic = $1 AND t.due_at <= {NOW} AND r.status = 'ACTIVE'
        AND ($3::uuid IS NULL OR t.project_id = $3) AND ($4::text[] IS NULL OR t.model = ANY($4))
        ORDER BY t.due_at LIMIT $2"""
    return _with_runs(Job, where, "SKIP LOCKED", [topic, most, project_id, model_names or None])


def _with_runs(model: type[M], where: str, skip: str, parameters: list[Any]) -> list[tuple[Any, Run, M]]:
    runs, owned = table(Run), table(model)
    split = 1 + len(runs.columns)
    return [
        (values[0], runs.build(values[1:split]), owned.build(values[split:]))
        for values in execute(_with_runs_sql(model, where, skip), parameters)
    ]


@cache
def _with_runs_sql(model: type[models.Model], where: str, skip: str) -> str:
    # The Run is locked first, as in every command. Locking its row too makes PostgreSQL reread it after a wait.
    runs, owned = table(Run), table(model)
    return f"""SELECT {NOW}, {runs.selected("r")}, {owned.selected("t")}
        FROM {runs.name} r JOIN {owned.name} t ON t.run_id = r.id WHERE {where} FOR NO KEY UPDATE OF r, t {skip}"""
