"""Runs Jobs as Celery tasks, under leases.

A dispatcher claims no more Jobs than there are free slots and feeds them to a Celery worker in this
process. One thread keeps every lease alive. One task runs a Job, and then the Run's next ones if it may.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from engine.protocol import config
from engine.protocol.actions import MANIFEST_DRIFT
from engine.protocol.engine import Engine
from engine.protocol.errors import SUSPENDED, EngineUnavailable, InvalidRequest, Refused
from engine.protocol.wire import MAX_MILLISECONDS, Fetch, LockedJob, PinnedTool, Report
from workers import executor, failures, tracing
from workers.held import Held, LetGo

log = logging.getLogger(__name__)

MAX_FETCH = 50


@dataclass(frozen=True)
class Options:
    worker_id: str
    slots: int = 16
    lease_ms: int = 30_000
    poll_ms: int = 1000
    startup_retry_ms: int = 300_000
    stop_grace_ms: int = 30_000
    models: list[str] = field(default_factory=list)

    @classmethod
    def from_environment(cls, kind: str) -> "Options":
        """`kind` is AGENT, TASK or TOOL, the prefix of the variables."""
        return cls(
            worker_id=config.text(f"{kind}_WORKER_ID", f"{kind.lower()}-{socket.gethostname()}-{os.getpid()}"),
            slots=config.integer(f"{kind}_MAX_TASKS", cls.slots, 1, executor.MAX_THREADS),
            lease_ms=config.integer(f"{kind}_LOCK_DURATION_MS", cls.lease_ms, 1000, MAX_MILLISECONDS),
            poll_ms=config.integer(f"{kind}_POLL_INTERVAL_MS", cls.poll_ms, 100, 60_000),
            startup_retry_ms=config.integer(f"{kind}_STARTUP_RETRY_MS", cls.startup_retry_ms, 0, MAX_MILLISECONDS),
            stop_grace_ms=config.integer(f"{kind}_STOP_GRACE_MS", cls.stop_grace_ms, 0, MAX_MILLISECONDS),
            models=config.names("AGENT_MODELS") if kind == "AGENT" else [],
        )


class Worker:
    def __init__(
        self,
        engine: Engine,
        options: Options,
        topics: list[str],
        work: Callable[[Held], Report | None],  # None when the work has ended the Job by itself.
        tools: list[PinnedTool] | None = None,
    ) -> None:
        self.engine, self.options, self.topics, self.work = engine, options, topics, work
        self.stopping = threading.Event()
        self._fetch = Fetch(worker_id=options.worker_id, topics=topics, lock_duration=options.lease_ms, tools=tools)
        self._slots: dict[int, Held] = {}
        self._tickets = count()
        self._freed = threading.Condition()
        self._keeper: threading.Thread | None = None
        self._stopped = threading.Event()

    def register(self) -> None:
        """Waits for an engine that is still starting. A refusal is final, and is raised at once."""
        give_up_at, pause = time.monotonic() + self.options.startup_retry_ms / 1000, 1.0
        while not self.stopping.is_set():
            try:
                return self.engine.register(self.topics, self.options.models)
            except EngineUnavailable as error:
                if time.monotonic() >= give_up_at:
                    raise
                log.warning("%s Trying again.", error)
                self.stopping.wait(min(pause, give_up_at - time.monotonic()))
                pause = min(30, pause * 2)
        return None

    def serve(self) -> bool:
        """Work until `stopping` is set. Returns whether the Jobs in hand ended within the grace period."""
        try:
            while not self.stopping.is_set():
                for ticket in self._claim():
                    executor.submit(partial(self._run, ticket))
        finally:
            self.stopping.set()
            with self._freed:
                drained = self._freed.wait_for(lambda: not self._slots, self.options.stop_grace_ms / 1000)
            self._stopped.set()
        return drained

    def take_one(self, topic: str) -> None:
        """In place of `serve`, where a broker says when to look, and its worker decides how many run at once."""
        if not self.stopping.is_set():
            for ticket in self._fetch_and_hold(topics=[topic], max_tasks=1):
                self._run(ticket)

    def _claim(self) -> list[int]:
        with self._freed:
            if not self._freed.wait_for(lambda: len(self._slots) < self.options.slots, 0.25):
                return []
        asked_at, free = time.monotonic(), min(MAX_FETCH, self.options.slots - len(self._slots))
        if not (tickets := self._fetch_and_hold(max_tasks=free, async_response_timeout=self.options.poll_ms)):
            self.stopping.wait(asked_at + self.options.poll_ms / 1000 - time.monotonic())
        return tickets

    def _fetch_and_hold(self, **wanted: Any) -> list[int]:
        asked_at = time.monotonic()
        try:
            jobs = self.engine.fetch(self._fetch.model_copy(update=wanted))
        except (EngineUnavailable, Refused) as error:
            if isinstance(error, Refused) and (error.status in (401, 403) or error.reason == MANIFEST_DRIFT):
                raise
            log.warning("fetch failed: %s", error)
            return []
        claimed = {next(self._tickets): self._hold(job, asked_at) for job in jobs}
        with self._freed:
            self._slots.update(claimed)
            if self._keeper is None:
                self._keeper = threading.Thread(target=self._keep_leases, name="leases", daemon=True)
                self._keeper.start()
        return list(claimed)

    def _hold(self, job: LockedJob, asked_at: float) -> Held:
        return Held(self.engine, job, self.options.worker_id, self.options.lease_ms, asked_at, self.stopping)

    def _keep_leases(self) -> None:
        seconds = self.options.lease_ms / 1000
        while not self._stopped.wait(min(1, seconds / 10)):
            executor.send_lost_again()
            for held in list(self._slots.values()):
                if 0 < held.ends_at < time.monotonic() + seconds * 2 / 3:
                    try:
                        held.renew()
                    except EngineUnavailable:
                        break
                    except Exception:
                        log.exception("job %s: the heartbeat failed", held.job.id)

    def _run(self, ticket: int) -> None:
        try:
            while following := self._run_one(self._slots[ticket]):
                self._slots[ticket] = following
        except Exception:
            log.exception("job %s is left to its lease", self._slots[ticket].job.id)
        finally:
            with self._freed:
                del self._slots[ticket]
                self._freed.notify_all()

    def _run_one(self, held: Held) -> Held | None:
        try:
            if self.stopping.is_set():
                raise LetGo
            with tracing.job_span(held.job):
                report = self.work(held)
            if report is None:
                return None
            try:
                return self._deliver(held, report)
            except InvalidRequest as refusal:  # A result that can never be taken, say for its size.
                return self._deliver(held, failures.failed(held.job, refusal))
        except (LetGo, Refused) as reason:
            log.info("job %s: let go (%s)", held.job.id, getattr(reason, "code", "no refusal"))
            held.release()
            return None

    def _deliver(self, held: Held, report: Report) -> Held | None:
        while True:
            asked_at, then = time.monotonic(), None if self.stopping.is_set() else self._fetch
            try:
                following = held.ask(lambda: self.engine.report(held.lease, report, then))  # noqa: B023
                return self._hold(following, asked_at) if following else None
            except Refused as refusal:
                # An agent's work is in the journal. A handler's is only here, so it waits for the resume.
                if refusal.reason != SUSPENDED or held.job.agent_work or self.stopping.wait(1):
                    raise
