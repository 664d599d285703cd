import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from tests.support.world import wait_until


class WorkerProcess:
    LEASE_SECONDS = 3600  # So that it sends no heartbeat, and only the test ends its lease.

    def __init__(self, forker, trace):
        self.pid, self.trace, self.exit_code = int(forker.stdout.readline()), trace, None
        threading.Thread(target=self._wait, args=[forker], daemon=True).start()

    def _wait(self, forker):
        self.exit_code = int(forker.stdout.readline())

    @property
    def dead(self):
        return self.exit_code is not None

    @property
    def boundaries(self):
        return list(dict.fromkeys(self.trace.read_text().splitlines()))

    def send(self, number):
        os.kill(self.pid, number)

    def kill(self):
        if not self.dead:
            with suppress(ProcessLookupError):
                self.send(signal.SIGKILL)
        wait_until(lambda: self.dead)


@pytest.fixture(scope="session")
def forker(database_url):
    command, environment = [sys.executable, "-m", "tests.faults.forker"], {"RULITH_DATABASE_URL": database_url}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        yield process


@contextmanager
def _worker_process(forker, world, fatal=None, tools=None, **role):
    """With `tools`, an `Example`, it is that one's Tool Worker. See forker.py for the other roles."""
    settings = {
        "AGENT_MAX_TASKS": 1,
        "AGENT_MAX_RELAYS": 1,
        "AGENT_POLL_INTERVAL_MS": 100,
        "AGENT_TOOL_TIMEOUT_MS": 600_000,
    }
    settings["AGENT_LOCK_DURATION_MS"] = WorkerProcess.LEASE_SECONDS * 1000
    settings["DATA_DIR"] = tempfile.mkdtemp(dir=world.folder)  # Its spool is lost with its host.
    environment = os.environ | world.environment(tools.key if tools else world.worker_api.token, **settings)
    trace = world.folder / "boundaries"
    trace.write_text("")
    order = {"environment": environment, "over_http": world.over_http, "fatal": fatal, "trace": str(trace)}
    order["tools"] = tools and str(tools.folder)
    print(json.dumps(order | role), file=forker.stdin, flush=True)
    process = WorkerProcess(forker, trace)
    try:
        yield process
    finally:
        process.kill()


@pytest.fixture
def worker_process(forker, world):
    """`with worker_process() as process` runs an Agent Worker in a process of its own, one at a time."""
    return partial(_worker_process, forker, world)
