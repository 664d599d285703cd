"""The process document: its shape, and a checked graph of nodes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, Literal

from pydantic import Field

from engine.apl import graph
from engine.apl.expressions import Expression
from engine.apl.nodes import NODE_TYPES
from engine.apl.nodes.base import Node
from engine.apl.nodes.flow import Webhook
from engine.apl.triggers import Schedule
from engine.apl.variables import Variable, input_faults
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.problems import has_errors
from engine.protocol.documents.shapes import Matching, Name, Shape
from engine.protocol.suggest import did_you_mean

MAX_NODES = 2000
Key = Annotated[str, Matching(r"[a-z][a-z0-9_-]{0,127}", "Use lowercase letters, digits, _ and -.")]


class Metadata(Shape):
    name: Name
    key: Key | None = None
    description: str = ""
    owner: str = ""
    category: str = ""
    variables: list[Variable] | None = None
    business_key: Expression | None = None

    @property
    def process_key(self) -> str:
        return self.key or re.sub(r"[^a-zA-Z0-9]", "_", self.name).lower()


class Flow(Shape):
    entry: str
    nodes: Annotated[list[Any], Field(min_length=1, max_length=MAX_NODES)]


class Outline(Shape):
    """The document without its nodes, which are read one by one so that each reports its own problems."""

    version: Literal["abada.io/v1"]
    metadata: Metadata
    flow: Flow


@dataclass(frozen=True)
class Process:
    metadata: Metadata
    entry: str
    nodes: dict[str, Node]

    @property
    def key(self) -> str:
        return self.metadata.process_key

    @cached_property
    def returns(self) -> frozenset[tuple[str, str]]:
        return graph.returning_flows(self.nodes, self.entry)

    @cached_property
    def leading_to(self) -> Callable[[str, frozenset[str]], frozenset[str]]:
        return lru_cache(maxsize=1024)(partial(graph.leading_to, self.nodes))

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def description(self) -> str:
        return self.metadata.description

    @property
    def callees(self) -> set[str]:
        return {key for node in self.nodes.values() for key in node.callees()}

    @property
    def schedule(self) -> Schedule | None:
        start = self.nodes[self.entry]
        return start.schedule if isinstance(start, Webhook) else None


def check_process(check: Checker) -> Process | None:
    outline = check.shape(Outline, check.tree.value)
    check = replace(check, key=outline.metadata.process_key if outline else None)
    flow = check.tree.value.get("flow")
    listed = flow.get("nodes") if isinstance(flow, dict) else None
    nodes: dict[str, Node] = {}
    places: dict[str, Checker] = {}
    for index, raw in enumerate(listed[:MAX_NODES] if isinstance(listed, list) else []):
        name = raw.get("id") if isinstance(raw, dict) else None
        here = replace(check.at("flow", "nodes", index), node=name if isinstance(name, str) else None)
        node = _read_node(raw, here)
        if node:
            node.check(here)
        if here.node in places:
            line = check.tree.place(places[here.node].path)[0]
            here.at("id").error(f"The id '{name}' is already used on line {line}.", "Give each node its own id.")
        elif here.node:
            places[here.node] = here
            nodes |= {node.id: node} if node else {}
    graph.check_targets(nodes, places)
    if outline is None:
        return None
    _check_variables(outline.metadata.variables or [], check.at("metadata", "variables"))
    graph.check_entry(outline.flow.entry, nodes, places, check.at("flow", "entry"))
    if len(nodes) < len(outline.flow.nodes) or outline.flow.entry not in nodes:
        return None  # With nodes missing, findings about paths would mislead.
    process = Process(outline.metadata, outline.flow.entry, nodes)
    if not has_errors(check.problems):  # A misspelt target would also leave everything after it unreached.
        graph.check_reached(process.entry, nodes, places)
    graph.check_loops(nodes, process.returns, places)
    for node in nodes.values():
        node.check_among(nodes, places[node.id])
    for fault in (
        input_faults(outline.metadata.variables or [], process.schedule.input).values() if process.schedule else []
    ):
        places[process.entry].at("schedule", "input").error(
            f"A scheduled start would be refused: {fault}", "Correct its 'input'."
        )
    if outline.metadata.variables is not None:
        graph.check_reads(nodes, {variable.name for variable in outline.metadata.variables}, places)
    return process


def _read_node(raw: Any, check: Checker) -> Node | None:
    kind = raw.get("type") if isinstance(raw, dict) else None
    choices = f"Use one of: {', '.join(NODE_TYPES)}."
    if not isinstance(kind, str):
        check.error("A node needs an 'id' and a 'type'.", choices)
    elif kind not in NODE_TYPES:
        check.at("type").error(f"There is no node type '{kind}'.", did_you_mean(kind, NODE_TYPES, choices))
    else:
        return check.shape(NODE_TYPES[kind], raw)
    return None


def _check_variables(variables: list[Variable], check: Checker) -> None:
    seen = set()
    for index, variable in enumerate(variables):
        if variable.name in seen:
            check.at(index, "name").error(f"'{variable.name}' is declared twice.", "Keep one of the two.")
        seen.add(variable.name)
