"""The exchange with the engine, as engine/protocol/actions.py describes it. Every connection goes outwards."""

import logging
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from engine.protocol.actions import ACTION_TOPIC, ActionRequest
from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable
from engine.protocol.wire import CallState, Failure, StepReport
from workers.held import Held, LetGo
from workers.runtime import Options, Worker
from workers.tools import action
from workers.tools.inventory import Inventory
from workers.tools.spool import Spool

log = logging.getLogger(__name__)


class _DoNotSend(Exception):
    def __init__(self, step: StepReport | None = None) -> None:
        self.step = step  # What is left to report.


class ToolWorker(Worker):
    def __init__(self, engine: Engine, options: Options, inventory: Inventory, spool: Path) -> None:
        self.spool = Spool(spool)
        super().__init__(engine, options, [ACTION_TOPIC], partial(_work, inventory, self.spool), inventory.pinned())

    def serve(self) -> bool:
        self._empty_spool()  # Before the first fetch, which may be refused for drift.
        threading.Thread(target=self._keep_emptying_spool, name="spool", daemon=True).start()
        return super().serve()

    def _keep_emptying_spool(self) -> None:
        while not self.stopping.wait(self.options.poll_ms / 1000):
            self._empty_spool()

    def _empty_spool(self) -> None:
        try:
            self.spool.deliver(self.engine)
        except EngineUnavailable:
            pass  # The dispatcher says so.
        except Exception:
            log.exception("the spool was not emptied")


def _work(inventory: Inventory, spool: Spool, held: Held) -> Failure | None:
    try:
        request = ActionRequest.model_validate(held.job.variables)
    except ValidationError:
        return Failure(retries=0, error_message="The Tool Worker cannot read this Action. Run the engine's release.")
    # If an earlier lease's result is still here, the engine must have it before it is asked about sending again.
    held.ask(lambda: spool.deliver(held.engine, held.job.id))
    try:
        report = action.carry_out(inventory, request, partial(_begin, held, request))
    except _DoNotSend as instead:
        if instead.step is None:
            return None
        report = instead.step
    if isinstance(report, Failure):
        return report
    try:
        spool.keep(held.lease, report)
    except OSError as error:
        log.warning("job %s: its result is only in memory (%s)", held.job.id, error.strerror)
        held.step(report)
        return None
    with suppress(EngineUnavailable):  # The spool's thread goes on trying.
        spool.deliver(held.engine, held.job.id)
    return None


def _begin(held: Held, request: ActionRequest) -> bool:
    answer = held.step(action.step(request, CallState.STARTED))
    if answer.state != CallState.STARTED:
        raise _DoNotSend
    if not held.still_held():
        if answer.reused or request.effect == "read":
            raise LetGo
        raise _DoNotSend(action.not_sent(request, "The Worker lost its lease first."))
    return answer.reused
