"""From a person's yes until the call reaches its MCP server, on an idle system whose worker is another process."""

import subprocess
import sys
import time
from statistics import median, quantiles

import httpx

from benchmarks import installation, instant, rulith_turns

APPROVALS = 100


def main() -> None:
    with installation.server() as server, instant.serving() as url:
        installation.use(database := installation.new_database(server))
        from engine.access.models import DEFAULT_PROJECT, Principal
        from engine.access.permissions import ADMIN
        from engine.processes import driver
        from engine.runs import tasks
        from engine.runs.models import Task

        person, approved_at = Principal.objects.create(name="reviewer", groups=[ADMIN, "finance"]), []
        rulith_turns.use_model(url, 1)
        command = [sys.executable, "-m", "benchmarks.approvals", database, url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
            worker.stdout.readline()
            for _ in range(APPROVALS):
                run = driver.start(person, DEFAULT_PROJECT, "flow", {})
                while not (task := Task.objects.filter(run=run).first()):
                    time.sleep(0.05)
                time.sleep(0.1)
                approved_at.append(time.time())
                tasks.finish(person, DEFAULT_PROJECT, task.id, outcome="approve")
                time.sleep(0.3)
            worker.kill()
        delays = [
            (end - start) * 1000 for start, end in zip(approved_at, httpx.get(f"{url}/arrivals").json(), strict=True)
        ]
    p95 = quantiles(delays, n=20)[-1]
    print(f"{APPROVALS} approvals: median {median(delays):.0f} ms, p95 {p95:.0f} ms. The target is a p95 of 100.")


if __name__ == "__main__" and sys.argv[1:]:
    installation.use(sys.argv[1])
    rulith_turns.prepare(sys.argv[2], 1, policy="approval_required", idempotency="none", approvers=["finance"])
    print(flush=True)
    sys.stdin.read()
elif __name__ == "__main__":
    main()
