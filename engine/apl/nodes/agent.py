"""Work for a model."""

from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from engine.apl import contract, expressions, graph
from engine.apl.bindings import ToolUse, check_tools
from engine.apl.changes import OpenJob
from engine.apl.delegates import DelegateUse, check_delegates
from engine.apl.nodes.base import Exits, Node, Reads
from engine.apl.nodes.boundaries import Activity
from engine.apl.nodes.human import HumanInput
from engine.apl.routes import Route, check_schema, with_route
from engine.apl.transition import Token, Transition
from engine.protocol import exact, schemas
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.models import check_models
from engine.protocol.documents.problems import REVIEW
from engine.protocol.documents.shapes import Identifier, Matching, Name, Number, OutcomeName, Shape
from engine.protocol.outcomes import OK, Outcome, OutputVerdict
from engine.protocol.prompts import placeholders
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import (
    AGENT_TOPIC,
    MAX_MILLISECONDS,
    AgentWork,
    Delegate,
    Limits,
    Policy,
    ReasoningEffort,
    ToolBinding,
)

DEFAULT_TOKENS_WITH_TOOLS = 50_000
V1_MAX_TOKENS = 2048  # For workers that do not let the engine choose a limit for each call.
DEFAULT_MAX_FILES = 5
RAW_OUTPUT_CHARACTERS = 16_384


class ReviewedBy(Shape):
    node: str
    accept: str


class Evidence(Shape):
    payloads: Literal["none", "redacted", "full"] | None = None
    retention_days: Annotated[int, Field(ge=1, le=3650)] | None = None


FileName = Annotated[str, Matching(r"[A-Za-z_][A-Za-z0-9_]{0,63}", "Use up to 64 letters, digits and _.")]


class AgentNode(Activity):
    suffixes: ClassVar[tuple[str, ...]] = (*Activity.suffixes, "raw_output", "route")

    profile: Literal["abada.agent/v1"] = "abada.agent/v1"
    model: Name | None = None
    fallback_models: Annotated[list[Name], Field(max_length=3)] = []
    prompt: Annotated[str, Field(max_length=200_000)] = ""
    inputs: dict[Name, expressions.OptionalExpression] = {}
    context: Annotated[dict[Identifier, expressions.OptionalExpression], Field(max_length=100)] = {}
    result_variable: Identifier | None = None
    output_schema: dict[str, Any] = {}
    confidence_threshold: Annotated[Number, Field(ge=0, le=100)] = Decimal(0)
    temperature: Annotated[Number, Field(ge=0, le=2)] = Decimal("0.2")
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    reasoning_effort: ReasoningEffort | None = None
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
    routes: Annotated[dict[OutcomeName, Route], Field(min_length=2, max_length=8)] = {}
    delegates: Annotated[list[DelegateUse], Field(max_length=8)] = []
    files: Annotated[dict[FileName, expressions.OptionalExpression], Field(max_length=10)] = {}
    max_files: Annotated[int, Field(ge=1, le=20)] | None = None
    evidence: Evidence | None = None

    @cached_property
    def full_schema(self) -> exact.Json:
        return with_route(self.output_schema, self.routes) if self.routes else self.output_schema

    @property
    def result_name(self) -> str:
        return self.result_variable or f"{self.id}_result"

    @cached_property
    def input_sources(self) -> dict[str, str]:
        if self.inputs:
            return {name: source if source.strip() else name for name, source in self.inputs.items()}
        return {path: path for path in placeholders(self.prompt) if expressions.PATH.fullmatch(path)}

    @cached_property
    def context_sources(self) -> dict[str, str]:
        return {name: source if source.strip() else name for name, source in self.context.items()}

    @property
    def verdict_targets(self) -> dict[str, str | None]:
        return {contract.LOW_CONFIDENCE: self.on_low_confidence, contract.INVALID_OUTPUT: self.on_invalid_output}

    @property
    def has_boundaries(self) -> bool:
        return super().has_boundaries or any(self.verdict_targets.values()) or bool(self.routes)

    def exits(self) -> Exits:
        yield from super().exits()
        for outcome, target in self.verdict_targets.items():
            if target is not None:
                yield (f"on_{outcome.lower()}",), target
        for name, route in self.routes.items():
            yield ("routes", name, "next"), route.next

    def callees(self) -> set[str]:
        return {use.process for use in self.delegates}

    def reads(self) -> Reads:
        for name, source in self.input_sources.items():
            names = frozenset([name.split(".")[0]]) if source == name else expressions.variables_read(source)
            yield (("inputs", name) if self.inputs else ("prompt",)), names
        for name, source in self.context_sources.items():
            yield ("context", name), expressions.variables_read(source)

    def writes(self) -> set[str]:
        return {*super().writes(), self.result_name}

    def check_way_out(self, check: Checker) -> None:
        if self.routes:
            self.forbid_next(check, "Remove it: each route has its own.")
            check_schema(self.output_schema, check.at("output_schema"))
        elif self.next is None:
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
        check_delegates(self.delegates, check.at("delegates"))
        for name in self.files.keys() & self.inputs.keys():
            check.at("files", name).error(f"'{name}' is also an input.", "Rename one of the two.")
        if self.max_files and not self.files:
            check.at("max_files").error("There are no 'files' to limit.", "Add them, or remove 'max_files'.")

    def check_among(self, nodes: dict[str, Node], check: Checker) -> None:
        if review := self.reviewed_by:
            reviewer = nodes.get(review.node) if review.node in graph.reachable(nodes, [self.id]) else None
            here = check.at("reviewed_by")
            if not isinstance(reviewer, HumanInput):
                people = [node.id for node in nodes.values() if isinstance(node, HumanInput) and node.id != review.node]
                remedy = did_you_mean(review.node, people, "Name a human-input node that follows this one.")
                here.at("node").error(f"'{review.node}' is not a human task after this node.", remedy, REVIEW)
            elif review.accept not in reviewer.outcomes:
                remedy = did_you_mean(review.accept, reviewer.outcomes, "Name the outcome that accepts the work.")
                here.at("accept").error(f"'{review.node}' has no outcome '{review.accept}'.", remedy, REVIEW)

    def _check_models(self, check: Checker) -> None:
        for index, model in enumerate(self.fallback_models):
            if model in (self.model, *self.fallback_models[:index]):
                here = check.at("fallback_models", index)
                here.error(f"The model '{model}' is named twice.", "Fall back to a different model.")
        check_models(check, self.model, self.fallback_models)

    def _check_prompt(self, check: Checker) -> None:
        inputs = set(self.input_sources)
        for path in placeholders(self.prompt):
            if not expressions.PATH.fullmatch(path):
                check.error(
                    f"The placeholder ${{{path[:80]}}} is not a variable path.",
                    "Compute it under 'inputs', and name that input here.",
                )
            elif inputs.isdisjoint(accumulate(path.split("."), "{}.{}".format)):
                check.error(f"The placeholder ${{{path}}} is not among the inputs.", "Add it under 'inputs'.")

    def work(self, bindings: list[ToolBinding], delegates: list[Delegate]) -> AgentWork:
        tokens = self.max_tokens_total or (DEFAULT_TOKENS_WITH_TOOLS if bindings or delegates else None)
        return AgentWork(
            model=self.model,
            fallback_models=self.fallback_models,
            prompt=self.prompt,
            inputs=self.input_sources,
            result_variable=self.result_name,
            output_schema=self.full_schema,
            delegates=delegates,
            files={name: source.strip() or name for name, source in self.files.items()},
            max_files=(self.max_files or DEFAULT_MAX_FILES) if self.files else None,
            tools=[use.ref for use in self.tools],
            tool_bindings=bindings,
            tool_policies={use.ref: Policy(use.policy) for use in self.tools if use.policy},
            confidence_threshold=self.confidence_threshold,
            temperature=self.temperature,
            max_tokens=self.max_tokens or V1_MAX_TOKENS,
            max_tokens_is_default=self.max_tokens is None,
            reasoning_effort=self.reasoning_effort,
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

    def resolve_context(self, variables: exact.Json) -> exact.Json:
        """For the clauses of its tool servers. The worker never sees it."""
        return {name: expressions.value_or_null(source, variables) for name, source in self.context_sources.items()}

    def judge(self, reported: exact.Json, variables: exact.Json) -> OutputVerdict:
        outcome, reason, value = contract.judge(reported, self.result_name, self.full_schema, self.confidence_threshold)
        # If a route's `when` cannot be evaluated, the answer is still kept, and `finish` opens an incident.
        with suppress(expressions.EvaluationFailed):
            if outcome == OK and not self._route_allowed(variables | {self.result_name: value}):
                outcome, reason = contract.INVALID_OUTPUT, f"the route '{value['route']}' is not allowed here"
        if outcome != OK and not self.verdict_targets[outcome]:
            return OutputVerdict({}, outcome, reason, spends_attempt=True)
        if outcome == contract.INVALID_OUTPUT:
            raw = value if isinstance(value, str) else exact.readable(value)
            return OutputVerdict({self.variable("raw_output"): raw[:RAW_OUTPUT_CHARACTERS]}, outcome, reason)
        return OutputVerdict({self.result_name: value}, outcome, reason)

    def open(self, step: Transition, token: Token) -> None:
        # Inputs are worked out when a worker asks, and by then one that reaches a limit could only be null.
        for source in self.input_sources.values():
            expressions.value_or_null_within_limits(source, step.variables)
        step.ask(OpenJob(token.id, self.id, AGENT_TOPIC, self.max_attempts, self.retry_backoff_ms))

    def _route_allowed(self, variables: exact.Json) -> bool:
        if not self.routes:
            return True
        result = variables.get(self.result_name)
        route = self.routes.get(str(result.get("route"))) if isinstance(result, dict) else None
        return route is not None and (not route.when or expressions.holds(route.when, variables))

    def take_boundary(self, step: Transition, token: Token, kind: str, target: str, **why: str) -> None:
        self.clear(step, "route")
        super().take_boundary(step, token, kind, target, **why)

    def finish(self, step: Transition, token: Token, outcome: Outcome) -> None:
        if isinstance(outcome, OutputVerdict):  # Any other outcome is an operator's retry of the choice of route.
            self.clear(step, "raw_output")
            step.variables |= outcome.variables
            if target := self.verdict_targets.get(outcome.outcome):
                self.take_boundary(step, token, outcome.outcome, target)
                return
        if self.routes:
            self._take_route(step, token)
        else:
            self.succeed(step, token, self.next)

    def _take_route(self, step: Transition, token: Token) -> None:
        token.finished = True
        if self._route_allowed(step.variables):
            name = step.variables[self.variable("route")] = step.variables[self.result_name]["route"]
            step.record(token, "ROUTE_TAKEN", route=name, to=self.routes[name].next)
            self.succeed(step, token, self.routes[name].next, route={"kind": "ROUTE", "code": name})
        elif self.on_invalid_output:
            self.take_boundary(step, token, contract.INVALID_OUTPUT, self.on_invalid_output)
        else:
            token.finished = False
            self.enter(step, token)
