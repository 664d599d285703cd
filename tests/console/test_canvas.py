"""The geometry of the drawing that a process's page sends."""

import html
import re
from itertools import combinations
from random import Random

import pytest

from tests.support.documents import node, process, task
from tests.support.graphs import Graph

NODE = r'data-node="(\w+)"[^>]*translate\((\S+) (\S+)\).*?<rect width="(\d+)" height="(\d+)"'
FLOW = r'data-flow="(\w+) (\w+)">\s*<path d="([^"]+)"'


def drawn(world, admin, source):
    """The boxes as (node, (left, top, right, bottom)), and the flows as (source, target, points along the curve)."""
    world.deploy(source)
    page = admin.get("/processes/flow/").html
    boxes = [
        (name, (float(x), float(y), float(x) + int(width), float(y) + int(height)))
        for name, x, y, width, height in re.findall(NODE, page, re.DOTALL)
    ]
    return boxes, [(source, target, along(path)) for source, target, path in re.findall(FLOW, page)]


def along(path):
    points = []
    for kind, numbers in re.findall(r"([MCL])([^MCL]+)", path):
        given = [complex(*map(float, pair.split(","))) for pair in numbers.split()]
        if kind == "C":
            a, b, c, d = points[-1], *given
            shares = [step / 10 for step in range(1, 11)]
            given = [(1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d for t in shares]
        points += given
    return points


def within(point, box, margin):
    left, top, right, bottom = box
    return left - margin < point.real < right + margin and top - margin < point.imag < bottom + margin


def chain(length, **fields):
    return process(
        *(task(f"n{at}", next=f"n{at + 1}" if at + 1 < length else "done", **fields) for at in range(length))
    )


SOURCES = [Graph(Random(seed)).source for seed in range(8)]
SOURCES.append(process(task("again", next="again", loop={"max_iterations": 2, "on_exhausted": "done"})))

WORDY = "Ask the regional finance lead whether update_reservation_baggages may run"
TEST = "order.total_before_tax > 1000 && order.country == 'FR'"
CHOICE = node("choose", "condition", rules=[{"if": TEST, "then": "work"}, {"else": "other"}])
SOURCES.append(process(CHOICE, task(description=WORDY, next="done"), task("other", description=WORDY * 2)))


def test_labels_are_whole(world, admin):
    world.deploy(SOURCES[-1])
    lines = re.findall(r"<tspan[^>]*>(.*?)</tspan>", admin.get("/processes/flow/").html)
    letters = html.unescape("".join(lines)).replace(" ", "")
    assert (WORDY.replace(" ", "") in letters, TEST.replace(" ", "") in letters) == (True, True)


def test_boxes_lie_apart_and_each_flow_joins_its_two_and_touches_no_other(world, admin):
    for source in SOURCES:
        boxes, flows = drawn(world, admin, source)
        assert {name for flow in flows for name in flow[:2]} == {name for name, _ in boxes} != set()
        for (_, one), (_, other) in combinations(boxes, 2):
            assert one[2] < other[0] or other[2] < one[0] or one[3] < other[1] or other[3] < one[1]
        for start, end, points in flows:
            assert [name for name, box in boxes if within(points[0], box, 1)] == [start]
            assert [name for name, box in boxes if within(points[-1], box, 1)] == [end]
            assert not [name for name, box in boxes for point in points if within(point, box, -1)]


@pytest.mark.parametrize(
    "fields", [{"on_error": "done"}, {"on_error": "done", "on_timeout": {"after": "PT1M", "then": "n19"}}]
)
def test_the_usual_way_through_a_long_process_is_level(world, admin, fields):
    steps = [task(f"n{at}", next=f"n{at + 1}", **fields) for at in range(19)]
    boxes, _ = drawn(world, admin, process(*steps, task("n19")))
    assert len({box[1] for name, box in boxes if name in [f"n{at}" for at in range(12)]}) == 1


def test_the_longest_process_is_drawn_and_a_longer_one_says_why_not(world, admin):
    assert len(drawn(world, admin, chain(248))[0]) == 250
    world.deploy(chain(249))
    assert "too large to draw" in admin.get("/processes/flow/")
