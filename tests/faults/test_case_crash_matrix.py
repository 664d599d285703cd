"""SIGKILL either Worker at each boundary of a Case with reads, a claim, an approval and a write."""

from collections import Counter
from itertools import count

import pytest

from engine.runs.models import Job, JobState
from tests.support.cases import Example
from tests.support.world import wait_until


class Matrix:
    def __init__(self, world, worker_process, victim, keyed):
        self.shop = Example(world, "refunds", *([] if keyed else [("    idempotency: key\n", "")]))
        self.world, self.worker_process, self.victim, self.keyed, self.orders = (
            world,
            worker_process,
            victim,
            keyed,
            count(),
        )

    def play_the_people(self):
        if self.case.tasks:
            self.case.decide()
        for incident in self.case.incidents:
            assert (incident["type"], self.keyed) == ("TOOL_OUTCOME_UNKNOWN", False)
            self.case.retry(toolOutcome="PERFORMED" if self.shop.paid else "NOT_PERFORMED")
        return self.case.outcome

    def kill_at(self, fatal):
        shop, order = self.shop, f"K{next(self.orders)}"
        shop.sql(f"INSERT INTO orders VALUES ('{order}', '2999-01-01')")
        shop.sql(f"INSERT INTO items VALUES ('{order}', 'lamp', '149.00', 1)")
        for ledger in (shop.paid, shop.service.received, shop.model.asked):
            ledger.clear()
        self.case, tools = shop.open({"order": order, "message": "The lamp."}), shop if self.victim == "tools" else None
        with self.worker_process(fatal, tools) as self.process:
            while not (self.process.dead if fatal else self.case.outcome):
                shop.work(agent=bool(tools), tools=not tools)
                if not self.process.dead and self.play_the_people():
                    wait_until(lambda: self.process.dead or not fatal, 10)
        self.world.advance(self.process.LEASE_SECONDS + 1)
        wait_until(lambda: shop.work() or self.play_the_people())
        assert not Job.objects.filter(state=JobState.LOCKED).exists()
        faults = [] if (shop.amounts, self.case.outcome) == (["149.00"], "refunded") else [f"paid {shop.amounts}"]
        faults += [f"sent {len(shop.posts)} times"] if len(shop.posts) > 1 + self.keyed else []
        for turn, bought in Counter(asked.turn for asked in shop.model.asked).items():
            if bought != 1 + (fatal == f"before step turn {turn} COMPLETED"):
                faults.append(f"turn {turn} was bought {bought} times")
        return faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "over_http", "keyed"),
    [("agent", False, True), ("agent", True, True), ("tools", True, True), ("tools", True, False)],
)
def test_a_kill_at_every_boundary(world, worker_process, report, victim, over_http, keyed):
    world.over_http = over_http
    matrix = Matrix(world, worker_process, victim, keyed)
    assert matrix.kill_at(None) == []
    boundaries = matrix.process.boundaries
    boundaries = boundaries[: max(at for at, name in enumerate(boundaries) if "step" in name) + 1]
    assert len(boundaries) > 25

    found = {boundary: faults for boundary in boundaries if (faults := matrix.kill_at(boundary))}

    report(f"{len(boundaries)} kills")
    assert found == {}


@pytest.mark.parametrize(
    ("victim", "boundary"),
    [("agent", "after step turn 2 COMPLETED"), ("tools", "before step payments.refund@1 COMPLETED")],
)
@pytest.mark.thorough
def test_a_kill_at_some_boundaries(world, worker_process, victim, boundary):
    assert Matrix(world, worker_process, victim, keyed=False).kill_at(boundary) == []
