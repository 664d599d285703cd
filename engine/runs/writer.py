"""One thread in each process sends the optimistic commits that are waiting, in one statement and one flush to disk."""

import logging
import threading
from concurrent.futures import Future
from queue import SimpleQueue
from uuid import UUID

from django.db import DatabaseError, InterfaceError, OperationalError

from engine.db import pool, time_limits
from engine.runs import commits
from engine.runs.commits import Commit

log = logging.getLogger(__name__)

MOST_AT_ONCE = 64
PATIENCE_SECONDS = 0.25  # After that a commit's clock is too far behind to pass anyway.

_waiting = SimpleQueue[tuple[Commit, Future[bool]]]()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def commit(mine: Commit) -> bool:
    """True once it is durable. False if it was certainly not written. An error means that it may have been."""
    pool.give_back()  # Or the waiting threads could hold every connection, and leave none for the writer.
    _start()
    _waiting.put((mine, outcome := Future[bool]()))
    try:
        return outcome.result(PATIENCE_SECONDS)
    except TimeoutError:
        # The writer may be stuck on a connection. What it has not taken yet goes its own way.
        return not outcome.cancel() and outcome.result()


def _start() -> None:
    global _thread
    with _starting:
        if _thread is None or not _thread.is_alive():  # A thread does not survive a fork.
            _thread = threading.Thread(target=_keep_writing, name="writer", daemon=True)
            _thread.start()


def _keep_writing() -> None:
    while True:
        batch = _next_batch()
        try:
            written = _write([each for each, _ in batch.values()])
        except Exception as error:
            for _, outcome in batch.values():
                outcome.set_exception(error)
        else:
            for run_id, (_, outcome) in batch.items():
                outcome.set_result(run_id in written)


def _next_batch() -> dict[UUID, tuple[Commit, Future[bool]]]:
    batch: dict[UUID, tuple[Commit, Future[bool]]] = {}
    while not batch or (len(batch) < MOST_AT_ONCE and not _waiting.empty()):
        each, outcome = _waiting.get()
        if not outcome.set_running_or_notify_cancel():
            continue
        if each.run_id in batch:  # Two branches of one Run. The second has not seen what the first did.
            outcome.set_result(False)
        else:
            batch[each.run_id] = each, outcome
    return batch


def _write(batch: list[Commit]) -> set[UUID]:
    try:
        return commits.write(batch)
    except (DatabaseError, InterfaceError) as error:
        if isinstance(error, OperationalError | InterfaceError) and not time_limits.is_lock_timeout(error):
            raise
        # Nothing was written. Each command runs again by itself, so a bad row fails only its own.
        log.info("a batch of %d commits was refused (%s)", len(batch), type(error.__cause__).__name__)
        return set()
    finally:
        pool.give_back()
