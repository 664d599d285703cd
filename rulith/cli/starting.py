"""`start`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.protocol import exact
from engine.protocol.errors import EngineUnavailable, InvalidRequest
from rulith.cli import connecting
from rulith.cli.documents import AsJson
from rulith.cli.files import opened, say

if TYPE_CHECKING:
    from workers.http import Api


Wait = Annotated[bool, typer.Option("--wait", help="Wait for the end; exit with 1 unless it completes.")]
BusinessKey = Annotated[str, typer.Option(help="Your own key for it. A second run with it is refused.")]


def read_input(given: str) -> exact.Json:
    name = given[1:] if given.startswith("@") else "--input"
    try:
        source: str | bytes = given
        if given.startswith("@"):
            with opened(Path(name)) as file:
                source = file.read(exact.MAX_BYTES + 1)
        if len(source) > exact.MAX_BYTES:
            raise exact.InvalidJson("it is larger than 10 MiB; pass the data's address instead")
        variables = exact.parse(source)
    except exact.InvalidJson as error:
        hint = f" To read that file, write --input @{given}." if given.endswith(".json") and name == "--input" else ""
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
    api = connecting.api()
    named = {"processId": exact.printable(key), "businessKey": exact.printable(business_key)}
    started = api.json("POST", "/processes/start", variables, params=named)
    if not (wait and as_json):
        print(exact.readable(started) if as_json else started["processInstanceId"], flush=True)
    if wait:
        instance = waited_for(api, f"/instances/{started['processInstanceId']}")
        print(
            exact.readable(instance, 2)
            if as_json
            else f"{instance['status']}\n{exact.readable(instance['variables'], 2)}"
        )
        raise typer.Exit(instance["status"] != "COMPLETED")


def waited_for(api: "Api", path: str) -> exact.Json:
    """Says on standard error what holds it up. An incident needs an operator, so that ends the wait."""
    said, pause = set(), 0.05
    while True:
        with suppress(EngineUnavailable):  # The instance outlives a restart, and so does this wait.
            instance: exact.Json = api.json("GET", path)
            for wait in instance["waitingFor"]:
                if wait["kind"] not in ("WORKING", "QUEUE") and (wait["kind"], wait["activityId"]) not in said:
                    said.add((wait["kind"], wait["activityId"]))
                    say(wait["message"], sys.stderr)
            if instance["endDate"] or any(wait["kind"] == "INCIDENT" for wait in instance["waitingFor"]):
                return instance
        time.sleep(pause)
        pause = min(1, pause * 1.5)
