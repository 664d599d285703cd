"""Starts the long-running processes. `rulith up` runs all but the web server as `python -m rulith.roles ROLE`."""

import logging
import logging.config
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from engine.protocol import config, exact
from engine.protocol.config import BadSetting
from engine.protocol.engine import Engine
from engine.protocol.errors import EngineUnavailable
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC
from rulith import folder, logs, starter
from rulith.startup import allow_more_open_files, tune_collector, tune_for_many_threads
from workers import handlers
from workers.runtime import Options, Worker
from workers.spool import Spool, SpoolingWorker

log = logging.getLogger("rulith.roles")

LOCAL_WORKER = "local-worker"


def web_command(host: str, port: int, processes: int = 1, grace_seconds: int = 3) -> list[str]:
    """The web server's command line, without the leading `python -m`."""
    options = [f"--host={host}", f"--port={port}", f"--workers={processes}", f"--workers-kill-timeout={grace_seconds}"]
    fixed = ["--interface=asginl", "--no-ws", "--log-level=error", "--respawn-failed-workers"]
    connections = ["--backlog=4096", "--backpressure=20000"]  # A held call or a stream is one each, and costs little.
    return ["granian", *options, *fixed, *connections, "rulith.asgi:application"]


def setup_django() -> None:
    import django

    tune_collector()
    os.environ["DJANGO_SETTINGS_MODULE"] = "rulith.settings"
    django.setup()


def agent_workers(engine: Engine, *, starter_tools: bool = False, spool_name: str = LOCAL_WORKER) -> list[Worker]:
    """One for model loops and one for relays, with slots of its own so that no outside agent waits behind a loop.

    Workers on one data folder share a spool if they give the same `spool_name`.
    """
    from workers.agent import attempt, relay
    from workers.agent.options import AgentOptions

    allow_more_open_files()
    tune_for_many_threads()
    options = replace(AgentOptions.from_environment(), spool=_agent_spool(spool_name))
    if starter_tools:
        options.allowed_tools.append(starter.tool_server_url())
    for_loops = Options.from_settings(config.settings.agent)
    for_relays = replace(for_loops, slots=config.settings.agent.max_relays, models=[])
    return [
        SpoolingWorker(engine, for_loops, [AGENT_TOPIC, CASE_TOPIC], partial(attempt.run, options), options.spool),
        Worker(engine, for_relays, [RELAY_TOPIC], partial(relay.run, options)),
    ]


def _agent_spool(name: str) -> Spool:
    path = folder.path() / "spool" / f"agent-{exact.digest(name)[:16]}"
    try:
        return Spool(path)
    except OSError as error:
        log.warning(
            "The spool %s cannot be written (%s). If this worker dies before it has reported a write, "
            "a person may have to say what became of it. Set RULITH_DATA_DIR to a folder that it can write.",
            path,
            error.strerror,
        )
        return Spool()


def task_worker(engine: Engine, modules: list[str]) -> Worker:
    found = handlers.load(modules)
    return Worker(engine, Options.from_settings(config.settings.task), sorted(found), partial(handlers.run, found))


def set_cpu_affinity(settings: config.WorkerSettings) -> None:
    """Pin to one core. It is off by default for handlers, whose libraries and child processes may use several."""
    if settings.one_core:
        from rulith import cpu_affinity

        cpu_affinity.pin_to_one_core()


def serve(workers: list[Worker], greeting: str = "") -> None:
    """The first signal lets the Jobs in hand finish; a second one does not wait. If one worker ends, all do."""
    logging.config.dictConfig(logs.configuration())

    stop_notice = b"Stopping once the jobs in hand are done.\n" if greeting else b""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        stopping.set()
        os.write(2, stop_notice)  # Not print, which a signal handler may have interrupted.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    for worker in workers:
        worker.stopping = stopping
        worker.register()
    if greeting:
        print(greeting, flush=True)
    with ThreadPoolExecutor(len(workers), "dispatcher") as dispatchers:
        others = [dispatchers.submit(worker.serve) for worker in workers[1:]]
        drained = [workers[0].serve(), *(each.result() for each in others)]
    if not all(drained):
        log.warning("stopped with work in hand; it goes on when its lease has run out")
        os._exit(0)  # An ordinary exit would wait for those threads.


def local_engine(name: str = LOCAL_WORKER) -> Engine:
    from engine.access import tokens
    from engine.access.permissions import ENGINE, WORKER
    from engine.api.local import LocalEngine
    from engine.db.pool import borrowed_connection

    with borrowed_connection():
        return LocalEngine(tokens.ensure_principal(ENGINE, name, [WORKER]))


def main(role: str, *modules: str) -> None:
    setup_django()
    if role == "sweeper":
        from rulith import sweeping

        sweeping.run()
    elif role == "agent":
        set_cpu_affinity(config.settings.agent)
        serve(agent_workers(local_engine(), starter_tools=starter.is_on_this_folder()))
    else:
        set_cpu_affinity(config.settings.task)
        serve([task_worker(local_engine(), list(modules))])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (BadSetting, EngineUnavailable) as error:
        sys.exit(str(error))
