"""Node types. Each class holds its own fields, checks and behaviour; a new type is one class and one line here."""

from engine.apl.nodes.agent import Agent
from engine.apl.nodes.base import Node
from engine.apl.nodes.flow import Condition, End, Webhook
from engine.apl.nodes.human import HumanInput
from engine.apl.nodes.work import EngineTask

NODE_TYPES: dict[str, type[Node]] = {
    "webhook": Webhook,
    "agent": Agent,
    "human-input": HumanInput,
    "approval-gate": HumanInput,
    "engine-task": EngineTask,
    "condition": Condition,
    "end": End,
}

NOT_YET = frozenset(
    {
        "call-process",
        "decision-table",
        "event-gateway",
        "for-each",
        "inclusive",
        "message-catch",
        "parallel",
        "script",
        "signal",
        "timer",
    }
)
