"""Where a process's nodes and flows are drawn. Graphviz sees only numbers and sizes; the SVG is our own template."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from engine.apl.nodes.base import Node
from engine.apl.nodes.flow import Condition
from engine.apl.nodes.forks import Inclusive
from engine.apl.nodes.waits import EventGateway
from engine.apl.process import Process
from engine.protocol.documents.problems import Path

MAX_NODES, MAX_FLOWS = 250, 600  # Laying out more can take Graphviz many seconds.
LONGEST_FLOW = 6  # In ranks. A longer one is a labelled stub, which is both clearer and far cheaper.
WIDTH, HEIGHT, STUB_HEIGHT, MARGIN, LETTER = 168, 54, 22, 14, 6.2

_ROOM = '<<table border="0" fixedsize="true" width="{}" height="16"><tr><td></td></tr></table>>'  # For a label.
_one_at_a_time = threading.Lock()  # Graphviz keeps its state in globals.
Ends = tuple[int, int, int]  # From, to, and the length of the label.


@dataclass(frozen=True)
class Box:
    node: Node
    x: float
    y: float
    is_stub: bool = False


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    label: str
    is_boundary: bool
    path: str
    label_at: tuple[float, float]


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    flows: list[Flow]


def _label(node: Node, path: Path) -> str:
    match path:
        case ("outcomes" | "routes", name, _):
            return str(name)
        case ("rules", int(index), _) if isinstance(node, Condition | Inclusive) and node.rules:
            return (node.rules[index].when or "else").strip().removeprefix("${").removesuffix("}")
        case ("events", int(index), _) if isinstance(node, EventGateway):
            return node.events[index].message or node.events[index].signal or "timer"
    name = str(path[-1] if path[0] == "loop" else path[0])
    return name[3:].replace("_", " ") if name.startswith("on_") else ""


def _ranks(process: Process, flows: list[tuple[str, str]]) -> dict[str, int]:
    before: dict[str, list[str]] = {name: [] for name in process.nodes}
    for source, target in flows:
        before[target] += [] if (source, target) in process.returns or source == target else [source]
    ranks: dict[str, int] = {}
    with suppress(CycleError):  # A draft may have a cycle that no start leads to.
        for name in TopologicalSorter(before).static_order():
            ranks[name] = max((ranks[each] + 1 for each in before[name]), default=0)
    return dict.fromkeys(before, 0) | ranks


def draw(process: Process) -> Drawing | None:
    """None for a process that is too large to draw."""
    labels: dict[tuple[str, str], list[tuple[str, bool]]] = {}
    for node in process.nodes.values():
        for path, target in node.exits():
            if target in process.nodes:
                labels.setdefault((node.id, target), []).append(
                    (_label(node, path), str(path[0]).startswith(("on_", "loop")))
                )
    if len(process.nodes) > MAX_NODES or len(labels) > MAX_FLOWS:
        return None
    nodes, ranks = list(process.nodes.values()), _ranks(process, list(labels))
    index, ends, texts = {node.id: at for at, node in enumerate(nodes)}, [], []
    for (source, target), ways in labels.items():
        text = ", ".join(dict.fromkeys(filter(None, (label for label, _ in ways))))
        texts.append(text if len(text) <= 26 else f"{text[:25]}…")
        is_far = abs(ranks[target] - ranks[source]) > LONGEST_FLOW
        ends.append((index[source], len(nodes) if is_far else index[target], len(texts[-1])))
        nodes += [process.nodes[target]] if is_far else []
    width, height, corners, curves = _laid_out(len(process.nodes), len(nodes), tuple(ends))
    boxes = [
        Box(node, *corner, at >= len(process.nodes))
        for at, (node, corner) in enumerate(zip(nodes, corners, strict=True))
    ]
    flows = [
        Flow(*pair, text, all(boundary for _, boundary in labels[pair]), *curve)
        for pair, text, curve in zip(labels, texts, curves, strict=True)
    ]
    return Drawing(width, height, boxes, flows)


@lru_cache(maxsize=256)
def _laid_out(
    real: int, count: int, ends: tuple[Ends, ...]
) -> tuple[float, float, list[tuple[float, float]], list[tuple[str, tuple[float, float]]]]:
    import pygraphviz

    heights = [HEIGHT if at < real else STUB_HEIGHT for at in range(count)]
    with _one_at_a_time:
        graph = pygraphviz.AGraph(
            directed=True, strict=False, rankdir="LR", ranksep=0.3, nodesep=0.35, nslimit=3, mclimit=0.5
        )
        for at, size in enumerate(heights):
            graph.add_node(at, shape="box", fixedsize=True, label="", width=WIDTH / 72, height=size / 72)
        for source, target, letters in ends:
            room = _ROOM.format(round(letters * LETTER + 6))
            graph.add_edge(
                source, target, arrowsize=0.7, weight=1 if letters else 4, **({"label": room} if letters else {})
            )
        graph.layout("dot")
        width, height = map(float, graph.graph_attr["bb"].split(",")[2:])

        def point(text: str) -> tuple[float, float]:
            x, y = map(float, text.split(",")[-2:])
            return round(x + MARGIN, 1), round(height - y + MARGIN, 1)

        centres = [point(graph.get_node(at).attr["pos"]) for at in range(count)]
        curves = []
        for source, target, _ in ends:
            edge = graph.get_edge(source, target).attr
            tip, first, *rest = (f"{x},{y}" for x, y in map(point, edge["pos"].split()))
            curves.append((f"M{first} C{' '.join(rest)} L{tip}", point(edge["lp"] or "0,0")))
    corners = [(x - WIDTH / 2, y - size / 2) for (x, y), size in zip(centres, heights, strict=True)]
    return width + 2 * MARGIN, height + 2 * MARGIN, corners, curves
