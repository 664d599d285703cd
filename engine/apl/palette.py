"""Nodes that are ready to use."""

import re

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
    "call-process": ("call", "process: PROCESS\ninputs: REQUIRED\noutputs: { NAME_result: RESULT }\nnext: NEXT"),
    "for-each": (
        "each",
        'process: PROCESS\nitems: "[]"\nitem_input: ITEM\ninputs: OTHERS\noutputs: { result: RESULT }\n'
        "results: NAME_results\nmax_items: 10\nnext: NEXT",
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
    """`names` fills in the words that stand for a process and a Case of the project, and for their variables."""
    _, own, *more = READY[kind]
    words = {"ID": node_id, "NAME": node_id.replace("-", "_"), "NEXT": following, **names}
    return [
        re.sub("|".join(words), lambda found: words[found[0]], text) for text in (f"id: ID\ntype: {kind}\n{own}", *more)
    ]
