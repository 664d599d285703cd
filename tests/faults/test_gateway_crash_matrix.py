"""SIGKILL the web process, or the worker that sends, at each boundary of an outside agent's calls."""

import signal
import threading
import time

import httpx
import pytest

from engine.sessions.models import Repeatable
from tests.support.gateway import LARGE, OWN_ORDER, Gateway
from tests.support.tool_server import text_result, usual_answer
from tests.support.world import Client, Instance, free_port, wait_until

PLAN = {"get_order": {}, "reserve": {}, "notify": {}, "refund": {"amount": 150}}
WRITES = ["reserve", "notify", "refund"]


class Matrix:
    """The victim is "web" or "sender". The other runs in the test's own process, as the victim's successor does."""

    def __init__(self, world, worker_process, victim):
        self.world, self.worker_process, self.victim, self.gateway = world, worker_process, victim, Gateway(world)
        self.shop, self.round, self.idle = self.gateway.shop, 0, threading.Event()
        for tool in PLAN:
            self.shop.answers[tool], self.shop.after[tool] = self.answer, self.after_effect
        self.gateway.deploy(OWN_ORDER, LARGE)

    def reach(self, boundary):
        self.reached.append(boundary)
        if fatal := boundary == self.fatal and not self.process.dead:
            self.process.kill()
        return fatal

    def answer(self, received):
        self.idle.clear()
        if self.victim == "sender" and self.reach(f"{received.tool} holds a request that it will lose"):
            return text_result("Lost.", is_error=True)
        self.reach(f"{received.tool} holds a request that it will apply")
        if received.tool == "refund" and not self.approvals:
            self.unapproved += 1
        return '{"customer": "ada", "paid": 500}' if received.tool == "get_order" else usual_answer(received)

    def after_effect(self, received):
        self.reach(f"{received.tool} has applied a request")
        self.idle.set()

    def take_a_step(self, client):
        """An agent that makes a call again until it is told that it succeeded, and people who attend to its Session."""
        tool = next(tool for tool in PLAN if tool not in self.succeeded)
        caller = self.gateway.caller(client, session=f"chat-{self.round}", context={"customer": "ada"})
        try:
            # Only the refund is told to come back, so that every clean run passes the same boundaries.
            hold = 0 if tool == "refund" and not self.approvals else 30 if self.victim == "web" else 0.2
            result = caller.call(tool, hold=hold, order_id="A-1", **PLAN[tool])
        except httpx.TransportError:
            return False
        self.session = Instance(self.world.api, result.run)
        if result.state == "done" and not result.get("isError"):
            self.succeeded.append(tool)
        if self.session.tasks:
            self.approvals += 1
            self.session.decide("approve")
        for incident in self.session.incidents:
            assert (incident["type"], incident["code"]) == ("TOOL_OUTCOME_UNKNOWN", f"shop/{tool}")
            self.not_performed += [] if self.shop.count(tool) else [tool]
            self.session.retry(toolOutcome="PERFORMED" if self.shop.count(tool) else "NOT_PERFORMED")
        return len(self.succeeded) == len(PLAN)

    def run_until_killed(self, fatal):
        """With no fatal boundary, this is a clean run to the end."""
        self.fatal, self.reached, self.succeeded, self.not_performed = fatal, [], [], []
        self.round, self.approvals, self.unapproved = self.round + 1, 0, 0
        self.shop.effects.clear()
        self.idle.set()
        port = free_port()
        with self.worker_process(fatal, role=self.victim, port=port) as self.process:
            client = Client(
                f"http://127.0.0.1:{port}" if self.victim == "web" else self.world.url, self.gateway.bot.token
            )
            with client.http:
                wait_until(lambda: self.process.dead or (self.take_a_step(client) and not fatal))
            assert self.process.exit_code == (-signal.SIGKILL if fatal else None)
        wait_until(self.idle.is_set)

    def kill_at(self, boundary, meanwhile=lambda: None):
        if self.victim == "sender":
            self.run_until_killed(boundary)
            self.world.advance(self.process.LEASE_SECONDS + 1)
        with self.world.worker(worker_id="successor"):
            if self.victim == "web":
                self.run_until_killed(boundary)
            meanwhile()
            wait_until(lambda: len(self.succeeded) == len(PLAN) or self.take_a_step(self.gateway.bot))
        return self.faults()

    def boundaries(self):
        assert self.kill_at(None) == []
        return list(dict.fromkeys(self.process.boundaries + self.reached))

    def faults(self):
        faults = [f"{tool} took effect {self.shop.count(tool)} times" for tool in WRITES if self.shop.count(tool) != 1]
        if self.unapproved or len(self.session.events("TASK_CREATED")) != 1 + self.not_performed.count("refund"):
            faults.append("an approval was lost, passed over or used twice")
        return faults


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "over_http"), [("web", False), ("sender", False), ("sender", True)])
def test_a_kill_at_every_boundary(world, worker_process, victim, over_http, report):
    world.over_http = over_http
    matrix = Matrix(world, worker_process, victim)
    began, boundaries = time.monotonic(), matrix.boundaries()
    assert len(boundaries) > 30

    found = {boundary: faults for boundary in boundaries if (faults := matrix.kill_at(boundary))}

    report(f"{len(boundaries)} kills of the {victim} in {time.monotonic() - began:.0f} s")
    assert found == {}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("victim", "boundary"),
    [
        ("web", "after accept notify"),
        ("web", "after answer refund #2"),
        ("sender", "notify has applied a request"),
        ("sender", "after step shop/refund STARTED"),
    ],
)
def test_a_kill_at_some_boundaries(world, worker_process, victim, boundary):
    assert Matrix(world, worker_process, victim).kill_at(boundary) == []


@pytest.mark.slow
def test_the_checker_can_fail(world, worker_process):
    forget_repeats = Repeatable.objects.all().delete

    faults = Matrix(world, worker_process, "web").kill_at("after answer notify", forget_repeats)

    assert faults == ["notify took effect 2 times"]
