"""Nodes that only steer: the start, the end and conditions."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from engine.apl import expressions
from engine.apl.nodes.base import Exits, Node, Reads
from engine.apl.transition import Token, Transition
from engine.apl.triggers import Schedule
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Shape


class Webhook(Node):
    may_loop: ClassVar[bool] = False

    schedule: Schedule | None = None


class End(Node):
    may_loop: ClassVar[bool] = False

    def check(self, check: Checker) -> None:
        self.forbid_next(check, "Remove it: nothing follows an end.")


class Rule(Shape):
    when: expressions.Expression | None = Field(None, alias="if")
    then: str | None = None
    otherwise: Any = Field(None, alias="else")

    @property
    def is_default(self) -> bool:
        return self.otherwise is True or isinstance(self.otherwise, str)

    @property
    def target(self) -> str | None:
        return self.then or (self.otherwise if isinstance(self.otherwise, str) else None)

    @property
    def why(self) -> dict[str, Any]:
        return {"condition": self.when} if self.when else {"else": True}


class Ruled(Node):
    rules: Annotated[list[Rule], Field(min_length=1)]

    def exits(self) -> Exits:
        yield from super().exits()
        for index, rule in enumerate(self.rules):
            if rule.target is not None:
                yield ("rules", index, "then" if rule.then else "else"), rule.target

    def reads(self) -> Reads:
        for index, rule in enumerate(self.rules):
            if rule.when:
                yield ("rules", index, "if"), expressions.variables_read(rule.when)

    def check_rules(self, check: Checker) -> None:
        defaults = [index for index, rule in enumerate(self.rules) if rule.is_default]
        for index, rule in enumerate(self.rules):
            if rule.target is None or rule.is_default == bool(rule.when):
                check.at("rules", index).error(
                    "A rule has either 'if' and 'then', or 'else'.",
                    "Write '{if: EXPRESSION, then: NODE}' or '{else: NODE}'.",
                )
        for index in defaults[1:]:
            check.at("rules", index).error("There is already an 'else' rule.", "Keep one of the two.")


class Condition(Ruled):
    def check(self, check: Checker) -> None:
        self.forbid_next(check, "Remove it, and add a rule '- else: NODE'.")
        self.check_rules(check)
        if not any(rule.is_default for rule in self.rules):
            check.at("rules", len(self.rules) - 1).warn(
                "With no 'else', this last rule is taken even when it is false.", "Add a rule '- else: NODE'."
            )

    def enter(self, step: Transition, token: Token) -> None:
        for rule in self.rules:
            if rule.when and expressions.holds(rule.when, step.variables):
                step.move(token, rule.target, **rule.why)
                return
        default = next((rule for rule in self.rules if rule.is_default), self.rules[-1])
        step.move(token, default.target, **{"else": True})
