"""The beginning and the end of one `rulith up`. Each runs in a child that exits, and takes Django's memory with it.

The child reads the Plan from a pipe, and reports on the same pipe. An error for the user is a report too.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from multiprocessing.connection import Connection

import httpx

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Refused
from rulith import folder, roles
from rulith.launcher import home
from rulith.launcher.supervisor import CannotStart, Child, python_command
from rulith.launcher.up import HOST, STOP_GRACE_MS, Plan
from workers import handlers

READY_SECONDS = 60


def begin(plan: Plan, launcher: Connection) -> None:
    """Reports twice: the children to start, once the database is ready for them, and then the welcome."""
    from rulith.launcher import bootstrap  # It needs Django to be set up.

    handlers.load(plan.handlers)  # A bad module is then one clear line, and not a child that keeps dying.
    first_refund = bootstrap.prepare(with_starter=plan.starter)
    token = bootstrap.create_command_line_token(plan.port)
    launcher.send(list(_children(plan)))
    if not _wait_for(lambda: _answers(plan.url)):
        raise CannotStart(f"The web server did not answer within {READY_SECONDS} s.")
    folder.write(folder.SERVER, folder.read(folder.SERVER) | {"url": plan.url, "token": token})
    if first_refund and plan.agent:
        _wait_for(lambda: bootstrap.has_settled(first_refund))
    launcher.send(bootstrap.welcome(plan.url, agent=plan.agent))


def end(plan: Plan) -> None:
    from engine.db.pool import borrowed_connection
    from rulith.launcher import bootstrap

    with borrowed_connection():
        bootstrap.revoke_command_line_token(plan.port)


def _children(plan: Plan) -> Iterator[Child]:
    """The web server comes first."""
    environment = os.environ | {"RULITH_PUBLIC_URL": config.settings.public_url or plan.url}
    for worker in (config.settings.agent, config.settings.task):
        if not worker.is_given("stop_grace_ms"):
            environment[f"RULITH_{worker.prefix}STOP_GRACE_MS"] = str(STOP_GRACE_MS)
    wanted = {"web server": roles.web_command(HOST, plan.port)}
    if plan.starter:
        wanted["shared worker"] = ["rulith.launcher.shared_worker", *(["agent"] if plan.agent else [])]
    else:
        wanted["sweeper"] = ["rulith.roles", "sweeper"]
        if plan.agent:
            wanted["Agent Worker"] = ["rulith.roles", "agent"]
    if plan.handlers:
        wanted["task worker"] = ["rulith.roles", "tasks", *plan.handlers]
    return (Child(name, python_command(*command), options={"env": environment}) for name, command in wanted.items())


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/api/actuator/health/readiness", trust_env=False, verify=False).status_code == 200
    except httpx.TransportError:
        return False


def _wait_for(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + READY_SECONDS
    while time.monotonic() < deadline:
        if condition():
            return True
        time.sleep(0.1)
    return False


def main(step: str, pipe: str) -> None:
    with Connection(int(pipe)) as launcher, ExitStack() as cleanup:
        plan = launcher.recv()
        try:
            home.connect(cleanup)
            if step == "begin":
                begin(plan, launcher)
            else:
                end(plan)
        except (config.BadSetting, Refused, EngineUnavailable, OSError) as error:
            launcher.send(CannotStart(str(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
