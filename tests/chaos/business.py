"""The work that is put through the cluster, and the people who attend to it. All of it goes through REST."""

import re
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from decimal import Decimal
from random import Random

import httpx

from engine.protocol import exact
from tests.chaos.outside import ENDED, REFUND, TIMEOUT_SECONDS, TURN_COST, TURN_TOKENS, WRITES
from tests.support import documents
from tests.support.cases import EXAMPLES
from tests.support.documents import agent, human, node, process, task
from tests.support.gateway import Caller, Result, message_in
from tests.support.world import RULITH, Client

KINDS = ("settle", "case", "chain", "spend", "complaint", "settle", "session")
BUDGET = Decimal("0.09")
AT_ONCE = 30
LIVE_CASE = ("QUEUED", "ACTIVE")


class NotNow(Exception):
    pass


class Staff(Client):
    """It tries again later when the database is away or somebody was quicker, and notes any other refusal."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unexpected = []

    def send(self, method, path, *arguments, **options):
        response = super().send(method, path, *arguments, **options)
        if response.status_code not in (409, 503) and not response.is_success:
            self.unexpected.append(f"{method} {path}: {response.text}")
        if not response.is_success:
            raise NotNow(response.text)
        return response


class Business:
    def __init__(self, cluster, outside, seed, count):
        self.cluster, self.outside, self.seed = cluster, outside, seed
        self.orders = {f"order-{at}": KINDS[at % len(KINDS)] for at in range(count)}
        self.refund_limit = REFUND * (count // 5)  # Fewer than are approved.
        self.started, self.answered, self.poison_incident = {}, [], None
        self.is_closing = False
        self.api = Staff(cluster.url, cluster.token("staff", "rulith-admin", "rulith-evidence-reader", "finance"))
        self.bot = Staff(cluster.url, cluster.token("bot", "bots"))
        self.bot.unexpected, self.writes_left = self.api.unexpected, {}  # Of each conversation through the gateway.
        self.deploy_processes()
        self.deploy_cases()

    def deploy_processes(self):
        price = {
            "model": "gpt-5.5",
            "inputPerMillion": 0,
            "outputPerMillion": TURN_COST * 1_000_000 / TURN_TOKENS,
        }
        self.api.post("/model-prices", price)
        limit = {"id": "refunds", "text": "So much.", "action": "refund", "sum": "amount", "every": "year"}
        controls = {"limits": [limit | {"max": self.refund_limit}], "gateway": {"callers": ["bots"]}}
        self.api.deploy(documents.tool_server(self.outside.shop.url, **controls))
        about = {
            "model": "gpt-5.5",
            "prompt": "See to ${order}.",
            "inputs": {"order": "${order}"},
            "max_tokens": TURN_TOKENS,
        }
        self.api.deploy(process(agent(tools=documents.SHOP_REFS, max_turns=32, **about), key="settle"))
        self.api.deploy(
            process(agent(tools=["shop/get_order"], budget_usd=BUDGET, on_error="done", **about), key="spend")
        )
        self.api.deploy(process(task("first"), node("pause", "timer", duration="PT1S"), human(), task(), key="chain"))
        self.api.deploy(process(node("pause", "timer", duration="PT1S"), task(), key="bystander"))
        self.api.deploy(process(task(service="poison"), key="poison"))

    def deploy_cases(self):
        folder = shutil.copytree(
            EXAMPLES / "refunds", self.cluster.home / "refunds", ignore=shutil.ignore_patterns("*.db")
        )
        with closing(sqlite3.connect(folder / "shop.db")) as shop, shop:
            shop.executescript((folder / "shop.sql").read_text())
            for order in self.orders:
                shop.execute("INSERT INTO orders VALUES (?, date('now'))", [order])
                shop.execute("INSERT INTO items VALUES (?, 'lamp', ?, 1)", [order, self.price(order)])
        self.api.deploy((folder / "refunds.capability.yaml").read_text())
        clerk = (folder / "refund-clerk.agent.yaml").read_text()
        self.api.deploy(clerk.replace("max_turns: 12, budget_usd: 0.50", "max_turns: 30"))
        self.api.deploy((folder / "complaint.apl.yaml").read_text().replace("[support]", "[finance]"))
        self.api.put("/agents/refund-clerk/concurrency", {"maxConcurrency": 8})
        manifest = exact.loads((folder / "worker-tools.json").read_text())
        for tool in manifest["tools"].values():
            tool["fence"] = {"timeoutMs": TIMEOUT_SECONDS * 1000}
        (folder / "worker-tools.json").write_text(exact.dumps(manifest))
        key = self.api.post("/agents/refund-clerk/connections", {"name": "main"})["key"]
        files = ["--manifest", folder / "worker-tools.json", "--vault", folder / "vault.json"]
        self.cluster.start("tool-worker", [*RULITH, "tool-worker", *files], CONNECTION_KEY=key)

    def price(self, order):
        return Random(f"{self.seed} price {order}").choice(["9.00", "149.00"])

    def approves(self, order):
        return Random(f"{self.seed} approval {order}").random() < 0.85

    def live(self):
        cases = [each for state in LIVE_CASE for each in self.api.every("/cases", state=state)]
        instances = [each for each in self.api.every("/instances", status="RUNNING") if not is_bystander(each)]
        sessions = [each for each in self.api.every("/sessions") if each["status"] == "RUNNING"]
        return instances + sessions + [each for each in cases if not each["parentInstanceId"]]

    def send_bystanders(self, until):
        """Small Runs that share nothing with the others. No trouble elsewhere may hold them up for long."""
        with Client(self.cluster.url, self.api.token).http as http:
            while not until.wait(2):
                with suppress(httpx.TransportError):
                    http.post("/processes/bystander/start", json={})

    def add_poison(self):
        self.orders = {"poison": "poison"} | self.orders  # First in line.

    def take_no_more_orders(self):
        self.is_closing = True

    def attend(self):
        """One round of everybody's work. Returns how many orders are not finished, or None if the cluster is away."""
        try:
            if self.is_closing:
                self.orders = {order: kind for order, kind in self.orders.items() if order in self.started}
            live = len(self.live())
            waiting = [order for order in self.orders if order not in self.started]
            for order in waiting[: max(0, AT_ONCE - live)]:
                self.start(order)
            for order in list(self.writes_left):
                self.converse(order)
            for each in self.api.every("/tasks"):
                self.decide(each)
            for each in self.api.every("/incidents", open=True):
                self.answer(each)
        except (httpx.TransportError, NotNow):
            return None
        return live + len(waiting)

    def start(self, order):
        kind = self.orders[order]
        if kind == "session":
            self.writes_left.setdefault(order, list(WRITES))
            return
        path = "/agents/refund-clerk/cases/refund_request" if kind == "case" else f"/processes/{kind}/start"
        reply = self.api.post(path, {"order": order, "message": "The lamp."}, headers={"Idempotency-Key": order})
        self.started[order] = reply.get("caseId") or reply["processInstanceId"]

    def converse(self, order):
        """An outside agent, which makes each call again until it is told the end of it."""
        if not (left := self.writes_left[order]):
            self.bot.delete(f"/sessions/{self.started[order]}")
            del self.writes_left[order]
            return
        amount = {"amount": REFUND} if left[0] == "refund" else {}
        caller = Caller(self.bot, session=order)
        response = caller.send(
            "tools/call", {"name": left[0], "arguments": {"order_id": order, **amount}}, {"Rulith-Hold": "0"}
        )
        result = Result(message_in(response.text).get("result", {})) if response.is_success else None
        if result and result.run:
            self.started[order] = result.run
            if re.search(ENDED, result.text):
                left.pop(0)

    def decide(self, task):
        if task["kind"] != "TOOL_APPROVAL":
            return self.api.post(f"/tasks/{task['id']}/complete", {})
        if approved := self.approves(order := order_in(task["toolApproval"])):
            self.outside.approved.add(order)
        return self.api.post(
            f"/tasks/{task['id']}/decision", {"outcome": "approve" if approved else "reject", "comment": "So."}
        )

    def answer(self, incident):
        run, body = f"/instances/{incident['processInstanceId']}", {}
        if incident["processInstanceId"] == self.started.get("poison"):
            self.poison_incident = incident["code"]
            self.api.delete(run)
            return
        if incident["type"] == "TOOL_OUTCOME_UNKNOWN":
            steps = [each for each in self.api.every(f"{run}/agent-steps") if each["state"] == "OUTCOME_UNKNOWN"]
            if not steps:  # A late result has just settled it.
                return
            order = order_in(steps[0]["request"])
            # A careful person looks only when nothing can still be on its way to the receiver.
            calm = not self.cluster.frozen and time.monotonic() > self.cluster.thawed_at + 2
            if not calm or self.outside.under_way[order]:
                return
            made = self.outside.effects()[order, effect_of(steps[0]["toolRef"])]
            body = {"toolOutcome": "PERFORMED" if made else "NOT_PERFORMED"}
        self.api.post(f"{run}/incidents/{incident['id']}/retry", body)
        self.answered.append(incident["type"])


def is_bystander(run):
    return run.get("processDefinitionId") == "bystander"


def effect_of(tool):
    return "payment" if tool.startswith("payments.refund") else tool.removeprefix("shop/")


def order_in(request):
    return request["arguments"].get("order") or request["arguments"]["order_id"]
