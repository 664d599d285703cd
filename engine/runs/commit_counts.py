"""How many of this process's worker commands committed optimistically, and why the others took the lock.

A fallback changes no result, so without these counts a fault that sent every command to the lock would show only
as a slower installation. See `unit.on_leased_job`.
"""

import logging
import threading
import time
from enum import StrEnum

log = logging.getLogger(__name__)

LOG_SECONDS = 60


class Outcome(StrEnum):
    OPTIMISTIC = "optimistic"
    NOT_CACHED = "not_cached"  # This process did not have the Run's rows, so it made no optimistic try.
    CONFLICT = "conflict"  # The Run or the database's clock was not as assumed, a switch is on, or a limit is near.
    NEEDS_LOCK = "needs_lock"  # The command used the ORM or another Run.
    REFUSED = "refused"
    ERROR = "error"


_lock = threading.Lock()
_totals = dict.fromkeys(Outcome, 0)
_next_log_at = 0.0


def totals() -> dict[Outcome, int]:
    return dict(_totals)


def add(outcome: Outcome) -> None:
    """Also logs the totals, at most once a minute, since a worker's process has no metrics page."""
    global _next_log_at
    with _lock:
        _totals[outcome] += 1
        if time.monotonic() < _next_log_at:
            return
        _next_log_at = time.monotonic() + LOG_SECONDS
    log.info("worker commands so far: %s", " ".join(f"{name}={count}" for name, count in totals().items()))
