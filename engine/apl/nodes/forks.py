"""Nodes that split a token into several, or join several into one."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from engine.apl import expressions
from engine.apl.nodes.base import Exits, Node
from engine.apl.nodes.flow import Rule, Ruled
from engine.apl.transition import FORKED, JOINING, RUNAWAY, Token, Transition
from engine.protocol.documents.checking import Checker

MAX_TOKENS = 500


def _check_role(node: Node, forks: bool, field: str, check: Checker) -> None:
    if forks == (node.next is not None):
        check.error(f"'{node.id}' must be either a fork or a join.", f"Give it '{field}' to fork, or 'next' to join.")


def _fork(step: Transition, token: Token, branches: list[tuple[str | None, dict[str, Any]]]) -> None:
    if len(step.tokens) + len(branches) > MAX_TOKENS:
        step.stop(token, RUNAWAY, f"This fork would make more than {MAX_TOKENS} tokens at once.")
        return
    token.waits = FORKED
    for child, (target, why) in [(step.spawn(token, token.passes), branch) for branch in branches]:
        step.move(child, target, **why)


class Parallel(Node):
    may_loop: ClassVar[bool] = False

    branches: Annotated[list[str], Field(min_length=2, max_length=100)] = []

    def exits(self) -> Exits:
        yield from super().exits()
        for index, branch in enumerate(self.branches):
            yield ("branches", index), branch

    def check(self, check: Checker) -> None:
        _check_role(self, bool(self.branches), "branches", check)
        for index, branch in enumerate(self.branches):
            if branch in self.branches[:index]:
                check.at("branches", index).error(f"'{branch}' is listed twice.", "Keep one of the two.")

    def enter(self, step: Transition, token: Token) -> None:
        if self.branches:
            _fork(step, token, [(branch, {}) for branch in self.branches])
        else:
            token.waits = JOINING


class Inclusive(Ruled):
    may_loop: ClassVar[bool] = False

    rules: Annotated[list[Rule], Field(min_length=1, max_length=100)] = []

    def check(self, check: Checker) -> None:
        _check_role(self, bool(self.rules), "rules", check)
        self.check_rules(check)

    def enter(self, step: Transition, token: Token) -> None:
        if not self.rules:
            token.waits = JOINING
            return
        taken = [rule for rule in self.rules if rule.when and expressions.holds(rule.when, step.variables)]
        taken = taken or [rule for rule in self.rules if rule.is_default]
        if not taken:
            raise expressions.EvaluationFailed(f"No rule of '{self.id}' is true, and it has no 'else'.")
        _fork(step, token, [(rule.target, rule.why) for rule in taken])
