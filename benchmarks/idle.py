"""The memory of `rulith up` with the starter, idle once its first refund waits for an approval. Linux only."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.installation import data_folder, free_port
from rulith.client import Client

TARGET_MB, IDLE_SECONDS = 550, 15
MB = 2**20


def is_waiting_for_approval() -> bool:
    with Client() as owner:
        [refund] = owner.request("GET", "/instances")
        return [wait.kind for wait in owner.get(refund["id"]).waiting_for] == ["PERSON"]


def report(launcher: psutil.Process) -> None:
    memory, database = {}, []
    for process in [launcher, *launcher.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):  # PostgreSQL's processes come and go.
            program, memory[process] = Path(process.exe()).name, process.memory_full_info()
            if program == "postgres":
                database.append(process)
    family = list(memory)
    python = [process for process in family if process not in database]

    def total(kind: str, processes: list[psutil.Process]) -> int:
        return round(sum(getattr(memory[process], kind) for process in processes) / MB)

    rows = [(" ".join(process.cmdline()).rpartition(" -m ")[2][:60], [process]) for process in python]
    print("  RSS   PSS")
    for name, processes in [*rows, (f"PostgreSQL, {len(database)} processes", database)]:
        print(f"{total('rss', processes):5} {total('pss', processes):5}  {name}")
    print(
        f"Idle rulith up: {total('rss', python)} MB, the summed RSS of its {len(python)} Python processes,"
        f" without PostgreSQL. The target is {TARGET_MB}."
    )
    print(f"Summed PSS: {total('pss', python)} MB without PostgreSQL, and {total('pss', family)} MB with it.")
    print(
        f"Read {IDLE_SECONDS} s after the starter's first refund began to wait for its approval. A MB is 2**20 bytes."
        " RSS counts a shared page in every process that has it, and PSS divides it among them."
    )


if __name__ == "__main__":
    command = [sys.executable, "-m", "rulith", "up", "--port", str(free_port())]
    with data_folder(), subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        try:
            if not any(b"is running" in line for line in running.stdout) or not is_waiting_for_approval():
                sys.exit("The starter's first refund did not reach its approval.")
            time.sleep(IDLE_SECONDS)
            report(psutil.Process(running.pid))
        finally:
            running.terminate()
            running.communicate()
