"""This process's Celery worker, fed through a transport in memory.

The Job table is the queue, so nothing here has to survive the process.
"""

import threading
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from queue import Empty
from typing import Any

from celery import Celery
from celery.concurrency.thread import TaskPool
from kombu.transport import memory

MAX_THREADS = 2000  # Made only as they are needed; a Worker's slots are the real limit.
LOST_AFTER_SECONDS = 2

_activity = threading.Condition()
_waiting: dict[int, tuple[Callable[[], None], float]] = {}  # With when each was last sent.
_tickets = count()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        with _activity:
            super()._put(queue, message, **options)
            _activity.notify_all()


class Transport(memory.Transport):
    """Wakes its consumer the moment a message is put, where kombu's own would poll."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        assert self.cycle is not None
        with _activity:
            try:
                self.cycle.get(self._deliver)
            except Empty:
                _activity.wait(timeout)
                raise TimeoutError from None


class Pool(TaskPool):
    """Names its app, which is not the default one: handlers may well use Celery for themselves."""

    def on_apply(self, target: Any, *arguments: Any, **options: Any) -> Any:
        return super().on_apply(partial(target, app=app), *arguments, **options)


app = Celery("rulith", set_as_current=False, fixups=[])
app.conf.update(
    broker_transport=f"{__name__}:Transport",
    # These two, unlike broker_url, are not overridden by a CELERY_BROKER_URL meant for something else.
    broker_read_url="memory://localhost",
    broker_write_url="memory://localhost",
    task_default_queue="rulith",
    task_ignore_result=True,
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
)


@app.task(name="rulith.run_job", shared=False)
def run_job(ticket: int) -> None:
    with _activity:
        waiting = _waiting.pop(ticket, None)
    if waiting:
        waiting[0]()


@cache
def _start() -> None:
    worker = app.WorkController(
        pool_cls=Pool, concurrency=MAX_THREADS, without_mingle=True, without_gossip=True, without_heartbeat=True
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()


def submit(work: Callable[[], None]) -> None:
    with _activity:
        _start()
        _waiting[ticket := next(_tickets)] = work, time.monotonic()
    run_job.apply_async((ticket,))


def send_lost_again() -> None:
    """The transport can drop a message that is sent while it starts, and that Job's lease would be kept for ever."""
    with _activity:
        lost = [ticket for ticket, (_, at) in _waiting.items() if time.monotonic() > at + LOST_AFTER_SECONDS]
        _waiting.update({ticket: (_waiting[ticket][0], time.monotonic()) for ticket in lost})
    for ticket in lost:
        run_job.apply_async((ticket,))
