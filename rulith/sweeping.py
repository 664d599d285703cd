"""The sweeper's process: everything that time makes due, each kind on a thread of its own."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from functools import partial

from django.core.management import call_command

from engine.db.pool import borrowed_connection
from engine.notify import webhooks
from engine.protocol import config
from engine.protocol.errors import EngineUnavailable
from engine.providers import refresh
from engine.runs import faults, listener, outbox, sweeper, unit
from rulith import roles
from rulith.publisher import Publisher
from workers import handlers
from workers.runtime import Options, Worker

log = logging.getLogger(__name__)

SWEEP_SECONDS, MAINTENANCE_SECONDS = 0.25, 60


def run() -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    threading.Thread(target=repeat, args=[work_on_drafts, 1, [], stopping], name="drafts", daemon=True).start()
    sweep_until(stopping)


def sweep_until(stopping: threading.Event) -> None:
    def maintain() -> int:
        refresh.refresh_if_due()
        sweeper.tidy()
        call_command("clearsessions")
        return 0

    def notify() -> int:
        for webhook in webhooks.claim_due():
            threading.Thread(target=webhooks.send, args=[webhook], daemon=True).start()
        return 0

    # These have their own threads, because a slow provider or receiver must not hold up a timer.
    threading.Thread(target=repeat, args=[maintain, MAINTENANCE_SECONDS, [], stopping], daemon=True).start()
    threading.Thread(target=repeat, args=[notify, 1, [outbox.TOPIC], stopping], daemon=True).start()
    if config.settings.broker_url:
        publish = Publisher().publish_due
        threading.Thread(target=repeat, args=[publish, SWEEP_SECONDS, None, stopping], daemon=True).start()
    repeat(sweeper.sweep, SWEEP_SECONDS, [unit.SWEEPER_TOPIC], stopping)


def repeat(work: Callable[[], int], seconds: float, topics: list[str] | None, stopping: threading.Event) -> None:
    """Call `work` every `seconds`, and at once when a commit notifies one of `topics` (None means any).

    `work` returns how many rows were due. After a full batch there may be more, so it is called again without a wait.
    """
    with listener.listening(topics) as notified:
        while not stopping.is_set():
            notified.clear()
            try:
                with borrowed_connection():
                    if work() >= faults.BATCH:
                        continue
            except EngineUnavailable as error:
                log.warning("%s", error)
            except Exception:
                log.exception("the sweeper failed, and goes on")
            notified.wait(seconds)


def work_on_drafts() -> int:
    """Returns only by raising, as when the database is not up yet. `repeat` then starts it again."""
    found = handlers.load(["rulith.draft_work"])
    options = Options(f"drafts-{os.getpid()}", slots=2, poll_ms=60_000)
    worker = Worker(roles.local_engine("drafts-worker"), options, sorted(found), partial(handlers.run, found))
    worker.register()
    worker.serve()
    return 0
