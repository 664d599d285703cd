"""What a process keeps in memory about Runs: their keys, rows, boards and conversations.

An erasure must reach these too. The process that erases a Run drops its entries at once. Every other process drops
them because no entry outlasts a minute without use, which rests on no message that could be lost.
"""

import threading
import time
from collections import OrderedDict
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

V = TypeVar("V")

IDLE_SECONDS, CHECK_SECONDS = 55, 5

_lock = threading.Lock()
_caches: list["RunCache[Any]"] = []
_expirer: threading.Thread | None = None


class _Entry(NamedTuple):
    run_id: UUID
    value: Any
    stored_at: float


class RunCache(Generic[V]):
    """Whoever uses a value puts it back, so the first entry is the one that has been idle longest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.entries: OrderedDict[UUID, _Entry] = OrderedDict()
        _caches.append(self)

    def get(self, key: UUID) -> V | None:
        entry = self.entries.get(key)
        return entry.value if entry else None

    def pop(self, key: UUID) -> V | None:
        with _lock:
            entry = self.entries.pop(key, None)
        return entry.value if entry else None

    def put(self, key: UUID, run_id: UUID, value: V) -> None:
        global _expirer
        with _lock:
            self.entries[key] = _Entry(run_id, value, time.monotonic())
            self.entries.move_to_end(key)
            if len(self.entries) > self.capacity:
                self.entries.popitem(last=False)
            if _expirer is None or not _expirer.is_alive():  # A thread does not survive a fork.
                _expirer = threading.Thread(target=_keep_expiring, name="cache expiry", daemon=True)
                _expirer.start()


def forget(run_id: UUID) -> None:
    with _lock:
        for cache in _caches:
            for key in [key for key, entry in cache.entries.items() if entry.run_id == run_id]:
                del cache.entries[key]


def _keep_expiring() -> None:
    while True:
        time.sleep(CHECK_SECONDS)
        _expire(before=time.monotonic() - IDLE_SECONDS)


def _expire(before: float) -> None:
    with _lock:
        for cache in _caches:
            while cache.entries and next(iter(cache.entries.values())).stored_at < before:
                cache.entries.popitem(last=False)
