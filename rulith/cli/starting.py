"""`start`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.protocol import exact
from engine.protocol.errors import InvalidRequest
from rulith.cli import connecting
from rulith.cli.documents import AsJson
from rulith.cli.files import opened, say

if TYPE_CHECKING:
    from rulith.client import Client, Run


Wait = Annotated[bool, typer.Option("--wait", help="Wait for the end; exit with 1 unless it completes.")]
BusinessKey = Annotated[str, typer.Option(help="Your own key for it. A second run with it is refused.")]


def read_input(given: str, option: str = "--input") -> exact.Json:
    name = given[1:] if given.startswith("@") else option
    try:
        source: str | bytes = given
        if given.startswith("@"):
            with opened(Path(name)) as file:
                source = file.read(exact.MAX_BYTES + 1)
        if len(source) > exact.MAX_BYTES:
            raise exact.InvalidJson("it is larger than 10 MiB; pass the data's address instead")
        variables = exact.parse(source)
    except exact.InvalidJson as error:
        hint = f" To read that file, write {option} @{given}." if given.endswith(".json") and name == option else ""
        raise InvalidRequest(f"{name} is not usable JSON: {error}.{hint}") from None
    if not isinstance(variables, dict):
        raise InvalidRequest(f'{name} must be a JSON object of variables, such as {{"order_id": "A-1042"}}.')
    return variables


def start(
    key: Annotated[str, typer.Argument(help="The process's key.")],
    given: Annotated[str, typer.Option("--input", metavar="JSON", help="The variables, or @file to read them.")] = "{}",
    wait: Wait = False,
    business_key: BusinessKey = "",
    as_json: AsJson = False,
) -> None:
    """Start an instance, and print its id."""
    variables = read_input(given)
    client = connecting.client()
    run_id = client.start(key, variables, business_key=business_key)
    if not (wait and as_json):
        print(exact.readable({"processInstanceId": run_id}) if as_json else run_id, flush=True)
    if wait:
        run = waited_for(client, run_id)
        print(exact.readable(run.to_wire(), 2) if as_json else f"{run.status}\n{exact.readable(run.variables, 2)}")
        raise typer.Exit(run.status != "COMPLETED")


def waited_for(client: "Client", run_id: str) -> "Run":
    """Says on standard error what holds it up."""
    return client.wait(run_id, on_wait=lambda wait: say(wait.message, sys.stderr))
