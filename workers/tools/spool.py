"""Finished results, each in a file from before it is first reported until the engine has it.

Reporting one twice does no harm, so threads and processes share a folder without locks.
"""

import logging
import os
import time
from pathlib import Path
from uuid import UUID

from engine.protocol import exact
from engine.protocol.config import BadSetting
from engine.protocol.engine import Engine
from engine.protocol.errors import Refused
from engine.protocol.wire import Lease, StepReport
from workers.tools import atomic

log = logging.getLogger(__name__)

REFUSED_PAUSE_SECONDS = 600


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._not_before: dict[Path, float] = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._write(".writable", b"")  # Better to learn this now than after a write.
        except OSError as error:
            raise BadSetting(f"The spool {folder} cannot be written: {error.strerror}. Set RULITH_DATA_DIR.") from None

    def keep(self, lease: Lease, step: StepReport) -> None:
        content = exact.dumps({"lease": lease.to_wire(), "step": step.to_wire()})
        self._write(f"{lease.job_id}.{lease.number}.json", content.encode())

    def deliver(self, engine: Engine, job_id: UUID | None = None) -> None:
        """Report what is kept, for one Job or for all. Raises `EngineUnavailable`."""
        for file in sorted(self.folder.glob(f"{job_id or '*'}.*.json")):
            if time.monotonic() < self._not_before.get(file, 0):
                continue
            try:
                _report(engine, file)
                file.unlink()
            except FileNotFoundError:
                pass  # Another thread or Worker has delivered it.
            except (Refused, OSError, ValueError, KeyError, TypeError) as error:
                # It may be the only record of a write, so it stays, and holds up no other.
                log.warning("%s was not delivered (%s), and is kept", file, getattr(error, "code", "unreadable"))
                self._not_before[file] = time.monotonic() + REFUSED_PAUSE_SECONDS

    def _write(self, name: str, content: bytes) -> None:
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            atomic.write(folder, name, content, 0o600)
        finally:
            os.close(folder)


def _report(engine: Engine, file: Path) -> None:
    kept = exact.loads(file.read_bytes())
    try:
        engine.step(Lease.model_validate(kept["lease"]), StepReport.model_validate(kept["step"]))
    except Refused as refusal:
        if refusal.status not in (409, 410):  # With these the lease is gone, and the engine has kept the result.
            raise
