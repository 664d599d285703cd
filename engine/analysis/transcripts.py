"""What a tool server's document would have said to the calls of a recorded conversation. It needs no database.

The conversation is followed as it happened: a call that succeeded is remembered, whatever its verdict.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from engine.board.backtest import Judged, was_applied
from engine.board.log import Call
from engine.board.memory import Memory, PastCall
from engine.board.transcripts import Transcript, recorded_calls
from engine.board.verdicts import Verdict
from engine.gate.governed import Governed
from engine.protocol import exact
from engine.protocol.exact import Json

_UNOPPOSED = Verdict("allow", [], [], [], [], [], [], None, [])


@dataclass
class ServerBacktest:
    rules: Governed
    now: datetime  # Transcripts have no times, so every call is taken to have been made then.
    failure: str
    context: Json  # For a conversation that has none of its own.
    skipped: Counter[str] = field(default_factory=Counter)

    def replay(self, transcript: Transcript) -> Iterator[Judged]:
        """Each write, and each read that a clause guards."""
        server, past = self.rules.server, list[PastCall]()
        caller = {"name": "agent", "groups": server.gateway.callers if server.gateway else []}
        memory = Memory(past, self.context if transcript.context is None else transcript.context, caller)
        for position, each in enumerate(recorded_calls(transcript)):
            name = self._tool_named(each.tool)
            if name not in server.tools or each.arguments is None:
                self.skipped[f"{each.tool} with unreadable arguments" if name in server.tools else each.tool] += 1
                continue
            policy, applied = server.tools[name].policy, was_applied(each, self.failure)
            verdict = self.rules.verdict(name, each.arguments, self.now, lambda wanted: memory)
            if verdict or policy != "read":
                verdict = verdict or _UNOPPOSED
                if policy == "approval_required" and verdict.decision == "allow":
                    verdict = replace(verdict, decision="review")
                yield Judged(position, Call(action=name, arguments=each.arguments), applied, True, verdict)
            if applied or (applied is None and policy != "read"):  # A write with no result may have happened.
                result = None if each.result is None else exact.json_or_text(each.result)
                past.append(PastCall(position, name, each.arguments, result, self.now))

    def _tool_named(self, logged: str) -> str:
        """Frameworks often put the server's name before a tool's."""
        prefix = rf"(mcp[_.-]+)?{re.escape(self.rules.server.name)}[_./-]+"
        return logged if logged in self.rules.server.tools else re.sub(f"^{prefix}", "", logged)
