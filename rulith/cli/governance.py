"""Stop switches, the project's policy, notifications and erasure."""

from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from engine.protocol import exact
from engine.protocol.errors import InvalidRequest
from rulith.cli import connecting
from rulith.cli.files import say


class Switch(StrEnum):
    TOOL, AGENT, PROCESS, PROJECT = "tool", "agent", "process", "project"


def stop(
    kind: Switch,
    name: Annotated[str | None, typer.Argument(help="Such as payments/refund. None for the project.")] = None,
    reason: Annotated[str, typer.Option(help="Why. Whoever finds the work waiting reads it.")] = "",
    lift: Annotated[bool, typer.Option("--lift", help="Let the work go on.")] = False,
) -> None:
    """Hold back every call of a tool, or all the work of an Agent, a process or the project, with what they started."""
    client = connecting.client()
    client.request("POST", "/stops/lift" if lift else "/stops", {"kind": kind, "name": name, "reason": reason})
    say(f"The {kind}{f' {name}' if name else ''} {'goes on' if lift else 'is stopped'}.")
    for each in client.request("GET", "/stops"):
        if (each["kind"], each["name"]) == (kind, (name or "").partition("@")[0]):
            _list_held(each)
        elif lift:
            say(f"Still stopped: the {each['kind']} {each['name']}".rstrip() + ".")


def _list_held(stop: exact.Json) -> None:
    count, listed = stop["heldCount"], stop["held"]
    say(f"It holds {count} Run{'' if count == 1 else 's'}{':' if listed else ' so far.'}")
    for run in listed:
        say(f"  {run['id']}  {run['processDefinitionId']}")
    if count > len(listed):
        say(f"  and {count - len(listed)} more")


def policy(
    changes: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="An empty value takes a limit away.")
    ] = None,
) -> None:
    """Print the project's policy as JSON, after any changes, such as dailyUsd=50."""
    client = connecting.client()
    if wrong := [each for each in changes or [] if "=" not in each]:
        raise InvalidRequest(f"Write {wrong[0]}=VALUE. `rulith policy` lists the names.")
    if changes:
        client.request(
            "PATCH",
            "/policy",
            {
                name: None if value.lower() in ("", "null") else value
                for name, _, value in (each.partition("=") for each in changes)
            },
        )
    print(exact.readable(client.request("GET", "/policy"), 2))


def notify(
    name: str,
    address: Annotated[str, typer.Argument(help="An Apprise URL, such as mailtos://user:password@example.com.")],
    groups: Annotated[
        list[str] | None, typer.Option("--group", help="Only this group's tasks; repeat it for more.")
    ] = None,
    tasks: Annotated[bool, typer.Option(help="Tell of new, overdue and reminded tasks.")] = True,
    incidents: Annotated[bool, typer.Option(help="Tell of incidents.")] = False,
) -> None:
    """Send notifications by mail or chat."""
    body = {"address": address, "groups": groups or [], "tasks": tasks, "incidents": incidents}
    connecting.client().request("PUT", f"/notifications/{quote(name, safe='')}", body)
    say(f"Saved the notification {name}.")


def erase(business_key: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Erase, for good, the data of every Run that has this business key."""
    if not yes:
        typer.confirm("This cannot be undone. Erase?", abort=True)
    count = len(connecting.client().request("POST", "/erasures", {"businessKey": business_key})["erased"])
    print(f"Erased {count} Run{'' if count == 1 else 's'}.")
