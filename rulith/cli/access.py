"""Commands that let programs and people in."""

from typing import Annotated
from urllib.parse import quote

import typer

from rulith.cli import connecting

token = typer.Typer(help="Create and revoke API tokens.", no_args_is_help=True)

Groups = Annotated[list[str] | None, typer.Option("--group", help="A group; repeat it for more.")]


@token.command()
def create(name: str, groups: Groups = None) -> None:
    """Print a new API token. With no --group, it is an admin's."""
    print(connecting.api().json("POST", "/tokens", {"name": name, "groups": groups or []})["token"])


@token.command()
def revoke(name: str) -> None:
    """Revoke every token of this name."""
    count = connecting.api().json("DELETE", f"/tokens/{quote(name, safe='')}")["revoked"]
    print(f"Revoked {count} token{'' if count == 1 else 's'} of {name}.")


def sign_in(name: Annotated[str, typer.Argument()] = "admin", groups: Groups = None) -> None:
    """Print a link that signs a person in to the Console, once. With --group, add a new person."""
    print(connecting.api().json("POST", "/sign-in-links", {"name": name, "groups": groups or []})["url"])
