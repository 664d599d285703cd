"""The command lines of real MCP servers, which `install` puts here. Each skips the test if its server is missing."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PACKAGES = HERE / "node_modules/@modelcontextprotocol"


def filesystem(*folders):
    """server-filesystem over stdio, confined to these folders."""
    return [*_node_package("server-filesystem"), *map(str, folders)]


def everything(transport="stdio"):
    """With `streamableHttp`, it serves /mcp on the port in PORT. Its gzip tool fetches URLs, so no test calls that."""
    return [*_node_package("server-everything"), transport]


def git(repository):
    return [_installed(HERE / ".venv/git/bin/mcp-server-git"), "--repository", str(repository)]


def conformance():
    return _node_package("conformance", HERE / ".venv/node/bin/node")


def frameworks_python():
    """It has the agent frameworks of examples/gateway."""
    return _installed(HERE / ".venv/frameworks/bin/python")


def npm_client():
    _installed(PACKAGES / "sdk")
    return [shutil.which("node"), str(HERE / "npm_client.mjs")]


def entry(command, **more):
    """A command line as an entry of an `mcpServers` file, or as a Source in a vault."""
    return {"command": command[0], "args": command[1:], **more}


def _node_package(name, node=None):
    node = _installed(node or Path(shutil.which("node") or HERE / "node"))
    return [node, "--require", str(HERE / "loopback.cjs"), _installed(PACKAGES / name / "dist/index.js")]


def _installed(path):
    if not path.exists():
        pytest.skip(f"needs {path.name}: run tests/support/mcp_servers/install")
    return str(path)
