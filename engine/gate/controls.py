"""What a driver tells the gate. Everything else about a call is the same for all drivers, and is in pipeline.py."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Protocol

from engine.board.keys import Key
from engine.board.recipe import Recipe
from engine.board.verdicts import Verdict
from engine.protocol.documents.governance import Limit, Terms
from engine.protocol.exact import Json
from engine.protocol.wire import NOT_SENT, ToolBinding
from engine.runs.models import Call, Job, Run
from engine.runs.unit import Unit

DENIED, LIMIT_REACHED = "DENIED", "LIMIT_REACHED"  # Values of `errorType`.


@dataclass(frozen=True)
class GatedTool:
    ref: str  # What people call it.
    server: str
    name: str
    address: str | None  # Where its definitions are pinned. None for a delegate, which cannot change.
    description: str = ""  # The project's own words for it, if it has any.


@dataclass(frozen=True)
class RequiredApproval:
    name: str
    groups: list[str]
    terms: Terms
    due_in: timedelta | None = None
    # If a clause asks for it: the clause's id and text, the proofs, and the agent's claims.
    grounds: Json | None = None


@dataclass(frozen=True)
class Refusal:
    why: str  # For the model.
    error_type: str = NOT_SENT
    clauses: list[str] = field(default_factory=list)  # Those of the Constitution that deny the call.


@dataclass(frozen=True)
class Judgement:
    """What the controls in force say about one call, now."""

    refusal: Refusal | None = None
    approvals: list[RequiredApproval] = field(default_factory=list)
    once_scope: str = ""  # Calls with one scope and one key happen once.
    once_per: list[Key] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    values: Any = None  # What the limits count.
    errors_are_harmless: bool = False
    objections: list[Json] = field(default_factory=list)  # See `verdicts.objections`.
    # With these two, a receipt's reader can judge the call again.
    versions: list[int] = field(default_factory=list)  # Of its tool server, those that have a clause on the tool.
    grounds: Json | None = None
    # For approvers: the call in its owner's words, what was looked up for it, and the arguments that they may change.
    title: str = ""
    evidence: list[Json] = field(default_factory=list)
    editable: list[str] = field(default_factory=list)


class Controls(Protocol):
    def tool(self, run: Run, call: Call) -> GatedTool:
        """The tool of a call that is not a model's turn or a board operation."""

    def judge(self, unit: Unit, job: Job, call: Call) -> Judgement:
        """Asked when the call is proposed, and again just before it is sent. It changes nothing."""

    def check_edit(self, unit: Unit, call: Call, request: Json) -> Json:
        """An approver has changed its arguments. Returns the request to keep, or refuses those that do not fit."""

    def prepare(self, unit: Unit, job: Job, call: Call) -> bool:
        """A worker is about to claim the Job of this unfinished call. If the answer is False, this has parked it."""

    def bindings(self, run: Run, activity: str) -> list[ToolBinding]:
        """The tools of tool servers that can be called at this place of the Run."""

    def circumstances(self, unit: Unit, call: Call) -> Json:
        """The `context` and the `caller` of a call to one of those."""


by_driver: dict[str, Controls] = {}  # `rulith.apps` fills this in.


def of(run: Run) -> Controls:
    return by_driver[run.driver]


def required_by_clauses(
    name: str, recipe: Recipe, verdict: Verdict, due_in: timedelta | None = None, **more: Any
) -> list[RequiredApproval]:
    return [
        RequiredApproval(
            name, terms.review, terms, due_in, {"clause": each.clause, "text": each.text, "proof": each.proof} | more
        )
        for each in verdict.clauses
        if (terms := recipe.clauses[each.clause].review)
    ]


def not_by_the_caller(required: list[RequiredApproval]) -> list[RequiredApproval]:
    """A caller of the gateway never decides its own call, whatever the document allows."""
    return [replace(each, terms=each.terms.model_copy(update={"self_approval": False})) for each in required]
