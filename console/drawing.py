"""A process as boxes, labels and curves. `layout` says where they go, and a template makes the SVG."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from unicodedata import east_asian_width

from console import layout
from console.layout import Link, Point, Size
from engine.apl.flow_edits import flow_name
from engine.apl.nodes.base import Node
from engine.apl.nodes.flow import Condition
from engine.apl.nodes.forks import Inclusive
from engine.apl.nodes.waits import EventGateway
from engine.apl.process import Process
from engine.protocol.documents.problems import Path

MAX_NODES, MAX_FLOWS = 250, 600  # Nobody could read more, and laying it out takes seconds.
LONGEST_FLOW = 6  # In ranks. A longer one is a labelled stub, which is both clearer and far cheaper.
NODE_WIDTH, NODE_TEXT_WIDTH, LABEL_WIDTH = 168, 124, 170
LINE_HEIGHT, LABEL_PADDING = 15, 3
MAX_LINES = 20  # Several sentences. The rest of a longer description is left to the node's tooltip.
SMALL_TYPE = 0.88  # The size of a flow's label, against that of a node's.


@dataclass(frozen=True)
class TextBlock:
    lines: list[str]
    x: float  # Of its top left corner.
    y: float
    size: Size

    @property
    def middle(self) -> Point:
        """Measured from that corner."""
        return Point(self.size.width / 2, self.size.height / 2)


@dataclass(frozen=True)
class Box(TextBlock):
    node: Node
    is_stub: bool


@dataclass(frozen=True)
class Label(TextBlock):
    """One way from a node to another. A condition can have several to the same node, which share a curve."""

    name: str  # For choosing it in the Designer.


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    is_boundary: bool
    path: str
    labels: list[Label]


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


def _width(text: str) -> float:
    """In pixels. The font is the reader's, so this errs on the wide side."""

    def of(letter: str) -> float:
        if east_asian_width(letter) in "WF" or letter in "mwMW@%":
            return 12.5
        return 4.2 if letter in " iljtfr.,:;'!|()" else 9 if letter.isupper() or letter in "<>=&+" else 7.6

    return sum(map(of, text))


def _wrapped(text: str, width: float) -> list[str]:
    """It breaks after a space, a hyphen or an underscore, and inside a word only if that is too long for a line."""
    lines = [""]
    for word in re.findall(r"[^ _-]*[ _-]?", " ".join(text[:2000].split())):
        for piece in word if _width(word.rstrip()) > width else [word]:
            if _width((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    lines = [line.strip() for line in lines]
    return lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], "…"]


def _unplaced_box(node: Node, *, is_stub: bool = False) -> Box:
    lines = _wrapped(f"go to {node.id}" if is_stub else node.label, NODE_TEXT_WIDTH)
    padding = 7 if is_stub else 39  # A node also has a line for its type.
    return Box(lines, 0, 0, Size(NODE_WIDTH, padding + LINE_HEIGHT * len(lines)), node, is_stub)


def _unplaced_labels(node: Node, ways: list[Path], editable: bool) -> list[Label]:
    """Where the flows can be edited, each way has a label to choose it by, if only a plus sign."""
    texts = {flow_name(node.id, path): _label(node, path) or ("+" if editable else "") for path in ways}
    labels = []
    for name, text in texts.items():
        if not text:
            continue
        lines = _wrapped(text, LABEL_WIDTH)
        width = round(max(map(_width, lines)) * SMALL_TYPE) + 4 * LABEL_PADDING
        labels.append(Label(lines, 0, 0, Size(width, LINE_HEIGHT * len(lines) + 2 * LABEL_PADDING), name))
    return labels


def _stacked(labels: list[Label], centre: float, top: float) -> list[Label]:
    placed = []
    for label in labels:
        placed.append(replace(label, x=centre - label.middle.x, y=top))
        top += label.size.height
    return placed


def _ranks(process: Process, flows: list[tuple[str, str]]) -> dict[str, int]:
    before: dict[str, list[str]] = {name: [] for name in process.nodes}
    for source, target in flows:
        before[target] += [] if (source, target) in process.returns or source == target else [source]
    ranks: dict[str, int] = {}
    with suppress(CycleError):  # A draft may have a cycle that no start leads to.
        for name in TopologicalSorter(before).static_order():
            ranks[name] = max((ranks[each] + 1 for each in before[name]), default=0)
    return dict.fromkeys(before, 0) | ranks


def draw(process: Process, *, editable: bool = False) -> Drawing | None:
    """None for a process that is too large to draw."""
    exits: dict[tuple[str, str], list[Path]] = {}
    for node in process.nodes.values():
        for path, target in node.exits():
            if target in process.nodes:
                exits.setdefault((node.id, target), []).append(path)
    if len(process.nodes) > MAX_NODES or len(exits) > MAX_FLOWS:
        return None

    boxes = [_unplaced_box(node) for node in process.nodes.values()]
    places, ranks = {name: at for at, name in enumerate(process.nodes)}, _ranks(process, list(exits))
    links, labels = [], []
    for (source, target), ways in exits.items():
        labels.append(_unplaced_labels(process.nodes[source], ways, editable))
        sizes = [label.size for label in labels[-1]]
        room = Size(max((size.width for size in sizes), default=0), sum(size.height for size in sizes))
        is_boundary = all(str(path[0]).startswith(("on_", "loop")) for path in ways)
        if abs(ranks[target] - ranks[source]) > LONGEST_FLOW:
            links.append(Link(places[source], len(boxes), room, is_boundary))
            boxes.append(_unplaced_box(process.nodes[target], is_stub=True))
        else:
            links.append(Link(places[source], places[target], room, is_boundary))

    placed = layout.lay_out(tuple(box.size for box in boxes), tuple(links))
    if placed is None:
        return None
    boxes = [replace(box, x=x, y=y) for box, (x, y) in zip(boxes, placed.corners, strict=True)]
    flows = []
    for (source, target), link, own, route in zip(exits, links, labels, placed.routes, strict=True):
        curve = _arch(*route.points) if source == target else _curve(route.points)
        # Labels stand on an arch, and any other curve runs through their middle.
        top = route.label_at.y - (link.label.height if source == target else link.label.height / 2)
        flows.append(Flow(source, target, link.is_exception, curve, _stacked(own, route.label_at.x, top)))
    return Drawing(*placed.size, boxes, flows)


def _written(*points: Point) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _curve(points: list[Point]) -> str:
    """An SVG path that is level at each point. It ends straight, so that the arrowhead lies along it."""
    *before, tip = points
    neck = Point(tip.x - 7 if tip.x > before[-1].x else tip.x + 7, tip.y)
    steps = [f"M{_written(points[0])}"]
    for start, end in pairwise([*before, neck]):
        middle = (start.x + end.x) / 2
        steps.append(f"C{_written(Point(middle, start.y), Point(middle, end.y), end)}")
    return " ".join([*steps, f"L{_written(tip)}"])


def _arch(start: Point, end: Point) -> str:
    above = start.y - layout.LOOP_HEIGHT * 4 / 3  # A cubic curve rises three quarters of the way to its handles.
    return f"M{_written(start)} C{_written(Point(start.x, above), Point(end.x, above), end)}"
