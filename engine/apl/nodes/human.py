"""Work for people."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import AliasChoices, Field

from engine.apl.changes import Escalate, OpenTask, StartTimer
from engine.apl.checking import Checker
from engine.apl.nodes.base import Exits
from engine.apl.nodes.boundaries import Activity
from engine.apl.shapes import Hours, Matching, Name, Shape
from engine.apl.transition import Token, Transition
from engine.protocol.outcomes import Decided, Outcome

SLA = "SLA"
OutcomeName = Annotated[str, Matching(r"[a-z][a-z0-9_]{0,31}", "Use up to 32 lowercase letters, digits and _.")]


class Choice(Shape):
    next: str
    comment: Literal["required", "optional"] = "optional"


class HumanInput(Activity):
    writes_anything: ClassVar[bool] = True
    suffixes: ClassVar[tuple[str, ...]] = (*Activity.suffixes, "comment")

    assignees: Annotated[list[Name], Field(min_length=1)]
    form_key: Name | None = Field(None, validation_alias=AliasChoices("formKey", "formId"))
    sla_hours: Hours | None = Field(None, validation_alias=AliasChoices("sla_hours", "slaHours"))
    escalate_to: list[Name] = []
    outcomes: Annotated[dict[OutcomeName, Choice], Field(min_length=2, max_length=6)] = {}
    mode: Literal["serial", "parallel"] | None = None
    double_sign_off: bool = Field(False, alias="requireDoubleSignOff")

    def exits(self) -> Exits:
        yield from super().exits()
        for name, choice in self.outcomes.items():
            yield ("outcomes", name, "next"), choice.next

    def check_way_out(self, check: Checker) -> None:
        if self.outcomes:
            self.forbid_next(check, "Remove it: each outcome has its own.")
        else:
            super().check_way_out(check)

    def check(self, check: Checker) -> None:
        super().check(check)
        if self.escalate_to and not self.sla_hours:
            check.at("escalate_to").error("Nothing says when to escalate.", "Add 'sla_hours'.")
        if self.double_sign_off:
            check.at("requireDoubleSignOff").error(
                "Rulith does not enforce a double sign-off yet.", "Use two human-input nodes, one after the other."
            )

    @property
    def has_timers(self) -> bool:
        return bool(self.sla_hours) or super().has_timers

    def open(self, step: Transition, token: Token) -> None:
        due_in = timedelta(hours=float(self.sla_hours)) if self.sla_hours else None
        outcomes = {name: choice.comment == "required" for name, choice in self.outcomes.items()}
        reserved = [self.variable("outcome"), self.variable("comment")] if outcomes else []
        step.ask(OpenTask(token.id, self.id, self.label, self.assignees, outcomes, reserved, self.form_key, due_in))
        if due_in:
            step.ask(StartTimer(token.id, self.id, SLA, due_in))

    def finish(self, step: Transition, token: Token, outcome: Outcome) -> None:
        if not isinstance(outcome, Decided):
            step.ask(Escalate(token.id, self.escalate_to))
            return
        step.variables |= outcome.variables
        if outcome.outcome:
            step.variables[self.variable("comment")] = outcome.comment
        target = self.outcomes[outcome.outcome].next if outcome.outcome else self.next
        self.succeed(step, token, target, outcome.outcome)
