"""Decision tables: rules as rows, evaluated inside the transaction."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from engine.apl import expressions
from engine.apl.nodes.base import Node, Reads
from engine.apl.transition import Token, Transition
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Identifier, Misshapen, Name, Shape
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean


class Input(Shape):
    name: Identifier
    expr: expressions.OptionalExpression = ""

    @property
    def source(self) -> str:
        return self.expr if self.expr.strip() else self.name


def _as_inputs(value: Any) -> Any:
    return [{"name": name, "expr": expr} for name, expr in value.items()] if isinstance(value, dict) else value


def _literal(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise Misshapen("must be text, a number, true, false or null", "Set one variable for each value.")
    return value


class Row(Shape):
    when: expressions.Expression | None = None
    then: dict[Name, Annotated[Any, AfterValidator(_literal)]]
    otherwise: Any = False

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, data: Any) -> Any:
        """A fallback may also be written `otherwise: {then: ...}`."""
        nested = isinstance(data, dict) and isinstance(data.get("otherwise"), dict)
        return data | data["otherwise"] | {"otherwise": True} if nested else data


class DecisionTable(Node):
    decision_key: Name | None = Field(default=None, alias="decisionKey")
    hit_policy: Annotated[
        Literal["FIRST", "UNIQUE", "COLLECT"],
        BeforeValidator(lambda name: name.upper() if isinstance(name, str) else name),
    ] = Field(default="FIRST", alias="hitPolicy")
    inputs: Annotated[list[Input], BeforeValidator(_as_inputs, json_schema_input_type=list[Input] | Json)] = []
    rules: Annotated[list[Row], Field(min_length=1)]

    def reads(self) -> Reads:
        for each in self.inputs:
            yield ("inputs",), expressions.variables_read(each.source)

    def writes(self) -> set[str]:
        return super().writes().union(*(rule.then for rule in self.rules))

    def check(self, check: Checker) -> None:
        super().check(check)
        names = {each.name for each in self.inputs}
        if len(names) < len(self.inputs):
            check.at("inputs").error("Two inputs have the same name.", "Give each its own.")
        seen: set[str | None] = set()
        for index, rule in enumerate(self.rules):
            here, condition = check.at("rules", index), rule.when and "".join(rule.when.split())
            if bool(rule.when) == (rule.otherwise is True):
                here.error("A rule has either 'when' or 'otherwise: true'.", "Give it one of the two.")
            elif condition in seen and (condition is None or self.hit_policy == "UNIQUE"):
                here.error("An earlier rule has the same condition.", "Keep one of the two.")
            for name in sorted(expressions.variables_read(rule.when) - names) if rule.when else []:
                remedy = did_you_mean(name, names, "Add it under 'inputs'.")
                here.at("when").error(f"'{name}' is not an input of this table.", remedy)
            seen.add(condition)

    def enter(self, step: Transition, token: Token) -> None:
        inputs = {each.name: expressions.value_of(each.source, step.variables) for each in self.inputs}
        matched = self._matching(inputs)
        outputs = {name: value for index in matched for name, value in self.rules[index].then.items()}
        step.variables |= outputs
        step.record(
            token,
            "DECISION_TABLE_APPLIED",
            decisionKey=self.decision_key or f"DMN_{self.id.upper()}",
            matchedRuleIndexes=matched,
            inputNames=list(inputs),
            outputNames=list(outputs),
        )
        step.move(token, self.next)

    def _matching(self, inputs: Json) -> list[int]:
        matched = []
        for index, rule in enumerate(self.rules):
            if rule.when and expressions.holds(rule.when, inputs):
                matched.append(index)
                if self.hit_policy == "FIRST":
                    break
        if self.hit_policy == "UNIQUE" and len(matched) > 1:
            numbers = " and ".join(str(index + 1) for index in matched)
            raise expressions.EvaluationFailed(f"Rules {numbers} of '{self.id}' match, and its hit policy is UNIQUE.")
        matched = matched or [index for index, rule in enumerate(self.rules) if rule.otherwise is True]
        if not matched:
            raise expressions.EvaluationFailed(f"No rule of '{self.id}' matches, and it has no 'otherwise'.")
        return matched
