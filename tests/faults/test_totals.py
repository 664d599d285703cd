from decimal import Decimal

import pytest

from engine.runs.models import Run
from tests.support.refunds import Refunds
from tests.support.tool_server import Hold
from tests.support.world import wait_until


@pytest.mark.thorough
def test_fifty_runs_at_once_never_pass_their_total_though_a_worker_is_killed(world, worker_process, monkeypatch):
    monkeypatch.setattr("tests.support.tool_server.KEYED", {"refund"})
    refunds = Refunds(world)
    refunds.govern(limits=[refunds.per_customer])
    for _ in range(50):
        refunds.start("30.00")
    with Hold() as hold, worker_process() as doomed:
        refunds.shop.after["refund"] = hold
        wait_until(lambda: hold.held)
        del refunds.shop.after["refund"]
        with world.worker(slots=50, lease_ms=3_600_000 - 1):
            wait_until(lambda: len(refunds.paid) > 3)
            doomed.kill()
            wait_until(lambda: Run.objects.filter(ended_at=None).count() == 1, 120)
    world.advance(doomed.LEASE_SECONDS + 1)
    world.work()

    assert (sum(map(Decimal, refunds.paid)), len(refunds.shop.received)) == (480, 17)
    assert not Run.objects.exclude(status="COMPLETED").exists()
