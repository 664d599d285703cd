"""Commands that let programs and people in."""

import sys
from typing import Annotated
from urllib.parse import quote

import typer

from rulith.cli import connecting

token = typer.Typer(help="Create and revoke API tokens.", no_args_is_help=True)

Groups = Annotated[list[str] | None, typer.Option("--group", help="A group; repeat it for more.")]


@token.command()
def create(
    name: str,
    groups: Groups = None,
    scopes: Annotated[
        list[str] | None, typer.Option("--scope", help="Narrow it to a scope; repeat it for more.")
    ] = None,
    days: Annotated[int, typer.Option(help="How long it lasts.")] = 365,
) -> None:
    """Print a new API token. With no --group, it is an admin's."""
    body = {"name": name, "groups": groups or [], "scopes": scopes or [], "expiresInDays": days}
    _print(connecting.installation_client().request("POST", "/tokens", body), "token")


@token.command()
def revoke(name: str) -> None:
    """Revoke every token of this name, and sign it out of the Console."""
    count = connecting.installation_client().request("DELETE", f"/tokens/{quote(name, safe='')}")["revoked"]
    print(f"Revoked {count} token{'' if count == 1 else 's'} of {name}.")


def sign_in(
    name: Annotated[str, typer.Argument()] = "admin",
    groups: Groups = None,
    new: Annotated[bool, typer.Option("--new", help="Add the person, although no group is given.")] = False,
) -> None:
    """Print a link that signs a person in to the Console, once. With --group or --new, add a new person."""
    body = {"name": name, "groups": groups or [], "new": new}
    _print(connecting.installation_client().request("POST", "/sign-in-links", body), "url")


def _print(answer: dict[str, str], secret: str) -> None:
    print(answer[secret])
    if "warning" in answer:
        print(f"Warning: {answer['warning']}", file=sys.stderr)
