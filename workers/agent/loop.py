"""The one model loop. It runs the same way from the start on every lease, and the journal answers for the past."""

from typing import Protocol

from engine.protocol.exact import Json
from engine.protocol.wire import CallKind, CallState, Step, ToolDefinition
from workers.agent.conversation import Conversation
from workers.agent.faults import Final, Unavailable
from workers.agent.journal import Journal
from workers.agent.models import Models
from workers.held import LetGo


class Toolbox(Protocol):
    def describe(self) -> list[Json]:
        """The tools to offer, each with the model's `name` for it, its `ref`, `description` and `inputSchema`.

        One that came from the engine is `frozen`, and needs no pin.
        """

    def run(self, journal: Journal, tool: Json, call: Json) -> None:
        """Bring the journal's current step, this call, to its end."""

    def conclude(self, journal: Journal) -> Json | None:
        """The finish test, when the model asks for no tool: None if the work is done, else what it is told."""


def converse(
    journal: Journal, models: Models, toolbox: Toolbox, conversation: Conversation, opening: list[Json]
) -> str:
    """Talk until the model asks for no tool and the toolbox agrees, and return what the model then said."""
    messages = opening
    while True:
        turn = _take_turn(journal, models, toolbox, conversation, messages)
        conversation.add(turn.request, turn.result)
        # Each call is answered, in order: providers refuse a history that leaves one out.
        messages = [_answer(journal, toolbox, conversation, call) for call in turn.result["toolCalls"]]
        if not messages:
            if (objection := toolbox.conclude(journal)) is None:
                return str(turn.result["content"])
            messages = [objection]


def _answer(journal: Journal, toolbox: Toolbox, conversation: Conversation, call: Json) -> Json:
    tool = next((tool for tool in conversation.tools if tool["name"] == call["name"]), None)
    if tool is None:
        names = ", ".join(tool["name"] for tool in conversation.tools) or "none"
        return {"role": "tool", "content": f"Error: there is no such tool. The tools are: {names}."}
    if not (journal.current and journal.current.state.finished):
        toolbox.run(journal, tool, call)
    step = journal.take()
    conversation.results[step.sequence] = step.result
    return {"role": "tool", "step": step.sequence}  # By reference, so that a result is stored once.


def _take_turn(
    journal: Journal, models: Models, toolbox: Toolbox, conversation: Conversation, messages: list[Json]
) -> Step:
    """The journaled answer if there is one. Otherwise each model in order, until one answers."""
    untried, faults = models.in_order(), list[Unavailable]()
    while True:
        step = journal.current
        if step and step.state == CallState.COMPLETED:
            return journal.take()
        if step and step.state.finished:
            journal.take()
            continue
        if step:  # Interrupted: it is asked again as it was.
            request = step.request
        elif untried:
            request = {"turn": conversation.turns + 1, "model": untried[0], "messages": messages}
            # The first turn freezes the tools, since some models tie their reasoning to them.
            request |= {} if conversation.turns else {"tools": toolbox.describe(), **conversation.file_list()}
        else:
            waits = [fault.retry_after for fault in faults if fault.retry_after]
            last = faults[-1]
            raise Unavailable(" ".join(map(str, faults)), last.error_type, max(waits, default=None)) from last
        untried = [model for model in untried if model != request["model"]]
        try:
            _buy(journal, models, conversation, request)
        except Unavailable as fault:
            faults.append(fault)


def _buy(journal: Journal, models: Models, conversation: Conversation, request: Json) -> None:
    model = request["model"]
    if journal.current is None:
        models.provider_for(model)  # A model with no provider is skipped, and leaves no entry.
    # For the engine to pin. A step that is asked again has been through that already.
    fresh = [] if journal.current else request.get("tools", [])
    definitions = {tool["ref"]: ToolDefinition.model_validate(tool) for tool in fresh if not tool.get("frozen")}
    entry = {"model": model, "prompt_version": models.prompt_hash}
    journal.record(CallKind.MODEL, CallState.STARTED, request, tool_definitions=definitions or None, **entry)
    if not journal.held.still_held():
        raise LetGo  # The next holder buys this turn, and our answer could not be journaled.
    try:
        result, usage = models.ask(model, conversation, request)
    except (Unavailable, Final) as fault:
        error_type = fault.error_type if isinstance(fault, Unavailable) else fault.code
        journal.record(CallKind.MODEL, CallState.FAILED, request, error_type=error_type, **entry)
        raise
    journal.record(CallKind.MODEL, CallState.COMPLETED, request, result=result, **entry, **usage)
