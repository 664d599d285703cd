"""A test's stand-ins for models, tools and workers. Nothing here reaches the network."""

from functools import partial
from typing import Any

from engine.protocol import exact
from engine.protocol.actions import TOOL_ERROR, ActionRequest, ActionResult
from engine.protocol.documents.testcases import Asked, FakeAnswer, FakeDefinition, TestCase, Turn, fits
from engine.protocol.exact import Json
from engine.protocol.wire import BusinessFailure, CallState, Completion, Failure, Report, ToolBinding, ToolDefinition
from workers import sending
from workers.agent.conversation import Conversation
from workers.agent.models import Models
from workers.agent.tool_servers import ToolServers
from workers.held import Held, LetGo
from workers.mcp import results
from workers.mcp.client import ErrorResult


class Script:
    """What is left of a test's turns and answers."""

    def __init__(self, test_case: TestCase) -> None:
        self.test_case, self.turns, self.unused = test_case, list(test_case.model), list(test_case.tools)
        self.gaps: list[str] = []  # What the Run needed, and the test does not have.

    def turn(self, node: str) -> Turn:
        for at, turn in enumerate(self.turns):
            if turn.node in (None, node):
                return self.turns.pop(at)
        self.gaps.append(f"'{node}' asked the model for another turn, and 'model' has none left for it.")
        raise LetGo

    def answer(self, names: list[str], arguments: Any) -> FakeAnswer:
        """The first that fits and is not used yet. After that, the last one that fits is given again."""
        fitting = [each for each in self.test_case.tools if each.tool in names and fits(each.arguments, arguments)]
        if not fitting:
            self.gaps.append(
                f"{names[0]} was called with {exact.readable(arguments)[:500]}, and 'tools' has no answer to that."
            )
            return FakeAnswer(tool=names[0], error="The test has no answer to this call.")
        found = next((each for each in fitting if each in self.unused), fitting[-1])
        if found in self.unused:
            self.unused.remove(found)
        return found


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else exact.readable(value)


class ScriptedModels(Models):
    def __init__(self, script: Script, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.script = script

    def ask(self, model: str, conversation: Conversation, request: Json, max_tokens: int | None) -> tuple[Json, Json]:
        turn = self.script.turn(self.held.job.activity_id)
        names = {tool["ref"]: tool["name"] for tool in request.get("tools", conversation.tools)}
        asked: list[Asked | Turn] = [*([turn] if turn.call else []), *turn.calls]
        calls = [
            {"id": f"call_{at}", "name": names.get(each.call, each.call or ""), "arguments": _text(each.arguments)}
            for at, each in enumerate(asked)
        ]
        return {"content": _text(turn.say), "toolCalls": calls}, {"prompt_tokens": 0, "completion_tokens": 0}


class FakeServers(ToolServers):
    def __init__(self, script: Script, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.script = script

    def require_allowed(self, binding: ToolBinding) -> None:
        """No server is reached."""

    def definition(self, binding: ToolBinding, max_age: float = 0) -> ToolDefinition:
        given = self.script.test_case.definitions.get(binding.ref) or FakeDefinition(description=binding.description)
        return ToolDefinition(description=given.description, input_schema=given.input_schema)

    def call(self, binding: ToolBinding, arguments: Json, key: str | None, writes: bool) -> results.ToolResult:
        answer = self.script.answer(
            [binding.ref, binding.tool] if self.script.test_case.server else [binding.ref], arguments
        )
        if answer.error:
            raise ErrorResult(results.plain(answer.error, is_error=True))
        return results.plain(_text(answer.result))


def carry_out_action(script: Script, held: Held) -> None:
    request = ActionRequest.model_validate(held.job.variables)
    step = partial(sending.only_step, request.tool)
    if held.step(step(CallState.STARTED)).state == CallState.STARTED:
        answer = script.answer([held.job.activity_id, request.tool], request.arguments)
        if answer.error:
            held.step(step(CallState.FAILED, ActionResult(error=answer.error), TOOL_ERROR))
        else:
            held.step(step(CallState.COMPLETED, ActionResult(result=answer.result)))


def do_job(script: Script, held: Held) -> Report:
    answer = script.answer([held.job.topic_name], held.job.variables)
    variables = answer.result if isinstance(answer.result, dict) else {}
    if answer.code:
        return BusinessFailure(error_code=answer.code, error_message=answer.error, variables=variables)
    return Failure(error_message=answer.error, retries=0) if answer.error else Completion(variables=variables)
