"""Mixed Instances and Cases while processes die and freeze, and every outside service misbehaves."""

import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from random import Random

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

    def run(runs, *, mishaps=None, fault_rate=0.05, handlers=("handlers.py",)):
        """Without a list of mishaps, there are more workers, and mishaps go on until the work is done."""
        with ExitStack() as cleanup:
            outside, dice, began = Outside(cleanup, seed, fault_rate), Random(seed), time.monotonic()
            cluster = Cluster(tmp_path, cleanup, outside, handlers)
            business = Business(cluster, outside, seed, runs)
            if mishaps is None:
                cluster.start("second-worker", CELERY)
                cluster.start(
                    "remote-agent", [*RULITH, "agent-worker"], ENGINE_TOKEN=cluster.token("far", "rulith-worker")
                )
            with ThreadPoolExecutor(1) as pool:
                people = pool.submit(_see_through, business)
                wait_until(lambda: outside.billed or people.done())
                for mishap in cluster.mishaps(dice) if mishaps is None else mishaps:
                    if wait([people], dice.uniform(3, 9) if mishaps is None else 1).done and mishaps is None:
                        break
                    cluster.suffer(*mishap)
                people.result()
            wait_until(cluster.is_ready)
            found = list(checker.findings(business))
        report(f"{runs} Runs, seed {seed}, {time.monotonic() - began:.0f} s, {outside.effects().total()} effects")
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


def test_a_few_runs_keep_every_promise(chaos):
    mishaps = [("kill", "database"), ("kill", "redis"), ("freeze", "worker"), ("kill", "web")]
    assert chaos(12, mishaps=mishaps) == []


@pytest.mark.slow
def test_the_checker_fails_when_fences_are_off(chaos):
    found = chaos(36, mishaps=[], fault_rate=0.3, handlers=["handlers.py", "no_fences.py"])
    assert {"doubled effect", "unapproved effect", "budget passed"} <= {promise for promise, _ in found}


@pytest.mark.slow
def test_many_runs_keep_every_promise(chaos, pytestconfig):
    assert chaos(pytestconfig.getoption("chaos_runs")) == []
