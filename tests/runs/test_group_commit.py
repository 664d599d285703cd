"""Commits that share one statement: each stands or falls alone, and none is answered before it is durable."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import psycopg
import pytest
from django.db import DataError, connections

from engine.db.pool import borrowed_connection
from engine.protocol.errors import StepRejected
from engine.protocol.wire import Completion, Fetch, StepReport
from engine.runs import commits, reports, writer
from engine.runs.commit_counts import Outcome
from tests.runs.test_optimistic_commit import TURN, counted
from tests.support.cases import Example
from tests.support.desks import Desk, refund
from tests.support.documents import SHOP_REFS, agent, node, task
from tests.support.vendors import call, say, turns
from tests.support.world import wait_until


@pytest.fixture
def together(monkeypatch):
    """Runs the commands on a thread each, with the writer held up until all of their commits are waiting."""
    write, batches = commits.write, []
    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(commits, "_AS_ASSUMED", commits._AS_ASSUMED.replace(commits.CLOCK_TOLERANCE, "60 s"))
    commits._sql.cache_clear()

    def run(*commands):
        def alone(command):
            with borrowed_connection():
                return command()

        taken, release = threading.Event(), threading.Event()

        def held_up(batch):
            if batch == [Plug]:
                taken.set()
                release.wait()
                return set()
            written = write(batch)
            batches.extend([(len(batch), len(written))] if batch[0].is_optimistic else [])
            return written

        monkeypatch.setattr(commits, "write", held_up)
        with ThreadPoolExecutor(len(commands) + 1) as threads:
            threads.submit(writer.commit, Plug)
            taken.wait()
            futures = [threads.submit(alone, each) for each in commands]
            try:
                wait_until(lambda: writer._waiting.qsize() == len(commands))
                assert not any(each.done() for each in futures)
            finally:
                release.set()
            yield futures, batches

    yield contextmanager(run)
    commits._sql.cache_clear()


class Plug:
    """Stands in for a commit that keeps the writer busy."""

    run_id = None


def test_many_runs_share_one_statement_and_one_that_is_locked_delays_no_other(world, together):
    runs = [world.run(task()) for _ in range(4)]
    locked, *free = claims = [world.claim() for _ in runs]

    with psycopg.connect(world.database_url) as other:
        other.execute("SELECT FROM runs_run WHERE id = %s FOR UPDATE", [locked.job.process_instance_id])
        with together(*(each.complete for each in claims)) as (futures, batches):
            assert [each.result(30) for each in futures[1:]] == [None] * len(free)
            assert (batches, futures[0].done()) == ([(4, 3)], False)
            other.rollback()

    assert {run.status for run in runs} == {"COMPLETED"}


def test_starts_and_heartbeats_share_a_statement_with_reports(world, together):
    world.run(task()), world.run(task())
    beating, ending = world.claim(), world.claim()

    with together(world.start, world.start, lambda: beating.heartbeat(60_000), ending.complete) as (futures, batches):
        started = [each.result(30) for each in futures][:2]

    assert (batches, [run.status for run in started]) == ([(4, 4)], ["RUNNING", "RUNNING"])


def test_a_row_that_the_database_refuses_fails_only_its_own_command(world, together, monkeypatch):
    runs = [world.run(task()) for _ in range(3)]
    bad, *_ = claims = [world.claim() for _ in runs]
    complete = reports._complete

    def spoil(unit, job, completion):
        complete(unit, job, completion)
        job.lost_leases = 2**40 if job.id == bad.job.id else 0

    monkeypatch.setattr(reports, "_complete", spoil)
    with together(*(each.complete for each in claims)) as (futures, _):
        assert [type(each.exception(30)) for each in futures] == [DataError, type(None), type(None)]

    assert [run.status for run in runs] == ["RUNNING", "COMPLETED", "COMPLETED"]


def test_the_writer_returns_its_connection_when_all_who_waited_behind_a_slow_write_have_left(world, monkeypatch):
    world.run(task())
    claim, write, held = world.claim(), commits.write, []

    def slowly(batch):
        written = write(batch)
        writer._waiting.put(gone := writer._Waiter(Plug))
        gone.take()
        held.append(connections["default"])
        return written

    monkeypatch.setattr(commits, "write", slowly)
    claim.complete()

    wait_until(lambda: held[0].connection is None)


def test_two_branches_of_one_run_in_one_batch_both_count(world, together):
    fork = node("fork", "parallel", branches=["left", "right"])
    run = world.run(fork, task("left", next="join"), task("right"), node("join", "parallel"))
    left, right = world.claim(), world.claim()

    with together(lambda: left.complete(a=1), lambda: right.complete(b=2)):
        pass

    assert (run.status, run.variables) == ("COMPLETED", {"a": 1, "b": 2})


@pytest.mark.parametrize(("cap", "sent", "in_one_go"), [(2, 5, 5), (1, 3, 0)])
def test_a_batch_never_passes_a_total(world, together, cap, sent, in_one_go):
    world.model()
    world.api.post("/model-prices", {"model": "gpt-6.1-terra", "inputPerMillion": 0, "outputPerMillion": 1000})
    world.api.patch("/policy", {"dailyUsd": cap})
    claims = [world.run(agent(max_tokens=300)) and world.claim_agent() for _ in range(5)]

    starts = [lambda each=each: each.step(1, "STARTED", model="gpt-6.1-terra") for each in claims]
    with together(*starts) as (futures, batches):
        refused = [each for each in futures if isinstance(each.exception(30), StepRejected)]

    assert (5 - len(refused), batches) == (sent, [(5, in_one_go)])
    assert world.api.get("/policy")["spentUsd"] == {"day": sent * Decimal("0.3")}


def test_a_cap_a_limit_a_clause_and_another_tools_stop_switch_need_no_lock(world, together):
    desk = Desk(world)
    desk.govern(deny_above=100, most=1000)
    desk.run(refund(1))  # The first call pins its tool.
    world.api.patch("/policy", {"dailyUsd": 100})
    desk.stop("process", "by_case")

    _, counts = counted(lambda: desk.run(refund(2), refund(3)))

    assert (desk.paid, set(counts)) == ([1, 2, 3], {Outcome.OPTIMISTIC})


def test_a_case_commits_without_its_lock_too(world, together):
    shop = Example(world, "refunds")
    case = shop.open()

    _, counts = counted(shop.work)

    assert (case.outcome, counts[Outcome.ERROR]) == ("refunded", 0)
    assert counts[Outcome.OPTIMISTIC] > counts.total() / 2, counts


def test_a_turn_with_a_read_takes_two_commits(either, world):
    def commits_with(reads):
        world.model(turns(*[call(("shop__get_order", {"order_id": f"A-{n}"})) for n in range(reads)], say("Done.")))
        run = world.run(agent(tools=SHOP_REFS))
        _, counts = counted(world.work)
        assert [step["state"] for step in run.steps] == ["COMPLETED"] * (2 * reads + 1)
        return counts.total()

    world.shop()
    assert commits_with(5) - commits_with(2) == 3 * 2


def test_an_ending_is_kept_when_the_step_that_brings_it_is_refused(either, world):
    world.model()
    run, claim = world.run(agent(max_turns=1)), world.claim_agent()
    claim.step(1, "STARTED")
    ending = StepReport(attempt=1, sequence=1, kind="MODEL_CALL", state="COMPLETED", request={"turn": 1}, **TURN)

    with pytest.raises(StepRejected, match="max_turns"):
        claim.step(2, "STARTED", after=ending)

    assert [step["state"] for step in run.steps] == ["COMPLETED"]


def test_a_worker_gets_its_runs_next_job_with_its_report_if_it_may_take_that(either, world):
    run, claim = world.run(task("first"), task("second"), task("third", service="other")), world.claim()
    then = Fetch(worker_id="worker-1", topics=["work"], lock_duration=60_000)

    second = claim.engine.report(claim.lease, Completion(variables={"n": 1}), then)
    lease = claim.lease.model_copy(update={"job_id": second.id, "number": second.lease_number})

    assert (second.activity_id, second.variables, second.lease_number) == ("second", {"n": 1}, 1)
    assert claim.engine.report(lease, Completion(), then) is None
    assert run.status == "RUNNING"
