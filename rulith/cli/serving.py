"""Commands that run until they are stopped."""

import sys
from typing import Annotated

import typer

from engine.protocol import config
from rulith import starter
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
    from rulith.launcher.supervisor import CannotStart
    from workers.handlers import load

    load(handlers or [])
    try:
        launcher.run(
            launcher.Plan(port or config.integer("PORT", 5601, 1, 65535), not no_agent, not no_starter, handlers or [])
        )
    except CannotStart as error:
        sys.exit(str(error))


def agent_worker() -> None:
    """Run an Agent Worker that reaches the engine over HTTP. It needs no database."""
    from rulith import roles
    from workers.http import HttpEngine

    engine = HttpEngine(*connecting.worker_address("agent-worker"))
    worker = roles.agent_worker(engine, starter_tools=starter.is_on_this_folder())
    roles.serve(worker, f"Agent Worker polling {engine.api.url}.")


def task_worker(
    modules: Annotated[list[str], typer.Argument(metavar="MODULE...", help="A dotted name or a .py file.")],
) -> None:
    """Run your own engine-task handlers against the engine, over HTTP."""
    from rulith import roles
    from workers.http import HttpEngine

    engine = HttpEngine(*connecting.worker_address("task-worker"))
    worker = roles.task_worker(engine, modules)
    roles.serve(worker, f"Polling {engine.api.url} for {', '.join(worker.topics)}.")
