"""A Job that this worker has claimed, with its lease."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable, Refused
from engine.protocol.wire import Lease, LockedJob, Step, StepReport

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_SECONDS = 600  # How long a request is repeated to an engine that does not answer.

# With thousands of Jobs in flight, their requests would all wait in the database's pool, and heartbeats behind them.
_asking = threading.Semaphore(32)


class LetGo(Exception):
    """Stop working on this Job and report nothing. The journal has all that was done."""


class Held:
    def __init__(
        self, engine: Engine, job: LockedJob, worker_id: str, lease_ms: int, asked_at: float, stopping: threading.Event
    ) -> None:
        self.engine, self.job, self.lease_ms, self.stopping = engine, job, lease_ms, stopping
        self.lease = Lease(job_id=job.id, worker_id=worker_id, number=job.lease_number)
        # On this host's monotonic clock, and never later than the engine's own deadline. 0 once it is lost.
        self.ends_at = asked_at + lease_ms / 1000
        # Orders heartbeats and the release: a heartbeat that arrived after the release would extend the lease again.
        self._lease_lock = threading.Lock()
        self._heartbeat: threading.Thread | None = None
        self.unreported: StepReport | None = None  # See `end_with_next`.

    def ask(self, request: Callable[[], T]) -> T:
        """Send a request until the engine answers it. Every request of the protocol is safe to repeat."""
        give_up_at, pause = time.monotonic() + RETRY_SECONDS, 0.2
        while True:
            try:
                with _asking:
                    return request()
            except EngineUnavailable:
                if time.monotonic() > give_up_at:
                    raise LetGo from None
                time.sleep(pause)
                pause = min(5.0, pause * 2)

    def step(self, report: StepReport) -> Step:
        both = report.model_copy(update={"after": self.unreported}) if self.unreported else report
        try:
            step = self.ask(lambda: self.engine.step(self.lease, both))
        except Refused:
            self.unreported = None
            raise
        self.unreported = None
        return step

    def end_with_next(self, started: Step, ending: StepReport) -> Step:
        """Have the next step take this ending along, which saves a commit. Returns the step as it will be recorded.

        Call `flush` before anything that can take time, since until then the result is only in memory.
        """
        self.unreported = ending
        told = ("state", "error_type", "prompt_tokens", "completion_tokens", "request", "result")
        return started.model_copy(update={name: getattr(ending, name) for name in told})

    def flush(self) -> None:
        if ending := self.unreported:
            self.ask(lambda: self.engine.step(self.lease, ending))
            self.unreported = None

    def renew(self) -> None:
        with self._lease_lock:
            if not self.ends_at:
                return
            asked_at = time.monotonic()
            try:
                self.engine.heartbeat(self.lease, self.lease_ms)
                self.ends_at = asked_at + self.lease_ms / 1000
            except Refused:
                self.ends_at = 0

    def renew_in_background(self) -> None:
        """Each lease has its own thread for this, so that a slow heartbeat delays no other Job's."""
        if self._heartbeat and self._heartbeat.is_alive():
            return
        self._heartbeat = threading.Thread(target=self._try_to_renew, name="heartbeat", daemon=True)
        try:
            self._heartbeat.start()
        except RuntimeError:
            log.warning("job %s: the system has no thread left for its heartbeat", self.job.id)

    def _try_to_renew(self) -> None:
        try:
            self.renew()
        except EngineUnavailable:
            pass  # The lease is still due for renewal, so the worker's next round tries again.
        except Exception:
            log.exception("job %s: the heartbeat failed", self.job.id)

    def still_held(self) -> bool:
        """Call this just before an effect: the process may have been frozen since the engine allowed it."""
        if time.monotonic() >= self.ends_at > 0:
            self.ask(self.renew)
        return time.monotonic() < self.ends_at

    def release(self) -> None:
        """End the lease now, so that the next worker need not wait for it to run out."""
        with self._lease_lock, suppress(Refused, EngineUnavailable):
            self.ends_at = 0
            self.engine.heartbeat(self.lease, 1)
