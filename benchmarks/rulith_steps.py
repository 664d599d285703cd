"""Rulith with its defaults: the interpreter, leases, history, encryption, Celery and the sweeper."""

import os
import threading
from typing import Any

from benchmarks import installation, workload
from rulith import roles
from rulith.worker import Job, handler
from tests.support import documents

last_steps = threading.Semaphore(0)


@handler("count")
def step(job: Job) -> dict[str, Any]:
    if job.variables["n"] + 1 == workload.STEPS:
        last_steps.release()
    return {"n": job.variables["n"] + 1}


def chain() -> list[dict[str, Any]]:
    return [documents.task(f"s{n}", service="count") for n in range(workload.STEPS)]


def main() -> None:
    installation.use(workload.database_url())
    from engine.access.models import DEFAULT_PROJECT
    from engine.access.permissions import ENGINE
    from engine.db.pool import borrowed_connection
    from engine.definitions import deploy
    from engine.processes import driver
    from engine.runs.models import Run, Status
    from engine.runs.payloads import Payloads
    from rulith.sweeping import sweep_until

    ours = Run.objects.filter(project=DEFAULT_PROJECT, definition_key="chain")

    def start() -> None:
        with borrowed_connection():
            driver.start(ENGINE, DEFAULT_PROJECT, "chain", {"n": 0})

    def run(count: int) -> None:
        workload.in_threads(start, count)
        for _ in range(count):
            assert last_steps.acquire(timeout=120)
        installation.wait_for_receipts(ours)

    deploy.deploy(ENGINE, DEFAULT_PROJECT, documents.process(*chain(), key="chain"))
    worker = roles.task_worker(roles.local_engine(), ["__main__"])
    assert worker.options.slots == workload.CONCURRENCY
    worker.register()
    threading.Thread(target=worker.serve, daemon=True).start()
    threading.Thread(target=sweep_until, args=[worker.stopping], daemon=True).start()
    workload.measure(run)
    for ended in ours:
        assert (ended.status, Payloads(ended).open(ended.variables)) == (Status.COMPLETED, {"n": workload.STEPS})
    assert not ours.filter(receipt=None).exists()
    os._exit(0)


if __name__ == "__main__":
    main()
