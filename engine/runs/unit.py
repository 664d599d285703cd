"""The one commit path: lock a Run, change it in memory, and write state and history together.

    with command(actor, May.OPERATE) as tx:
        unit, job = tx.lock_owner(Job, job_id)
        job.retries = 3
        unit.record("EXTERNAL_TASK_RETRIES_SET", job.activity)

Rows that a Unit hands out are saved when the command ends. Assign a new value to a JSON field;
a change made in place is not noticed. No network call belongs inside a command.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections, transaction

from engine.access.models import Principal, Project
from engine.access.permissions import ENGINE, May, authorize, task_groups
from engine.db import clock, configuration
from engine.db.models import Row, random_bytes
from engine.protocol.caches import RunCache
from engine.protocol.errors import SUSPENDED, NotFound, Refused
from engine.protocol.exact import Json
from engine.runs import commit_counts, commits, payloads, rows, writer
from engine.runs.commit_counts import Outcome
from engine.runs.commits import Assumed, Commit, TotalChange
from engine.runs.models import Child, Job, JobState, Owned, Run, Status, Subscription

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Row)
W = TypeVar("W", bound=Owned)
T = TypeVar("T")
Key = tuple[type[Row], int]

SWEEPER_TOPIC = "rulith:sweeper"
REMEMBERED_LEASES, REMEMBERED_ROWS, REMEMBERED_BYTES = 4000, 16, 32_768

# These events come with every step. They are in history, and are left out of the event stream.
UNPUBLISHED = frozenset(
    [
        "FLOW_TAKEN",
        "JOIN_FIRED",
        "MODEL_CALL_COMPLETED",
        "MODEL_CALL_FAILED",
        "BOARD_CALL_COMPLETED",
        "BOARD_CALL_FAILED",
    ]
    + [f"EXTERNAL_TASK_{step}" for step in ("CREATED", "LOCKED", "LOCK_EXTENDED", "COMPLETED")]
)

# For each driver, a function that runs at the end of every command on its Runs, before the commit. A Case uses it to
# start the reads and give the answers that the command has made possible.
settlers: dict[str, Callable[["Unit"], None]] = {}


class _Remembered(NamedTuple):
    run: Run
    rows: dict[Key, Row]
    keys: payloads.Payloads
    now: datetime  # The database's time when the rows were read.
    read_at: float  # This host's monotonic time at that moment.

    def restore(self, tx: "Command", job_id: UUID) -> tuple["Unit", Job]:
        now = self.now + timedelta(seconds=time.monotonic() - self.read_at)
        unit = tx.units[self.run.id] = Unit(tx, self.run, now, new=False)
        unit.payloads, unit.known = self.keys, self.rows
        return unit, unit.get(Job, job_id)


_remembered = RunCache[_Remembered](REMEMBERED_LEASES)  # By leased Job.


def _key(row: Row) -> Key:
    """The id alone will not do, since a Child shares it with its Run. A number is hashed faster than a UUID."""
    return type(row), row.id.int


@configuration.cached(Project)
def _project(project_id: UUID) -> Project:
    [project] = rows.find(Project, {"id": project_id})
    return project


class _NeedsLock(BaseException):
    """Ends an optimistic try. It is not an `Exception`, so that no handler on the way takes it for a fault."""

    def __init__(self, outcome: Outcome = Outcome.NEEDS_LOCK) -> None:
        self.outcome = outcome


def _needs_lock(*query: object) -> None:
    raise _NeedsLock


class Command:
    def __init__(self, actor: Principal, project_id: UUID | None, *, locking: bool = True) -> None:
        self.actor, self.locking = actor, locking
        self.project_id = project_id
        self.units: dict[UUID, Unit] = {}
        self.projects: dict[UUID, Project] = {}
        self.totals: dict[str, TotalChange] = {}  # See `journal.totals`.
        self.undo: list[Callable[[], None]] = []  # Puts caches back, if an optimistic try does not commit.

    def create(self, run: Run) -> "Unit":
        if self.units:
            self.require_lock()
        run.started_at, run.sealed_key = clock.now(), payloads.new_key(run)
        if not run.started_by:
            run.started_by, run.starter_groups = self.actor.name, sorted(task_groups(self.actor, run.project_id))
        unit = self.units[run.id] = Unit(self, run, run.started_at, new=True)
        unit.variables = {}
        return unit

    def require_lock(self) -> None:
        """End an optimistic try, which may touch only one Run and its rows. See `_try_without_lock`."""
        if not self.locking:
            raise _NeedsLock

    def lock(self, run_id: UUID) -> "Unit":
        self.require_lock()
        if run_id in self.units:
            return self.units[run_id]
        for now, run in rows.lock_run(run_id):
            if self.project_id in (None, run.project_id):
                return self._unit(run, now)
        raise NotFound(f"There is no instance {run_id}.")

    def lock_owner(self, model: type[W], row_id: UUID) -> tuple["Unit", W]:
        """A row, with the Run that owns it."""
        for now, run, row in rows.lock_owned(model, row_id):
            if self.project_id in (None, run.project_id):
                unit = self._unit(run, now)
                return unit, unit.track(row)
        raise NotFound(f"There is no {model._meta.verbose_name} {row_id}.")

    def lock_owner_if_free(self, model: type[W], row_id: UUID) -> tuple["Unit", W] | None:
        """None if another command holds the Run, or the row is gone."""
        for now, run, row in rows.lock_owned(model, row_id, skip_locked=True):
            unit = self._unit(run, now)
            return unit, unit.track(row)
        return None

    def lock_due_jobs(self, topic: str, count: int, model_names: list[str]) -> list[tuple["Unit", Job]]:
        """Skips any Job whose Run another command holds."""
        due = rows.lock_due_jobs(topic, count, self.project_id, model_names)
        return [(unit := self._unit(run, now), unit.track(job)) for now, run, job in due]

    def adopt(self, run: Run) -> "Unit":
        """A Run that the caller has just locked with a query of its own."""
        return self._unit(run, next(iter(self.units.values())).now if self.units else clock.now())

    def _unit(self, run: Run, now: datetime) -> "Unit":
        if run.id not in self.units:
            self.units[run.id] = Unit(self, run, now, new=False)
        return self.units[run.id]


@contextmanager
def command(
    actor: Principal, permission: May, project_id: UUID | None = None, *, settle: bool = True
) -> Iterator[Command]:
    """One transaction. With a `project_id`, Runs of other projects are not found. See `settlers` for `settle`."""
    authorize(actor, permission, project_id)
    with transaction.atomic():
        tx = Command(actor, project_id)
        yield tx
        for unit in tx.units.values() if settle else ():
            unit.settle()
        changed = [each for unit in tx.units.values() if (each := unit.as_commit())]
        for start in range(0, len(changed), writer.MOST_AT_ONCE):
            commits.write(changed[start : start + writer.MOST_AT_ONCE])
    for unit in () if connection.in_atomic_block else tx.units.values():
        unit.remember()


def on_leased_job(actor: Principal, job_id: UUID, decide: Callable[["Unit", Job], T]) -> T:
    """A worker's command on its Job. It means the same as `command` with `lock_owner`, but tries without the lock.

    The process that gave out the lease usually still has the rows. It decides on those, and the write takes effect
    only if nothing has touched the Run since: one round trip, shared with others, in place of four.
    """
    authorize(actor, May.WORK)
    outcome = Outcome.NOT_CACHED
    if cached := _remembered.pop(job_id):
        outcome, answer = _try_without_lock(actor, None, lambda tx: decide(*cached.restore(tx, job_id)))
    commit_counts.add(outcome)
    if outcome == Outcome.OPTIMISTIC:
        return cast(T, answer)
    with command(actor, May.WORK) as tx:
        return decide(*tx.lock_owner(Job, job_id))


def on_new_run(actor: Principal, project_id: UUID, begin: Callable[[Command], T]) -> T:
    """A command that starts a Run. Nobody else can have that Run yet, so it too may share a commit."""
    authorize(actor, May.CONTROL, project_id)
    outcome, answer = _try_without_lock(actor, project_id, begin)
    if outcome == Outcome.OPTIMISTIC:
        return cast(T, answer)
    with command(actor, May.CONTROL, project_id) as tx:
        return begin(tx)


def _try_without_lock(
    actor: Principal, project_id: UUID | None, decide: Callable[[Command], T]
) -> tuple[Outcome, T | None]:
    """Unless the outcome is OPTIMISTIC, nothing was written, and the caller must run the command again with locks.

    An ORM query ends the try, since its write could not be undone.
    """
    database, snapshot = connections[DEFAULT_DB_ALIAS], configuration.latest()
    # The writer has a connection of its own, which is no part of a transaction that this thread has open.
    if database.in_atomic_block:
        return Outcome.NOT_CACHED, None
    tx = Command(actor, project_id, locking=False)
    try:
        with configuration.using(snapshot), database.execute_wrapper(_needs_lock):
            answer = decide(tx)
            [unit] = tx.units.values()
            unit.settle()
        if not ((commit := unit.as_commit(snapshot.revision)) and writer.commit(commit)):
            raise _NeedsLock(Outcome.CONFLICT)
    except (OperationalError, InterfaceError):
        raise  # The write may have committed, so the command must not run again here.
    except _NeedsLock as fallback:
        outcome = fallback.outcome
    except Refused:
        outcome = Outcome.REFUSED  # It may rest on rows that are out of date, so it is not final.
    except Exception:
        outcome = Outcome.ERROR
        log.exception("the optimistic commit failed, so the command runs again under the lock")
    else:
        unit.remember()
        return Outcome.OPTIMISTIC, answer
    for undo in reversed(tx.undo):
        undo()
    return outcome, None


class Unit:
    """A locked Run, and the rows of it that this command has touched."""

    def __init__(self, tx: Command, run: Run, now: datetime, *, new: bool) -> None:
        self.tx, self.run, self.now, self.read_at = tx, run, now, time.monotonic()
        self._rows: dict[Key, Row] = {_key(run): run}
        self._saved: dict[Key, rows.Values] = {} if new else {_key(run): rows.table(Run).values(run)}
        self._events: list[Json] = []
        self._variables: Json | None = None
        self.known: dict[Key, Row] = {}  # Rows cached from the previous command, which this one has not used yet.
        self.notifies: set[str] = set()  # More topics whose listeners the commit wakes.

    @property
    def project(self) -> Project:
        if self.run.project_id not in self.tx.projects:
            self.tx.projects[self.run.project_id] = _project(self.run.project_id)
        return self.tx.projects[self.run.project_id]

    @cached_property
    def payloads(self) -> payloads.Payloads:
        return payloads.Payloads(self.run)

    @property
    def variables(self) -> Json:
        if self._variables is None:
            self._variables = self.payloads.open(self.run.variables)
        return self._variables

    @variables.setter
    def variables(self, values: Json) -> None:
        old = self._variables
        # Values are compared by identity, because 1.0, 1.00 and True are equal but are stored differently.
        if old is None or len(old) != len(values) or any(old.get(name, old) is not values[name] for name in values):
            self.run.variables = self.payloads.seal(values)
        self._variables = values

    def require_active(self) -> None:
        if self.run.status == Status.SUSPENDED:
            raise Refused(f"Instance {self.run.id} is suspended. Resume it, then try again.", reason=SUSPENDED)
        self.require_live()

    def require_live(self) -> None:
        if self.run.ended_at:
            raise Refused(f"Instance {self.run.id} has ended ({self.run.status}).")

    def record(self, event: str, activity: str = "", /, **details: Any) -> None:
        self.run.events += 1
        if self.run.ended_at:
            self.run.due_at = self.now  # The Run has ended, so its receipt must be signed again with this event.
        place = {"number": self.run.events, "position": None if event in UNPUBLISHED else 0}
        self._events.append({**place, "type": event, "activity": activity, "details": details})

    def add(self, model: type[W], key: str, activity: str, /, **fields: Any) -> W:
        row: W = rows.table(model).new(
            run_id=self.run.id,
            project_id=self.run.project_id,
            key=key,
            activity=activity,
            created_at=self.now,
            **fields,
        )
        self._rows[_key(row)] = row
        return row

    def track(self, row: R) -> R:
        if (key := _key(row)) not in self._rows:
            self._rows[key] = row
            self._saved[key] = rows.table(type(row)).values(row)
        return cast(R, self._rows[key])

    def forget_rows(self) -> None:
        """Stop tracking the Run's rows, so that the commit does not undo a bulk update of them."""
        self._rows = {_key(self.run): self.run}

    def touched(self, model: type[W]) -> list[W]:
        return [row for row in self._rows.values() if isinstance(row, model)]

    def find(self, model: type[W], /, **conditions: Any) -> list[W]:
        """This Run's rows as the command sees them. A list means any of its values."""
        for row in rows.find(model, {"run_id": self.run.id, **conditions}):
            self.track(row)
        conditions["run_id"] = self.run.id
        wanted = [(name, value if isinstance(value, list) else [value]) for name, value in conditions.items()]
        return [row for row in self.touched(model) if all(getattr(row, name) in values for name, values in wanted)]

    def get(self, model: type[W], row_id: UUID | None) -> W:
        assert row_id is not None
        if row := self._rows.get((model, row_id.int)):
            return cast(W, row)
        row = self.known.get((model, row_id.int))
        return self.track(cast(W, row)) if row else self.find(model, id=row_id)[0]

    def settle(self) -> None:
        if settler := settlers.get(self.run.driver):
            settler(self)

    def as_commit(self, assumed_configuration: UUID | None = None) -> Commit | None:
        """None if there is nothing to write. An optimistic try always has its assumptions to be checked."""
        changed = [
            (row, self._saved.get(key))
            for key, row in self._rows.items()
            if row is not self.run and self._is_changed(row)
        ]
        totals, self.tx.totals = self.tx.totals, {}  # They go with the command's first Run.
        if self.tx.locking and not (changed or totals or self._events or self._is_changed(self.run)):
            return None
        # Workers are notified only of Jobs left unclaimed. They also poll, so a lost notification is harmless.
        topics = self.notifies | {
            row.topic
            for row, _ in changed
            if isinstance(row, Job) and row.state == JobState.OPEN and row.due_at and row.due_at <= self.now
        }
        if any(
            (isinstance(row, Child) and row.due_at) or (isinstance(row, Subscription) and row.is_open)
            for row, _ in changed
        ):
            topics.add(SWEEPER_TOPIC)
        common = {"run_id": self.run.id, "project_id": self.run.project_id, "at": self.now, "actor": self.tx.actor.name}
        saved = self._saved.get(_key(self.run))
        revision = self.run.revision if saved else None
        assumed = None if self.tx.locking else Assumed(revision, assumed_configuration, self.now)
        self.run.revision = int.from_bytes(random_bytes(8), signed=True)
        changed.append((self.run, saved))
        return Commit(self.run, changed, [common | event for event in self._events], topics, totals, assumed)

    def _is_changed(self, row: Row) -> bool:
        return rows.table(type(row)).values(row) != self._saved.get(_key(row))

    def remember(self) -> None:
        """Cache what was just committed, for the next command of the worker that holds the lease."""
        leased = [job for job in self.touched(Job) if job.state == JobState.LOCKED]
        if len(leased) != 1:
            return
        size = sum(rows.table(type(row)).sealed_bytes(row) for row in self._rows.values())
        if len(self._rows) <= REMEMBERED_ROWS and size <= REMEMBERED_BYTES:
            committed = _Remembered(self.run, self._rows, self.payloads, self.now, self.read_at)
            _remembered.put(leased[0].id, self.run.id, committed)


def reading(run: Run) -> Unit:
    """A Unit for read-only code that calls the same functions as commands do. Nothing is locked or saved."""
    return Unit(Command(ENGINE, run.project_id, locking=False), run, clock.now(), new=False)
