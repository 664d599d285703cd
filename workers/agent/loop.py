"""The one model loop. It runs the same way from the start on every lease, and the journal answers for the past."""

from typing import Protocol

from engine.protocol import edits
from engine.protocol.exact import Json
from workers.agent import faults
from workers.agent.conversation import Conversation
from workers.agent.journal import Journal
from workers.agent.models import Models
from workers.agent.next_turn import next_turn

ASK_AGAIN = "Your last reply was empty. Give your final answer now. Do not repeat a call that you have already made."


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
        request, result = next_turn(journal, models, conversation, messages, toolbox.describe)
        conversation.add(request, result)
        if result["toolCalls"]:
            # Each call is answered, in order: providers refuse a history that leaves one out.
            messages = [_answer(journal, toolbox, conversation, call) for call in result["toolCalls"]]
        elif objection := toolbox.conclude(journal):
            messages = [objection]
        elif result["content"].strip():
            return str(result["content"])
        elif messages[0].get("content") == ASK_AGAIN and journal.has_recorded:
            # One that is only being replayed has cost its attempt already.
            raise faults.BadReply("The model's reply was empty, also when it was asked again.", faults.EMPTY_REPLY)
        else:
            messages = [{"role": "user", "content": ASK_AGAIN}]


def _answer(journal: Journal, toolbox: Toolbox, conversation: Conversation, call: Json) -> Json:
    tool = next((tool for tool in conversation.tools if tool["name"] == call["name"]), None)
    if tool is None:
        names = ", ".join(tool["name"] for tool in conversation.tools) or "none"
        return {"role": "tool", "content": f"Error: there is no such tool. The tools are: {names}."}
    if not (journal.current and journal.current.state.finished):
        toolbox.run(journal, tool, call)
    step = journal.take()
    conversation.results[step.sequence] = edits.with_notice(step.request, step.result)
    return {"role": "tool", "step": step.sequence}  # By reference, so that a result is stored once.
