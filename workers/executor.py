"""A Celery worker inside this process, for installations without a broker. Its messages stay in memory."""

import threading
from functools import partial
from typing import Any
from uuid import uuid4

from celery.concurrency.thread import TaskPool
from kombu.transport import memory

from engine.protocol.wire import LockedJob
from workers import tasks

MAX_THREADS = 2000  # Threads are made only as they are needed; a Worker's slots are the real limit.
START_SECONDS = 120
QUEUE = "rulith"

_published = threading.Event()
_start_lock = threading.Lock()
_ready = threading.Event()


class Channel(memory.Channel):
    def basic_publish(self, *arguments: Any, **options: Any) -> None:
        super().basic_publish(*arguments, **options)
        _published.set()


class Transport(memory.Transport):
    """Wakes its consumer as soon as a message is published. Kombu's own sleeps between polls."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        # Cleared before the queue is read, so that a message published in between still ends the wait.
        _published.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            _published.wait(timeout)
            raise  # Celery's loop calls again at once.


class Pool(TaskPool):
    """Tells Celery which app has the task. It would otherwise look in the current app, which is not ours."""

    def on_apply(self, target: Any, *arguments: Any, **options: Any) -> Any:
        return super().on_apply(partial(target, app=app), *arguments, **options)


app = tasks.create_app(
    broker_transport=f"{__name__}:Transport",
    # These two, unlike broker_url, are not overridden by a CELERY_BROKER_URL meant for something else.
    broker_read_url="memory://localhost",
    broker_write_url="memory://localhost",
    task_default_queue=QUEUE,
    worker_prefetch_multiplier=0,
    worker_disable_rate_limits=True,
)


def start() -> None:
    """Start the worker, once, and wait until it consumes: a message sent while it declares its queue can be lost."""
    with _start_lock:
        if _ready.is_set():
            return
        worker = app.WorkController(
            pool_cls=Pool,
            concurrency=MAX_THREADS,
            ready_callback=lambda consumer: _ready.set(),
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        threading.Thread(target=worker.start, name="celery", daemon=True).start()
        if not _ready.wait(START_SECONDS):
            raise RuntimeError(f"This process's Celery worker did not start within {START_SECONDS} seconds.")


def send(job: LockedJob) -> None:
    """In Celery's message protocol, since `apply_async` costs as much as a step does."""
    arguments, headers = (job.topic_name, str(job.id), job.lease_number), {"task": tasks.NAME, "id": str(uuid4())}
    with app.producer_or_acquire() as producer:
        producer.publish((arguments, {}, None), exchange="", routing_key=QUEUE, headers=headers, serializer="json")
