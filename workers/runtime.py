"""Runs Jobs under leases, as the Celery task in `workers.tasks`.

Without a broker, `serve` is the dispatcher: it claims no more Jobs than there are free slots, and sends a message for
each to the Celery worker in this process. With a broker, the task claims a Job itself, through `take_one`. Either
way the task runs the Job, and then the Run's next ones if the engine hands them over, while heartbeats keep the lease.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.protocol import config
from engine.protocol.actions import MANIFEST_DRIFT
from engine.protocol.engine import Engine
from engine.protocol.errors import SUSPENDED, EngineUnavailable, InvalidRequest, Refused
from engine.protocol.wire import CASE_TOPIC, Fetch, LockedJob, PinnedTool, Report
from workers import executor, failures, tasks, tracing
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
    def from_settings(cls, given: config.WorkerSettings) -> "Options":
        kind = given.prefix.lower().rstrip("_")
        return cls(
            worker_id=given.worker_id or f"{kind}-{socket.gethostname()}-{os.getpid()}",
            slots=given.max_tasks,
            lease_ms=given.lock_duration_ms,
            poll_ms=given.poll_interval_ms,
            startup_retry_ms=given.startup_retry_ms,
            stop_grace_ms=given.stop_grace_ms,
            models=list(given.models) if isinstance(given, config.AgentSettings) else [],
        )


class _Queued(NamedTuple):
    """A claimed Job whose message has not reached a task yet."""

    held: Held
    sent_at: float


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
        self._fetch.keeps_steps = CASE_TOPIC in topics  # A Case's lease ends at every Action.
        # A Job takes up a slot while it is in either of these. `_slots_changed` guards both.
        self._queued: dict[tuple[str, int | None], _Queued] = {}  # By Job id and lease number.
        self._running: set[Held] = set()
        self._slots_changed = threading.Condition()
        self._lease_thread: threading.Thread | None = None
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
        tasks.runners.append(self)
        try:
            executor.start()
            while not self.stopping.is_set():
                for held in self._claim():
                    with self._slots_changed:
                        self._queued[str(held.job.id), held.job.lease_number] = _Queued(held, time.monotonic())
                    executor.send(held.job)
        finally:
            self.stopping.set()
            with self._slots_changed:
                drained = self._slots_changed.wait_for(
                    lambda: not (self._queued or self._running), self.options.stop_grace_ms / 1000
                )
            self._stopped.set()
            tasks.runners.remove(self)
        return drained

    def take_one(self, topic: str) -> None:
        """Claim a due Job, if there is one, and run it. The caller decides how many run at once."""
        if not self.stopping.is_set():
            for held in self._fetch_and_hold(topics=[topic], max_tasks=1):
                self._run(held)

    def run_claimed(self, job_id: str, lease_number: int | None) -> None:
        """Run a Job that `serve` claimed. A message that is repeated, too late or another worker's does nothing."""
        with self._slots_changed:
            queued = self._queued.pop((job_id, lease_number), None)
            if queued is None:
                return
            self._running.add(queued.held)  # Under the same lock, or its slot would look free for a moment.
        self._run(queued.held)

    def fetch(self, fetch: Fetch) -> list[LockedJob]:
        """A worker that has more to tell the engine adds it here."""
        return self.engine.fetch(fetch)

    def _free_slots(self) -> int:
        return self.options.slots - len(self._queued) - len(self._running)

    def _claim(self) -> list[Held]:
        with self._slots_changed:
            if not self._slots_changed.wait_for(lambda: self._free_slots() > 0, 0.25):
                return []
            wanted = min(MAX_FETCH, self._free_slots())
        asked_at = time.monotonic()
        claimed = self._fetch_and_hold(max_tasks=wanted, async_response_timeout=self.options.poll_ms)
        if not claimed:
            # A fetch that failed came back early, and must not be repeated in a tight loop.
            self.stopping.wait(asked_at + self.options.poll_ms / 1000 - time.monotonic())
        return claimed

    def _fetch_and_hold(self, **wanted: Any) -> list[Held]:
        asked_at = time.monotonic()
        try:
            jobs = self.fetch(self._fetch.model_copy(update=wanted))
        except (EngineUnavailable, Refused) as error:
            if isinstance(error, Refused) and (error.status in (401, 403) or error.reason == MANIFEST_DRIFT):
                raise
            log.warning("fetch failed: %s", error)
            return []
        with self._slots_changed:
            # Started here, and not with the Worker, because a thread does not survive the fork of Celery's pool.
            if self._lease_thread is None:
                self._lease_thread = threading.Thread(target=self._watch_leases, name="leases", daemon=True)
                self._lease_thread.start()
        return [self._hold(job, asked_at) for job in jobs]

    def _hold(self, job: LockedJob, asked_at: float) -> Held:
        return Held(self.engine, job, self.options.worker_id, self.options.lease_ms, asked_at, self.stopping)

    def _watch_leases(self) -> None:
        """Renews a running Job's lease once a third of it has passed. This thread never waits for the engine."""
        lease_seconds = self.options.lease_ms / 1000
        while not self._stopped.wait(min(1, lease_seconds / 10)):
            with self._slots_changed:
                self._drop_queued(sent_before=time.monotonic() - lease_seconds)
                running = list(self._running)
            for held in running:
                if 0 < held.ends_at < time.monotonic() + lease_seconds * 2 / 3:
                    held.renew_in_background()

    def _drop_queued(self, sent_before: float) -> None:
        """A queued Job gets no heartbeats. If its message is lost, its lease runs out and it is claimed again."""
        for key, queued in list(self._queued.items()):
            if queued.sent_at < sent_before:
                log.warning("job %s did not start within its lease, and will be claimed again", queued.held.job.id)
                del self._queued[key]
                self._slots_changed.notify_all()

    def _run(self, held: Held) -> None:
        """Run a Job, and in the same slot each Job that the engine hands over with the one before."""
        with self._slots_changed:
            self._running.add(held)
        try:
            while following := self._run_one(held):
                with self._slots_changed:
                    self._running.remove(held)
                    self._running.add(following)
                held = following
        except Exception:
            log.exception("job %s was abandoned, and will be claimed again when its lease runs out", held.job.id)
        finally:
            with self._slots_changed:
                self._running.remove(held)
                self._slots_changed.notify_all()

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
            except InvalidRequest as refusal:  # The engine will never accept this result: it may be too large.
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
                # A suspended Run takes no result. An agent's work is in the journal, so its Job can be given up.
                # A handler's result exists only here, so it is offered again until the Run is resumed.
                if refusal.reason != SUSPENDED or held.job.agent_work or self.stopping.wait(1):
                    raise
