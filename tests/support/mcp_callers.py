"""A model's call of an MCP tool, made through REST by either worker, so that one test serves for both."""

import sys
from dataclasses import dataclass
from pathlib import Path

from engine.protocol import exact
from tests.support import mcp_servers
from tests.support.cases import Example
from tests.support.documents import agent
from tests.support.vendors import call, say, turns
from workers import portal
from workers.mcp import connections


@dataclass
class Called:
    state: str  # COMPLETED, an error type, or UNKNOWN for a write in doubt.
    result: dict  # As the API shows it.
    run: object

    @property
    def said(self):
        return exact.readable(
            {name: part for name, part in self.result.items() if name != "value"}
        )  # That is for rules.


class Caller:
    """`connect` takes a server in the vault's words, and `call` makes one call in a Run of its own."""

    def __init__(self, world):
        self.world, self.ledger, self.script = world, world.folder / "ledger", None
        self.ledger.touch()
        world.cleanup.callback(lambda: portal.run(_retire_all()))

    def odd_server(self, *quirks, **more):
        program = Path(__file__).with_name("odd_server.py")
        return mcp_servers.entry([sys.executable, "-I", "-S", str(program), str(self.ledger), *quirks], **more)

    @property
    def effects(self):
        return [exact.loads(line)["params"] for line in self.ledger.read_text().splitlines()]

    def _outcome(self, run):
        steps = [step for step in run.steps if step["kind"] == "TOOL_CALL" and step["state"] != "PROPOSED"]
        if not steps:
            return Called("NOT_CALLED", {"why": run.incidents, "job": run.job}, run)
        [step] = steps
        state = "UNKNOWN" if step["state"] in ("STARTED", "OUTCOME_UNKNOWN") else step["errorType"] or step["state"]
        return Called(state, step["result"], run)


class AgentCaller(Caller):
    def __init__(self, world):
        super().__init__(world)
        self.model = world.model(lambda conversation: self.script(conversation))
        world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop")

    def connect(self, server, *, reads=(), writes=(), timeout_ms=30_000):
        self.world.setenv("RULITH_AGENT_TOOL_TIMEOUT_MS", str(timeout_ms))
        tools = {name: {"policy": "read"} for name in reads}
        tools |= {name: {"policy": "write", "idempotency": "key"} for name in writes}
        self.refs = [f"shop/{name}" for name in tools]
        self.world.deploy(exact.dumps({"name": "shop", "tools": tools, **self._fields(dict(server))}))

    def _fields(self, server):
        if "command" in server:
            (config := self.world.folder / "mcp.json").write_text(exact.dumps({"mcpServers": {"shop": server}}))
            self.world.setenv("RULITH_AGENT_MCP_CONFIG", str(config))
            return {"transport": "stdio"}
        for field, setting in (("ca", "CA_FILE"), ("proxy", "PROXY")):
            self.world.setenv(f"RULITH_AGENT_TOOL_{setting}", server.pop(field, ""))
        if oauth := dict(server.get("oauth", {})):
            server["oauth"] = self._saved("client", oauth.pop("client_secret")) | oauth
        server["headers"] = {
            name: self._saved(name.lower(), value) if isinstance(value, str) else value["plain"]
            for name, value in server.get("headers", {}).items()
        }
        return {"transport": "streamable-http", **server}

    def _saved(self, name, secret):
        self.world.api.put(f"/tool-credentials/{name}", {"secret": secret})
        return {"credential": name}

    def call(self, tool, arguments=None):
        self.script = turns(call((f"shop__{tool}", exact.dumps(arguments or {}))), say("Done."))
        run = self.world.run(agent(tools=self.refs))
        self.world.work()
        return self._outcome(run)


class CaseCaller(Caller, Example):
    def __init__(self, world):
        super().__init__(world)
        self.folder, self.version = world.folder, 0
        self.model = world.model(lambda conversation: self.script(conversation))
        world.setenv("RULITH_LLM_MODEL", "gpt-5-mini")

    def connect(self, server, *, reads=(), writes=(), timeout_ms=30_000):
        (self.folder / "vault.json").write_text(exact.dumps({"shop": server}))
        self.writes, self.timeout_ms = writes, timeout_ms

    def call(self, tool, arguments=None):
        """With an Agent of its own, whose one Action has just these arguments."""
        arguments, effect = arguments or {}, "write" if tool in self.writes else "read"
        entry = {"adapter": "mcp", "source": "shop", "entry": tool, "kind": effect}
        entry |= {"params": dict.fromkeys(arguments, "json"), "fence": {"timeoutMs": self.timeout_ms}}
        action = {"tool": "shop.tool@1", "source": "shop", "effect": effect, "choose": {name: {} for name in arguments}}
        self.install(entry, action | {"required": list(arguments)})
        return self.act(arguments)

    def install(self, entry, action, facts=None):
        self.version += 1
        name, manifest = f"desk{self.version}", {"format": "rulith-worker-tools/1", "tools": {"shop.tool@1": entry}}
        (self.folder / "worker-tools.json").write_text(exact.dumps(manifest))
        capability = {
            "format": "rulith.capability/v1",
            "name": name,
            "version": 1,
            "sources": {"shop": {"type": "mcp", "access": "write"}},
            "facts": {"asked": {"from": "input", "key": [], "fields": {"n": "number"}}, **(facts or {})},
            "actions": {"act": action},
            "cases": {"errand": {"goal": "Act.", "opens": "asked", "outcomes": {"done": "asked(n: 1)"}}},
        }
        self.world.deploy(exact.dumps(capability))
        self.world.deploy(exact.dumps({"format": "rulith.agent/v1", "name": name, "capabilities": [f"{name}@1"]}))
        self.path, self.type = f"/agents/{name}", "errand"
        self.key = self.world.api.post(f"{self.path}/connections", {"name": "main"})["key"]

    def act(self, arguments):
        self.script = turns(call(("act", exact.dumps(arguments))), say("Done."), say("Done."))
        case = self.open({"n": 1})
        self.work()
        return self._outcome(case)


async def _retire_all():
    for connection in list(connections._connections.values()):
        connection.retire()
