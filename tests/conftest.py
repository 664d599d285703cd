"""Every test that needs a database gets a real PostgreSQL, and a real HTTP server in front of the engine."""

import gc
import os
import socket
import sys
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from hypothesis import settings as hypothesis_settings
from psycopg.conninfo import conninfo_to_dict

from engine.protocol import config
from rulith.launcher import postgres

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["tests.support.browsing", "tests.support.command_line", "tests.support.installation"]
pytest.register_assert_rewrite("tests.upgrade")  # Its scenarios assert outside any test module.

gc.set_threshold(50_000, 20, 20)


def pytest_addoption(parser):
    parser.addoption("--corpus", help="A folder of APL files for tests/corpus, in place of the starter's.")
    parser.addoption("--chaos-seed", type=int, default=1)
    parser.addoption("--chaos-runs", type=int, default=1000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Those that start whole installations go first, or one worker would be left with them at the end.
    items.sort(key=lambda item: item.path.parent.name not in ("upgrade", "launcher", "chaos"))
    for item in items:
        over_http = hasattr(item, "callspec") and item.callspec.params.get("either") == "http"
        if over_http and item.path.parent.name not in ("runs", "gate"):  # These two cover all of `Engine`.
            item.add_marker("thorough")


def pytest_collection_finish():
    """The libraries are a million objects that never die, and each full collection would walk them all."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    if report.failed and "world" in getattr(item, "funcargs", {}):
        report.sections.append(("What failed jobs reported", item.funcargs["world"].job_errors()))
    return report


class _MonkeyPatch(pytest.MonkeyPatch):
    """Rulith reads each setting once, so it must be told when a test changes one."""

    def setenv(self, *arguments, **options):
        super().setenv(*arguments, **options)
        config.settings.reload()

    def delenv(self, *arguments, **options):
        super().delenv(*arguments, **options)
        config.settings.reload()


@pytest.fixture
def monkeypatch():
    with _MonkeyPatch.context() as patch:
        yield patch
    config.settings.reload()


@pytest.fixture(scope="session")
def database_url(tmp_path_factory, django_db_blocker):
    """The embedded PostgreSQL, migrated. Tests commit for real, because workers are other threads and processes."""
    django_db_blocker.unblock()
    with postgres.prepared(
        tmp_path_factory.mktemp("database"), "test", {"fsync": "off", "synchronous_commit": "off", "jit": "off"}
    ) as database:
        database.server.start()
        postgres.wait_until_ready(database)
        parts = conninfo_to_dict(database.url)
        connection.settings_dict.update(NAME=parts["dbname"], USER=parts["user"], PASSWORD="test", HOST=parts["host"])
        call_command("migrate", verbosity=0)
        yield database.url
        connection.close()
        connection.close_pool()


@pytest.fixture(scope="session")
def server_url(database_url):
    from rulith.asgi import application

    settings.ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (serving := threading.Thread(target=server.run, args=[[listening]], daemon=True)).start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = server.force_exit = True
        serving.join(5)


@pytest.fixture
def file_store(settings, tmp_path):
    store = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": tmp_path / "files"}}
    settings.STORAGES = settings.STORAGES | {"default": store}
    return tmp_path / "files"


@pytest.fixture
def world(database_url, server_url, monkeypatch, tmp_path):
    """An empty installation. Its workers use the in-process engine."""
    from tests.support.world import World

    with ExitStack() as cleanup:
        yield World(database_url, server_url, monkeypatch, tmp_path, cleanup)


@pytest.fixture(params=["in-process", "http"])
def either(request, world):
    """The same, once for each implementation of `Engine`."""
    world.over_http = request.param == "http"
    return world


@pytest.fixture(scope="session")
def running_provider():
    from tests.support.identity import identity_provider

    with identity_provider() as provider:
        yield provider


@pytest.fixture
def idp(running_provider, world):
    """An identity provider that the installation trusts."""
    running_provider.serve(world.url)
    world.setenv("RULITH_OIDC_ISSUER", running_provider.issuer)
    world.setenv("RULITH_OIDC_CLIENT_SECRET", "console-secret")
    world.setenv("RULITH_OIDC_AUDIENCE", "rulith-api")
    from engine.access import oidc

    oidc._shared.cache_clear()
    return running_provider


@pytest.fixture
def report(request, capsys):
    """Print a measurement even though the test passes. On stderr, which xdist's workers share."""

    def show(line):
        with capsys.disabled():
            print(f"\n{request.node.name}: {line}", file=sys.stderr)

    return show
