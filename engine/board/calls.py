"""Which calls the board allows to be proposed, and how a model's tool call becomes one."""

from engine.board import keys, results
from engine.board.board import Board, asked
from engine.board.log import Call, Rejected
from engine.board.proofs import Proof, explain, lines
from engine.board.questions import missing_in
from engine.board.recipe import Action, Recipe, variable_field
from engine.board.relations import HOLE
from engine.board.values import MAX_SHOWN, Incomputable, Value, clipped, from_json, show_atom, to_json
from engine.protocol import schemas
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean

MAX_LISTED = 10  # Calls or missing groups in one refusal.
MAX_REASON = 3000

_JSON_TYPES = {"text": "string", "time": "string", "number": "number", "boolean": "boolean", "record": "object"}


def tool_definitions(recipe: Recipe) -> list[Json]:
    """One for each Action. They depend on the recipe alone, so a model's tool list never changes."""
    return [
        {
            "name": action.name,
            "description": described(action, action.spec.description),
            "parameters": _schema(action, _selectors(recipe, action)),
        }
        for action in recipe.actions.values()
    ]


def described(action: Action, description: str) -> str:
    return f"{description} A {action.spec.effect} of {action.spec.source}.".strip()


def _selectors(recipe: Recipe, action: Action) -> Json:
    kinds = recipe.program.declarations[action.when].fields
    hint = {"description": "Set by the board. Give it only to pick one of several eligible calls."}
    return {name: hint | json_schema(kinds[name]) for name in action.spec.args}


def json_schema(kind: str) -> Json:
    """For a field of that type."""
    return {"type": _JSON_TYPES[plain]} if (plain := kind.removesuffix("?")) in _JSON_TYPES else {}


def _schema(action: Action, selectors: Json) -> Json:
    properties = selectors | action.spec.choose
    return {"type": "object", "properties": properties, "required": action.spec.required, "additionalProperties": False}


def eligible_calls(board: Board, action: str) -> tuple[list[Call], list[str]]:
    """A call for each binding of the Action's `args`, and the fault of each binding that makes none."""
    found = board.recipe.actions[action]
    when, candidates, faults = board.recipe.program.declarations[found.when], dict[str, list[Call]](), []
    for row in board.facts[found.when].rows:
        try:
            fields = {name: to_json(value) for name, value in when.named(row).items()}
        except Incomputable as cause:
            faults.append(f"In {found.when}, {cause}.")
            continue
        bindings = {name: fields.pop(variable_field(name)) for name in found.variables}
        call = Call(action=action, arguments=fields, bindings=bindings)
        candidates.setdefault(asked(call)[1], []).append(call)
    for twins in candidates.values():
        if len(twins) > 1:
            variables = ", ".join(found.variables)
            faults.append(f"In {found.when}, {show_call(twins[0])} has several values for {variables}; narrow 'when'.")
    return [twins[0] for twins in candidates.values() if len(twins) == 1], faults


def show_call(call: Call, length: int = MAX_SHOWN) -> str:
    return show_atom(call.action, from_json(call.arguments), length)


def resolve(board: Board, action: str, proposed: Json) -> Call:
    """The eligible call that the model picked, with what it chose. Otherwise `Rejected`, saying what would work."""
    operation, actions = f"The call of '{action[:80]}'", board.recipe.actions
    if action not in actions:
        repair = did_you_mean(action, actions, f"The Actions are: {', '.join(actions) or 'none'}.")
        raise Rejected(operation, "there is no such Action", repair)
    spec = actions[action].spec
    given = {name: value for name, value in proposed.items() if value is not None}  # Models pad calls with nulls.
    if broken := schemas.violation(_schema(actions[action], {name: {} for name in spec.args}), given):
        cause = clipped(f"{broken.json_path.replace('$', 'arguments', 1)}: {broken.message}", 300)
        raise Rejected(operation, cause, f"Its arguments are: {', '.join([*spec.args, *spec.choose]) or 'none'}.")
    calls, faults = eligible_calls(board, action)
    if not calls:
        raise Rejected(operation, "its 'when' does not hold", _why_not(board, actions[action], faults))
    picks = {name: from_json(value) for name, value in given.items() if name in spec.args}
    picked = [call for call in calls if all(from_json(call.arguments[name]) == picks[name] for name in picks)]
    if len(picked) != 1:
        cause = f"{len(picked)} eligible calls fit" if picked else "the board binds other values than these"
        options = "; ".join(map(show_call, (picked or calls)[:MAX_LISTED]))
        raise Rejected(operation, cause, f"Pick one by its arguments: {clipped(options, MAX_REASON)}.")
    chosen = {name: value for name, value in given.items() if name in spec.choose}
    return picked[0].model_copy(update={"arguments": picked[0].arguments | chosen})


def _why_not(board: Board, action: Action, faults: list[str]) -> str:
    missing = [f"Missing: {each.text}." for each in missing_in(board, board.facts.gaps([action.when]))]
    reasons = [*faults[:MAX_LISTED], *missing[:MAX_LISTED], *lines(explain(board.facts, action.when, {}))]
    return clipped("\n".join(["Make it hold first.", *reasons]), MAX_REASON) + "\n"


def bound_arguments(recipe: Recipe, call: Call) -> dict[str, Value]:
    """Those that the board set, as it holds them."""
    action = recipe.actions[call.action]
    kinds = recipe.program.declarations[action.when].fields
    return {name: results.restored(call.arguments.get(name), kinds[name]) for name in action.spec.args}


def explain_call(board: Board, call: Call) -> Proof:
    """Why `when` holds for the call, or no longer does."""
    variables = results.given_by(board.recipe, call)
    fields = bound_arguments(board.recipe, call) | {variable_field(name): variables[name] for name in call.bindings}
    return explain(board.facts, board.recipe.actions[call.action].when, fields)


def once_per_key(recipe: Recipe, call: Call) -> keys.Key | None:
    """The same for any two calls of the Action that must not both happen, in any version of the Capability."""
    spec = recipe.actions[call.action].spec
    if spec.once_per is None:
        return None
    names = keys.variable_names(spec.once_per, spec.args)
    return keys.Key({name: call.bindings[each] for name, each in zip(names, spec.once_per, strict=True)}, spec.match)


def due_reads(board: Board) -> list[Call]:
    """The `auto` reads that would tell the board something."""
    automatic = [action for action in board.recipe.actions.values() if action.spec.auto]
    return [call for each in automatic for call in eligible_calls(board, each.name)[0] if _is_due(board, each, call)]


def _is_due(board: Board, action: Action, call: Call) -> bool:
    given, declarations = results.given_by(board.recipe, call), board.recipe.program.declarations
    groups = [
        (rule.head.name, results.named_group(rule, declarations[rule.head.name], given)) for rule in action.returns
    ]
    # Where only the rows can say which groups a read covers, it runs once, and again after an outdating.
    return asked(call) not in board.answered and any(
        HOLE in group or board.facts.evidence(name).get(group) is None for name, group in groups
    )
