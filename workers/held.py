"""A Job in a worker's hands."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable, Refused
from engine.protocol.wire import Lease, LockedJob, Step, StepReport

T = TypeVar("T")

PATIENCE_SECONDS = 600  # How long a result waits for an engine that does not answer.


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
        self._changing = threading.Lock()  # A heartbeat that overtook the release would take the lease back.

    def ask(self, request: Callable[[], T]) -> T:
        """Every request to the engine is safe to repeat, so one without an answer is."""
        give_up_at, pause = time.monotonic() + PATIENCE_SECONDS, 0.2
        while True:
            try:
                return request()
            except EngineUnavailable:
                if time.monotonic() > give_up_at:
                    raise LetGo from None
                time.sleep(pause)
                pause = min(5.0, pause * 2)

    def step(self, report: StepReport) -> Step:
        return self.ask(lambda: self.engine.step(self.lease, report))

    def renew(self) -> None:
        with self._changing:
            if not self.ends_at:
                return
            asked_at = time.monotonic()
            try:
                self.engine.heartbeat(self.lease, self.lease_ms)
                self.ends_at = asked_at + self.lease_ms / 1000
            except Refused:
                self.ends_at = 0

    def still_held(self) -> bool:
        """For the moment before an effect: this process may have been frozen since the engine said yes."""
        if time.monotonic() >= self.ends_at > 0:
            self.ask(self.renew)
        return time.monotonic() < self.ends_at

    def release(self) -> None:
        """So that the next worker need not wait out the lease."""
        with self._changing, suppress(Refused, EngineUnavailable):
            self.ends_at = 0
            self.engine.heartbeat(self.lease, 1)
