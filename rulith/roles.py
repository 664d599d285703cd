"""The long-running processes other than the web server. `rulith up` starts each as `python -m rulith.roles ROLE`."""

import logging
import logging.config
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial

from engine.protocol import config
from engine.protocol.config import BadSetting
from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC
from rulith import logs, starter
from rulith.startup import tune_collector
from workers import handlers
from workers.runtime import Options, Worker

log = logging.getLogger("rulith.roles")

LOCAL_WORKER = "local-worker"
SWEEP_SECONDS, CHORE_SECONDS = 0.25, 60


def web_command(host: str, port: int, processes: int = 1, grace_seconds: int = 3) -> list[str]:
    """What follows `python -m`."""
    options = [f"--host={host}", f"--port={port}", f"--workers={processes}", f"--workers-kill-timeout={grace_seconds}"]
    fixed = ["--interface=wsgi", "--no-ws", "--log-level=error", "--blocking-threads=64", "--respawn-failed-workers"]
    return ["granian", *options, *fixed, "rulith.wsgi:application"]


def setup_django() -> None:
    import django

    tune_collector()
    os.environ["DJANGO_SETTINGS_MODULE"] = "rulith.settings"
    django.setup()


def agent_worker(engine: Engine, *, starter_tools: bool = False) -> Worker:
    from workers.agent import attempt
    from workers.agent.options import AgentOptions

    options = AgentOptions.from_environment()
    if starter_tools:
        options.allowed_tools.append(starter.TOOL_SERVER)
    return Worker(engine, Options.from_environment("AGENT"), [AGENT_TOPIC, CASE_TOPIC], partial(attempt.run, options))


def task_worker(engine: Engine, modules: list[str]) -> Worker:
    found = handlers.load(modules)
    return Worker(engine, Options.from_environment("TASK"), sorted(found), partial(handlers.run, found))


def serve(worker: Worker, greeting: str = "") -> None:
    """The first signal lets the Jobs in hand finish; a second one does not wait."""
    logging.config.dictConfig(logs.configuration())

    farewell = b"Stopping once the jobs in hand are done.\n" if greeting else b""

    def stop(*_: object) -> None:
        worker.stopping.set()
        os.write(2, farewell)  # Not print, which a signal handler may have interrupted.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    worker.register()
    if greeting:
        print(greeting, flush=True)
    if not worker.serve():
        log.warning("stopped with work in hand; it goes on when its lease has run out")
        os._exit(0)  # An ordinary exit would wait for those threads.


def local_engine(name: str = LOCAL_WORKER) -> Engine:
    from engine.access import tokens
    from engine.access.permissions import ENGINE, WORKER
    from engine.service.local import LocalEngine, borrowed_connection

    with borrowed_connection():
        return LocalEngine(tokens.ensure_principal(ENGINE, name, [WORKER]))


def sweep_until(stopping: threading.Event) -> None:
    from django.core.management import call_command

    from engine.providers import refresh
    from engine.runs import outbox, sweeper, unit
    from engine.service import webhooks

    def chores() -> int:
        refresh.refresh_if_due()
        sweeper.tidy()
        call_command("clearsessions")
        return 0

    def notify() -> int:
        for webhook in webhooks.claim_due():
            threading.Thread(target=webhooks.send, args=[webhook], daemon=True).start()
        return 0

    # Apart, because a slow provider or receiver must not hold up a timer.
    threading.Thread(target=_repeat, args=[chores, CHORE_SECONDS, [], stopping], daemon=True).start()
    threading.Thread(target=_repeat, args=[notify, 1, [outbox.TOPIC], stopping], daemon=True).start()
    if config.text("BROKER_URL"):
        from rulith.ringing import Ringer

        threading.Thread(target=_repeat, args=[Ringer(), SWEEP_SECONDS, None, stopping], daemon=True).start()
    _repeat(sweeper.sweep, SWEEP_SECONDS, [unit.SWEEPER_TOPIC], stopping)


def _repeat(work: Callable[[], int], seconds: float, topics: list[str] | None, stopping: threading.Event) -> None:
    """`work` says how many rows were due. After a full batch, or when a topic is rung, it runs again at once."""
    from engine.runs import bell, sweeper
    from engine.service.local import borrowed_connection

    with bell.listening(topics) as rung:
        while not stopping.is_set():
            rung.clear()
            try:
                with borrowed_connection():
                    if work() >= sweeper.BATCH:
                        continue
            except EngineUnavailable as error:
                log.warning("%s", error)
            except Exception:
                log.exception("the sweeper failed, and goes on")
            rung.wait(seconds)


def _work_on_drafts() -> None:
    found = handlers.load(["rulith.draft_work"])
    options = Options(f"drafts-{os.getpid()}", slots=2, poll_ms=60_000)
    worker = Worker(local_engine("drafts-worker"), options, sorted(found), partial(handlers.run, found))
    worker.register()
    worker.serve()


def main(role: str, *modules: str) -> None:
    setup_django()
    if role == "sweeper":
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        threading.Thread(target=_work_on_drafts, name="drafts", daemon=True).start()
        sweep_until(stopping)
    elif role == "agent":
        serve(agent_worker(local_engine(), starter_tools=starter.is_on_this_folder()))
    else:
        serve(task_worker(local_engine(), list(modules)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (BadSetting, EngineUnavailable) as error:
        sys.exit(str(error))
