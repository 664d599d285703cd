"""Wakes this process's waiting fetches when a commit leaves a Job unclaimed.

A lost notification costs only time, because waiters also poll.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psycopg
from django.db import connection

from engine.runs.rows import CHANNEL

log = logging.getLogger(__name__)

_lock = threading.Lock()
_waiters: dict[threading.Event, frozenset[str] | None] = {}
_listener: threading.Thread | None = None


@contextmanager
def listening(topics: Iterable[str] | None) -> Iterator[threading.Event]:
    """With None, to every topic."""
    global _listener
    rung = threading.Event()
    with _lock:
        _waiters[rung] = None if topics is None else frozenset(topics)
        if _listener is None:
            _listener = threading.Thread(target=_listen, name="bell", daemon=True)
            _listener.start()
    try:
        yield rung
    finally:
        with _lock:
            del _waiters[rung]


def _ring(topic: str | None) -> None:
    with _lock:
        for rung, topics in _waiters.items():
            if topic is None or topics is None or topic in topics:
                rung.set()


def _listen() -> None:
    while True:
        try:
            with psycopg.connect(**connection.get_connection_params(), autocommit=True) as line:
                line.execute(f"LISTEN {CHANNEL}")
                _ring(None)  # For whatever was missed while not listening.
                for notice in line.notifies():
                    _ring(notice.payload)
        except psycopg.OperationalError:
            log.debug("lost the notification connection")
            time.sleep(1)
