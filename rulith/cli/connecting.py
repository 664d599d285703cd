"""How commands and workers reach the server."""

from typing import TYPE_CHECKING

from engine.protocol import config
from rulith.address import server_url, with_token

if TYPE_CHECKING:
    import httpx

    from rulith.client import Client


def client() -> "Client":
    """For the routes of one project: RULITH_PROJECT, by name or id, or else the default one."""
    from rulith.client import Client

    return Client()


def installation_client() -> "Client":
    from rulith.client import Client

    return Client(project="")


def worker_address(name: str) -> tuple[str, "str | httpx.Auth"]:
    """Beside the server, a worker needs no token from its user: it is issued one."""
    if token_url := config.settings.agent.oidc_token_url:
        from workers.client_credentials import EngineAuth

        return server_url(), EngineAuth(token_url)
    url, token = with_token(server_url(), config.settings.engine_token)
    if not config.settings.engine_token:
        token = installation_client().request("POST", "/tokens", {"name": name, "groups": ["rulith-worker"]})["token"]
    return url, token


def connection_address() -> tuple[str, str]:
    """A Tool Worker has its Connection's key and nothing else: the folder's own token is an admin's."""
    if not config.settings.connection_key:
        raise config.BadSetting("Set RULITH_CONNECTION_KEY to the key that was shown when the Connection was issued.")
    return with_token(server_url(), config.settings.connection_key, "CONNECTION_KEY")
