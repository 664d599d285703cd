"""Our addition to APL: a node that opens a Case, and goes on by its outcome."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import Field

from engine.apl.changes import StartChildren
from engine.apl.nodes.base import Exits
from engine.apl.nodes.children import Parent
from engine.apl.transition import Token, Transition
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.kinds import AGENT
from engine.protocol.documents.problems import CALL
from engine.protocol.documents.shapes import Identifier, Name, OutcomeName, Shape
from engine.protocol.outcomes import ChildrenEnded, Outcome
from engine.protocol.suggest import did_you_mean


class Way(Shape):
    next: str


class OpenCase(Parent):
    agent: Name
    case: Name
    result_variable: Identifier | None = None
    facts: Annotated[dict[Identifier, Identifier], Field(max_length=50)] = {}
    outcomes: dict[OutcomeName, Way] = {}  # One that is not listed takes `next`.

    @property
    def result(self) -> str:
        return self.result_variable or self.variable("result")

    def writes(self) -> set[str]:
        return {*super().writes(), self.result, *self.facts}

    def exits(self) -> Exits:
        yield from super().exits()
        for name, way in self.outcomes.items():
            yield ("outcomes", name, "next"), way.next

    def check_way_out(self, check: Checker) -> None:
        if not self.outcomes:
            super().check_way_out(check)

    def check(self, check: Checker) -> None:
        super().check(check)
        agents = check.known(AGENT)
        if self.agent not in agents:
            remedy = did_you_mean(self.agent, agents, "Deploy it with or before this one.")
            check.at("agent").missing(f"The Agent '{self.agent}' is not known here.", remedy, CALL)
        elif (recipe := agents[self.agent].recipe) and _among(check.at("case"), "case type", self.case, recipe.cases):
            self._check_against(check, recipe.cases[self.case], recipe.program.declarations)

    def _check_against(self, check: Checker, case: Any, facts: dict[str, Any]) -> None:
        fields, inputs = facts[case.spec.opens].fields, [name for name in facts if facts[name].party == "input"]
        for name in self.inputs:
            _among(check.at("inputs", name), "input", name, [*fields, *inputs])
        for name, kind in {} if case.spec.opens in self.inputs else fields.items():
            if name not in self.inputs and not kind.endswith("?") and kind != "any":
                check.at("inputs").error(f"'{self.case}' needs '{name}'.", "Add it under 'inputs'.", CALL)
        for ours, theirs in self.facts.items():
            _among(check.at("facts", ours), "fact", theirs, list(filter(str.isidentifier, facts)))
        for name in self.outcomes:
            _among(check.at("outcomes", name), "outcome", name, case.outcomes)
        for name in case.outcomes.keys() - self.outcomes.keys() if self.outcomes and self.next is None else ():
            check.at("outcomes").error(f"Nothing says where '{name}' leads.", "List it, or add a 'next'.", CALL)

    def open(self, step: Transition, token: Token) -> None:
        wishes = {"facts": sorted(set(self.facts.values())), "catches": [catch.code for catch in self.on_error]}
        request = {"type": self.case, "input": self.shared_inputs(step), **wishes}
        step.ask(
            StartChildren(
                token.id, self.id, AGENT, self.agent, [request], ["outcome", "result", "facts"], 1, self.max_depth
            )
        )

    def finish(self, step: Transition, token: Token, outcome: Outcome) -> None:
        assert isinstance(outcome, ChildrenEnded)
        [child] = outcome.children
        if child.error:
            self.give_up(step, token, child.error, child.why)
            return
        name, facts = (
            child.outputs["outcome"],
            {ours: child.outputs["facts"][theirs] for ours, theirs in self.facts.items()},
        )
        step.variables |= {self.result: child.outputs["result"], **facts}
        target = self.outcomes[name].next if name in self.outcomes else self.next
        self.succeed(step, token, target, name, route={"kind": "OUTCOME", "code": name})


def _among(check: Checker, noun: str, name: str, known: Collection[str]) -> bool:
    if name not in known:
        check.error(
            f"There is no {noun} '{name}'.", did_you_mean(name, known, f"Use one of: {', '.join(known)}."), CALL
        )
    return name in known
