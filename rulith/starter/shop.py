"""The private side of the starter's Case: a SQLite table of orders, a vault, and a Tool Worker beside them."""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from engine.protocol import config
from engine.protocol.errors import Refused
from rulith import folder, starter

FILES = Path(__file__).parent / "case"
DATABASE, VAULT, KEY = "starter-shop.db", "starter-vault.json", "starter-connection.json"


def create(connection_key: str) -> None:
    (folder.path() / DATABASE).unlink(missing_ok=True)
    with closing(sqlite3.connect(folder.path() / DATABASE)) as database:
        database.executescript((FILES / "shop.sql").read_text())
    payments = {"url": f"http://127.0.0.1:{starter.address()['port']}", "token": starter.address()["secret"]}
    folder.write(VAULT, {"shop": {"dsn": f"sqlite:{DATABASE}", "access": "read"}, "payments": payments})
    folder.write(KEY, {"key": connection_key})


def serve_tools() -> None:
    from workers.http import HttpEngine
    from workers.runtime import Options
    from workers.tools.inventory import load
    from workers.tools.worker import ToolWorker

    if not folder.read(KEY):  # The starter was installed from another folder on the same database.
        return
    while not (engine_url := folder.read(folder.SERVER).get("url")):  # It is written once the web server answers.
        time.sleep(0.2)
    engine = HttpEngine(engine_url, folder.read(KEY)["key"])
    inventory = load(FILES / "worker-tools.json", folder.path() / VAULT)
    try:
        ToolWorker(
            engine, Options.from_settings(config.settings.tool), inventory, folder.path() / "spool/starter"
        ).serve()
    except Refused:
        print("The starter's Tool Worker has stopped, since its Connection was revoked or reissued.", file=sys.stderr)
