"""Work for a model."""

from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from engine.apl import contract, expressions
from engine.apl.bindings import ToolUse, check_tools
from engine.apl.changes import OpenJob
from engine.apl.checking import Checker
from engine.apl.nodes.base import Exits, Reads
from engine.apl.nodes.boundaries import Activity
from engine.apl.shapes import Identifier, Name, Number, Shape
from engine.apl.transition import Token, Transition
from engine.protocol import exact, schemas
from engine.protocol.outcomes import OK, Outcome, Verdict
from engine.protocol.prompts import placeholders
from engine.protocol.wire import AGENT_TOPIC, MAX_MILLISECONDS, AgentWork, Limits, Policy, ToolBinding

DEFAULT_TOKENS_WITH_TOOLS = 50_000
RAW_OUTPUT_CHARACTERS = 16_384


class ReviewedBy(Shape):
    node: str
    accept: str


class Agent(Activity):
    suffixes: ClassVar[tuple[str, ...]] = (*Activity.suffixes, "raw_output")

    profile: Literal["abada.agent/v1"] = "abada.agent/v1"
    model: Name | None = None
    fallback_models: Annotated[list[Name], Field(max_length=3)] = []
    prompt: str = ""
    inputs: dict[Name, expressions.OptionalExpression] = {}
    result_variable: Identifier | None = None
    output_schema: dict[str, Any] = {}
    confidence_threshold: Annotated[Number, Field(ge=0, le=100)] = Decimal(0)
    temperature: Annotated[Number, Field(ge=0, le=2)] = Decimal("0.2")
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 2048
    timeout_ms: Annotated[int, Field(ge=1, le=MAX_MILLISECONDS)] = 60_000
    max_attempts: Annotated[int, Field(ge=1, le=20)] = 3
    retry_backoff_ms: Annotated[int, Field(ge=0, le=MAX_MILLISECONDS)] = 2000
    tools: Annotated[list[ToolUse], Field(max_length=200)] = []
    max_turns: Annotated[int, Field(ge=1, le=32)] = 8
    max_tokens_total: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    budget_usd: Annotated[Number, Field(gt=0, le=100_000)] | None = None
    reviewed_by: ReviewedBy | None = None
    on_low_confidence: str | None = None
    on_invalid_output: str | None = None
    # Refused rather than ignored, since each would change what the node does or keeps.
    routes: Any = None
    delegates: Any = None
    files: Any = None
    max_files: Any = None
    evidence: Any = None

    @property
    def result_name(self) -> str:
        return self.result_variable or f"{self.id}_result"

    @cached_property
    def input_sources(self) -> dict[str, str]:
        if self.inputs:
            return {name: source if source.strip() else name for name, source in self.inputs.items()}
        return {path: path for path in placeholders(self.prompt) if expressions.PATH.fullmatch(path)}

    @property
    def verdict_targets(self) -> dict[str, str | None]:
        return {contract.LOW_CONFIDENCE: self.on_low_confidence, contract.INVALID_OUTPUT: self.on_invalid_output}

    @property
    def has_boundaries(self) -> bool:
        return super().has_boundaries or any(self.verdict_targets.values())

    def exits(self) -> Exits:
        yield from super().exits()
        for outcome, target in self.verdict_targets.items():
            if target is not None:
                yield (f"on_{outcome.lower()}",), target

    def reads(self) -> Reads:
        for name, source in self.input_sources.items():
            names = frozenset([name.split(".")[0]]) if source == name else expressions.variables_read(source)
            yield (("inputs", name) if self.inputs else ("prompt",)), names

    def writes(self) -> set[str]:
        return {*super().writes(), self.result_name}

    def check_way_out(self, check: Checker) -> None:
        if self.next is None and self.routes is None:
            check.error(f"'{self.id}' has no 'next'.", "Add 'next', naming the node that takes its result.")

    def check(self, check: Checker) -> None:
        super().check(check)
        self._check_models(check)
        self._check_prompt(check.at("prompt"))
        check_tools(self.tools, check.at("tools"))
        if fault := schemas.schema_fault(self.output_schema):
            check.at("output_schema", *fault.absolute_path).error(
                f"This is not valid JSON Schema: {fault.message[:200]}.", "Follow JSON Schema 2020-12."
            )
        for name in ("routes", "delegates", "files", "max_files", "evidence"):
            if getattr(self, name) is not None:
                check.at(name).error(f"Rulith does not run an agent's '{name}' yet.", "Remove it.")

    def _check_models(self, check: Checker) -> None:
        named = [(check.at("fallback_models", index), model) for index, model in enumerate(self.fallback_models)]
        seen = set()
        for here, model in [(check.at("model"), self.model), *named] if self.model else named:
            if model in seen:
                here.error(f"The model '{model}' is named twice.", "Fall back to a different model.")
            elif not check.surroundings.allows_model(model):
                here.missing(
                    f"The model '{model}' is not on the allow-list.",
                    "Add it to RULITH_AGENT_ALLOWED_MODELS, or save a provider that lists it.",
                )
            seen.add(model)

    def _check_prompt(self, check: Checker) -> None:
        for path in placeholders(self.prompt):
            if not expressions.PATH.fullmatch(path):
                check.error(
                    f"The placeholder ${{{path[:80]}}} is not a variable path.",
                    "Compute it under 'inputs', and name that input here.",
                )
            elif not any(path == name or path.startswith(f"{name}.") for name in self.input_sources):
                check.error(f"The placeholder ${{{path}}} is not among the inputs.", "Add it under 'inputs'.")

    def work(self, bindings: list[ToolBinding]) -> AgentWork:
        tokens = self.max_tokens_total or (DEFAULT_TOKENS_WITH_TOOLS if bindings else None)
        return AgentWork(
            model=self.model,
            fallback_models=self.fallback_models,
            prompt=self.prompt,
            inputs=self.input_sources,
            result_variable=self.result_name,
            output_schema=self.output_schema,
            tools=[use.ref for use in self.tools],
            tool_bindings=bindings,
            tool_policies={use.ref: Policy(use.policy) for use in self.tools if use.policy},
            confidence_threshold=self.confidence_threshold,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            timeout_ms=self.timeout_ms,
            max_attempts=self.max_attempts,
            retry_backoff_ms=self.retry_backoff_ms,
            limits=Limits(max_turns=self.max_turns, max_tokens_total=tokens, budget_usd=self.budget_usd),
        )

    def resolve_inputs(self, variables: exact.Json) -> exact.Json:
        """All that the worker gets to see of the Instance."""
        return {
            name: variables[name]
            if source == name and name in variables
            else expressions.value_or_null(source, variables)
            for name, source in self.input_sources.items()
        }

    def judge(self, reported: exact.Json) -> Verdict:
        outcome, reason, value = contract.judge(
            reported, self.result_name, self.output_schema, self.confidence_threshold
        )
        if outcome != OK and not self.verdict_targets[outcome]:
            return Verdict({}, outcome, reason, spends_attempt=True)
        if outcome == contract.INVALID_OUTPUT:
            raw = value if isinstance(value, str) else exact.readable(value)
            return Verdict({self.variable("raw_output"): raw[:RAW_OUTPUT_CHARACTERS]}, outcome, reason)
        return Verdict({self.result_name: value}, outcome, reason)

    def open(self, step: Transition, token: Token) -> None:
        step.ask(OpenJob(token.id, self.id, AGENT_TOPIC, self.max_attempts, self.retry_backoff_ms))

    def finish(self, step: Transition, token: Token, outcome: Outcome) -> None:
        assert isinstance(outcome, Verdict)
        self.clear(step, "raw_output")
        step.variables |= outcome.variables
        if target := self.verdict_targets.get(outcome.outcome):
            self.take_boundary(step, token, outcome.outcome, target)
        else:
            self.succeed(step, token, self.next)
