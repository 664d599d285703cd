"""The folder of a Tool Worker, and Actions put to it with no engine."""

import threading
import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

from engine.protocol import exact
from engine.protocol.actions import ActionRequest, SignedApproval
from engine.protocol.wire import Step
from workers.held import Held
from workers.spool import Spool
from workers.tools import action, check, inventory

TOOL, KEY = "shop.tool@1", "key-of-this-call"


@dataclass
class Outcome:
    state: str  # COMPLETED, NOT_SENT, TOOL_ERROR, TOOL_NO_ANSWER or DEFERRED.
    result: Any = None
    truncated: bool = False
    error: str | None = None
    images: list = field(default_factory=list)
    notes: list = field(default_factory=list)


def reviewed(arguments):
    return SignedApproval(by=["owner"], arguments_digest=exact.digest(arguments))


class ToolHost:
    def __init__(self, folder):
        self.folder, self.manifest, self.vault = folder, folder / "tools.json", folder / "vault.json"
        self.begun = 0  # How often the right to send was asked for.
        folder.mkdir()

    def write(self, tools, sources):
        self.manifest.write_text(exact.readable({"format": "rulith-worker-tools/1", "tools": tools}, 2))
        self.vault.write_text(exact.readable(sources, 2))

    def load(self, **options):
        self.inventory = inventory.load(self.manifest, self.vault, **options)
        listed = [problem for problems in self.inventory.problems.values() for problem in problems]
        self.errors, self.warnings = (
            "\n".join(f"{each.cause} {each.remedy}" for each in listed if each.severity == severity)
            for severity in ("ERROR", "WARNING")
        )
        return self.inventory

    def refusal(self, adapter, entry, source, **fields):
        """What is said of a manifest with this one Tool, whose Source is called shop."""
        self.write({TOOL: {"adapter": adapter, "source": "shop", "entry": entry, **fields}}, {"shop": source})
        assert bool(self.load().tools) != bool(self.errors)
        return self.errors

    def install(self, adapter, entry, source, **fields):
        assert not self.refusal(adapter, entry, source, **fields), self.errors
        return self.inventory.tools[TOOL]

    def program(self, name, text):
        (path := self.folder / name).write_text(text)
        path.chmod(0o755)
        return path

    def probe(self):
        return {tool.id: fault for tool, fault in check.probe(self.inventory)}[TOOL]

    def request(self, arguments=None, policy=None, **fields):
        """An Action that fits the Tool, but for what is given."""
        tool = self.inventory.tools[TOOL]
        effect = "write" if tool.writes else "read"
        fitting = {
            "call_id": uuid4(),
            "tool": TOOL,
            "digest": tool.digest,
            "source": "shop",
            "effect": effect,
            "arguments": arguments or {},
            "policy": {"type": (*tool.traits.source_types, "compute")[0], "access": effect, **(policy or {})},
            "idempotency_key": KEY,
        }
        return ActionRequest(**fitting | fields)

    def act(self, arguments=None, *, resent=False, keyed=False, **fields):
        """This object stands in for the engine, and lets every call start."""
        self.resent, self.keyed, self.reports = resent, keyed, []
        job = SimpleNamespace(id=uuid4(), lease_number=1)
        held = Held(self, job, "tools", 3_600_000, time.monotonic(), threading.Event())
        if failure := action.carry_out(self.inventory, Spool(), held, self.request(arguments, **fields)):
            assert failure.deferred
            return Outcome("DEFERRED", error=failure.error_message)
        report = self.reports[-1]
        return Outcome(
            report.error_type or report.state,
            **{name: each for name, each in report.result.items() if name != "isText"},
        )

    def step(self, lease, report):
        self.reports.append(report)
        self.begun += report.state == "STARTED"
        place = report.model_dump(include={"attempt", "sequence", "kind", "state"})
        return Step(**place, reused=self.resent, idempotency_key=KEY if self.keyed else None)
