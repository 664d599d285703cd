"""`tool-worker`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from engine.protocol import config, exact
from engine.protocol.actions import MANIFEST_DRIFT
from engine.protocol.errors import Refused
from rulith import folder
from rulith.cli import connecting
from rulith.cli.files import print_problems

if TYPE_CHECKING:
    from workers.tools.inventory import Inventory


def tool_worker(
    manifest: Annotated[Path, typer.Option(metavar="FILE", help="The Tools, as JSON or YAML.")],
    vault: Annotated[Path, typer.Option(metavar="FILE", help="The Sources' addresses and credentials.")],
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Holds the programs. Default: the manifest's."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Try each Source and print the digests; no engine.")] = False,
) -> None:
    """Run a Tool Worker for one Connection, whose key is in RULITH_CONNECTION_KEY."""
    from workers.tools.inventory import load

    private = [Path(".env.dev"), *(folder.path() / name for name in ("spool", folder.KEYS, folder.SERVER))]
    inventory = load(manifest, vault, root, private)
    for file, problems in inventory.problems.items():
        print_problems(file, [problem.to_wire() for problem in problems])
    if not inventory.tools:
        raise typer.Exit(1)
    if check:
        _check(inventory)
    else:
        _serve(inventory, manifest)


def _check(inventory: "Inventory") -> None:
    from workers.tools.check import probe

    failed = 0
    for tool, fault in probe(inventory):
        review = ", with review" if tool.traits.needs_review or tool.entry.fence.review else ""
        print(f"{tool.digest}  {tool.id}  {'writes' if tool.writes else 'reads'} {tool.entry.source}{review}")
        if fault:
            print(f"  error: {tool.id}: {' '.join(fault.split())}")
            failed += 1
    print(f"{len(inventory.tools) - failed} of {len(inventory.tools)} Tools ready.")
    sys.exit(1 if failed else 0)


def _serve(inventory: "Inventory", manifest: Path) -> None:
    from rulith import roles
    from workers.http import HttpEngine
    from workers.runtime import Options
    from workers.tools.worker import ToolWorker

    url, key = connecting.connection_address()
    engine, options = HttpEngine(url, key), Options.from_settings(config.settings.tool)
    # Copies of one container share a host name and a process id.
    options = replace(options, worker_id=f"{options.worker_id[:200]}-{uuid4().hex[:8]}")
    # Named after neither the key nor the address, so that results outlive a change of either.
    spool = folder.path() / "spool" / exact.digest(str(manifest.absolute()))[:16]
    worker = ToolWorker(engine, options, replace(inventory, secrets=inventory.secrets | {key}), spool)
    try:
        roles.serve([worker], f"Tool Worker polling {engine.api.url} for {', '.join(inventory.tools)}.")
    except Refused as refusal:
        if refusal.status == 401:
            raise config.BadSetting("The engine refused RULITH_CONNECTION_KEY. Reissue the Connection.") from None
        if refusal.reason == MANIFEST_DRIFT:
            raise config.BadSetting(f"{manifest} is not what the Connection pinned. {refusal.message}") from None
        raise
