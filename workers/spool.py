"""The results of writes, each in a file from before it is first reported until the engine has it.

Reporting one twice does no harm, so threads and processes share a folder without locks. They must all be one principal
to the engine, which takes a late result only from the one that sent the call.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from engine.protocol import exact
from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable, Refused
from engine.protocol.wire import Lease, Report, Step, StepReport
from workers import atomic
from workers.held import Held, LetGo
from workers.runtime import Options, Worker

log = logging.getLogger(__name__)

REFUSED_PAUSE_SECONDS = 600
_KEPT_BY_THE_ENGINE = (409, 410)  # With these refusals the lease is gone, and the result was taken as a late one.


class Spool:
    def __init__(self, folder: Path | None = None) -> None:
        """Without a folder, results are only in memory. Raises `OSError` if the folder cannot be written."""
        self.folder = folder
        self._not_before: dict[Path, float] = {}
        self._being_reported: set[Path] = set()
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(folder / ".writable", b"")  # Better to learn this now than after a write.

    def report(self, held: Held, step: StepReport) -> Step:
        """Like `held.step`, but the result outlives this process."""
        if self.folder is None:
            return held.step(step)
        file = self.folder / f"{held.lease.job_id}.{held.lease.number}.{step.sequence}.json"
        self._being_reported.add(file)
        try:
            _write(file, exact.dumps({"lease": held.lease.to_wire(), "step": step.to_wire()}).encode())
        except OSError as error:
            log.warning("job %s: its result is only in memory (%s)", held.job.id, error.strerror)
            return held.step(step)
        else:
            return held.ask(lambda: _report_unless_stopping(held, step, file))
        finally:
            self._being_reported.discard(file)

    def deliver(self, engine: Engine, job_id: UUID | None = None) -> None:
        """Report what was left behind, for one Job or for all. Raises `EngineUnavailable`."""
        # The pattern is always the same, since each new one would be compiled.
        for file in sorted(self.folder.glob("*.json")) if self.folder else []:
            if job_id and not file.name.startswith(f"{job_id}."):
                continue
            if file in self._being_reported or time.monotonic() < self._not_before.get(file, 0):
                continue
            try:
                kept = exact.loads(file.read_bytes())
                _report(engine, Lease.model_validate(kept["lease"]), StepReport.model_validate(kept["step"]), file)
            except FileNotFoundError:
                pass  # Another thread or worker has delivered it.
            except (Refused, OSError, ValueError, KeyError, TypeError) as error:
                if file.exists():  # It may be the only record of a write, so it stays, and holds up no other.
                    log.warning("%s was not delivered (%s), and is kept", file, getattr(error, "code", "unreadable"))
                    self._not_before[file] = time.monotonic() + REFUSED_PAUSE_SECONDS


class SpoolingWorker(Worker):
    """A worker that also delivers what an outage or an earlier process left in its spool."""

    def __init__(
        self, engine: Engine, options: Options, topics: list[str], work: Callable[[Held], Report | None], spool: Spool
    ) -> None:
        super().__init__(engine, options, topics, work)
        self.spool = spool

    def serve(self) -> bool:
        self._deliver_spooled()  # Before the first fetch, which may be refused.
        self.watch_spool()
        return super().serve()

    def watch_spool(self) -> None:
        def watch() -> None:
            while not self.stopping.wait(self.options.poll_ms / 1000):
                self._deliver_spooled()

        threading.Thread(target=watch, name="spool", daemon=True).start()

    def _deliver_spooled(self) -> None:
        try:
            self.spool.deliver(self.engine)
        except EngineUnavailable:
            pass  # The dispatcher logs that the engine is away.
        except Exception:
            log.exception("the spool was not emptied")


def _write(file: Path, content: bytes) -> None:
    folder = os.open(file.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        atomic.write(folder, file.name, content, 0o600)
    finally:
        os.close(folder)


def _report(engine: Engine, lease: Lease, step: StepReport, file: Path) -> Step:
    """Removes the file if the engine has the result, which it may have even though it refuses."""
    try:
        answer = engine.step(lease, step)
    except Refused as refusal:
        if refusal.status in _KEPT_BY_THE_ENGINE:
            _remove(file)
        raise
    _remove(file)
    return answer


def _report_unless_stopping(held: Held, step: StepReport, file: Path) -> Step:
    try:
        return _report(held.engine, held.lease, step, file)
    except EngineUnavailable:
        if held.stopping.is_set():
            raise LetGo from None  # The next process delivers it.
        raise


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
