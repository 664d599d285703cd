"""The parts of a Capability, as their author writes them."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from engine.protocol.actions import TOOL_ID, SourceType
from engine.protocol.documents.governance import (
    Clauses,
    DocumentName,
    ErrorMeans,
    Groups,
    Limits,
    Match,
    Prose,
    RuleText,
    listed,
)
from engine.protocol.documents.shapes import ArgumentName, Duration, Identifier, Matching, OutcomeName, Shape
from engine.protocol.documents.titles import Title
from engine.protocol.exact import Json

VERSION = r"[1-9][0-9]{0,8}"


FactName = Annotated[str, Matching(r"[a-z][A-Za-z0-9_]{0,63}", "Start in lowercase; use up to 64 letters, digits, _.")]
Names = Annotated[list[Identifier], BeforeValidator(listed), Field(max_length=100)]
FieldType = Annotated[
    str,
    Matching(
        r"(text|number|boolean|time|list|record)\??|any",
        "Use text, number, boolean, time, list, record or any. Add ? if it may be null.",
    ),
]


class SourceShape(Shape):
    type: SourceType
    access: Literal["read", "write"]
    max_rows: Annotated[int, Field(ge=1)] | None = None
    max_bytes: Annotated[int, Field(ge=1)] | None = None
    timeout_ms: Annotated[int, Field(ge=1)] | None = None
    description: Prose = ""


class Person(Shape):
    person: Groups


class FactShape(Shape):
    party: Any = Field(alias="from")  # A name, or a Person.
    fields: Annotated[dict[Identifier, FieldType], Field(max_length=100)] = {}
    key: Names | None = None
    per: Names | None = None
    once: bool = False
    description: Prose = ""


class ActionShape(Shape):
    tool: Annotated[str, Matching(TOOL_ID, "Name a Tool and its version, such as shop.order@1.")]
    source: DocumentName
    effect: Literal["read", "write"]
    description: Prose = ""
    title: Title = ""
    auto: bool = False
    idempotency: Literal["key", "none"] = "none"
    idempotency_window: Duration = timedelta(hours=23)
    when: RuleText = "true"
    args: Annotated[dict[ArgumentName, Any], Field(max_length=100)] = {}
    choose: Annotated[dict[ArgumentName, Json], Field(max_length=100)] = {}
    required: Annotated[list[ArgumentName], BeforeValidator(listed), Field(max_length=100)] = []
    editable: Annotated[list[ArgumentName], BeforeValidator(listed), Field(max_length=100)] = []
    returns: RuleText = ""
    show_result: bool = False
    trusts: Names = []
    once_per: Names | None = None
    match: Match = "exact"
    error_means: ErrorMeans = "unknown"
    outdates: RuleText = ""


class CaseShape(Shape):
    goal: Prose
    opens: FactName
    trusts: Names = []
    outcomes: Annotated[dict[OutcomeName, RuleText], Field(min_length=1, max_length=20)]


class CapabilityShape(Shape):
    format: Literal["rulith.capability/v1"]
    name: DocumentName
    version: Annotated[int, Field(ge=1, le=999_999_999)]
    description: Prose = ""
    sources: Annotated[dict[DocumentName, SourceShape], Field(max_length=50)] = {}
    facts: Annotated[dict[FactName, FactShape], Field(max_length=200)] = {}
    rules: RuleText = ""
    actions: Annotated[dict[FactName, ActionShape], Field(max_length=100)] = {}
    constitution: Clauses = []
    limits: Limits = []
    cases: Annotated[dict[FactName, CaseShape], Field(max_length=50)] = {}
