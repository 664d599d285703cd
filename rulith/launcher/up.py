"""Brings up the database, the web server, the workers and the sweeper, and keeps them up."""

import fcntl
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from engine.protocol import config
from rulith import folder, roles, starter
from rulith.launcher import postgres
from rulith.launcher.supervisor import PROCESSES, CannotStart, Child, Supervisor, end_leftovers

HOST = "127.0.0.1"
READY_SECONDS = 60
STOP_GRACE_MS = 10_000


@dataclass(frozen=True)
class Plan:
    port: int
    agent: bool
    starter: bool
    handlers: list[str]

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


def run(plan: Plan) -> None:
    stopping, supervisor = threading.Event(), Supervisor()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as cleanup:
        cleanup.enter_context(_sole_use_of_folder())
        _clear_up_after_a_kill()
        _require_free(plan.port, "Stop what is using it, or choose another with --port.")
        if plan.starter:
            _require_free(starter.address()["port"], "The starter's services need it. Free it, or use --no-starter.")
        _ensure_keys()
        _start_database(supervisor, cleanup)
        from rulith.launcher import bootstrap  # It needs Django, which needs the database's address.

        cleanup.callback(bootstrap.disconnect)
        token, first_refund = bootstrap.prepare(with_starter=plan.starter)
        children = list(_children(plan))
        cleanup.callback(
            lambda: supervisor.stop([child for child in children if child.process], STOP_GRACE_MS / 1000 + 5)
        )
        for child in children:
            supervisor.start(child)

        def wait_for(condition: Callable[[], bool]) -> bool:
            return _wait_for(condition, children, stopping)

        if wait_for(lambda: _answers(plan.url)):
            folder.write(folder.SERVER, folder.read(folder.SERVER) | {"url": plan.url, "token": token})
        elif not stopping.is_set():
            raise CannotStart(f"The web server did not answer within {READY_SECONDS} s.")
        if first_refund and plan.agent:
            wait_for(lambda: bootstrap.has_settled(first_refund))
        if not stopping.is_set():
            supervisor.remember()
            print(bootstrap.welcome(plan.url, agent=plan.agent), flush=True)
        while not stopping.wait(0.2):
            supervisor.restart_the_dead()
        print("Stopping.", file=sys.stderr, flush=True)


@contextmanager
def _sole_use_of_folder() -> Iterator[None]:
    home = folder.path()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home / "up.lock").open("a")
    except OSError as error:
        raise CannotStart(
            f"The data folder {home} cannot be used ({error.strerror}). Set RULITH_DATA_DIR to another."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {url}" if (url := folder.read(folder.SERVER).get("url")) else ""
            raise CannotStart(
                f"Rulith is already running on {home}{where}. Stop it, or set RULITH_DATA_DIR to another folder."
            ) from None
        try:
            yield
        finally:
            for name in (folder.SERVER, PROCESSES):
                (home / name).unlink(missing_ok=True)


def _clear_up_after_a_kill() -> None:
    end_leftovers()
    scratch = Path(folder.read(folder.SERVER).get("scratch", ""))
    if scratch.name.startswith(postgres.SCRATCH_PREFIX):
        shutil.rmtree(scratch, ignore_errors=True)
    folder.write(folder.SERVER, {})


def _require_free(port: int, remedy: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise CannotStart(f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). {remedy}") from None


def _ensure_keys() -> None:
    if not folder.read(folder.KEYS) and (folder.path() / "postgres").exists():
        raise CannotStart(
            f"{folder.path() / folder.KEYS} is missing, and the database cannot be read without it. Restore it."
        )
    folder.ensure_keys()


def _start_database(supervisor: Supervisor, cleanup: ExitStack) -> None:
    if not folder.own_database_url():
        database = cleanup.enter_context(
            postgres.prepared(folder.path(), folder.read(folder.KEYS)["database_password"])
        )
        folder.write(folder.SERVER, {"database": database.url, "scratch": str(database.scratch)})
        supervisor.start(database.server)
        postgres.wait_until_ready(database)
    roles.setup_django()


def _children(plan: Plan) -> Iterator[Child]:
    python = [sys.executable, "-P", "-m"]  # -P: a file in the working folder must not stand in for a package.
    environment = dict(os.environ)
    for kind in ("AGENT", "TASK"):
        environment[f"RULITH_{kind}_STOP_GRACE_MS"] = config.text(f"{kind}_STOP_GRACE_MS", str(STOP_GRACE_MS))
    modules = [*plan.handlers, *(["rulith.starter.handlers"] if plan.starter else [])]
    web = ["granian", "--interface=wsgi", f"--host={HOST}", f"--port={plan.port}", "--no-ws", "--log-level=error"]
    web += ["--blocking-threads=64", "--workers-kill-timeout=3", "rulith.wsgi:application"]
    wanted = [
        (True, "web server", web),
        (plan.agent, "Agent Worker", ["rulith.roles", "agent"]),
        (plan.starter, "starter", ["rulith.starter.services", plan.url]),
        (bool(modules), "task worker", ["rulith.roles", "tasks", *modules]),
        (True, "sweeper", ["rulith.roles", "sweeper"]),
    ]
    return (Child(name, [*python, *arguments], options={"env": environment}) for on, name, arguments in wanted if on)


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/api/actuator/health/readiness", trust_env=False, verify=False).status_code == 200
    except httpx.TransportError:
        return False


def _wait_for(condition: Callable[[], bool], children: list[Child], stopping: threading.Event) -> bool:
    deadline = time.monotonic() + READY_SECONDS
    while time.monotonic() < deadline and not stopping.wait(0.1):
        if dead := next((child for child in children if not child.running), None):
            raise CannotStart(f"The {dead.name} stopped while starting. The lines above say why.")
        if condition():
            return True
    return False
