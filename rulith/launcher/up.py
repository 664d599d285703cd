"""Brings up the database, the web server, the workers and the sweeper, and keeps them up.

This process lasts as long as Rulith does, so it imports little. Whatever needs Django is in `lifecycle.py`,
which runs in a child at the start and in another at the stop.
"""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

from engine.db import disk_space
from rulith import folder, starter
from rulith.launcher import home
from rulith.launcher.supervisor import CannotStart, Child, Supervisor, python_command, say

HOST = "127.0.0.1"
STOP_GRACE_MS = 10_000
STOP_SECONDS = STOP_GRACE_MS / 1000 + 5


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
        if not folder.own_database_url() and disk_space.is_full(folder.path()):
            raise CannotStart(disk_space.full_message(folder.path(), "Make room on it, or set RULITH_DATA_DIR."))
        cleanup.enter_context(home.sole_use())
        _require_free(plan.port, "Stop what is using it, or choose another with --port.")
        if plan.starter:
            _require_free(starter.address()["port"], "The starter's services need it. Free it, or use --no-starter.")
        home.start_database(supervisor, cleanup)
        with _child_for("begin", plan) as reports:
            supervisor.remember()
            if children := _next_report(reports, [], stopping):
                cleanup.callback(_stop, plan, supervisor, children)
                for child in children:
                    supervisor.start(child)
            welcome = _next_report(reports, children, stopping)
        if welcome:
            supervisor.remember()
            print(welcome, flush=True)
        _keep_up(supervisor, stopping)
        say("Stopping.")


@contextmanager
def _child_for(step: str, plan: Plan) -> Iterator[Connection]:
    """Runs a step of `rulith.launcher.lifecycle`, and yields the pipe on which it reports. It ends with the block."""
    ours, theirs = Pipe()
    command = python_command("rulith.launcher.lifecycle", step, str(theirs.fileno()))
    child = Child(step, command, options={"pass_fds": [theirs.fileno()]})
    with ours:
        with theirs:
            ours.send(plan)
            child.start()
        try:
            yield ours
        finally:
            child.reap(0)


def _next_report(reports: Connection, children: list[Child], stopping: threading.Event) -> Any:
    """None if Rulith is told to stop first. Until it is up, a child that dies ends the start."""
    while not stopping.is_set():
        if dead := next((child for child in children if not child.running), None):
            raise CannotStart(f"The {dead.name} stopped while starting. The lines above say why.")
        if reports.poll(0.1):
            try:
                report = reports.recv()
            except (EOFError, ConnectionError):
                raise CannotStart("The process that prepares the database stopped. The lines above say why.") from None
            if isinstance(report, CannotStart):
                raise report
            return report
    return None


def _stop(plan: Plan, supervisor: Supervisor, children: list[Child]) -> None:
    """The command-line token is revoked while the children stop, so that the two waits overlap."""
    web_server, *workers = children
    with ExitStack() as revoking:
        try:
            reports = revoking.enter_context(_child_for("end", plan))
        finally:
            supervisor.stop(workers, STOP_SECONDS)
            supervisor.stop([web_server], STOP_SECONDS)  # Last, because the starter's Tool Worker polls it.
        reports.poll(STOP_SECONDS)  # The child closes its pipe when it is done.


def _keep_up(supervisor: Supervisor, stopping: threading.Event) -> None:
    data, was_full = folder.path(), False
    while not stopping.wait(0.2):
        is_full = disk_space.is_full(data)
        if is_full != was_full:
            say(disk_space.full_message(data) if is_full else "The disk has room again.")
        was_full = is_full
        supervisor.restart_the_dead()


def _require_free(port: int, remedy: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise CannotStart(f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). {remedy}") from None
