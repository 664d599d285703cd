"""One step of an Instance in the making: its tokens and variables, and the changes asked for so far."""

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from engine.apl.changes import Change, OpenIncident, Record
from engine.protocol.exact import Json

if TYPE_CHECKING:
    from engine.apl.nodes.base import Node
    from engine.apl.process import Process

EXPRESSION_FAILED = "EXPRESSION_FAILED"
LOOP_EXHAUSTED = "LOOP_EXHAUSTED"


@dataclass
class Token:
    id: str
    node: str
    passes: dict[str, int] = field(default_factory=dict)  # By loop node.


class Transition:
    def __init__(self, process: "Process", state: Json, variables: Json) -> None:
        self.process = process
        self.tokens = {id: Token(id, at["node"], dict(at["passes"])) for id, at in state["tokens"].items()}
        self.variables = dict(variables)
        self.changes: list[Change] = []
        self.arrivals: deque[Token] = deque()
        self.handled = True

    @property
    def state(self) -> Json:
        return {"tokens": {id: {"node": token.node, "passes": token.passes} for id, token in self.tokens.items()}}

    def node_of(self, token: Token) -> "Node":
        return self.process.nodes[token.node]

    def ask(self, change: Change) -> None:
        self.changes.append(change)

    def record(self, token: Token, event: str, **details: Any) -> None:
        self.ask(Record(event, token.node, details))

    def stop(self, token: Token, incident_type: str, message: str) -> None:
        self.ask(OpenIncident(token.id, token.node, incident_type, message))

    def consume(self, token: Token) -> None:
        del self.tokens[token.id]

    def move(self, token: Token, target: str | None, **why: Any) -> None:
        """Send the token along a flow. With no target, its path ends here."""
        if target is None:
            self.consume(token)
            return
        source, token.node = token.node, target
        loop = self.node_of(token).loop
        returning = (source, target) in self.process.returns
        passes = token.passes.get(target, 0) + 1 if returning else 1
        flow = {"id": f"Flow_{source}_{target}", "from": source, "to": target, "tokenId": token.id, **why}
        self.ask(Record("FLOW_TAKEN", source, flow | ({"loopIteration": passes} if loop else {})))
        if loop is None or passes <= loop.max_iterations:
            self.arrive(token, passes)
            return
        self.record(token, LOOP_EXHAUSTED, maxIterations=loop.max_iterations)
        if loop.on_exhausted:
            self.move(token, loop.on_exhausted, route={"kind": LOOP_EXHAUSTED})
        else:
            self.stop(token, LOOP_EXHAUSTED, f"'{target}' has run its {loop.max_iterations} passes.")

    def arrive(self, token: Token, passes: int = 1) -> None:
        node = self.node_of(token)
        if node.loop:
            token.passes[node.id] = self.variables[node.variable("iteration")] = passes
        self.arrivals.append(token)
