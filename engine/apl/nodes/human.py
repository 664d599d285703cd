"""Work for people."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import AliasChoices, Field

from engine.apl.changes import Escalate, OpenTask, StartTimer
from engine.apl.nodes.base import Exits
from engine.apl.nodes.boundaries import Activity
from engine.apl.transition import Token, Transition
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.kinds import FORM
from engine.protocol.documents.shapes import Hours, Name, OutcomeName, Shape
from engine.protocol.outcomes import Decided, Outcome
from engine.protocol.suggest import did_you_mean

SLA = "SLA"
REFUSALS = ("decline", "declined", "reject", "rejected", "deny", "denied")


class Choice(Shape):
    next: str
    comment: Literal["required", "optional"] = "optional"
    form: Literal["required", "optional"] | None = None  # Whether the form's required fields must be filled in.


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

    def may_leave_blank(self, outcome: str, field_type: str) -> bool:
        """For a required field. Unless the author says otherwise, a refusal needs no upload, but all the rest."""
        chosen = self.outcomes[outcome].form if outcome in self.outcomes else None
        return chosen == "optional" if chosen else outcome in REFUSALS and field_type == "file"

    def check_way_out(self, check: Checker) -> None:
        if self.outcomes:
            self.forbid_next(check, "Remove it: each outcome has its own.")
        else:
            super().check_way_out(check)

    def check(self, check: Checker) -> None:
        super().check(check)
        if self.escalate_to and not self.sla_hours:
            check.at("escalate_to").error("Nothing says when to escalate.", "Add 'sla_hours'.")
        if self.form_key and self.form_key not in check.known(FORM):
            remedy = did_you_mean(
                self.form_key, check.known(FORM), f"Deploy forms/{self.form_key}.json with or before this one."
            )
            check.at("formKey").warn(f"The form '{self.form_key}' is not known here, so nothing is checked.", remedy)

    @property
    def has_timers(self) -> bool:
        return bool(self.sla_hours) or super().has_timers

    def open(self, step: Transition, token: Token) -> None:
        due_in = timedelta(hours=float(self.sla_hours)) if self.sla_hours else None
        outcomes = {name: choice.comment == "required" for name, choice in self.outcomes.items()}
        reserved = [self.variable("outcome"), self.variable("comment")] if outcomes else []
        step.ask(
            OpenTask(
                token.id,
                self.id,
                self.label,
                self.assignees,
                outcomes,
                reserved,
                self.form_key,
                due_in,
                2 if self.double_sign_off else 1,
            )
        )
        if due_in:
            step.ask(StartTimer(token.id, self.id, SLA, due_in))

    def finish(self, step: Transition, token: Token, outcome: Outcome) -> None:
        if not isinstance(outcome, Decided):
            step.ask(Escalate(token.id, self.escalate_to))
            return
        step.variables |= outcome.variables
        if name := outcome.outcome:
            step.variables[self.variable("comment")] = outcome.comment
            self.succeed(step, token, self.outcomes[name].next, name, route={"kind": "OUTCOME", "code": name})
        else:
            self.succeed(step, token, self.next)
