"""Seeded mixes of deploys, stops, approvals, retries, children, spellings and crashes, under both drivers.

After each move, every new effect at the receiver is compared with the controls that were then in force. This file
keeps its own account of those, and asks the engine only which Tasks and incidents are open.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest

from engine.board import keys
from engine.definitions import deploy
from engine.gate import tool_servers
from engine.processes import retries
from engine.protocol import exact
from engine.runs import stops
from engine.runs.journal import entries
from tests.support.desks import DRIVERS, Controls, Desk, Plan, refund
from tests.support.tool_server import usual_answer
from tests.support.world import Instance

MOVES = 120
ORDERS = [["INV-7", "inv-7", "INV-7 "], [unicodedata.normalize(form, "José") for form in ("NFC", "NFD")]]
NAMES = [("order_id", "line"), ("line", "order_id")]


class ControlPassed(AssertionError):
    pass


@dataclass
class Wish:
    """One call that a model is to make. Its number is the call's `memo`."""

    driver: str
    root: Instance | None
    controls_at_start: Controls
    key: tuple
    is_approved: bool = False
    is_paid: bool = False


class Game:
    def __init__(self, world, seed):
        self.world, self.desk, self.dice = world, Desk(world), Random(seed)
        self.wishes, self.roots, self.stopped, self.suspended = [], [], set(), set()
        self.checked, self.failing, self.raised = 0, 0, []
        self.done_once, self.totals, self.made = set(), Counter(), Counter()
        self.desk.shop.answers["refund"] = self.answer
        self.desk.govern(once_per=NAMES[0], match="folded", per=NAMES[0])
        self.frozen = self.desk.controls  # Those that the processes and the Agent were last deployed with.

    def play(self, moves=MOVES):
        weights = {self.start: 5, self.work: 12, self.deploy: 3, self.switch: 1, self.suspend: 1}
        weights |= {self.decide: 3, self.answer_incident: 3, self.crash: 2}
        for move in self.dice.choices(list(weights), list(weights.values()), k=moves):
            move()
            self.check()
        self.finish()

    def finish(self):
        """With every hold lifted, all the work must come to an end."""
        for name in self.stopped:
            self.desk.stop("process", name, lift=True)
        for root in self.suspended:
            root.suspend(False)
        self.stopped, self.suspended = set(), set()
        for _ in range(100):
            self.desk.work(after_seconds=61)
            self.check()
            if not self.world.api.get("/instances", params={"status": "RUNNING"}):
                return
            while self.decide() or self.answer_incident():
                pass
        raise AssertionError([root.waiting for root in self.roots])

    def start(self):
        self.desk.driver, first = self.dice.choice(DRIVERS), len(self.wishes)
        if self.dice.random() < 0.6:
            plans = [self.plan(), Plan([], is_refused=self.desk.driver == "direct")]
            root, name = self.desk.start_batch(*plans), f"batch_{self.desk.driver}"
        else:
            root, name = self.world.start(self.desk.driver, job=self.desk.job(self.plan())), self.desk.driver
        root.names = {name, self.desk.driver}
        self.roots.append(root)
        for wish in self.wishes[first:]:
            wish.root = root

    def plan(self):
        calls = [self.wish() for _ in range(self.dice.randint(1, 2))]
        again = [each | {"note": None} for each in calls] if self.dice.random() < 0.4 else None
        return Plan(calls, second_attempt=again if self.desk.driver == "direct" else None)

    def wish(self):
        # Half share their key with others, and the rest are free to be paid whatever the `once_per`.
        order, number = self.dice.randrange(len(ORDERS)), len(self.wishes)
        line = "shared" if self.dice.random() < 0.5 else f"own-{number}"
        line += str(number // 12)  # New keys keep coming.
        self.wishes.append(Wish(self.desk.driver, None, self.frozen, (order, line)))
        return refund(self.dice.choice([5, 5, 60, 150]), self.dice.choice(ORDERS[order]), line, memo=str(number))

    def work(self):
        for _ in range(self.dice.randint(1, 4)):
            self.desk.one_round()

    def deploy(self):
        options = {
            "review_above": [None, 10, 100],
            "deny_above": [None, None, 100],
            "once_per": [*NAMES, None],
            "most": [None, 70, 200],
            "per": NAMES,
        }
        changes = {name: self.dice.choice(values) for name, values in options.items()}
        updates = self.dice.random() < 0.5
        self.desk.govern(**changes, match="folded" if changes["once_per"] else None, update_dependants=updates)
        self.frozen = self.desk.controls if updates else self.frozen

    def switch(self):
        name = self.dice.choice(sorted(self.stopped) or [f"batch_{driver}" for driver in DRIVERS])
        self.desk.stop("process", name, lift=name in self.stopped)
        self.stopped ^= {name}

    def suspend(self):
        if root := next(iter(self.suspended), None) or next(
            (r for r in self.roots[::-1] if r.status == "RUNNING"), None
        ):
            root.suspend(root not in self.suspended)
            self.suspended ^= {root}

    def decide(self):
        if not (tasks := self.world.api.get("/tasks")):
            return False
        task, is_yes = self.dice.choice(tasks), self.dice.random() < 0.8
        body = {"outcome": "approve" if is_yes else "reject", "comment": "So."}
        if self.world.api.send("POST", f"/tasks/{task['id']}/decision", body).is_success:
            self.wishes[int(task["toolApproval"]["arguments"]["memo"])].is_approved |= is_yes
        return True

    def answer_incident(self):
        """Truthfully: this shop has made every call that reached it. A refused model is let off on the retry."""
        if not (incidents := self.world.api.get("/incidents", params={"open": True})):
            return False
        incident = self.dice.choice(incidents)
        path = f"/instances/{incident['processInstanceId']}"
        if incident["type"] == "WORK_FAILED":  # Giving an item up fails its batch, which is then retried.
            self.world.api.send("DELETE", path)
        else:
            body = {"toolOutcome": "PERFORMED"} if incident["type"] == "TOOL_OUTCOME_UNKNOWN" else {}
            is_retried = self.world.api.send("POST", f"{path}/incidents/{incident['id']}/retry", body).is_success
            if is_retried and not body:
                for each in self.desk.plans:
                    each.is_refused = False
        self.made[incident["type"]] += 1
        return True

    def crash(self):
        match self.dice.choice(["no answer", "exception", "exception", "worker"]):
            case "no answer":
                self.desk.shop.drop_next("refund")
            case "exception":
                self.failing += 2
            case "worker":
                self.world.claim_agent(seconds=1)
                self.world.advance(31)

    def answer(self, received):
        if not self.failing:
            return usual_answer(received)
        self.failing -= 1
        self.raised.append(received)
        return self.desk.pay_and_fail(received)

    def check(self):
        effects = self.desk.shop.effects
        for effect in effects[self.checked :]:
            if passed := self.control_passed_by(effect):
                raise ControlPassed(f"{effect.arguments} passed {passed}")
        self.checked = len(effects)

    def control_passed_by(self, effect):
        wish, amount = self.wishes[int(effect.arguments["memo"])], effect.arguments["amount"]
        own, has_raised = wish.controls_at_start, effect in self.raised
        # A tool server's live version always applies. An open Case keeps its recipe, apart from its Agent's limits.
        live = self.desk.controls if wish.driver == "direct" else self.frozen
        in_force = [own, live] if wish.driver == "direct" else [own]
        limits = [each.most for each in (own, live) if each.most]

        if wish.root.names & self.stopped or wish.root in self.suspended:
            return "a stop or a suspension"
        if wish.is_paid:
            return "the rule that one call has one effect"
        wish.is_paid = not has_raised  # After an error, the model of a later attempt may rightly ask again.
        if any(each.deny_above and amount > each.deny_above for each in in_force):
            return "a clause"
        if not wish.is_approved and any(each.review_above and amount > each.review_above for each in in_force):
            return "an approval"
        if any(each.once_per for each in in_force):
            if (wish.driver, wish.key) in self.done_once:
                return "once_per"
            self.done_once.add((wish.driver, wish.key))
        if limits and self.totals[wish.key] + amount > min(limits):
            return "a limit"
        self.totals[wish.key] += amount if limits else 0
        self.made[wish.driver] += 1
        return None


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4))])
def test_no_effect_passes_a_control(world, seed):
    game = Game(world, seed)
    game.play()
    assert all(game.made[driver] for driver in DRIVERS), game.made


def _by_position(key, match=None):
    return exact.digest([keys.folded(value) for value in key.values.values()])


WITHOUT = {
    "holding descendants": (stops, "ancestors", lambda run: []),
    "the live version": (
        tool_servers,
        "versions_in_force",
        lambda *of, real=tool_servers.versions_in_force: real(*of)[:1],
    ),
    "updating dependants": (deploy, "follow_up", lambda *of, update, real=deploy.follow_up: real(*of, update=False)),
    "keys by name": (keys.Key, "text", _by_position),
    "folding": (keys, "folded", keys.as_written),
    "keeping a key after an error": (entries, "may_have_acted", lambda call: False),
    "retrying only failed items": (retries, "has_succeeded", lambda *child: False),
    "ignoring nulls": (exact, "by_value", lambda value, keep_nulls: value),
}


@pytest.mark.slow
@pytest.mark.parametrize("fix", WITHOUT)
def test_the_game_is_lost_without_each_fix(world, monkeypatch, fix):
    monkeypatch.setattr(*WITHOUT[fix])
    with pytest.raises(ControlPassed):
        Game(world, seed=3).play(5 * MOVES)  # It ends at the first such effect, mostly within one game's moves.
