"""A process's drawing, with where one Instance has been and is."""

from collections import Counter

from django.db.models import Count

from console.drawing import draw
from console.workbench.words import type_name
from engine.apl.process import Process
from engine.apl.transition import FORKED
from engine.protocol.exact import Json
from engine.runs.models import Child, Incident, Run

_ICONS = {
    "agent": "agents",
    "human-input": "inbox",
    "approval-gate": "inbox",
    "engine-task": "operations",
    "case": "cases",
}
_ICONS |= {"webhook": "busy", "end": "good", "script": "designer", "call-process": "processes", "for-each": "processes"}
_ICONS |= {"source": "tool-servers", "fact": "audit", "action": "write", "clause": "governance", "goal": "good"}
_ICONS |= dict.fromkeys(["timer", "message-catch", "signal", "event-gateway"], "waiting")


def canvas(process: Process, run: Run | None = None, *, editable: bool = False) -> Json | None:
    drawing = draw(process, editable=editable)
    if drawing is None:
        return None
    taken, tokens, stuck, children = Counter[tuple[str, str]](), Counter[str](), set(), {}
    if run:
        flows = (
            run.history.filter(type="FLOW_TAKEN").values_list("details__from", "details__to").annotate(Count("number"))
        )
        taken.update({(source, target): count for source, target, count in flows})
        tokens.update(
            at["node"] for at in ({} if run.ended_at else run.state["tokens"]).values() if at["waits"] != FORKED
        )
        stuck = set(Incident.objects.filter(run=run, resolved_at=None).values_list("activity", flat=True))
        children = dict(Child.objects.filter(run=run).values_list("activity").annotate(Count("id")))
    visits = Counter([process.entry] if run else [])
    for (_, target), count in taken.items():
        visits[target] += count
    boxes = [
        {
            "box": box,
            "type": type_name(box.node.type) if editable else box.node.type,
            "icon": _ICONS.get(box.node.type, "fork"),
            "state": "stuck"
            if id in stuck
            else "here"
            if tokens[id]
            else "visited"
            if visits[id]
            else "ahead"
            if run
            else "",
            "tokens": tokens[id],
            "passes": visits[id] if box.node.loop else 0,
            "children": children.get(id, 0),
        }
        for box, id in ((box, box.node.id) for box in drawing.boxes)
    ]
    return {
        "drawing": drawing,
        "editable": editable,
        "boxes": boxes,
        "flows": [(flow, taken[flow.source, flow.target]) for flow in drawing.flows],
    }
