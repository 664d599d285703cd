"""`case` and `connection`."""

from typing import Annotated
from urllib.parse import quote
from uuid import UUID

import typer

from engine.protocol import exact
from rulith.cli import connecting
from rulith.cli.documents import AsJson
from rulith.cli.files import say
from rulith.cli.starting import BusinessKey, Wait, read_input, waited_for

case = typer.Typer(help="Open and operate Cases.", no_args_is_help=True)
connection = typer.Typer(help="Issue keys for Tool Workers.", no_args_is_help=True)

Given = Annotated[str, typer.Option("--input", metavar="JSON", help="A JSON object, or @file to read one.")]
Sources = Annotated[list[str] | None, typer.Option("--source", help="A Source to bind. Default: all unbound ones.")]


def _path(*parts: object) -> str:
    return "".join(f"/{quote(exact.printable(str(part)), safe='')}" for part in parts)


@case.command("open")
def open_case(
    agent: str,
    type: str,
    given: Given = "{}",
    wait: Wait = False,
    business_key: BusinessKey = "",
    as_json: AsJson = False,
) -> None:
    """Open a Case on the fields of its opening fact, and print its id."""
    fields, client = read_input(given), connecting.client()
    opened = client.request(
        "POST", _path("agents", agent, "cases", type), fields, params={"businessKey": exact.printable(business_key)}
    )
    if not (wait and as_json):
        print(exact.readable(opened) if as_json else opened["caseId"], flush=True)
    if wait:
        ended = client.request("GET", f"/cases/{waited_for(client, opened['caseId']).id}")
        _print(ended, as_json, reasons=False)
        raise typer.Exit(ended["status"] != "COMPLETED")


def _print(found: exact.Json, as_json: bool, *, reasons: bool) -> None:
    if as_json:
        print(exact.readable(found, 2))
        return
    state = found["status"] if found["state"] == "ENDED" else found["state"]
    say(f"{state} {found['outcome'] or found['stopCode'] or ''}".strip())
    for line in (
        [exact.readable(found["result"]) if found["result"] is not None else "Its data has been erased."]
        if found["outcome"]
        else [each["message"] for each in found["waitingFor"] if reasons]
    ):
        say(line)


@case.command()
def show(id: UUID, as_json: AsJson = False) -> None:
    """Print its state, and its result or what it waits for."""
    _print(connecting.client().request("GET", f"/cases/{id}"), as_json, reasons=True)


@case.command("input")
def add_input(id: UUID, given: Given) -> None:
    """Add input facts, as {"name": {"field": value}}."""
    connecting.client().request("POST", f"/cases/{id}/input", {"state": read_input(given)})


@case.command()
def pause(id: UUID) -> None:
    """Hold it, and free its slot."""
    connecting.client().request("POST", f"/cases/{id}/pause")


@case.command()
def resume(id: UUID, note: Annotated[str, typer.Option(help="For the agent of a stopped Case to read.")] = "") -> None:
    """Queue a paused or stopped Case again."""
    connecting.client().request("POST", f"/cases/{id}/resume", {"reason": note or None})


@case.command()
def cancel(id: UUID) -> None:
    """End it for good."""
    connecting.client().request("DELETE", f"/cases/{id}")


@connection.command()
def issue(
    agent: str,
    name: str,
    sources: Sources = None,
    exclusive: Annotated[
        bool, typer.Option("--exclusive", help="One Case and one call at a time, for a device.")
    ] = False,
) -> None:
    """Print the key of a new Connection, and nothing else."""
    body = {"name": name, "sources": sources, "exclusive": exclusive}
    print(connecting.client().request("POST", _path("agents", agent, "connections"), body)["key"])


@connection.command()
def reissue(agent: str, name: str) -> None:
    """Print a new key. The old one stops working, and the next poll pins the manifest anew."""
    print(connecting.client().request("POST", _path("agents", agent, "connections", name, "reissue"))["key"])


@connection.command()
def revoke(agent: str, name: str) -> None:
    """Stop its key from working. Its Actions wait until it is reissued."""
    connecting.client().request("DELETE", _path("agents", agent, "connections", name))
