"""The Celery app of a cluster, as both its ends see it. A message names a topic, and carries nothing else."""

from celery import Celery

from engine.protocol import config

WORKER, TASK = "cluster-worker", "rulith.work"


def queue_of(topic: str) -> str:
    return f"rulith.{topic}"


def connect() -> Celery:
    url = config.text("BROKER_URL")
    if not url.startswith(("redis://", "rediss://", "amqp://", "amqps://")):
        raise config.BadSetting("RULITH_BROKER_URL must look like redis://host:6379/0 or amqp://user:password@host/.")
    app = Celery("rulith", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 5},
        task_ignore_result=True,
        task_publish_retry=False,  # The sweeper rings again.
        worker_prefetch_multiplier=1,
        # After a reconnection, the pool's threads would raise the count again on the main thread's AMQP socket,
        # and the worker would hang.
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
    )
    return app
