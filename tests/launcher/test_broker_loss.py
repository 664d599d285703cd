"""A Celery worker acknowledges each message, and that must not end it when the broker has just gone."""

import shutil

import pytest

from rulith import broker
from tests.launcher.test_broker_tls import is_listening
from tests.support.world import free_port, spawn, wait_until


def test_a_message_can_be_acknowledged_after_redis_has_gone(world):
    program, port = shutil.which("redis-server") or pytest.skip("redis-server is not on PATH"), free_port()
    server = spawn(world.cleanup, world.folder, [program, "--bind", "127.0.0.1", "--port", str(port)], None)
    wait_until(lambda: is_listening(port))
    world.setenv("RULITH_BROKER_URL", f"redis://127.0.0.1:{port}/0")
    connection = broker.create_app().connection_for_read()
    world.cleanup.callback(connection.collect)
    queue = connection.SimpleQueue(broker.queue_of("work"))
    queue.put({"topic": "work"})
    message = queue.get_nowait()

    server.kill()
    server.wait()
    message.ack()

    assert message.acknowledged
