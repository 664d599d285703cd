"""One process for the starter, the sweeper and the Agent Worker, which would each load the same libraries.

`rulith up` runs it whenever it runs the starter. A user's own handlers never run here.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable
from rulith import roles

log = logging.getLogger("rulith.shared_worker")

RESTART_SECONDS = 5


def keep_running(name: str, part: Callable[[], None]) -> threading.Thread:
    """Runs `part` on a thread until it returns. If it fails it is started again, and the other parts go on."""

    def run() -> None:
        while True:
            try:
                return part()
            except Exception:
                log.exception("the %s failed, and is started again", name)
                time.sleep(RESTART_SECONDS)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def main(*, agent: bool) -> None:
    roles.setup_django()
    from rulith import sweeping
    from rulith.starter import services, shop

    engine = roles.local_engine()
    workers = [roles.task_worker(engine, ["rulith.starter.handlers"])]
    if agent:
        roles.set_cpu_affinity(config.settings.agent)
        workers += roles.agent_workers(engine, starter_tools=True)
    # These stop last, because the Jobs that are in hand at a stop may still need them.
    drained = threading.Event()
    keep_running("starter's server", partial(services.serve, services.listen()))
    keep_running("starter's Tool Worker", shop.serve_tools)
    keep_running("drafts worker", partial(sweeping.repeat, sweeping.work_on_drafts, 1, [], drained))
    sweeper = keep_running("sweeper", partial(sweeping.sweep_until, drained))
    roles.serve(workers)
    drained.set()
    sweeper.join()


if __name__ == "__main__":
    try:
        main(agent="agent" in sys.argv[1:])
    except (config.BadSetting, EngineUnavailable) as error:
        sys.exit(str(error))
