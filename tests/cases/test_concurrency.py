"""Many Cases under one limit, with this process and another as engines."""

import os
import sys
from itertools import accumulate

import pytest

from engine.runs.models import Event, Run
from tests.support.world import at_once, spawn, wait_until

LIMIT = 3
SECOND_ENGINE = """
import threading
from rulith import roles
roles.setup_django()
from rulith import sweeping
threading.Thread(target=sweeping.sweep_until, args=[threading.Event()], daemon=True).start()
roles.serve(roles.agent_workers(roles.local_engine()), "ready")
"""


@pytest.mark.parametrize(
    "count", [pytest.param(8, marks=pytest.mark.thorough), pytest.param(50, marks=pytest.mark.slow)]
)
def test_cases_keep_to_three_slots_and_to_their_own_facts(shop, count):
    world = shop.world
    world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": LIMIT})
    rows = [
        f"INSERT INTO orders VALUES ('C{n}', date('now')); INSERT INTO items VALUES ('C{n}', 'mug', '{n + 1}.01', 1)"
        for n in range(count)
    ]
    shop.sql(";".join(rows))
    environment = os.environ | {"RULITH_DATABASE_URL": world.database_url, "PYTHONPATH": os.pathsep.join(sys.path)}
    other = spawn(world.cleanup, world.folder, [sys.executable, "-c", SECOND_ENGINE], environment)
    wait_until(lambda: "ready" in other.log.read_text())

    with shop.serving(
        shop.agent_worker(poll_ms=200), *(shop.tool_worker(worker_id=name, poll_ms=200) for name in "xy")
    ):
        cases = at_once(*(lambda n=n: shop.open({"order": f"C{n}", "message": "The mug."}) for n in range(count)))
        wait_until(lambda: not Run.objects.filter(ended_at=None).exists(), 240)

    slots = Event.objects.filter(type__startswith="CASE_SLOT_").order_by("at").values_list("type", flat=True)
    assert max(accumulate(1 if type == "CASE_SLOT_TAKEN" else -1 for type in slots)) == LIMIT
    assert sorted((each["order"], str(each["amount"])) for each in shop.paid.values()) == sorted(
        (f"C{n}", f"{n + 1}.01") for n in range(count)
    )
    for n, case in enumerate(cases):
        assert [(row["order"], str(row["amount"])) for row in case.facts("payout")] == [(f"C{n}", f"{n + 1}.01")]
    workers = {
        each["workerId"] for each in Event.objects.filter(type="EXTERNAL_TASK_LOCKED").values_list("details", flat=True)
    }
    assert len(workers) >= (4 if count == 50 else 2)
