"""The starter project: two processes and an Agent, what they act on, and a scripted model so that they need no key.

It is installed through the same commands as anyone's project. The engine knows nothing of it.
"""

import random
import secrets
import socket
from typing import Any

from rulith import folder

TOOL_SERVER = "starter-payments"
MODEL = "scripted-starter"
_ADDRESS = "starter.json"


def is_on_this_folder() -> bool:
    """If so, Agent Workers that run on it may reach the starter's tool server without being told to."""
    return bool(folder.read(_ADDRESS))


def tool_server_url() -> str:
    """It is allowed by this, since anybody who deploys could take its name."""
    return f"http://127.0.0.1:{address()['port']}/mcp"


def address() -> dict[str, Any]:
    """The port and secret of the starter's services. They are kept, since running Instances have frozen them."""
    while not folder.read(_ADDRESS):
        port = random.randrange(20_000, 30_000)  # Below the ports that systems hand out by themselves.
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        folder.write(_ADDRESS, {"port": port, "secret": secrets.token_urlsafe(24)})
    return folder.read(_ADDRESS)
