"""SIGKILL a real worker at each boundary of one loop, and count what reached the model and the shop."""

import signal
import threading
import time
from collections import Counter

import pytest

from engine.runs.models import Call
from tests.support.documents import SHOP_REFS, SHOP_TOOLS, agent
from tests.support.tool_server import text_result, usual_answer
from tests.support.vendors import call, say
from tests.support.world import wait_until

ORDER = {"order_id": "A-17"}
PLAN = [["get_order"], ["reserve", "notify"], ["refund"]]
WRITES = ["reserve", "notify", "refund"]


def next_reply(results):
    """A model that follows the plan and asks again for whatever it is told has failed, as a real one would."""
    plan, results = list(PLAN), list(results)
    while results:
        if failed := [tool for tool in plan.pop(0) if results.pop(0).startswith("Error")]:
            plan.insert(0, failed)
    return call(*[(f"shop__{tool}", ORDER | {"amount": 20}) for tool in plan[0]]) if plan else say("Done.")


class Matrix:
    def __init__(self, world, worker_process):
        self.world, self.worker_process = world, worker_process
        self.model, self.shop = world.model(self.script), world.shop(token="shop-secret-token")
        for tool in SHOP_TOOLS:
            self.shop.answers[tool], self.shop.after[tool] = self.answer, self.after_effect
        self.idle, self.forked = threading.Event(), threading.Event()

    def reach(self, boundary):
        self.forked.wait()
        self.reached.append(boundary)
        if fatal := boundary == self.fatal and not self.process.dead:
            self.process.kill()
        return fatal

    def script(self, conversation):
        self.reach(f"model holds turn {conversation.turn}")
        return next_reply(conversation.results)

    def answer(self, received):
        self.idle.clear()
        if self.reach(f"{received.tool} holds a request that it will lose"):
            return text_result("Lost.", is_error=True)
        self.reach(f"{received.tool} holds a request that it will apply")
        return usual_answer(received)

    def after_effect(self, received):
        self.reach(f"{received.tool} has applied a request")
        self.idle.set()

    def run_until_killed(self, fatal):
        """With no fatal boundary, this is a clean run to the end."""
        self.fatal, self.reached, self.not_performed = fatal, [], []
        for ledger in (self.model.asked, self.shop.received, self.shop.effects, self.forked):
            ledger.clear()
        self.idle.set()
        self.run = self.world.run(agent(tools=SHOP_REFS))
        with self.worker_process(fatal) as self.process:
            self.forked.set()
            try:
                wait_until(self.approve_until_over)
                assert self.process.exit_code == (-signal.SIGKILL if fatal else None)
            except AssertionError as error:
                error.add_note(f"Waiting for '{fatal}', after {self.process.boundaries[-4:]}. {self.run.waiting}")
                raise
        wait_until(self.idle.is_set)
        self.world.advance(self.process.LEASE_SECONDS + 1, sweep=False)

    def boundaries(self):
        self.run_until_killed(None)
        assert self.faults() == []
        in_worker = self.process.boundaries
        return in_worker[: in_worker.index("after report") + 1] + self.reached

    def approve(self):
        if self.run.tasks:
            self.run.decide("approve")

    def approve_until_over(self):
        self.approve()
        return self.process.dead if self.fatal else "after report" in self.process.boundaries

    def play_the_people(self):
        self.approve()
        for incident in self.run.incidents:
            assert (incident["type"], incident["code"]) in [
                ("TOOL_OUTCOME_UNKNOWN", f"shop/{tool}") for tool in ("notify", "refund")
            ]
            tool = incident["code"].removeprefix("shop/")
            self.not_performed += [] if self.shop.count(tool) else [tool]
            self.run.retry(toolOutcome="PERFORMED" if self.shop.count(tool) else "NOT_PERFORMED")
        return self.run.status == "COMPLETED"

    def kill_at(self, boundary, meanwhile=lambda matrix: None):
        self.run_until_killed(boundary)
        meanwhile(self)
        with self.world.worker(worker_id="successor"):
            wait_until(self.play_the_people)
        return self.faults()

    def faults(self):
        faults = [f"{tool} took effect {self.shop.count(tool)} times" for tool in WRITES if self.shop.count(tool) != 1]
        for turn, bought in Counter(asked.turn for asked in self.model.asked).items():
            # Only an answer that died with the worker, before the engine had it, may be bought again.
            lost = self.fatal in (f"model holds turn {turn}", f"before step turn {turn} COMPLETED")
            if bought != 1 + lost:
                faults.append(f"turn {turn} was bought {bought} times")
        if sum(result.startswith("Error") for result in self.model.asked[-1].results) != len(self.not_performed):
            faults.append("a call was lost without an incident")
        if len(self.run.events("TASK_CREATED")) != 1 + self.not_performed.count("refund"):
            faults.append("an approval was lost, or used twice")
        return faults


@pytest.fixture
def matrix(world, worker_process):
    return Matrix(world, worker_process)


@pytest.mark.slow
def test_a_kill_at_every_boundary(either, matrix, report):
    began, boundaries = time.monotonic(), matrix.boundaries()
    assert len(boundaries) > 55

    found = {boundary: faults for boundary in boundaries if (faults := matrix.kill_at(boundary))}

    report(f"{len(boundaries)} kills in {time.monotonic() - began:.0f} s")
    assert found == {}


@pytest.mark.parametrize(
    ("over_http", "boundary"),
    [
        (False, "reserve has applied a request"),
        (True, "after step turn 2 COMPLETED"),
        (True, "before step shop/notify COMPLETED"),
        (False, "after step shop/refund STARTED"),
    ],
)
@pytest.mark.thorough
def test_a_kill_at_some_boundaries(world, matrix, over_http, boundary):
    world.over_http = over_http
    assert matrix.kill_at(boundary) == []


def shop_forgets_its_keys(matrix):
    matrix.shop.forget_keys()


def operator_guesses_wrongly(matrix):
    matrix.world.advance(0)
    matrix.run.retry(toolOutcome="PERFORMED")


def journal_forgets_the_answer(matrix):
    Call.objects.update(state="STARTED")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("boundary", "sabotage", "fault"),
    [
        ("reserve has applied a request", shop_forgets_its_keys, "reserve took effect 2 times"),
        ("notify holds a request that it will lose", operator_guesses_wrongly, "notify took effect 0 times"),
        ("after step turn 1 COMPLETED", journal_forgets_the_answer, "turn 1 was bought 2 times"),
    ],
)
def test_the_checker_can_fail(matrix, boundary, sabotage, fault):
    assert matrix.kill_at(boundary, sabotage) == [fault]
