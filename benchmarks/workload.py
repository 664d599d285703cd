"""The work that every contestant does: workflows of sequential steps, each durable before the next starts."""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

WORKFLOWS, STEPS, CONCURRENCY = 300, 10, 16
AGENTS = 64  # Each takes STEPS tool turns, and then one more to answer.


def database_url() -> str:
    return sys.argv[1]


def in_threads(workflow: Callable[[], object], count: int) -> None:
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(lambda _: workflow(), range(count)))


def measure(run: Callable[[int], None], count: int = WORKFLOWS) -> None:
    """`run` starts that many workflows and returns when all have ended. Prints one JSON line."""
    run(2 * CONCURRENCY)  # Warm-up.
    began, cpu = time.perf_counter(), time.process_time()
    run(count)
    steps = count * STEPS
    figures = {
        "per_s": steps / (time.perf_counter() - began),
        "cpu_ms": (time.process_time() - cpu) * 1000 / steps,
    }
    print(json.dumps(figures), flush=True)
