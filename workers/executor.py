"""This process's Celery worker, fed through a transport in memory.

The Job table is the queue, so nothing here has to survive: a lost message is only a lease that runs out.
"""

import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from queue import Empty
from typing import Any

from celery import Celery
from celery.concurrency.thread import TaskPool
from kombu.transport import memory

MAX_THREADS = 2000  # Made only as they are needed; a Worker's slots are the real limit.

_activity = threading.Condition()
_waiting: dict[int, Callable[[], None]] = {}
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
    _waiting.pop(ticket)()


@cache
def _start() -> None:
    worker = app.WorkController(
        pool_cls=Pool, concurrency=MAX_THREADS, without_mingle=True, without_gossip=True, without_heartbeat=True
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()


def submit(work: Callable[[], None]) -> None:
    with _activity:
        _start()
    _waiting[ticket := next(_tickets)] = work
    run_job.apply_async((ticket,))
