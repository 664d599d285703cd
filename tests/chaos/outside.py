"""Around the cluster: a model, an MCP shop and a payment service. Each misbehaves, and keeps its own books."""

import re
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from random import Random
from urllib.parse import parse_qsl, urlsplit

from mcp import MCPError

from rulith.starter import scripted_case
from tests.support import vendors
from tests.support.http_source import HANG_UP, Answer, serve_http
from tests.support.tool_server import serve_tools, text_result, usual_answer

TIMEOUT_SECONDS = 3
WRITES = ("reserve", "notify", "refund")
TURN_COST, TURN_TOKENS = Decimal("0.02"), vendors.Usage().output
REFUND = Decimal("19.90")
ENDED = '"done"|it was performed|rejected|pass the limit'  # In what an agent is told of a write.


class Outside:
    def __init__(self, cleanup, seed, fault_rate):
        self.seed, self.fault_rate, self.rolls = seed, fault_rate, defaultdict(count)
        self.faults, self.billed, self.under_way = Counter(), Counter(), Counter()
        self.approved, self.unapproved, self.paid = set(), [], {}
        self.model = cleanup.enter_context(vendors.serve("openai", self.think))
        self.shop = cleanup.enter_context(serve_tools())
        self.shop.answers = dict.fromkeys(self.shop.tools, self.act)
        self.payments = cleanup.enter_context(serve_http())
        self.payments.answer = self.pay

    def roll(self, who, order, *faults):
        """Seeded by the order and the request's number, so that the threads' timing does not change it."""
        dice = Random(f"{self.seed} {who} {order} {next(self.rolls[who, order])}")
        if dice.random() >= self.fault_rate:
            return None
        self.faults[f"{who} {(fault := dice.choice(faults))}"] += 1
        if fault == "slow":
            time.sleep(TIMEOUT_SECONDS + 0.5)
        return fault

    @contextmanager
    def busy_with(self, order):
        self.under_way[order] += 1
        yield
        self.under_way[order] -= 1

    def effects(self):
        made = [(each.arguments["order_id"], each.tool) for each in self.shop.effects]
        return Counter(made + [(each["order"], "payment") for each in list(self.paid.values())])

    def think(self, asked):
        self.model.asked.clear()
        order = re.search(r"order-\d+", asked.raw.decode())[0]
        fault = self.roll("model", order, "slow", "garbage", "nonsense", "drop", "rate_limit", "server_error")
        if fault in ("drop", "rate_limit", "server_error"):
            return vendors.fault(fault, retry_after=1)
        if fault == "garbage":
            return vendors.Verbatim(200, {"choices": "<html>"})
        self.billed[order] += TURN_COST
        if fault == "nonsense":
            return vendors.call(("no_such_tool", "{"))
        if "board_stop" in asked.tools:
            return vendors.call(scripted_case.next_call(asked.body))
        return _next_step(asked, order)

    def act(self, call):
        order = call.arguments["order_id"]
        with self.busy_with(order):
            fault = self.roll("shop", order, "slow", "garbage", "refusal", "rate limit", "hang-up")
            if fault == "refusal":
                return text_result("Try again.", is_error=True)
            if call.tool == "refund" and order not in self.approved:
                self.unapproved.append(order)
            if fault == "rate limit":
                self.shop.refuse_next(429)
            if fault == "hang-up":
                self.shop.drop_next(call.tool)
            if fault == "garbage":
                self.shop.apply(call)
                return MCPError(-32603, "\x00\ufffd<html>")
            return usual_answer(call)

    def pay(self, request):
        order = request.json["order"] if request.body else dict(parse_qsl(urlsplit(request.target).query))["order"]
        with self.busy_with(order):
            fault = self.roll("payments", order, "slow", "garbage", "rate limit", "hang-up")
            if fault == "rate limit":
                return Answer(status=429, headers={"Retry-After": 1})
            if request.method == "POST":
                if request.json["amount"] > 100 and order not in self.approved:
                    self.unapproved.append(order)
                answer = self.paid.setdefault(request.headers["Idempotency-Key"], request.json | {"id": f"P-{order}"})
            else:
                answer = {"items": [each for each in list(self.paid.values()) if each["order"] == order]}
            return {"garbage": Answer(b"<html>", 502), "hang-up": HANG_UP}.get(fault, Answer(answer))


def _next_step(asked, order):
    """It asks again for whatever it has not been told the end of, as a real model might."""
    tools = {name.rpartition("_")[2]: name for name in asked.tools}
    if "refund" not in tools:  # It would read for ever, but for its budget.
        return vendors.call((tools["order"], {"order_id": order}))
    ended = sum(bool(re.search(ENDED, told)) for told in asked.results)
    if ended == len(WRITES):
        return vendors.say("Done.")
    amount = {"amount": REFUND} if WRITES[ended] == "refund" else {}
    return vendors.call((tools[WRITES[ended]], {"order_id": order, **amount}))
