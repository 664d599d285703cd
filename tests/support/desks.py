"""One refund tool on one real MCP server, under the same controls through either driver.

A test says which calls the model is to make. The process `direct` makes them at an agent node, and the process
`by_case` in a Case, through the Tool Worker. `batch_direct` and `batch_by_case` do that once for each of their items.
"""

import re
from dataclasses import dataclass, field, replace

from engine.protocol import exact
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, FINISH
from engine.runs import sweeper
from tests.support.documents import agent, node, process, tool_server
from tests.support.tool_server import object_of, text_result
from tests.support.vendors import call, fault, say
from workers.agent import attempt
from workers.agent.options import AgentOptions
from workers.runtime import Options, Worker
from workers.tools import inventory
from workers.tools.worker import ToolWorker

DRIVERS = ("direct", "by_case")
VARIABLES = {"order_id": "O", "line": "L"}


@dataclass(frozen=True)
class Controls:
    review_above: int | None = None
    deny_above: int | None = None
    once_per: tuple | None = None
    match: str | None = None
    error_means: str | None = None
    most: int | None = None  # In total, for each value of `per`.
    per: tuple = ()
    quorum: int = 1
    editable: tuple = ()

    def shared(self):
        def clause(id, most, **more):
            return {
                "id": id,
                "text": f"Up to {most}.",
                "action": "refund",
                "require": f"refund(amount: A), A <= {most}",
                **more,
            }

        clauses = [clause("cap", self.deny_above)] if self.deny_above else []
        if self.review_above:
            clauses.append(
                clause("large", self.review_above, **{"else": {"review": ["finance"], "quorum": self.quorum}})
            )
        limit = {"id": "total", "text": "So much.", "action": "refund", "sum": "amount", "every": "year"}
        return {"constitution": clauses, "limits": [limit | {"per": self.per, "max": self.most}] if self.most else []}

    def of_tool(self, name_of=str):
        given = {"match": self.match, "error_means": self.error_means, "editable": self.editable}
        given["once_per"] = self.once_per and list(map(name_of, self.once_per))
        return {name: value for name, value in given.items() if value}


def refund(amount=5, order="INV-7", line="a", **more):
    return {"order_id": order, "line": line, "amount": amount, **more}


@dataclass
class Plan:
    """What the model does in one Run."""

    calls: list
    is_refused: bool = False  # By the provider, so that the Run fails before it has called anything.
    second_attempt: list | None = None  # The first then ends in prose, which is no valid answer.
    conversations: int = 0
    told: list = field(default_factory=list)


class Desk:
    def __init__(self, world, driver="direct"):
        self.world, self.driver, self.plans, self.controls = world, driver, [], Controls()
        self.shop, self.model = world.shop(), world.model(self.think)
        schema = object_of(order_id="string", line="string", amount="number")
        self.shop.define("refund", schema=schema)
        self.govern()
        world.deploy(
            exact.dumps(
                {"format": "rulith.agent/v1", "name": "clerk", "model": "gpt-6.1-terra", "capabilities": ["pay@1"]}
            )
        )
        self.deploy_processes()
        world.api.put("/agents/clerk/concurrency", {"maxConcurrency": 100})
        self.key = world.api.post("/agents/clerk/connections", {"name": "main"})["key"]
        self.workers = [self.agent_worker(), self.tool_worker()]

    def govern(self, *, update_dependants=True, **changes):
        """Deploy the tool server and the Capability, with these changes to both."""
        self.controls = controls = replace(self.controls, **changes)
        server = tool_server(
            self.shop.url,
            {"refund": {"policy": "write", "idempotency": "none"} | controls.of_tool()},
            **controls.shared(),
        )
        documents = [{"name": "shop.yaml", "source": server}, {"name": "pay.yaml", "source": self.capability()}]
        return self.world.api.post("/deployments", {"documents": documents, "updateDependants": update_dependants})

    def capability(self):
        wish = {"n": "number", "order_id": "text", "line": "text", "amount": "number"}
        action = {
            "tool": "shop.refund@1",
            "source": "shop",
            "effect": "write",
            "when": "wanted(order_id: O, line: L, amount: A)",
            "args": {"order_id": "O", "line": "L", "amount": "A"},
            "choose": {"memo": {"type": "string"}},
        }
        capability = {
            "format": "rulith.capability/v1",
            "name": "pay",
            "version": 1,
            "sources": {"shop": {"type": "mcp", "access": "write"}},
            "facts": {
                "asked": {"from": "input", "key": [], "fields": {"plan": "text"}},
                "wanted": {"from": "input", "key": ["n"], "fields": wish},
            },
            "actions": {"refund": action | self.controls.of_tool(VARIABLES.get)},
            "cases": {"errand": {"goal": "Pay.", "opens": "asked", "outcomes": {"paid": "asked(plan: P)"}}},
        }
        return exact.dumps(capability | self.controls.shared())

    def deploy_processes(self):
        variables = [{"name": "job"}]
        answer = {"type": "object", "required": ["ok"], "properties": {"ok": {"type": "boolean"}}}
        steps = {
            "direct": agent(
                tools=["shop/refund"], prompt="Do ${plan}.", inputs={"plan": "job.plan"}, output_schema=answer
            ),
            "by_case": node(
                "handle",
                "case",
                agent="clerk",
                case="errand",
                inputs={"plan": "job.plan", "wanted": "job.wanted"},
                outcomes={"paid": {"next": "done"}},
            ),
        }
        for driver, step in steps.items():
            self.world.deploy(process(step, key=driver, variables=variables))
            each = node(
                "each",
                "for-each",
                process=driver,
                items="jobs",
                item_input="job",
                outputs={"job": "job"},
                results="all",
                max_items=9,
            )
            self.world.deploy(process(each, key=f"batch_{driver}"))

    def agent_worker(self):
        options = AgentOptions.from_environment()
        worker = Worker(
            self.world.engine(),
            Options("agent", poll_ms=0),
            [AGENT_TOPIC, CASE_TOPIC],
            lambda held: attempt.run(options, held),
        )
        worker.register()
        return worker

    def tool_worker(self):
        entry = {"adapter": "mcp", "source": "shop", "entry": "refund", "kind": "write"}
        entry["params"] = {"order_id": "string", "line": "string", "amount": "number", "memo": "string?"}
        manifest, vault = self.world.folder / "worker-tools.json", self.world.folder / "vault.json"
        manifest.write_text(exact.dumps({"format": "rulith-worker-tools/1", "tools": {"shop.refund@1": entry}}))
        vault.write_text(exact.dumps({"shop": {"url": self.shop.url}}))
        tools = inventory.load(manifest, vault)
        return ToolWorker(self.world.engine(self.key), Options("tools", poll_ms=0), tools, self.world.folder / "spool")

    def think(self, asked):
        plan = self.plans[int(re.search(r"plan-(\d+)", asked.raw.decode())[1])]
        plan.told, plan.conversations = asked.results, plan.conversations + (asked.turn == 1)
        if plan.is_refused:
            return fault("bad_request")
        is_case, is_second = FINISH in asked.tools, plan.conversations > 1 and plan.second_attempt is not None
        calls = plan.second_attempt if is_second else plan.calls
        if asked.turn <= len(calls):
            return call(("refund" if is_case else "shop__refund", calls[asked.turn - 1]))
        if is_case:
            return call((FINISH, {}))
        return say("All paid." if plan.second_attempt is not None and not is_second else '{"ok": true}')

    def job(self, plan):
        self.plans.append(plan)
        wanted = [
            {"n": at, **{name: each[name] for name in (*VARIABLES, "amount")}} for at, each in enumerate(plan.calls)
        ]
        return {"plan": f"plan-{len(self.plans) - 1}", "wanted": wanted}

    def start(self, *calls, **plan):
        return self.world.start(self.driver, job=self.job(Plan(list(calls), **plan)))

    def start_batch(self, *plans):
        return self.world.start(f"batch_{self.driver}", jobs=[self.job(plan) for plan in plans])

    def run(self, *calls, **plan):
        """Returns the Run that makes the calls, which for a Case is the child."""
        started = self.start(*calls, **plan)
        self.work()
        return self.caller(started)

    def caller(self, started):
        return started.children[0] if self.driver == "by_case" else started

    def one_round(self):
        """The sweeper and each worker have one turn, on this thread. True if any of them did something."""
        was_busy = bool(sweeper.sweep())
        for worker in self.workers:
            for held in worker._claim():
                worker._run(held)
                was_busy = True
        return was_busy

    def work(self, after_seconds=0):
        self.world.advance(after_seconds)
        while self.one_round() or self.one_round():  # A claim that gives no Job may still have woken another.
            pass

    def stop(self, kind, name=None, lift=False):
        self.world.api.post("/stops/lift" if lift else "/stops", {"kind": kind, "name": name, "reason": "Drill."})

    def pay_and_fail(self, received):
        """An answer for the shop. The MCP SDK turns an exception after the payment into just this."""
        self.shop.apply(received)
        return text_result("KeyError: 'receipt'", is_error=True)

    paid = property(lambda self: [effect.arguments["amount"] for effect in self.shop.effects])
    told = property(lambda self: self.plans[-1].told[-1])
