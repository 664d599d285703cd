"""A `rulith test` file: what the world does, and what the Run must then do."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from engine.protocol import exact
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Matching, Name, Shape
from engine.protocol.exact import Json
from engine.protocol.wire import ERROR_CODE

FORMAT = "rulith.test/v1"


class Asked(Shape):
    call: Name
    arguments: Any = Field(default={}, alias="with")


class Turn(Shape):
    node: Name | None = None  # Without one, it is for whichever agent asks next.
    say: Any = None
    call: Name | None = None
    arguments: Any = Field(default={}, alias="with")
    calls: list[Asked] = []


class FakeAnswer(Shape):
    """Of a tool, an Action or a topic."""

    tool: Name
    arguments: Json = Field(default={}, alias="with")
    result: Any = None
    error: str | None = None
    code: Annotated[str, Matching(ERROR_CODE, "Use letters, digits, _, ., : and -.")] | None = None


class FakeDefinition(Shape):
    description: str = ""
    input_schema: Json = {"type": "object"}


class Decision(Shape):
    task: Name | None = None
    by: Name | None = None
    outcome: str | None = None
    comment: str | None = None
    variables: Json = {}


class SentEvent(Shape):
    message: Name | None = None
    signal: Name | None = None
    variables: Json = {}
    state: Json | None = None  # Input for a Case.
    retract: Json | None = None


class ExpectedCall(Shape):
    tool: Name
    arguments: Json = Field(default={}, alias="with")
    verdict: Literal["allow", "review", "deny"] | None = None
    sent: bool | None = None


class Expected(Shape):
    path: list[Name] | None = None
    calls: list[ExpectedCall] | None = None
    status: Literal["COMPLETED", "FAILED", "ACTIVE"] | None = None
    outcome: Name | None = None
    variables: Json | None = None
    incidents: list[Name] = []


class Caller(Shape):
    name: Name = "agent"
    groups: Annotated[list[Name], Field(max_length=200)] = []


class TestCase(Shape):
    format: Literal["rulith.test/v1"]
    name: Name
    uses: Annotated[list[str], Field(max_length=100)] | None = None
    process: Name | None = None
    agent: Name | None = None
    case: Name | None = None
    server: Name | None = None  # A tool server, which gets `calls` from an outside agent.
    caller: Caller = Field(default_factory=Caller)
    context: Json = {}
    calls: Annotated[list[Asked], Field(max_length=2000)] = []
    now: str | None = None
    input: Json = {}
    model: Annotated[list[Turn], Field(max_length=2000)] = []
    tools: Annotated[list[FakeAnswer], Field(max_length=2000)] = []
    definitions: dict[Name, FakeDefinition] = {}
    people: Annotated[list[Decision], Field(max_length=500)] = []
    events: Annotated[list[SentEvent], Field(max_length=500)] = []
    expect: Expected


def check_test_case(check: Checker) -> TestCase | None:
    check = replace(check, unknown_fields="ERROR")
    test_case = check.shape(TestCase, check.tree.value)
    if test_case is None:
        return None
    subjects = [test_case.process, test_case.agent, test_case.server]
    if sum(map(bool, subjects)) != 1 or bool(test_case.agent) != bool(test_case.case):
        check.error("A test starts one thing.", "Give 'process', or 'server', or else 'agent' and 'case'.")
    if test_case.server and not test_case.calls:
        check.error(
            "A test of a tool server makes no call.", "List the agent's under 'calls', as {call: TOOL, with: {}}."
        )
    for name in () if test_case.server else test_case.model_fields_set & {"caller", "context", "calls"}:
        check.at(name).error(f"'{name}' is for a test of a tool server.", "Remove it, or give 'server'.")
    if not test_case.expect.model_fields_set:
        check.at("expect").error("This test expects nothing.", "Add a path, calls, a status, an outcome or variables.")
    try:
        if test_case.now and datetime.fromisoformat(test_case.now.upper()).tzinfo is None:
            raise ValueError
    except ValueError:
        check.at("now").error("'now' is not a time with its zone.", "Write it as 2027-01-31T09:00:00Z.")
    for index, event in enumerate(test_case.events):
        if sum(map(bool, [event.message, event.signal, event.state or event.retract])) != 1:
            check.at("events", index).error("An event is one thing.", "Give 'message', 'signal', or a Case's 'state'.")
    return test_case


def fits(wanted: Any, found: Any) -> bool:
    """An object needs only the members that are wanted. 20 and 20.00 are one number, and true is none."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(fits(each, found.get(name)) for name, each in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(wanted) == len(found) and all(map(fits, wanted, found))
    return bool(wanted == found) and (type(wanted) in exact.NUMBERS) == (type(found) in exact.NUMBERS)


def write(fields: Json, notes: list[str]) -> str:
    """JSON is YAML, and keeps every digit. One turn, answer or call stands on each line."""

    def lines(name: str, value: Any, indent: str) -> list[str]:
        if name == "expect":
            return ["expect:", *(line for part, each in value.items() for line in lines(part, each, "  "))]
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return [f"{indent}{name}:", *(f"{indent}  - {exact.readable(each)}" for each in value)]
        return [f"{indent}{name}: {exact.readable(value)}"]

    body = [line for name, value in fields.items() if value for line in lines(name, value, "")]
    return "\n".join([*(f"# {note}" for note in notes), f"format: {FORMAT}", *body, ""])
