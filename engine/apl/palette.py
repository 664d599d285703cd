"""Nodes that are ready to use, and changes to a process's text that keep its flows joined up."""

import re
from contextlib import suppress
from itertools import count
from typing import Any

from pydantic import ValidationError

from engine.apl.nodes import NODE_TYPES
from engine.protocol.documents import editing
from engine.protocol.errors import InvalidRequest

NODES = ("flow", "nodes")
_SIDE = "{ id: ID-%s, type: engine-task, service: ID-%s, next: ID-join }"

# Each type's name for its id, and its lines. Further nodes that it needs follow it.
READY: dict[str, tuple[str, ...]] = {
    "agent": ("think", "prompt: Say in one sentence what to do next.\nresult_variable: NAME_answer\nnext: NEXT"),
    "human-input": ("review", "description: Review it\nassignees: [finance]\nnext: NEXT"),
    "engine-task": ("work", "service: ID\nnext: NEXT"),
    "condition": ("choose", 'rules:\n  - { if: "true", then: NEXT }\n  - { else: NEXT }'),
    "parallel": (
        "fork",
        "branches: [ID-a, ID-b]",
        _SIDE % ("a", "a"),
        _SIDE % ("b", "b"),
        "{ id: ID-join, type: parallel, next: NEXT }",
    ),
    "inclusive": (
        "some",
        'rules:\n  - { if: "true", then: ID-a }\n  - { else: ID-b }',
        *(_SIDE % ("a", "a"), _SIDE % ("b", "b"), "{ id: ID-join, type: inclusive, next: NEXT }"),
    ),
    "decision-table": (
        "decide",
        'inputs: { size: "1" }\nrules:\n  - { when: "size > 10", then: { tier: large } }\n'
        "  - { otherwise: { then: { tier: small } } }\nnext: NEXT",
    ),
    "timer": ("wait", "duration: PT1H\nnext: NEXT"),
    "message-catch": ("receive", "message: ID\nnext: NEXT"),
    "signal": ("listen", "signal: ID\nnext: NEXT"),
    "event-gateway": (
        "race",
        "events:\n  - { type: signal, signal: ID, next: NEXT }\n  - { type: timer, duration: P1D, next: NEXT }",
    ),
    "call-process": ("call", "process: PROCESS\ninputs: {}\noutputs: { NAME_result: result }\nnext: NEXT"),
    "for-each": (
        "each",
        'process: PROCESS\nitems: "[]"\nitem_input: item\noutputs: { result: result }\nresults: NAME_results\n'
        "max_items: 10\nnext: NEXT",
    ),
    "case": ("handle", "agent: AGENT\ncase: CASE\ninputs: INPUTS\nnext: NEXT"),
    "script": ("compute", 'script: variables.put("total", 1 + 1)\nnext: NEXT'),
    "end": ("end", "description: It ends here"),
}

BLANK = """version: abada.io/v1
metadata:
  name: New process
flow:
  entry: start
  nodes:
    - { id: start, type: webhook, next: done }
    - { id: done, type: end }
"""


def ready(kind: str, node_id: str, following: str, names: dict[str, str]) -> list[str]:
    """`names` has a PROCESS, an AGENT and a CASE that exist, and that one's INPUTS."""
    _, own, *more = READY[kind]
    words = {"ID": node_id, "NAME": node_id.replace("-", "_"), "NEXT": following, **names}
    return [
        re.sub("|".join(words), lambda found: words[found[0]], text) for text in (f"id: ID\ntype: {kind}\n{own}", *more)
    ]


def listed(source: str) -> list[Any]:
    try:
        nodes = editing.value_at(editing.read(source, "The document"), NODES)
    except (KeyError, TypeError):
        nodes = None
    if not (isinstance(nodes, list) and nodes and all(isinstance(each, dict) for each in nodes)):
        raise InvalidRequest("The text has no list of nodes under 'flow'. Correct its problems first.")
    return nodes


def insert(source: str, kind: str, after: str, names: dict[str, str]) -> tuple[str, str]:
    """The new text and the new node's id. It goes after `after`, or else after the last node that leads on."""
    if kind not in READY:
        raise InvalidRequest(f"The palette has: {', '.join(READY)}.")
    nodes = listed(source)
    ids, leading = [str(each.get("id")) for each in nodes], [at for at, each in enumerate(nodes) if each.get("next")]
    at = (
        ids.index(after)
        if after in ids and nodes[ids.index(after)].get("type") != "end"
        else leading[-1]
        if leading
        else 0
    )
    stem = READY[kind][0]
    node_id = next(name for name in (f"{stem}-{n}" if n > 1 else stem for n in count(1)) if name not in ids)
    for offset, text in enumerate(ready(kind, node_id, str(nodes[at].get("next") or ids[-1]), names)):
        source = editing.insert(source, NODES, at + offset, text)
    # A node that branches has no one place for it, so its author joins it up.
    return editing.put(source, (*NODES, at), "next", node_id) if at in leading and kind != "end" else source, node_id


def rename(source: str, old: str, new: str) -> str:
    """In every flow that leads to it."""
    for at, raw in enumerate(listed(source)):
        with suppress(ValidationError, KeyError):  # A node with a problem is left to its author.
            for path, target in NODE_TYPES[str(raw.get("type"))].model_validate(raw).exits():
                source = editing.replace(source, (*NODES, at, *path), new) if target == old else source
    is_entry = editing.read(source, "The document")["flow"].get("entry") == old
    return editing.replace(source, ("flow", "entry"), new) if is_entry else source
