"""One thread in each process sends the optimistic commits that are waiting, in one statement and one flush to disk."""

import logging
import threading
from queue import SimpleQueue
from uuid import UUID

from django.db import DatabaseError, InterfaceError, OperationalError

from engine.db import pool, time_limits
from engine.runs import commits
from engine.runs.commits import Commit

log = logging.getLogger(__name__)

MOST_AT_ONCE = 64
PATIENCE_SECONDS = 0.25  # After that a commit's clock is too far behind to pass anyway.


class _Waiter:
    """A commit, and the thread that waits for it. Plain locks, as a `Future` would cost a tenth of a step."""

    def __init__(self, mine: Commit) -> None:
        self.commit = mine
        self.outcome: bool | Exception = False
        self._taken, self._unanswered = threading.Lock(), threading.Lock()
        self._unanswered.acquire()

    def take(self) -> bool:
        """True for whoever asks first: the writer, to send it, or the waiting thread, to withdraw it."""
        return self._taken.acquire(blocking=False)

    def answer(self, outcome: bool | Exception) -> None:
        self.outcome = outcome
        self._unanswered.release()

    def wait(self, seconds: float = -1) -> bool:
        return self._unanswered.acquire(timeout=seconds)


_waiting = SimpleQueue[_Waiter]()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def commit(mine: Commit) -> bool:
    """True once it is durable. False if it was certainly not written. An error means that it may have been."""
    pool.give_back()  # Or the waiting threads could hold every connection, and leave none for the writer.
    _start()
    _waiting.put(waiter := _Waiter(mine))
    # The writer may be stuck on a connection. What it has not taken yet goes its own way.
    if not waiter.wait(PATIENCE_SECONDS) and not waiter.take():
        waiter.wait()
    if isinstance(waiter.outcome, Exception):
        raise waiter.outcome
    return waiter.outcome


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
            written = _write([each.commit for each in batch.values()])
        except Exception as error:
            for each in batch.values():
                each.answer(error)
        else:
            for run_id, each in batch.items():
                each.answer(run_id in written)


def _next_batch() -> dict[UUID, _Waiter]:
    batch: dict[UUID, _Waiter] = {}
    while not batch or (len(batch) < MOST_AT_ONCE and not _waiting.empty()):
        if not batch and _waiting.empty():
            pool.give_back()  # The connection is kept from one batch to the next, but never while there is no work.
        waiter = _waiting.get()
        if not waiter.take():
            continue
        if waiter.commit.run_id in batch:  # Two branches of one Run. The second has not seen what the first did.
            waiter.answer(False)
        else:
            batch[waiter.commit.run_id] = waiter
    return batch


def _write(batch: list[Commit]) -> set[UUID]:
    try:
        return commits.write(batch)
    except (DatabaseError, InterfaceError) as error:
        pool.give_back()  # It may be broken.
        if isinstance(error, OperationalError | InterfaceError) and not time_limits.is_lock_timeout(error):
            raise
        # Nothing was written. Each command runs again by itself, so a bad row fails only its own.
        log.info("a batch of %d commits was refused (%s)", len(batch), type(error.__cause__).__name__)
        return set()
