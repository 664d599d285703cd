"""Mixed Instances, Cases and Sessions while processes die and freeze, and every outside service misbehaves."""

import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from random import Random
from threading import Event

import pytest

from tests.chaos import checker
from tests.chaos.business import Business
from tests.chaos.cluster import CELERY, Cluster
from tests.chaos.outside import Outside
from tests.support.world import RULITH, wait_until

STUCK_SECONDS = 180


@pytest.fixture
def chaos(tmp_path, pytestconfig, report):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH")
    seed = pytestconfig.getoption("chaos_seed")

    def run(runs, *, mishaps=None, fault_rate=0.05, handlers=("handlers.py",), database_timeout=20, meanwhile=None):
        """Without a list of mishaps, there are more workers and a poisoned Job, and mishaps go on until the end."""
        with ExitStack() as cleanup:
            outside, dice, began = Outside(cleanup, seed, fault_rate), Random(seed), time.monotonic()
            cluster = Cluster(tmp_path, cleanup, outside, handlers, database_timeout)
            business, done = Business(cluster, outside, seed, runs), Event()
            if mishaps is None:
                cluster.start("second-worker", CELERY)
                cluster.start(
                    "remote-agent", [*RULITH, "agent-worker"], ENGINE_TOKEN=cluster.token("far", "rulith-worker")
                )
                business.add_poison()
                deaths = cleanup.enter_context(cluster.poisoned_worker())
            with ThreadPoolExecutor(2) as pool:
                people, bystanders = pool.submit(_see_through, business), pool.submit(business.send_bystanders, done)
                people.add_done_callback(lambda _: done.set())
                wait_until(lambda: outside.billed or people.done())
                for mishap in cluster.mishaps(dice) if mishaps is None else mishaps:
                    if wait([people], dice.uniform(3, 9) if mishaps is None else 1).done and mishaps is None:
                        break
                    cluster.suffer(*mishap)
                if meanwhile:
                    meanwhile(business)
                people.result()
                bystanders.result()
            wait_until(cluster.is_ready)
            found, waited = list(checker.findings(business)), checker.bystander_seconds(business.api).values()
            if mishaps is None:
                cluster.harm["worker killed by its Job"] = deaths.count(-signal.SIGKILL)
        runs, seconds = len(business.orders), time.monotonic() - began
        report(f"{runs} Runs, seed {seed}, {seconds:.0f} s, {outside.effects().total()} effects")
        report(f"{len(waited)} bystanders, of which the slowest was held up for {max(waited, default=0):.0f} s")
        for counted in (cluster.harm, outside.faults, Counter(business.answered)):
            report(", ".join(f"{name}: {times}" for name, times in sorted(counted.items())))
        return found

    return run


def _see_through(business):
    fewest, since = float("inf"), time.monotonic()
    while (left := business.attend()) != 0 and time.monotonic() < since + STUCK_SECONDS:
        if left is not None and left < fewest:
            fewest, since = left, time.monotonic()
        time.sleep(1)


@pytest.mark.thorough
def test_a_few_runs_keep_every_promise(chaos):
    mishaps = [("freeze", "lock holder"), ("stall", 3), ("kill", "database"), ("kill", "redis")]
    assert chaos(24, mishaps=[*mishaps, ("freeze", "worker"), ("kill", "web")], database_timeout=4) == []


@pytest.mark.slow
def test_the_checker_fails_when_nothing_ends_a_stalled_connection(chaos):
    found = chaos(60, mishaps=[("stall", 12)], database_timeout=3600)
    assert "held up" in {promise for promise, _ in found}


@pytest.mark.slow
def test_the_checker_fails_when_fences_are_off(chaos):
    found = chaos(36, mishaps=[], fault_rate=0.3, handlers=["handlers.py", "no_fences.py"])
    assert {"doubled effect", "unapproved effect", "budget passed"} <= {promise for promise, _ in found}


@pytest.mark.slow
def test_many_runs_keep_every_promise(chaos, pytestconfig):
    assert chaos(pytestconfig.getoption("chaos_runs")) == []


@pytest.mark.slow
def test_memory_stays_flat_under_load(chaos, report):
    """Twelve minutes, of which the first two fill the caches."""
    minutes = []

    def watch(business):
        for _ in range(12):
            time.sleep(60)
            minutes.append(business.cluster.memory())
        business.take_no_more_orders()

    assert chaos(20_000, mishaps=[], meanwhile=watch) == []
    for name in minutes[0]:
        report(f"{name}, in MB each minute: {' '.join(f'{each[name]:.0f}' for each in minutes)}")
    assert [name for name, settled in minutes[1].items() if minutes[-1][name] > 1.1 * settled] == []
