"""What the canvas does to a process's text: insert, join, delete and rename, each with its flows kept joined up.

These work on the nodes as they are written, so that one with a problem in it still has its flows followed.
What is `chosen` is a node's id, or a flow: the id and the path of its field, as in `choose/rules/0/then`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from engine.apl import palette
from engine.apl.nodes import NODE_TYPES
from engine.apl.nodes.base import NODE_ID
from engine.apl.process import check_process
from engine.protocol.documents import editing, rewriting, yaml_text
from engine.protocol.documents.checking import Checker, Surroundings
from engine.protocol.documents.problems import Path
from engine.protocol.documents.shapes import Misshapen
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json

NODES = ("flow", "nodes")
DEFAULT_PASSES = 3
_NEEDING_NEXT = ("call-process", "for-each", "parallel", "inclusive")
# Each field that leads to a node, the usual ways first. A star is any name or position.
EXITS: list[Path] = [
    ("next",),
    ("rules", "*", "then"),
    ("rules", "*", "else"),
    ("branches", "*"),
    ("outcomes", "*", "next"),
    ("routes", "*", "next"),
    ("events", "*", "next"),
    ("on_error",),
    ("on_error", "*", "then"),
    ("on_timeout", "then"),
    ("on_low_confidence",),
    ("on_invalid_output",),
    ("loop", "on_exhausted"),
]
REVIEWER = ("reviewed_by", "node")  # It names a node, and is no flow.


@dataclass(frozen=True)
class Exit:
    position: int  # Of its node in the list.
    field: Path
    target: str

    @property
    def path(self) -> Path:
        return (*NODES, self.position, *self.field)

    @property
    def is_boundary(self) -> bool:
        return str(self.field[0]).startswith(("on_", "loop"))


def flow_name(node_id: str, field: Path) -> str:
    return "/".join(map(str, (node_id, *field)))


def unused(stem: str, taken: Collection[Any], separator: str = "-") -> str:
    names = (f"{stem}{separator}{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def listed(source: str) -> list[Json]:
    nodes = rewriting.value(source, NODES)
    if not (isinstance(nodes, list) and nodes and all(isinstance(each, dict) for each in nodes)):
        raise InvalidRequest("The text has no list of nodes under 'flow'. Correct its problems first.")
    return nodes


def _ids(nodes: list[Json]) -> list[str]:
    return [str(each.get("id")) for each in nodes]


def _names_at(holder: Any, pattern: Path, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if not pattern:
        if isinstance(holder, str):
            yield path, holder
        return
    for step, each in rewriting.entries(holder):
        if pattern[0] in ("*", step):
            yield from _names_at(each, pattern[1:], (*path, step))


def exits(nodes: list[Json], patterns: list[Path] = EXITS) -> list[Exit]:
    return [
        Exit(position, field, target)
        for position, node in enumerate(nodes)
        for pattern in patterns
        for field, target in _names_at(node, pattern)
    ]


def find(nodes: list[Json], chosen: str) -> tuple[int, Exit | None]:
    """The position of the chosen node and, if it is one of its flows that is chosen, that flow."""
    node_id, is_flow, _ = chosen.partition("/")
    if node_id in _ids(nodes):
        position = _ids(nodes).index(node_id)
        if not is_flow:
            return position, None
        for each in exits(nodes):
            # By its beginning, since `on_error: NODE` is drawn as the first of a list.
            if each.position == position and f"{chosen}/".startswith(flow_name(node_id, each.field) + "/"):
                return position, each
    raise InvalidRequest("Choose a node or a flow on the canvas first.")


def _usual_exit(nodes: list[Json], position: int) -> Exit | None:
    return next((each for each in exits(nodes) if each.position == position and not each.is_boundary), None)


def _place_for_a_node(nodes: list[Json], chosen: str) -> Exit:
    """The chosen flow, or the first way out of the chosen node. Before an end, or with no choice, the last way in."""
    ends = [node.get("id") for node in nodes if node.get("type") == "end"]
    position, flow = find(nodes, chosen) if chosen else (0, None)
    if not chosen or chosen in ends:
        ways_in = [each for each in exits(nodes) if each.target in ([chosen] if chosen else ends)]
        if ways_in:
            return max(ways_in, key=lambda each: (not each.is_boundary, each.position))
        if chosen:
            raise InvalidRequest(f"No flow leads to '{chosen}', and nothing follows an end. Choose another place.")
    last = ends[-1] if ends else _ids(nodes)[-1]
    return flow or _usual_exit(nodes, position) or Exit(position, ("next",), str(last))


def insert(source: str, kind: str, chosen: str, names: dict[str, str]) -> tuple[str, str]:
    """The new text and the new node's id. The node goes on a flow, so that it is always reached."""
    if kind not in palette.READY:
        raise InvalidRequest(f"The palette has: {', '.join(palette.READY)}.")
    nodes = listed(source)
    flow = _place_for_a_node(nodes, chosen)
    # A fork brings nodes whose ids begin with its own, so those must be free too.
    stems = {each.removesuffix(ending) for each in _ids(nodes) for ending in ("", "-a", "-b", "-join")}
    node_id = unused(palette.READY[kind][0], stems)
    source = rewriting.assign(source, flow.path, node_id)
    for offset, text in enumerate(palette.ready(kind, node_id, editing.as_yaml(flow.target), names)):
        source = editing.insert(source, NODES, flow.position + offset, text)
    return source, node_id


def takes_next(node: Json) -> bool:
    """Whether `next` is allowed, which it is not where the node has ways out of its own."""
    own_ways = {"parallel": "branches", "inclusive": "rules", "agent": "routes"}
    own_ways |= dict.fromkeys(["human-input", "approval-gate"], "outcomes")
    kind = str(node.get("type"))
    return kind not in ("end", "condition", "event-gateway") and not node.get(own_ways.get(kind, ""))


def join(source: str, chosen: str, target: str) -> str:
    """Lead the chosen flow to `target`, or the chosen node: by its `next`, or else by a new branch."""
    nodes = listed(source)
    position, flow = find(nodes, chosen)
    if nodes[find(nodes, target)[0]].get("type") == "webhook" or "/" in target:
        raise InvalidRequest("A flow can lead to any node but the start. Choose another.")
    if flow or takes_next(nodes[position]):
        source = rewriting.assign(source, flow.path if flow else (*NODES, position, "next"), target)
    elif usual := _usual_exit(nodes, position):
        source = add_branch(source, position, str(usual.field[0]), target)
    else:
        raise InvalidRequest(f"Nothing can follow '{chosen}'. Choose the flow that leads to it, and join that.")
    return _with_loops_limited(source)


def _with_loops_limited(source: str) -> str:
    """The node that a cycle returns to must say how often it may."""
    process = check_process(Checker(yaml_text.read(source), Surroundings()))
    for _, target in sorted(process.returns) if process else []:
        nodes = listed(source)
        position = _ids(nodes).index(target)
        if NODE_TYPES[nodes[position]["type"]].may_loop and not nodes[position].get("loop"):
            source = rewriting.assign(source, (*NODES, position, "loop"), {"max_iterations": DEFAULT_PASSES})
    return source


def add_branch(source: str, position: int, field: str, target: str = "") -> str:
    """One more of a node's rules, branches, events, outcomes or routes. By default it leads where the first does."""
    nodes, path = listed(source), (*NODES, position, field)
    node, usual = nodes[position], _usual_exit(nodes, position)
    target = target or (usual.target if usual else _ids(nodes)[-1])
    present = rewriting.entries(node.get(field))
    if field == "rules":
        conditions = [at for at, rule in present if isinstance(rule, dict) and "if" in rule]
        return rewriting.insert(source, (*path, max(conditions, default=-1) + 1), {"if": "true", "then": target})
    if field in ("branches", "events"):
        item = target if field == "branches" else {"type": "timer", "duration": "PT1H", "next": target}
        return rewriting.insert(source, (*path, len(present)), item)
    way = {"next": target, "description": "Say when to take it."} if field == "routes" else {"next": target}
    if present or node.get("type") == "case":
        return rewriting.assign(source, (*path, unused("other", dict(present), "_")), way)
    # There are never fewer than two, and they take the place of `next`.
    source = rewriting.assign(source, path, {"approve": way, "reject": way})
    return rewriting.delete(source, (*NODES, position, "next"))


def delete_branch(source: str, position: int, branch: Path) -> str:
    """`branch` is a field of the node, and a name or a position in it."""
    node, field = listed(source)[position], str(branch[0])
    others = [each for step, each in rewriting.entries(node.get(field)) if step != branch[1]]
    if field in ("outcomes", "routes") and len(others) == 1 and node.get("type") != "case":
        for _, target in _names_at(others[0], ("next",)):  # The one that is left is no choice any more.
            source = rewriting.assign(source, (*NODES, position, "next"), target)
        return rewriting.delete(source, (*NODES, position, field))
    if len(others) < {"rules": 1, "branches": 2, "events": 2}.get(field, 0):
        raise InvalidRequest(f"'{node.get('id')}' cannot do with fewer branches. Lead this one elsewhere instead.")
    return rewriting.delete(source, (*NODES, position, *branch))


def _delete_flow(source: str, flow: Exit) -> str:
    field = flow.field[0]
    if len(flow.field) > 1 and field not in ("loop", "on_timeout"):
        return delete_branch(source, flow.position, flow.field[:2])
    if field == "next" and listed(source)[flow.position].get("type") in _NEEDING_NEXT:
        raise InvalidRequest("This node must lead somewhere. Join it to another node instead.")
    return rewriting.delete(source, flow.path if field == "loop" else (*NODES, flow.position, field))


def delete(source: str, chosen: str) -> str:
    """Delete a flow, or a node. What led to the node then leads to where it led, or else to an end."""
    nodes = listed(source)
    position, flow = find(nodes, chosen)
    if flow:
        return _delete_flow(source, flow)
    if chosen == rewriting.value(source, ("flow", "entry")):
        raise InvalidRequest("A process needs its start, so that cannot be deleted.")
    following = [each.target for each in exits(nodes) if each.position == position and not each.is_boundary]
    following += [str(node.get("id")) for node in nodes if node.get("type") == "end"]
    heir = next((each for each in following if each != chosen), None)
    for each in exits(nodes):
        if each.target == chosen and each.position != position:
            if heir is None:
                raise InvalidRequest("This is the only end, and a flow leads to it. Add another end first.")
            source = rewriting.assign(source, each.path, heir)
    for each in exits(nodes, [REVIEWER]):
        if each.target == chosen:
            source = rewriting.delete(source, each.path[:-1])
    return rewriting.delete(source, (*NODES, position))


def rename(source: str, old: str, new: str) -> str:
    """Its id, and every field that names it."""
    nodes = listed(source)
    naming = exits(nodes, [*EXITS, REVIEWER])
    try:
        NODE_ID.check(new)
    except Misshapen as fault:
        raise InvalidRequest(f"An id {fault.cause}. {fault.remedy}") from None
    # A flow that names a missing node counts too: it would be carried along by the next renaming.
    if new in _ids(nodes) or any(each.target == new for each in naming):
        raise InvalidRequest(f"The id '{new}' is in use. Choose another.")
    source = rewriting.assign(source, (*NODES, find(nodes, old)[0], "id"), new)
    for each in naming:
        if each.target == old:
            source = rewriting.assign(source, each.path, new)
    if rewriting.value(source, ("flow", "entry")) == old:
        source = rewriting.assign(source, ("flow", "entry"), new)
    return source
