"""What a Case's model is told, and the tools that it gets. Neither changes during a conversation."""

from decimal import Decimal
from functools import lru_cache
from uuid import UUID

from engine.board import calls
from engine.board.recipe import Recipe
from engine.cases import connections, recipes
from engine.gate import pins
from engine.gate.controls import GatedTool
from engine.protocol.exact import Json
from engine.protocol.wire import FINISH, AgentWork, Limits

VIEW, STATE, WHY, ASK, WAIT, STOP = (f"board_{name}" for name in ("view", "state", "why", "ask", "wait", "stop"))

PROMPT = f"""You work on a case through its board, which holds facts and derives conclusions from them by fixed rules.
Read the goal and what is missing. State the facts that are yours to state, if the case supports them, and call the \
eligible Actions that serve the goal. The board binds their arguments and does all arithmetic. A refusal says what to \
repair, and every answer what has changed on the board. \
When an outcome is true, call {FINISH}. If none can become true, call {STOP}."""

OUTSIDE_PROMPT = f"""These tools work on one case, through a board that holds facts and derives conclusions by fixed \
rules. The first answer shows the board, and later ones what has changed on it; {VIEW} shows it again. A refusal says \
what to repair. {FINISH} and {STOP} end the case for good, so call them only when the conversation is over."""

PLAIN_MAX_TOKENS = 4096  # For workers that do not let the engine choose a limit for each call.
_TEXT = {"type": "string"}


def _object(required: tuple[str, ...] = (), /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _fields(recipe: Recipe, name: str, only: tuple[str, ...] | None = None) -> Json:
    fields = recipe.program.declarations[name].fields
    return {field: calls.json_schema(kind) for field, kind in fields.items() if only is None or field in only}


def _operations(recipe: Recipe) -> dict[str, tuple[str, Json]]:
    facts = recipe.program.declarations
    claims = {
        name: {"type": "array", "items": {"type": "object", "properties": _fields(recipe, name)}}
        for name, fact in facts.items()
        if fact.party == "agent"
    }
    asked = {name: _fields(recipe, name, fact.key) for name, fact in facts.items() if fact.party == "person"}
    batch, keys = {"type": "object", "properties": claims}, {k: v for each in asked.values() for k, v in each.items()}
    operations = {
        VIEW: ("Show the board, or one topic of it in full.", _object(topic=_TEXT, page={"type": "integer"})),
        STATE: ("State or retract your own facts. All apply, or none.", _object(state=batch, retract=batch)),
        WHY: ('Why a fact is true, or why not. Write it as name(field: "value").', _object(("fact",), fact=_TEXT)),
        ASK: (
            "Ask a person for a fact that only a person may state, and wait for the answer.",
            _object(("fact",), fact=_TEXT | {"enum": list(asked)}, about={"type": "object", "properties": keys}),
        ),
        WAIT: ("Wait for new input, or at most until a time in ISO 8601.", _object(until=_TEXT)),
        FINISH: ("Ask the board to accept the case, which ends it. It does if an outcome is true.", _object()),
        STOP: ("Give up, and tell an operator why.", _object(("reason",), reason=_TEXT)),
    }
    useless = {STATE: not claims, ASK: not asked}
    return {name: each for name, each in operations.items() if not useless.get(name)}


@lru_cache(maxsize=256)
def agent_work(version_id: UUID) -> AgentWork:
    spec, recipe = recipes.loaded(version_id)[1].spec, recipes.recipe(version_id)
    tools = _operations(recipe) | {
        each["name"]: (each["description"], each["parameters"]) for each in calls.tool_definitions(recipe)
    }
    return AgentWork(
        model=spec.model,
        fallback_models=spec.fallback_models,
        prompt=f"{PROMPT}\n\n{spec.instructions}".strip(),
        board_tools=[
            {"name": name, "description": text, "inputSchema": schema} for name, (text, schema) in tools.items()
        ],
        limits=Limits(**spec.limits.model_dump(include=set(Limits.model_fields))),
        max_tokens=spec.limits.max_tokens or PLAIN_MAX_TOKENS,
        max_tokens_is_default=spec.limits.max_tokens is None,
        reasoning_effort=spec.reasoning_effort,
        timeout_ms=spec.limits.timeout_ms,
        temperature=Decimal("0.2"),
        max_attempts=3,
        retry_backoff_ms=2000,
        tools=list(recipe.actions),
        # These four are an agent node's output contract. A Case has none, since its board decides when it is done.
        inputs={},
        result_variable="outcome",
        output_schema={},
        confidence_threshold=Decimal(0),
    )


def borrowed_descriptions(version_id: UUID) -> dict[str, str]:
    """For each Action that has no description: its MCP tool's, as that is pinned."""
    version, recipe, found = recipes.loaded(version_id)[0], recipes.recipe(version_id), {}
    for name, action in recipe.actions.items():
        address = connections.pin_address(version.key, action.spec.source)
        tool = GatedTool(name, action.spec.source, action.spec.tool, address)
        if not action.spec.description and (pinned := pins.pinned(version.project_id, tool)):
            found[name] = calls.described(action, pinned["description"])
    return found


def outside_names(version_id: UUID) -> list[str]:
    """An outside model waits by itself, for its user."""
    return [tool["name"] for tool in agent_work(version_id).board_tools if tool["name"] != WAIT]


def outside_tools(version_id: UUID) -> list[Json]:
    names, borrowed = outside_names(version_id), borrowed_descriptions(version_id)
    offered = (tool for tool in agent_work(version_id).board_tools if tool["name"] in names)
    return [tool | {"description": borrowed.get(tool["name"], tool["description"])} for tool in offered]


def outside_prompt(version_id: UUID) -> str:
    return f"{OUTSIDE_PROMPT}\n\n{recipes.loaded(version_id)[1].spec.instructions}".strip()
