"""The Agent document: a model, its limits, its Capabilities and clauses of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from engine.board import memory
from engine.board.capability import Capability
from engine.board.clauses import check_reach, read_clauses
from engine.board.parser import parse_conditions
from engine.board.program import Program
from engine.board.recipe import Recipe
from engine.board.rule_checks import check_rules, parsed
from engine.board.shapes import VERSION
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import DOCUMENT_NAME, Clauses, DocumentName, Gateway, Prose
from engine.protocol.documents.kinds import CAPABILITY
from engine.protocol.documents.models import check_models
from engine.protocol.documents.problems import has_errors
from engine.protocol.documents.shapes import Matching, Name, Number, Shape
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import ReasoningEffort

CapabilityKey = Annotated[str, Matching(f"{DOCUMENT_NAME}@{VERSION}", "Write name@version, such as refunds@1.")]


class AgentLimits(Shape):
    max_turns: Annotated[int, Field(ge=1, le=1000)] = 24
    max_tokens_total: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    budget_usd: Annotated[Number, Field(gt=0, le=100_000)] | None = None
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    timeout_ms: Annotated[int, Field(ge=1, le=3_600_000)] = 60_000


class AgentShape(Shape):
    format: Literal["rulith.agent/v1"]
    name: DocumentName
    description: Prose = ""
    instructions: Annotated[str, Field(max_length=20_000)] = ""
    model: Name | None = None  # The Default model.
    fallback_models: Annotated[list[Name], Field(max_length=3)] = []
    reasoning_effort: ReasoningEffort | None = None
    limits: AgentLimits = Field(default_factory=AgentLimits)
    capabilities: Annotated[list[CapabilityKey], Field(min_length=1, max_length=20)]
    constitution: Clauses = []
    gateway: Gateway | None = None


@dataclass(frozen=True)
class AgentDocument:
    spec: AgentShape
    recipe: Recipe | None  # None if a Capability was not at hand, which only warns away from a server.

    @property
    def key(self) -> str:
        return self.spec.name

    @property
    def description(self) -> str:
        return self.spec.description


def check_agent(check: Checker) -> AgentDocument | None:
    check = replace(check, unknown_fields="ERROR")
    spec = check.shape(AgentShape, check.tree.value)
    if spec is None:
        return None
    check_models(check, spec.model, spec.fallback_models)
    known: Mapping[str, Capability] = check.known(CAPABILITY)
    absent = [key for key in spec.capabilities if key not in known]
    for key in absent:
        remedy = did_you_mean(key, known, "Deploy it first, or give its file too.")
        check.at("capabilities", spec.capabilities.index(key)).missing(f"There is no Capability '{key}'.", remedy)
    recipe = None
    if absent:
        for index, clause in enumerate(spec.constitution):
            parsed(check.at("constitution", index, "require"), clause.require, parse_conditions)
    elif combined := _combined(check.at("capabilities"), [known[key] for key in spec.capabilities]):
        recipe = _with_clauses(check.at("constitution"), combined, spec)
    return None if has_errors(check.problems) else AgentDocument(spec, recipe)


def _combined(check: Checker, capabilities: list[Capability]) -> Recipe | None:
    """They share one board, so a name may mean only one thing. Two may declare the same Source or fact."""
    whole = Recipe(Program({}, {}))
    for index, capability in enumerate(capabilities):
        clashes = []
        for joined, part in zip(_namespaces(whole), _namespaces(capability.recipe), strict=True):
            clashes += [name for name, each in part.items() if joined.setdefault(name, each) != each]
        clashes += [clause.id for clause in capability.recipe.clauses.values() if clause.require in clashes]
        if clashes:
            names = ", ".join(name for name in dict.fromkeys(clashes) if " " not in name)
            cause = f"'{capability.key}' and an earlier Capability give different meanings to: {names}."
            check.at(index).error(cause, "Rename them in one, or give each Capability its own Agent.")
            return None
    return whole


def _namespaces(recipe: Recipe) -> list[dict[str, Any]]:
    program = recipe.program
    return [
        program.declarations,
        program.rules,
        recipe.sources,
        recipe.actions,
        recipe.clauses,
        recipe.cases,
        recipe.limits,
    ]


def _with_clauses(check: Checker, recipe: Recipe, spec: AgentShape) -> Recipe | None:
    for index, shape in enumerate(spec.constitution):
        if shape.id in recipe.clauses:
            cause = f"A Capability already has the clause '{shape.id}', and an Agent cannot replace it."
            check.at(index, "id").error(cause, "Give this one another id.")
            return None
    clauses = read_clauses(check, spec.constitution, recipe.actions)
    declared, rules = recipe.program.declarations, list(clauses.values())
    remembered = memory.declarations_for_a_case(rules, taken=declared)
    program = check_rules(check, Program(declared | remembered, recipe.program.rules), rules)
    if program is None:
        return None
    memory.check_tools(check, program, recipe.actions)
    check_reach(check, clauses, program)
    return replace(recipe, program=program, clauses=recipe.clauses | {clause.id: clause for clause in clauses})
