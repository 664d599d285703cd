"""A throwaway installation: the embedded PostgreSQL with its own defaults, fsync included."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import psycopg
from psycopg.conninfo import make_conninfo

from engine.protocol import config
from rulith import folder, roles
from rulith.client import BadSetting, Client, EngineUnavailable, Refused
from rulith.launcher import postgres


@contextmanager
def data_folder() -> Iterator[str]:
    """This process, and those that it starts, get a new data folder and default settings."""
    for name in [name for name in os.environ if name.startswith(("RULITH_", "ABADA_"))]:
        del os.environ[name]
    # Not in /tmp, which is often memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as home:
        os.environ.update(
            RULITH_DATA_DIR=home,
            RULITH_MODEL_DISCOVERY_ENABLED="false",
            RULITH_PRICE_CATALOG_ENABLED="false",
            PYTHON_DOTENV_DISABLED="1",
            LANGSMITH_TRACING="false",
        )
        config.settings.reload()
        yield home


@contextmanager
def server() -> Iterator[str]:
    """Only the database. Yields its address."""
    with data_folder() as home:
        folder.write(folder.KEYS, folder.new_keys())
        with postgres.prepared(Path(home).resolve(), uuid4().hex) as database:
            database.server.start()
            postgres.wait_until_ready(database)
            yield database.url


@contextmanager
def running(**settings: str) -> Iterator[tuple[str, Client]]:
    """All of `rulith up`. Yields its address, and its owner's client."""
    port = free_port()
    command = [sys.executable, "-m", "rulith", "up", "--no-starter", "--port", str(port)]
    with data_folder(), started(command, port, {f"RULITH_{name}": value for name, value in settings.items()}):
        for _ in range(120):
            with suppress(BadSetting, EngineUnavailable, Refused):
                (owner := Client()).tasks()
                break
            time.sleep(0.5)
        else:
            sys.exit("Rulith did not get ready within a minute.")
        yield f"http://127.0.0.1:{port}", owner


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(command: list[str], port: int, environment: dict[str, str], **options: object) -> Iterator[None]:
    """From when it listens on the port. What it prints is shown only if it fails to."""
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log, **options) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            else:
                log.seek(0)
                sys.exit(f"{command[0]} did not start:\n{log.read().decode()[-3000:]}")
            yield
        finally:
            process.terminate()


def new_database(url: str) -> str:
    name = f"bench_{uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        for setting in ("fsync", "synchronous_commit"):
            assert admin.execute(f"SHOW {setting}").fetchone() == ("on",)
        admin.execute(f"CREATE DATABASE {name}")
        admin.execute("CHECKPOINT")
    return make_conninfo(url, dbname=name)


def use(url: str) -> None:
    """Make this process an engine on that database."""
    from django.core.management import call_command

    os.environ["RULITH_DATABASE_URL"] = url
    config.settings.reload()
    roles.setup_django()
    call_command("migrate", verbosity=0)


def wait_for_receipts(runs: Any) -> None:
    """A Run's work is not over until the sweeper has signed it. Looking must cost the measured process little."""
    from django.db.models import Q

    from engine.db import prepared
    from engine.db.clock import Now
    from engine.runs.models import Incident
    from engine.runs.payloads import Payloads

    unfinished = prepared.query(lambda: runs.filter(Q(ended_at=None) | Q(due_at__lte=Now())).values_list("id")[:1])
    incidents = prepared.query(Incident.objects.all)
    while unfinished():
        for incident in incidents():
            sys.exit(f"A Run has stopped: {Payloads(incident.run).open(incident.message)}")
        time.sleep(0.02)
