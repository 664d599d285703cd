"""One Agent Worker process with 2,000 model requests in flight, counted at a scripted model on loopback."""

import os
import resource
import subprocess
import sys
import threading
import time

import psutil

from benchmarks import installation
from tests.support import documents, vendors

REQUESTS, LIMIT_SECONDS = 2000, 300
HOLD_SECONDS = 45  # Longer than a lease, so each one must have been renewed.
MAX_MEGABYTES, MAX_CONNECTIONS = 1024, 20


def main() -> None:
    # Each request is an open file here and in the worker, and many systems begin with room for only 1,024.
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * REQUESTS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    release = threading.Event()

    def script(conversation: object) -> object:
        release.wait(LIMIT_SECONDS)
        return vendors.say("Done.")

    with installation.server() as url, vendors.serve("openai", script) as model:
        os.environ.update(RULITH_LLM_OPENAI_API_KEY="test-key", RULITH_LLM_OPENAI_BASE_URL=model.url)
        installation.use(installation.new_database(url))
        from django.db import connection

        from engine.access.models import DEFAULT_PROJECT
        from engine.access.permissions import ENGINE
        from engine.definitions import deploy
        from engine.processes import driver
        from engine.runs.models import Run, Status

        agent = documents.agent(timeout_ms=LIMIT_SECONDS * 1000, budget_usd=1)
        deploy.deploy(ENGINE, DEFAULT_PROJECT, documents.process(agent))
        for _ in range(REQUESTS):
            driver.start(ENGINE, DEFAULT_PROJECT, "flow", {})
        settings = {
            "RULITH_AGENT_MAX_TASKS": str(REQUESTS),
            "RULITH_AGENT_MAX_TIMEOUT_MS": str(LIMIT_SECONDS * 1000),
            "PGAPPNAME": "measured",
        }
        worker = psutil.Popen(
            [sys.executable, "-m", "rulith.roles", "agent"], env=os.environ | settings, stdin=subprocess.DEVNULL
        )
        began, full_at, in_flight, megabytes, connections = time.monotonic(), None, 0, 0, 0
        try:
            while Run.objects.filter(status=Status.ACTIVE).exists() and time.monotonic() < began + LIMIT_SECONDS:
                with connection.cursor() as cursor:
                    cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'measured'")
                    connections = max(connections, cursor.fetchone()[0])
                megabytes = max(megabytes, worker.memory_info().rss >> 20)
                in_flight = in_flight if release.is_set() else len(model.asked)
                full_at = full_at or (time.monotonic() if in_flight >= REQUESTS else None)
                if full_at and time.monotonic() > full_at + HOLD_SECONDS:
                    release.set()
                time.sleep(0.25)
        finally:
            release.set()
            cpu_seconds = sum(worker.cpu_times()[:2])
            worker.terminate()
            for stuck in psutil.wait_procs([worker], 60)[1]:
                stuck.kill()
        completed = Run.objects.filter(status=Status.COMPLETED).count()
        connection.close()
        connection.close_pool()
    print(f"In flight at once: {in_flight}, {(full_at or began) - began:.0f} s after the worker was started")
    print(f"Peak memory: {megabytes} MB (limit {MAX_MEGABYTES}); connections: {connections} (limit {MAX_CONNECTIONS})")
    print(f"Instances completed: {completed}; model requests in all: {len(model.asked)}")
    print(f"The worker's CPU time: {cpu_seconds:.0f} s")
    met = (
        in_flight == completed == len(model.asked) == REQUESTS
        and megabytes < MAX_MEGABYTES
        and connections < MAX_CONNECTIONS
    )
    sys.exit(0 if met else "The target was missed.")


if __name__ == "__main__":
    main()
