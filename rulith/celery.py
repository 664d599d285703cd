"""A cluster's workers: `celery --app rulith.celery worker`. A task claims its Job's lease when it starts."""

import logging.config
import sys
from typing import Any

from celery import signals
from celery.concurrency import prefork
from django.db import connection
from kombu import Queue

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Refused
from rulith import broker, folder, logs, roles
from workers import tasks
from workers.runtime import Worker
from workers.spool import SpoolingWorker

folder.load_environment()
try:
    app = broker.create_app()
except config.BadSetting as error:
    sys.exit(str(error))  # Celery would bury the sentence under a traceback.

_workers: list[Worker] = []


@signals.celeryd_init.connect
def _register(**_: Any) -> None:
    try:
        roles.setup_django()
        engine, modules = roles.local_engine(broker.WORKER), list(config.settings.handlers)
        if config.settings.agent.enabled:
            _workers.extend(roles.agent_workers(engine, spool_name=broker.WORKER))
        if modules:
            _workers.append(roles.task_worker(engine, modules))
        for worker in _workers:
            worker.register()
    except (config.BadSetting, EngineUnavailable, Refused) as error:
        sys.exit(str(error))  # Celery would log any other exception, and go on running with no queues.
    connection.close_pool()  # type: ignore[attr-defined]  # Or forked processes would share its sockets.
    tasks.runners.extend(_workers)
    queues = {broker.queue_of(topic) for worker in _workers for topic in worker.topics}
    app.conf.task_queues = [Queue(name, routing_key=name) for name in sorted(queues)]


@signals.worker_process_init.connect
@signals.worker_ready.connect
def _watch_spool(sender: Any = None, **_: Any) -> None:
    """In each process that runs tasks. One that only forks them must not open connections for them to inherit."""
    if isinstance(getattr(sender, "pool", None), prefork.TaskPool):
        return
    for worker in _workers:
        if isinstance(worker, SpoolingWorker):
            worker.watch_spool()


@signals.setup_logging.connect
def _configure_logging(**_: Any) -> None:
    logging.config.dictConfig(logs.configuration())


@signals.worker_shutting_down.connect
def _stop_workers(**_: Any) -> None:
    """Agents stop after the call in hand, and the next worker goes on from the journal."""
    for worker in _workers:
        worker.stopping.set()
