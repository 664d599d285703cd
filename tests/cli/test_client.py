"""`rulith.client`, over HTTP."""

import subprocess
import sys
from decimal import Decimal

import pytest

from rulith.client import Client, EngineUnavailable, Refused
from tests.support.documents import human, process
from tests.support.world import free_port


@pytest.fixture
def client(world, tmp_path):
    (tmp_path / "flow.yaml").write_text(process(human()))
    with Client(world.url, world.api.token) as client:
        client.deploy(tmp_path / "flow.yaml")
        yield client


def test_a_program_deploys_starts_decides_waits_and_reads_events(world, client, tmp_path):
    assert [each.changed for each in client.deploy(tmp_path / "flow.yaml").documents] == [False]
    other = client.start("flow")
    run_id = client.start("flow", {"amount": Decimal("49.90")}, business_key="A-1", idempotency_key="once")
    assert client.start("flow", {"amount": Decimal("49.90")}, business_key="A-1", idempotency_key="once") == run_id
    with pytest.raises(TimeoutError):
        client.wait(run_id, timeout=0)

    assert [task.process_instance_id for task in client.tasks()] == [other, run_id]
    [task] = client.tasks(run_id)
    client.decide(task.id, variables={"checked": True})

    run = client.wait(run_id)
    assert (run.status, run.business_key, run.variables["checked"]) == ("COMPLETED", "A-1", True)
    assert str(run.variables["amount"]) == "49.90"
    world.advance()
    ended = next(event for event in client.events(after=0) if event.event_type == "PROCESS_COMPLETED")
    assert ended.process_instance_id == run_id


def test_a_refusal_and_a_silent_server_raise_different_errors(world, client):
    with pytest.raises(Refused, match="nothing"):
        client.start("nothing")
    with pytest.raises(Refused, match="none of this token's projects"):
        Client(world.url, world.api.token, "elsewhere")
    with pytest.raises(EngineUnavailable):
        Client(f"http://127.0.0.1:{free_port()}", "token").tasks()


def test_importing_it_loads_no_django():
    program = "import sys, rulith.client; print(sorted({'django', 'celery', 'psycopg'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
