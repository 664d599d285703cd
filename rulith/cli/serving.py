"""Commands that run until they are stopped."""

import os
import sys
from typing import Annotated

import typer

from engine.protocol import config
from rulith import folder, starter
from rulith.cli import connecting


def up(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port on loopback. Default: 5601.")] = None,
    no_agent: Annotated[bool, typer.Option("--no-agent", help="Run no Agent Worker.")] = False,
    no_starter: Annotated[bool, typer.Option("--no-starter", help="Leave out the starter project.")] = False,
    handlers: Annotated[
        list[str] | None, typer.Option(metavar="MODULE", help="Also run the handlers in this module or file.")
    ] = None,
) -> None:
    """Run the database, the Console, the API and the workers on this machine."""
    from rulith.launcher import up as launcher

    launcher.run(launcher.Plan(port or config.settings.port, not no_agent, not no_starter, handlers or []))


def web(processes: Annotated[int, typer.Option(min=1, max=256, help="How many answer on the port.")] = 2) -> None:
    """Run only the Console and the API, on RULITH_HOST and RULITH_PORT. For a cluster."""
    from engine.access import oidc
    from rulith import roles

    _require_own_database()
    folder.require_secret_key()
    config.settings.check()
    oidc.provider()  # A bad sign-on setting must stop the start, and not each sign-in.
    command = roles.web_command(config.settings.host, config.settings.port, processes, grace_seconds=10)
    os.execv(sys.executable, [sys.executable, "-P", "-m", *command])


def sweeper() -> None:
    """Run only the sweeper: timers, leases, notifications, and messages to the broker. For a cluster."""
    from rulith import roles

    _require_own_database()
    roles.main("sweeper")


def _require_own_database() -> None:
    if not folder.own_database_url():
        raise config.BadSetting("A cluster needs DATABASE_URL. On one machine, `rulith up` runs everything.")


def agent_worker() -> None:
    """Run an Agent Worker that reaches the engine over HTTP. It needs no database."""
    from rulith import roles
    from workers.http import HttpEngine

    engine = HttpEngine(*connecting.worker_address("agent-worker"))
    roles.set_cpu_affinity(config.settings.agent)
    workers = roles.agent_workers(engine, starter_tools=starter.is_on_this_folder(), spool_name=str(engine.api.url))
    roles.serve(workers, f"Agent Worker polling {engine.api.url}.")


def task_worker(
    modules: Annotated[list[str], typer.Argument(metavar="MODULE...", help="A dotted name or a .py file.")],
) -> None:
    """Run your own engine-task handlers against the engine, over HTTP."""
    from rulith import roles
    from workers.http import HttpEngine

    engine = HttpEngine(*connecting.worker_address("task-worker"))
    roles.set_cpu_affinity(config.settings.task)
    worker = roles.task_worker(engine, modules)
    roles.serve([worker], f"Polling {engine.api.url} for {', '.join(worker.topics)}.")
