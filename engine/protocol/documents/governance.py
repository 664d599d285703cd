"""What tool servers, Capabilities and Agents write alike: clauses, limits, the terms of an approval, and `gateway`."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from engine.protocol.documents.shapes import Duration, Matching, Misshapen, Name, Number, Shape

DOCUMENT_NAME = r"[a-z][a-z0-9_-]{0,63}"


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        raise Misshapen("was read as a mapping, since it holds ': '", "Put it in single quotes, or in a '|' block.")
    return value


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


MAX_RULE_TEXT = 200_000
RuleText = Annotated[str, Field(max_length=MAX_RULE_TEXT), BeforeValidator(_quoted)]
Prose = Annotated[str, Field(max_length=2000)]
DocumentName = Annotated[str, Matching(DOCUMENT_NAME, "Use up to 64 lowercase letters, digits, _ and -.")]
Groups = Annotated[list[Name], BeforeValidator(listed), Field(min_length=1, max_length=20)]
Actions = Annotated[list[Name], BeforeValidator(listed), Field(min_length=1, max_length=100)]
Arguments = Annotated[list[Name], BeforeValidator(listed), Field(max_length=20)]
Match = Literal["folded", "exact"]  # How the values of a key are compared. See engine/board/keys.py.
ErrorMeans = Literal["unknown", "nothing_happened"]


class Terms(Shape):
    quorum: Annotated[int, Field(ge=1, le=10)] = 1
    self_approval: bool = True
    expires: Duration | None = None  # From the asking until the call must have left.


class ReviewTerms(Terms):
    review: Groups


class ClauseShape(Shape):
    id: DocumentName
    text: Prose
    action: Actions
    require: RuleText
    otherwise: Any = Field("deny", alias="else")  # Or ReviewTerms.
    observe: bool = False  # It is judged and recorded, and holds nothing back.


class Limit(Shape):
    """A total across Runs. Limits of one project that have the same id share it."""

    id: DocumentName
    text: Prose
    action: Actions
    sum: Name | None = None  # An argument. Without one, calls are counted.
    per: Arguments = []
    match: Match = "folded"
    every: Literal["hour", "day", "month", "year"]
    max: Annotated[Number, Field(ge=0, lt=10**18)]
    observe: bool = False


MAX_HOLD_SECONDS = 240


class Gateway(Shape):
    """Who may call from outside. docs/gateway.md explains each field."""

    callers: Groups
    context_from: Annotated[list[Name], BeforeValidator(listed), Field(max_length=20)] = []
    hold: Annotated[Number, Field(ge=0, le=MAX_HOLD_SECONDS)] = Decimal(3)
    sessions: Literal["required", "optional"] | None = None


Clauses = Annotated[list[ClauseShape], Field(max_length=200)]
Limits = Annotated[list[Limit], Field(max_length=50)]
