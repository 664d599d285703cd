"""What the Designer calls node types and fields. A field that is not here is called by its own name, spaced out."""

from pydantic.alias_generators import to_snake

TYPES = {
    "webhook": "Start",
    "agent": "Agent",
    "human-input": "Human task",
    "approval-gate": "Human task",
    "engine-task": "Worker job",
    "condition": "Condition",
    "parallel": "Parallel",
    "inclusive": "Any that apply",
    "decision-table": "Decision table",
    "timer": "Timer",
    "message-catch": "Message",
    "signal": "Signal",
    "event-gateway": "First event",
    "call-process": "Call a process",
    "for-each": "For each",
    "case": "Case",
    "script": "Script",
    "end": "End",
    "goal": "Case type",
}

_LABELS = {
    "action": "Applies to",
    "assignees": "Assigned to",
    "branches": "Branches that run at once",
    "budget_usd": "Budget in USD",
    "case": "Case type",
    "code": "Error code",
    "constitution": "Clauses",
    "formKey": "Form",
    "item_input": "Variable that gets each item",
    "loop": "When a flow returns here",
    "max": "At most",
    "max_iterations": "Most passes",
    "next": "Go to",
    "observe": "Only observe, and hold nothing back",
    "on_error": "On an error, go to",
    "on_exhausted": "After the last pass, go to",
    "on_invalid_output": "On an invalid answer, go to",
    "on_low_confidence": "On low confidence, go to",
    "on_timeout": "When it takes too long",
    "require": "Rule",
    "requireDoubleSignOff": "Two people must sign",
    "result_variable": "Keep the answer as",
    "results": "Keep the results as",
    "service": "Topic",
    "sla_hours": "Due in hours",
    "text": "Wording",
    "then": "Go to",
    "timeout_ms": "Time limit in milliseconds",
    "url": "Address",
}

_GROUPS, _DURATION = "Groups, with commas between them.", "Such as PT90M for 90 minutes, or P2D for two days."
HINTS = {
    **dict.fromkeys(["assignees", "approvers", "escalate_to", "callers"], _GROUPS),
    **dict.fromkeys(["duration", "after", "expires"], _DURATION),
    "prompt": "Write ${name} to give the model a variable.",
    "service": "Your workers ask for Jobs by this name.",
}

# These are shown at once, as is any field that is required or set. The others are under "More fields".
USUAL = {
    *("description", "next", "model", "prompt", "tools", "outcomes", "rules", "branches"),
    *("duration", "message", "signal", "key", "variables", "type", "required", "label"),
    *("instructions", "constitution", "limits", "approvers", "url"),
}
LONG = {"prompt", "script", "when", "returns", "require", "instructions", "rules"}


def label(field: str) -> str:
    return _LABELS.get(field) or to_snake(field).replace("_", " ").capitalize()


def type_name(kind: str) -> str:
    return TYPES.get(kind) or kind.replace("-", " ").capitalize()
