"""Listens for PostgreSQL notifications, and wakes whatever waits in this process for their topics.

A lost notification costs only time, because waiters also poll.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import psycopg
from django.db import connection

from engine.db.time_limits import LimitedConnection
from engine.runs.commits import CHANNEL

log = logging.getLogger(__name__)

_lock = threading.Lock()
_waiters: dict[str | None, set[Callable[[], object]]] = {}  # By topic. Those under None want every topic.
_thread: threading.Thread | None = None


@contextmanager
def listening(topics: Iterable[str] | None) -> Iterator[threading.Event]:
    """Gives an event that is set whenever a commit notifies one of `topics`. None means any topic."""
    notified = threading.Event()
    with _calling(notified.set, [None] if topics is None else topics):
        yield notified


@contextmanager
def listening_on_loop(topics: Iterable[str]) -> Iterator[asyncio.Event]:
    """The same for a coroutine, which then waits without a thread."""
    notified = asyncio.Event()
    with _calling(partial(asyncio.get_running_loop().call_soon_threadsafe, notified.set), topics):
        yield notified


@contextmanager
def _calling(wake: Callable[[], object], topics: Iterable[str | None]) -> Iterator[None]:
    global _thread
    wanted = set(topics)
    with _lock:
        for topic in wanted:
            _waiters.setdefault(topic, set()).add(wake)
        if _thread is None:
            _thread = threading.Thread(target=_listen, name="listener", daemon=True)
            _thread.start()
    try:
        yield
    finally:
        with _lock:
            for topic in wanted:
                _waiters[topic].remove(wake)
                if not _waiters[topic]:
                    del _waiters[topic]


def _wake(topic: str | None) -> None:
    """None wakes every waiter."""
    with _lock:
        for each in _waiters if topic is None else (topic, None):
            for wake in _waiters.get(each, ()):
                wake()


def _listen() -> None:
    while True:
        try:
            with LimitedConnection.connect(**connection.get_connection_params(), autocommit=True) as database:
                database.execute(f"LISTEN {CHANNEL}")
                _wake(None)  # Notifications sent while there was no connection are lost, so wake everyone.
                while True:
                    for notice in database.notifies(timeout=database.limit_seconds / 2):
                        _wake(notice.payload)
                    database.execute("")  # Only asking shows that a quiet connection still works.
        except psycopg.OperationalError:
            log.debug("lost the notification connection")
            time.sleep(1)
