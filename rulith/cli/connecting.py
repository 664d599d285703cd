"""Finds the server for a client command: RULITH_ENGINE_URL, else the one running on the data folder."""

from typing import TYPE_CHECKING

from engine.protocol import config
from rulith import folder

if TYPE_CHECKING:
    from workers.http import Api


def address(token_setting: str = "ENGINE_TOKEN") -> tuple[str, str]:
    """The server's URL, and a token for it."""
    url, token, local = config.text("ENGINE_URL"), config.text(token_setting), folder.read(folder.SERVER)
    if not url and "url" not in local:
        raise config.BadSetting(
            f"Rulith is not running on {folder.path()}. Start `rulith up`, or set RULITH_ENGINE_URL."
        )
    if url and not url.startswith(("http://", "https://")):
        raise config.BadSetting("RULITH_ENGINE_URL must look like http://127.0.0.1:5601/api.")
    # The folder's token goes only to the folder's own server.
    if not token and url and url.rstrip("/").removesuffix("/api") != local.get("url"):
        raise config.BadSetting(
            "RULITH_ENGINE_URL is set, so set RULITH_ENGINE_TOKEN too. `rulith token create NAME` makes one."
        )
    if not (token.isascii() and token.isprintable()):
        raise config.BadSetting(f"RULITH_{token_setting} is not a token. Paste it again.")
    return url or local["url"], token or local["token"]


def api() -> "Api":
    from workers.http import Api

    return Api(*address())


def worker_address(name: str) -> tuple[str, str]:
    """Beside the server, a worker needs no token from its user: it is issued one."""
    url, token = address()
    if not config.text("ENGINE_TOKEN"):
        token = api().json("POST", "/tokens", {"name": name, "groups": ["rulith-worker"]})["token"]
    return url, token


def connection_address() -> tuple[str, str]:
    """A Tool Worker has its Connection's key and nothing else: the folder's own token is an admin's."""
    if not config.text("CONNECTION_KEY"):
        raise config.BadSetting("Set RULITH_CONNECTION_KEY to the key that was shown when the Connection was issued.")
    return address("CONNECTION_KEY")
