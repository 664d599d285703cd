"""A cluster of real processes on loopback, and the harm that can be done to it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from threading import Event, Thread

import httpx
import psutil

from rulith import folder
from rulith.launcher import postgres
from rulith.launcher.supervisor import Child
from tests.chaos.outside import TIMEOUT_SECONDS
from tests.support.relay import serve_relay
from tests.support.world import RULITH, Client, free_port, rulith, wait_until

LEASE_SECONDS = 4
HELD_UP_SECONDS = 30
# What the relay sees of each. A shared commit is one statement, with no COMMIT after it.
A_COMMIT, A_SHARED_COMMIT, A_TIMER_FIRING = b"COMMIT", b'"configuration":', b'"update_runs_timer"'
CELERY = [sys.executable, "-m", "celery", "--app", "rulith.celery", "worker", "--pool=threads", "--concurrency=16"]


class Cluster:
    def __init__(self, home, cleanup, outside, handlers, database_timeout):
        self.home, self.cleanup, self.parts, self.harm = home, cleanup, {}, Counter()
        self.frozen, self.thawed_at = None, 0
        self.database = cleanup.enter_context(postgres.prepared(home, "chaos"))
        self.database.server.start()
        self.relay = cleanup.enter_context(serve_relay(self.database.url))
        # Long enough for the checker to notice, if Rulith does not end it by itself.
        self.stuck_seconds = min(2 * database_timeout, HELD_UP_SECONDS + 10)
        port, redis_port, keys = free_port(), free_port(), folder.new_keys()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "DATA_DIR": home / "data",
            "DATABASE_URL": self.relay.url,
            "DATABASE_TIMEOUT_SECONDS": database_timeout,
            "BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
            "ENCRYPTION_KEY": keys["encryption_key"],
            "SECRET_KEY": keys["secret_key"],
            "PORT": port,
            "ENGINE_URL": self.url,
            "HANDLERS": ",".join(str(Path(__file__).with_name(name)) for name in handlers),
            "LLM_OPENAI_BASE_URL": outside.model.url,
            "LLM_OPENAI_API_KEY": outside.model.key,
            "LLM_MODEL": "gpt-5.5",
            "AGENT_ALLOWED_TOOLS": "shop",
            **{f"AGENT_{wait}_TIMEOUT_MS": TIMEOUT_SECONDS * 1000 for wait in ("TOOL", "MAX")},
            **{f"{kind}_LOCK_DURATION_MS": LEASE_SECONDS * 1000 for kind in ("AGENT", "TASK", "TOOL")},
        }
        self.env = os.environ | {f"RULITH_{name}": str(value) for name, value in settings.items()}
        self.env["LEDGER_URL"] = outside.payments.url
        self.start("redis", [shutil.which("redis-server"), "--bind", "127.0.0.1", "--port", redis_port, "--save", ""])
        postgres.wait_until_ready(self.database)
        setup = rulith("setup", "--token", env=self.env, cwd=home)
        assert setup.returncode == 0, setup.stderr
        self.start("web", [*RULITH, "web", "--processes", "1"])
        self.start("sweeper", [*RULITH, "sweeper"])
        self.start("worker", CELERY)
        wait_until(self.is_ready)
        self.admin = Client(self.url, setup.stdout.strip())

    def is_ready(self):
        try:
            return httpx.get(f"{self.url}/api/actuator/health/readiness", verify=False).is_success
        except httpx.TransportError:
            return False

    def token(self, name, *groups):
        return self.admin.post("/tokens", {"name": name, "groups": groups})["token"]

    def start(self, name, command, **settings):
        log = self.cleanup.enter_context((self.home / f"{name}.log").open("ab"))
        env = self.env | {f"RULITH_{setting}": value for setting, value in settings.items()}
        options = {"env": env, "cwd": self.home, "stdout": log, "stderr": log}
        part = self.parts[name] = Child(name, list(map(str, command)), signal.SIGKILL, options)
        part.start()
        self.cleanup.callback(part.stop, 0)

    def mishaps(self, dice):
        """Each kind once, in a seeded order, and then all over again."""
        every = [("kill", name) for name in [*self.parts, "database"]]
        every += [("freeze", name) for name in self.parts if name != "redis"]
        every += [("stall", 3), ("freeze", "lock holder")]
        return cycle(dice.sample(every, len(every)))

    def suffer(self, how, name):
        self.harm["stall connections" if how == "stall" else f"{how} {name}"] += 1
        if how == "stall":
            self.stall_connections(name)
        elif name == "lock holder":
            self.freeze_a_lock_holder()
        elif name == "database":  # Its immediate shutdown: no checkpoint, so it comes back through crash recovery.
            self.database.server.process.send_signal(signal.SIGQUIT)
            self.database.server.reap(time.monotonic() + 30)
            self.database.server.start()
            postgres.wait_until_ready(self.database)
        elif how == "kill":
            self.parts[name].stop(0)
            self.parts[name].start()
        else:
            self.frozen = self.parts[name].process.pid
            os.killpg(self.frozen, signal.SIGSTOP)
            time.sleep(LEASE_SECONDS + 1)
            os.killpg(self.frozen, signal.SIGCONT)
            self.thawed_at, self.frozen = time.monotonic(), None

    def stall_connections(self, count):
        """Each carries out its next statement of one of three kinds, and never hears of that or of anything else."""
        self.relay.triggers += islice(cycle([A_COMMIT, A_SHARED_COMMIT, A_TIMER_FIRING]), count)
        time.sleep(self.stuck_seconds)
        self.relay.triggers.clear()
        self.relay.drop_stalled()

    def freeze_a_lock_holder(self):
        script = Path(__file__).with_name("lock_holder.py")
        with subprocess.Popen([sys.executable, script], env=self.env, cwd=self.home, stdout=subprocess.PIPE) as holder:
            try:
                assert holder.stdout.readline() == b"locked\n"
                time.sleep(self.stuck_seconds)
            finally:
                holder.kill()

    @contextmanager
    def poisoned_worker(self):
        """A worker that is started again whenever it dies, as an orchestrator would. Gives the list of its ends."""
        command = [*RULITH, "task-worker", str(Path(__file__).with_name("poison.py"))]
        env, ends = self.env | {"RULITH_ENGINE_TOKEN": self.token("poisoned", "rulith-worker")}, []
        log = self.cleanup.enter_context((self.home / "poisoned.log").open("ab"))
        worker, done = Child("poisoned", command, signal.SIGKILL, {"env": env, "stdout": log, "stderr": log}), Event()

        def keep_running():
            worker.start()
            while not done.wait(0.2):
                if not worker.running:
                    ends.append(worker.process.returncode)
                    worker.start()
            worker.stop(0)

        (keeper := Thread(target=keep_running)).start()
        try:
            yield ends
        finally:
            done.set()
            keeper.join()

    def memory(self):
        """The resident megabytes of each of Rulith's own parts, with its child processes."""
        roots = {name: psutil.Process(part.process.pid) for name, part in self.parts.items() if name != "redis"}
        return {
            name: sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]) / 1e6
            for name, root in roots.items()
        }

    def died(self):
        """Of themselves, which none should."""
        return [name for name, part in self.parts.items() if not part.running]
