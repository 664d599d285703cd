import pytest
from typer.testing import CliRunner

from engine.protocol.config import BadSetting
from engine.protocol.errors import Refused
from rulith.cli import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line in this process, in a folder that holds the given files."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / ".".join(name.rsplit("_", 1))).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(result.exception, Refused | BadSetting):  # `main` prints these.
            return 1, result.stdout, result.stderr + str(result.exception)
        assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
        return result.exit_code, result.stdout, result.stderr

    return run


@pytest.fixture
def client_cli(cli, world):
    """The same, talking to the world's server."""
    world.setenv("RULITH_ENGINE_URL", world.url)
    world.setenv("RULITH_ENGINE_TOKEN", world.api.token)
    return cli
