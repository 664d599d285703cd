"""What a board runs: the checked form of one Capability, or of all that an Agent has.

A `when`, a clause and an outcome are each a rule of the program, under a name that no author can write.
"""

import re
from dataclasses import dataclass, field

from engine.board.program import Program
from engine.board.shapes import ActionShape, CaseShape
from engine.board.syntax import Rule
from engine.protocol.actions import SourcePolicy
from engine.protocol.documents.governance import Limit, ReviewTerms


@dataclass(frozen=True)
class Action:
    name: str
    spec: ActionShape
    when: str  # Derives the bound arguments, and then the `variables`.
    variables: tuple[str, ...]  # Of `when`, which `returns`, `outdates` or `once_per` use.
    returns: tuple[Rule, ...]
    outdates: tuple[Rule, ...]  # Each head names groups.


@dataclass(frozen=True)
class Clause:
    id: str
    text: str
    actions: tuple[str, ...]
    require: str  # Derived if the clause holds.
    review: ReviewTerms | None = field(hash=False)  # Without one, a call that breaks the clause is denied.
    observe: bool = False

    @property
    def reviewers(self) -> list[str]:
        return self.review.review if self.review else []


@dataclass(frozen=True)
class CaseType:
    name: str
    spec: CaseShape
    outcomes: dict[str, str]  # What is derived for each.


@dataclass(frozen=True)
class Recipe:
    program: Program
    sources: dict[str, SourcePolicy] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    clauses: dict[str, Clause] = field(default_factory=dict)
    cases: dict[str, CaseType] = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)

    def readers(self, fact: str) -> list[str]:
        return self.returning(fact, "read")

    def returning(self, fact: str, effect: str) -> list[str]:
        actions = (action for action in self.actions.values() if action.spec.effect == effect)
        return [action.name for action in actions if any(rule.head.name == fact for rule in action.returns)]


def call_fact(action: str) -> str:
    """The fact that a call is while it is judged. An MCP tool's name may hold what a fact's cannot."""
    return re.sub(r"\W|^(?=\d)", "_", action[:1].lower() + action[1:])


def variable_field(variable: str) -> str:
    """The field of a `when` that holds a variable. An Action with an argument of this name is refused."""
    return f"${variable}"
