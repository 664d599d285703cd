"""A cluster's workers: `celery --app rulith.celery worker`. A task claims its Job's lease when it starts."""

import logging.config
import sys
from typing import Any

from celery import signals
from django.db import connection
from kombu import Queue

from engine.protocol import config
from engine.protocol.errors import EngineUnavailable, Refused
from rulith import broker, folder, logs, roles
from workers.runtime import Worker

folder.load_environment()
app = broker.connect()

_by_topic: dict[str, Worker] = {}


@signals.celeryd_init.connect
def _register(**_: Any) -> None:
    try:
        roles.setup_django()
        engine, modules = roles.local_engine(broker.WORKER), config.names("HANDLERS")
        workers = [roles.agent_worker(engine)] if config.flag("AGENT_ENABLED", True) else []
        for worker in [*workers, *([roles.task_worker(engine, modules)] if modules else [])]:
            worker.register()
            _by_topic.update(dict.fromkeys(worker.topics, worker))
    except (config.BadSetting, EngineUnavailable, Refused) as error:
        sys.exit(str(error))  # Celery would log any other exception, and then wait for nothing.
    connection.close_pool()  # type: ignore[attr-defined]  # Or forked processes would share its sockets.
    app.conf.task_queues = [Queue(name, routing_key=name) for name in map(broker.queue_of, _by_topic)]


@signals.setup_logging.connect
def _log_as_everywhere(**_: Any) -> None:
    logging.config.dictConfig(logs.configuration())


@signals.worker_shutting_down.connect
def _let_go(**_: Any) -> None:
    """Agents stop after the call in hand, and the next worker goes on from the journal."""
    for worker in _by_topic.values():
        worker.stopping.set()


@app.task(name=broker.TASK, shared=False)
def work(topic: str) -> None:
    _by_topic[topic].take_one(topic)
