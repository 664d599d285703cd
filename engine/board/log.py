"""What a Case stores: who said what. Everything else on its board follows from these entries.

`entry.model_dump()` is exact JSON, and `read_entry` takes it back.
"""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from engine.protocol.errors import Refused
from engine.protocol.exact import Json


class Rejected(Refused):
    """The board did not do what was asked, and nothing has changed."""

    def __init__(self, operation: str, cause: str, repair: str) -> None:
        message = f"{operation} is refused: {cause}. {repair} Nothing was changed."
        super().__init__(message, operation=operation, cause=cause, repair=repair)


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Call(_Data):
    action: str
    arguments: Json  # What the Tool gets.
    bindings: Json = {}  # The variables of `when` that `returns`, `outdates` and `once_per` use.


class _Entry(_Data):
    origin: str  # The caller's name for where this came from, such as a Call's id. Proofs end in it.


class Statement(_Entry):
    """Replaces the fact that has the same key."""

    kind: Literal["statement"] = "statement"
    party: Literal["input", "agent", "person"]
    fact: str
    fields: Json
    by: str = ""  # The person.


class Retraction(_Entry):
    kind: Literal["retraction"] = "retraction"
    party: Literal["input", "agent", "person"]
    fact: str
    fields: Json  # At least its key.


class Result(_Entry):
    """A Tool's answer. It also outdates what its Action `outdates`."""

    kind: Literal["result"] = "result"
    call: Call
    result: Any
    truncated: bool = False
    is_text: bool = False  # The Tool answered in plain text, which `result` holds as {"text": ...}.
    at: str | None = None


class Outdating(_Entry):
    """For a write with no result that may have happened, or that another Case made."""

    kind: Literal["outdating"] = "outdating"
    call: Call
    at: str | None = None


class Refusal(_Entry):
    kind: Literal["refusal"] = "refusal"
    action: str
    clause: str | None
    reason: str


class Clock(_Entry):
    kind: Literal["clock"] = "clock"
    origin: str = "the clock"
    now: str


class Snapshot(_Entry):
    """All the facts of one name, from a file. For trying rules, never for a Case."""

    kind: Literal["snapshot"] = "snapshot"
    fact: str
    rows: dict[str, Json]  # Each by its own origin.


Entry = Statement | Retraction | Result | Outdating | Refusal | Clock | Snapshot


def read_entry(data: Json) -> Entry:
    return _entries().validate_python(data)


@cache
def _entries() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="kind")])
