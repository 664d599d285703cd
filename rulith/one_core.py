"""Keeps a process's threads on one core, and moves them together when another core has more room.

Python runs one thread at a time. Spread over cores, each hand-over of that right leaves the caches behind,
which costs a busy Agent Worker about 40% of its processor time.
"""

import os
import random
import sys
import threading
import time
from contextlib import suppress

import psutil

LOOK_SECONDS = 1
ROOM_TO_MOVE = 0.3  # Of a core. Less is not worth a move.


def keep_to_one() -> None:
    # Where a container hides some cores, their numbers do not match their statistics.
    if sys.platform == "linux" and 0 < max(allowed := os.sched_getaffinity(0)) < len(psutil.cpu_times(percpu=True)):
        threading.Thread(target=_follow_the_room, args=[allowed], name="one-core", daemon=True).start()


def better_core(here: int, own: float, idle: dict[int, float]) -> int:
    """`own` is the share of its core that the process used, and `idle` what nobody used of each."""
    roomiest = max(idle, key=idle.__getitem__)
    return roomiest if idle[roomiest] > own + idle[here] + ROOM_TO_MOVE else here


def _follow_the_room(allowed: set[int]) -> None:
    process, here = psutil.Process(), random.choice(sorted(allowed))
    with suppress(OSError):  # A sandbox may forbid this.
        while True:
            for thread in process.threads():
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, {here})
                    # A thread that wakes then waits its turn, where it would interrupt the one whose lock it needs.
                    os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))
            # Unevenly, or two workers on one core would both leave it at once.
            seconds, used = LOOK_SECONDS * random.uniform(0.5, 1.5), time.process_time()
            busy = psutil.cpu_percent(seconds, percpu=True)
            idle = {core: 1 - busy[core] / 100 for core in allowed}
            here = better_core(here, (time.process_time() - used) / seconds, idle)
