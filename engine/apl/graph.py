"""Checks that need the whole graph: targets, the entry, unreached nodes, cycles, and variables that nothing sets."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from engine.protocol.documents.checking import Checker
from engine.protocol.documents.problems import VARIABLE
from engine.protocol.suggest import did_you_mean

if TYPE_CHECKING:
    from engine.apl.nodes.base import Node

Nodes = dict[str, "Node"]
Places = dict[str, Checker]

MAX_SUGGESTIONS = 50  # Each one reads every id, so a wholly broken document gets only the first few.


def _successors(nodes: Nodes, id: str) -> list[str]:
    return [target for _, target in nodes[id].exits() if target in nodes]


def _closure(starts: Iterable[str], neighbours: Callable[[str], list[str]]) -> set[str]:
    seen = set(starts)
    frontier = list(seen)
    while frontier:
        fresh = set(neighbours(frontier.pop())) - seen
        seen |= fresh
        frontier += fresh
    return seen


def reachable(nodes: Nodes, starts: Iterable[str]) -> set[str]:
    return _closure(nodes.keys() & set(starts), lambda id: _successors(nodes, id))


def leading_to(nodes: Nodes, target: str, avoiding: frozenset[str]) -> frozenset[str]:
    """The nodes from which a token can get to `target`, itself included, without passing those to avoid."""
    sources: dict[str, list[str]] = {}
    for id in nodes.keys() - avoiding:
        for successor in _successors(nodes, id):
            sources.setdefault(successor, []).append(id)
    return frozenset(_closure([target], lambda id: sources.get(id, [])))


def returning_flows(nodes: Nodes, entry: str) -> frozenset[tuple[str, str]]:
    """The flows that lead back to a node on the way from the entry. Every cycle has at least one."""
    returns, visited = set(), set()
    for root in (entry, *nodes):
        if root in visited or root not in nodes:
            continue
        visited.add(root)
        trail = {root: iter(_successors(nodes, root))}
        while trail:
            source = next(reversed(trail))
            target = next(trail[source], None)
            if target is None:
                del trail[source]
            elif target in trail:
                returns.add((source, target))
            elif target not in visited:
                visited.add(target)
                trail[target] = iter(_successors(nodes, target))
    return frozenset(returns)


def check_targets(nodes: Nodes, places: Places) -> None:
    lost = [(node, path, target) for node in nodes.values() for path, target in node.exits() if target not in places]
    for count, (node, path, target) in enumerate(lost):
        remedy = did_you_mean(target, places if count < MAX_SUGGESTIONS else (), "Name a node of this process.")
        places[node.id].at(*path).error(f"There is no node '{target}'.", remedy)


def check_entry(entry: str, nodes: Nodes, places: Places, check: Checker) -> None:
    if entry not in places:
        check.error(f"There is no node '{entry}'.", did_you_mean(entry, places, "Name the webhook node."))
    elif entry in nodes and nodes[entry].type != "webhook":
        check.error(f"The entry '{entry}' is not a webhook node.", "Start the process at a node of type webhook.")
    else:
        for node in nodes.values():
            if node.type == "webhook" and node.id != entry:
                places[node.id].at("type").error("A process has one webhook node, its entry.", "Remove this one.")


def check_reached(entry: str, nodes: Nodes, places: Places) -> None:
    for id in nodes.keys() - reachable(nodes, [entry]):
        if nodes[id].type != "end":  # An end that is never reached leaves no work undone.
            places[id].warn(
                f"No flow from the start reaches '{id}', so it never runs.", "Lead a flow to it, or delete it."
            )


def check_loops(nodes: Nodes, returns: frozenset[tuple[str, str]], places: Places) -> None:
    returned_from = {target: source for source, target in sorted(returns)}
    for node in nodes.values():
        here, source = places[node.id], returned_from.get(node.id)
        if not node.may_loop and (source or node.loop):
            here.error(f"A {node.type} node cannot start a loop.", "Return to a later node, and put 'loop' there.")
        elif source and not node.loop:
            here.error(
                f"'{source}' leads back to '{node.id}', with no limit on how often.",
                f"Add 'loop: {{max_iterations: 3}}' to '{node.id}'.",
            )
        elif node.loop and not source:
            here.at("loop").warn(f"Nothing leads back to '{node.id}'.", "Remove 'loop', or add the way back.")
        elif node.loop and node.loop.on_exhausted and node.id in reachable(nodes, [node.loop.on_exhausted]):
            here.at("loop", "on_exhausted").error(
                f"'{node.loop.on_exhausted}' can lead back to '{node.id}', so the loop would never end.",
                "Name a node outside the loop.",
            )


def check_reads(nodes: Nodes, declared: set[str], places: Places) -> None:
    known = declared.union(["correlationKey"], *(node.writes() for node in nodes.values()))
    # A worker or a person may set any variable, so names are not checked after such a node.
    open_ended = [id for id, node in nodes.items() if node.writes_anything]
    unknowable = reachable(nodes, (target for id in open_ended for target in _successors(nodes, id)))
    for id in nodes.keys() - unknowable:
        for path, names in nodes[id].reads():
            for name in sorted(names - known):
                remedy = did_you_mean(name, known, "Declare it under metadata.variables.")
                places[id].at(*path).warn(f"Nothing declares or sets the variable '{name}'.", remedy, VARIABLE)
