"""What owners configure, cached for optimistic commands: projects, versions, providers, prices, pins and stops.

A turn reads these about eleven times, and they rarely change. One revision stands for all of them, and a trigger on
each table renews it in the transaction that makes the change (runs/migrations/0005). An optimistic command reads from
the snapshot of one revision, and its write takes effect only if that is still the revision. So a change applies at
once, to every process. Any other code that calls the same functions reads the database.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID

from django.db import models

P = ParamSpec("P")
T = TypeVar("T")

REVISION = "(SELECT revision FROM rulith_configuration)"
MOST_ANSWERS = 10_000

tables: set[type[models.Model]] = set()  # A test checks that each has the trigger.


@dataclass(frozen=True)
class Snapshot:
    """It is filled as it is asked. An answer that is newer than the revision does no harm, since no write passes."""

    revision: UUID | None
    answers: dict[Hashable, Any] = field(default_factory=dict)


_in_use = ContextVar[Snapshot | None]("snapshot", default=None)
_latest = Snapshot(None)


def latest() -> Snapshot:
    return _latest


def note_revision(revision: UUID) -> None:
    """Every write brings the revision back with it."""
    global _latest
    if revision != _latest.revision or len(_latest.answers) > MOST_ANSWERS:
        _latest = Snapshot(revision)


@contextmanager
def using(snapshot: Snapshot) -> Iterator[None]:
    before = _in_use.set(snapshot)
    try:
        yield
    finally:
        _in_use.reset(before)


def reading_once() -> AbstractContextManager[None]:
    """For a command with locks that asks the same many times, and changes no configuration itself."""
    return using(Snapshot(None))


def cached(table: type[models.Model]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a function of nothing but its arguments and that table. Threads share its answer, so nobody may change it."""
    tables.add(table)

    def decorate(read: Callable[P, T]) -> Callable[P, T]:
        @wraps(read)
        def from_snapshot(*arguments: P.args, **options: P.kwargs) -> T:
            snapshot = _in_use.get()
            if snapshot is None:
                return read(*arguments, **options)
            key = (read, arguments, *options.items())
            if key not in snapshot.answers:
                snapshot.answers[key] = read(*arguments, **options)
            return cast(T, snapshot.answers[key])

        return from_snapshot

    return decorate
