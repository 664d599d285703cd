import os
import socket

import pytest

from rulith.launcher import postgres
from tests.support.http_source import serve_http
from tests.support.tool_host import ToolHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    return ToolHost(tmp_path / "worker")


@pytest.fixture
def api():
    with serve_http() as source:
        yield source


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can be listening on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def source_dsn(tmp_path_factory):
    """A PostgreSQL that is not the engine's."""
    with postgres.prepared(tmp_path_factory.mktemp("source"), "source-password", {"fsync": "off"}) as database:
        database.server.start()
        postgres.wait_until_ready(database)
        yield database.url
