"""Starts child processes, restarts those that die, and leaves none behind."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from engine.protocol.config import BadSetting
from rulith import folder

PROCESSES = "processes.json"
MAX_PAUSE_SECONDS = 15  # Between two starts of a child that keeps dying.
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class CannotStart(BadSetting):
    """Its message is the one line that the user sees."""


def say(line: str) -> None:
    with suppress(OSError):  # Standard error may be a file on a full disk.
        os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="replace"))


def python_command(module: str, *arguments: str) -> list[str]:
    # -P: a file in the working folder must not stand in for a package.
    return [sys.executable, "-P", "-m", module, *arguments]


@dataclass
class Child:
    name: str
    command: list[str]
    stop_signal: int = signal.SIGTERM
    options: dict[str, Any] = field(default_factory=dict)  # For Popen.
    process: "subprocess.Popen[bytes] | None" = None
    started_at: float = 0
    pause: float = 0.5

    def start(self) -> None:
        def die_with_parent() -> None:
            if sys.platform == "linux":
                _libc.prctl(_PR_SET_PDEATHSIG, self.stop_signal)

        # In a session of its own, so that Ctrl-C reaches only the launcher, which stops things in order.
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=die_with_parent, **self.options
        )
        self.started_at = time.monotonic()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def signal(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)

    def reap(self, deadline: float) -> None:
        """Wait until `deadline`, then end it and whatever it started."""
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(max(0, deadline - time.monotonic()))
            _kill_group(self.process.pid)
            self.process.wait()
            self.process = None

    def stop(self, seconds: float) -> None:
        self.signal()
        self.reap(time.monotonic() + seconds)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


class Supervisor:
    def __init__(self) -> None:
        self.children: list[Child] = []

    def start(self, child: Child) -> None:
        child.start()
        if child not in self.children:
            self.children.append(child)
        self.remember()

    def remember(self) -> None:
        """Write down every descendant, for the next start to end should this one be killed."""
        born = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                born[str(process.pid)] = process.create_time()
        with suppress(OSError):  # The list is only a second line of defence, and a full disk must not stop a restart.
            folder.write(PROCESSES, born)

    def restart_the_dead(self) -> None:
        for child in self.children:
            lived = time.monotonic() - child.started_at
            if not child.running and lived > child.pause:
                status = child.process.returncode if child.process else None
                say(f"The {child.name} stopped (exit status {status}). Starting it again.")
                child.reap(0)
                child.pause = 0.5 if lived > 60 else min(MAX_PAUSE_SECONDS, child.pause * 2)
                try:
                    self.start(child)
                except OSError as error:  # No memory or disk just now. The other children must not end with it.
                    child.started_at = time.monotonic()
                    say(f"The {child.name} could not be started ({error.strerror}). Trying again shortly.")

    def stop(self, children: list[Child], seconds: float) -> None:
        for child in children:
            child.signal()
        deadline = time.monotonic() + seconds
        for child in children:
            child.reap(deadline)
        self.children = [child for child in self.children if child not in children]


def end_leftovers() -> None:
    """End what a killed launcher left running. Birth times tell them from newer owners of the same ids."""
    leftovers = []
    for pid, born in folder.read(PROCESSES).items():
        with suppress(psutil.Error):
            if (process := psutil.Process(int(pid))).create_time() == born:
                leftovers += [process, *process.children(recursive=True)]
    for process in leftovers:
        with suppress(psutil.Error):
            process.kill()  # PostgreSQL recovers from this, and so does everything of ours.
    deadline = time.monotonic() + 5
    while any(map(_alive, leftovers)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
