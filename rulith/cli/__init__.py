"""The `rulith` command. Each command imports what it needs when it runs, so that `validate` starts fast."""

import os
import sys
from typing import Annotated

import typer

from engine.protocol.config import BadSetting
from engine.protocol.errors import EngineUnavailable, Refused
from rulith import folder
from rulith.cli import (
    access,
    backtesting,
    board,
    cases,
    discovering,
    documents,
    governance,
    receipts,
    serving,
    starting,
    testing,
    tools,
    upkeep,
)
from rulith.startup import tune_collector

app = typer.Typer(
    help="Run AI agents that act on real systems. Django's own commands work here too.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    serving.up,
    documents.validate,
    documents.deploy,
    documents.export,
    documents.schema,
    board.board,
    discovering.discover,
    backtesting.backtest,
    testing.test,
    starting.start,
    serving.agent_worker,
    serving.task_worker,
    tools.tool_worker,
    governance.stop,
    governance.policy,
    governance.notify,
    governance.erase,
    receipts.receipt,
    receipts.verify,
    access.sign_in,
    serving.web,
    serving.sweeper,
    upkeep.doctor,
    upkeep.setup,
    upkeep.provision,
    upkeep.backup,
    upkeep.restore,
    upkeep.rotate_key,
):
    app.command()(command)
GROUPS = {"token": access.token, "case": cases.case, "connection": cases.connection}
for group, commands in GROUPS.items():
    app.add_typer(commands, name=group)


@app.callback(invoke_without_command=True)
def options(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if show_version:
        from importlib.metadata import version

        print(f"rulith {version('rulith')}")
        raise typer.Exit


def _is_django_command(name: str) -> bool:
    ours = {
        *GROUPS,
        *(command.callback.__name__.replace("_", "-") for command in app.registered_commands if command.callback),
    }
    if name.startswith("-") or name in ours:
        return False
    from django.core.management import get_commands

    from rulith.roles import setup_django

    setup_django()
    return name in get_commands() or name == "help"


def main() -> None:
    tune_collector()
    try:
        folder.load_environment()
        if len(sys.argv) > 1 and _is_django_command(sys.argv[1]):
            from django.core.management import execute_from_command_line

            execute_from_command_line(sys.argv)
        else:
            app(prog_name="rulith")
    except (BadSetting, Refused, EngineUnavailable, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)  # A worker's threads would otherwise hold up the exit.
