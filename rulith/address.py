"""Finds the server for a client: RULITH_ENGINE_URL, else the one that is running on the data folder."""

import re

from engine.protocol import config
from rulith import folder


def server_url() -> str:
    url = config.settings.engine_url or folder.read(folder.SERVER).get("url")
    if not url:
        raise config.BadSetting(
            f"Rulith is not running on {folder.path()}. Start `rulith up`, or set RULITH_ENGINE_URL."
        )
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[!-~]*)?", url, re.ASCII):
        raise config.BadSetting("RULITH_ENGINE_URL must look like http://127.0.0.1:5601/api.")
    return url


def with_token(url: str, token: str, token_setting: str = "ENGINE_TOKEN") -> tuple[str, str]:
    """Without a token, the data folder's is used, which goes only to the folder's own server."""
    local = {} if token else folder.read(folder.SERVER)
    if not token and url.rstrip("/").removesuffix("/api") != local.get("url"):
        raise config.BadSetting(
            "RULITH_ENGINE_URL is set, so set RULITH_ENGINE_TOKEN too. `rulith token create NAME` makes one."
        )
    if not (token.isascii() and token.isprintable()):
        raise config.BadSetting(f"RULITH_{token_setting} is not a token. Paste it again.")
    return url, token or local["token"]
