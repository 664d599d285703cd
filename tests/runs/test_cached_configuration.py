"""Optimistic commands read configuration from memory, and a change still applies to the very next one."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import uuid4

import psycopg
import pytest

from engine.access.models import Project
from engine.db import configuration, prepared
from engine.protocol.errors import StepRejected
from engine.runs.commit_counts import Outcome
from tests.runs.test_optimistic_commit import TOOL_RESULT, TURN, counted
from tests.support.desks import Desk, refund
from tests.support.documents import SHOP_REFS, SHOP_TOOLS, agent, process, task, tool_server

MODEL = "gpt-6.1-terra"


def price(world, per_million):
    world.api.post("/model-prices", {"model": MODEL, "inputPerMillion": per_million, "outputPerMillion": 0})


def take_turn(claim, sequence):
    claim.step(sequence, "STARTED", model=MODEL)
    claim.step(sequence, "COMPLETED", model=MODEL, **TURN)


def revision():
    return prepared.execute(f"SELECT {configuration.REVISION}", [])


def test_each_cached_table_renews_the_revision(world):
    watched = "SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname = 'renew_configuration' AND tgenabled = 'A'"

    assert {name for (name,) in prepared.execute(watched, [])} == {each._meta.db_table for each in configuration.tables}


def test_the_revision_changes_with_the_commit_and_two_writers_do_not_wait_for_each_other(world):
    before = revision()
    with psycopg.connect(world.database_url) as slow:
        slow.execute("UPDATE access_project SET name = 'Renamed'")
        assert revision() == before
        price(world, 1)
        between = revision()

    assert len({*before, *between, *revision()}) == 3


def test_following_a_change_of_retention_keeps_the_revision(world):
    before = revision()

    Project.objects.update(retention_checked_to=uuid4())

    assert revision() == before


def test_a_second_turn_reads_no_configuration(world, monkeypatch):
    world.model()
    world.run(agent())
    claim, asked, execute = world.claim_agent(), [], prepared._execute
    take_turn(claim, 1)
    monkeypatch.setattr(prepared, "_execute", lambda *given: asked.append(given[1]) or execute(*given))

    _, counts = counted(lambda: take_turn(claim, 2))

    reads = [sql for sql in asked if any(table._meta.db_table in sql for table in configuration.tables)]
    assert (reads, counts.total()) == ([], 2)


def test_a_new_price_applies_to_the_next_turn(world):
    world.model()
    price(world, 1_000)
    run, claim = world.run(agent()), world.claim_agent()
    take_turn(claim, 1)

    price(world, 3_000)
    world.advance(1)
    take_turn(claim, 2)

    assert [step["costUsd"] for step in run.steps] == [Decimal("0.01"), Decimal("0.03")]


@pytest.mark.parametrize("change", ["cap", "stop"])
def test_a_new_cap_or_stop_switch_holds_the_next_turn(world, change):
    world.model()
    price(world, 1_000)
    world.run(agent())
    take_turn(claim := world.claim_agent(), 1)

    if change == "cap":
        world.api.patch("/policy", {"dailyUsd": Decimal("0.02")})
    else:
        world.api.post("/stops", {"kind": "process", "name": "flow", "reason": "Wait."})

    with pytest.raises(StepRejected, match="waits for"):
        claim.step(2, "STARTED", model=MODEL)


def test_a_clause_that_is_deployed_between_two_calls_refuses_the_second(world):
    world.model()
    world.deploy(tool_server(f"{world.url}/no-shop"))
    world.run(agent(tools=SHOP_REFS))
    claim, never = world.claim_agent(), {"id": "no", "text": "No.", "action": "get_order", "require": "1 == 2"}
    claim.step(1, "STARTED", "shop/get_order")
    claim.step(1, "COMPLETED", "shop/get_order", **TOOL_RESULT)

    world.deploy(tool_server(f"{world.url}/no-shop", SHOP_TOOLS, constitution=[never]))

    assert claim.step(2, "STARTED", "shop/get_order").state == "FAILED"


def test_a_start_takes_the_version_that_was_just_deployed(world):
    world.deploy(process(task("old")))
    world.start(), world.start()

    world.deploy(process(task("new")))
    world.start()

    assert [world.claim().job.activity_id for _ in range(3)] == ["old", "old", "new"]


def test_of_starts_with_one_business_key_at_the_same_moment_one_succeeds(world):
    world.deploy(process(task()))
    world.start()

    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(
            lambda _: world.api.send("POST", "/processes/start?processId=flow&businessKey=A-1", {}), range(6)
        )

    assert sorted(each.status_code for each in answers) == [200, 409, 409, 409, 409, 409]


def test_a_limit_for_each_customer_needs_no_lock(world):
    desk = Desk(world)
    desk.govern(most=1000, per=("order_id",))
    desk.run(refund(1))  # The first call pins its tool.

    _, counts = counted(lambda: desk.run(refund(2)))

    assert (desk.paid, counts[Outcome.NEEDS_LOCK]) == ([1, 2], 0)
