"""Getting one turn: from the journal if it has one, and else from the first model that can give it."""

from collections.abc import Callable

from engine.protocol.exact import Json
from engine.protocol.wire import CallKind, CallState, ToolDefinition
from workers.agent import faults, turns
from workers.agent.conversation import Conversation
from workers.agent.faults import AttemptFault, BadReply, Final, ModelUnfit, Unavailable
from workers.agent.journal import Journal
from workers.agent.models import Models
from workers.held import LetGo

GENERATIONS = 3  # Of one turn, while the provider cannot read what its model generates.


def next_turn(
    journal: Journal,
    models: Models,
    conversation: Conversation,
    messages: list[Json],
    describe_tools: Callable[[], list[Json]],
) -> tuple[Json, Json]:
    """The request and the result of a turn that the model finished."""
    while (step := journal.current) and step.state.finished:
        journal.take()
        if step.state == CallState.COMPLETED and "unfinished" not in (result := turns.current_shape(step.result)):
            return step.request, result
    choices: list[Json] = [{"model": model} for model in models.in_order()]
    failures: list[AttemptFault] = []
    while choices or journal.current:
        if journal.current:  # Interrupted: it is asked again as it was.
            request = journal.current.request
        else:
            request = {"turn": conversation.turns + 1, **choices[0], "messages": messages}
            # The first turn freezes the tools, since some models tie their reasoning to them.
            request |= {} if conversation.turns else {"tools": describe_tools(), **conversation.file_list()}
        choices = [choice for choice in choices if choice["model"] != request["model"]]
        try:
            return request, _generate(journal, models, conversation, request)
        except (Unavailable, ModelUnfit) as fault:
            failures.append(fault)
            # Last in line, because a fallback with a larger window loses nothing.
            if fault.error_type == faults.CONTEXT_TOO_LONG and (shorten := conversation.next_shortening(request)):
                choices.append({"model": request["model"], "shorten": shorten})
    raise _no_model_answered(failures) from failures[-1]


def _no_model_answered(failures: list[AttemptFault]) -> AttemptFault:
    message = " ".join(dict.fromkeys(map(str, failures)))
    passing = [fault for fault in failures if isinstance(fault, Unavailable)]
    if not passing:
        return Final(message, faults.CONFIGURATION)
    waits = [fault.retry_after for fault in passing if fault.retry_after]
    return Unavailable(message, passing[-1].error_type, max(waits, default=None))


def _generate(journal: Journal, models: Models, conversation: Conversation, request: Json) -> Json:
    for _ in range(GENERATIONS - 1):
        try:
            return _call_model(journal, models, conversation, request)
        except BadReply as fault:
            if fault.error_type != faults.BAD_GENERATION:
                raise
    return _call_model(journal, models, conversation, request)


def _call_model(journal: Journal, models: Models, conversation: Conversation, request: Json) -> Json:
    model = request["model"]
    if journal.current is None:
        models.provider_for(model)  # A model with no provider is skipped, and leaves no entry.
    # For the engine to pin. A step that is asked again has been through that already.
    fresh = [] if journal.current else request.get("tools", [])
    definitions = {tool["ref"]: ToolDefinition.model_validate(tool) for tool in fresh if not tool.get("frozen")}
    entry = {"model": model, "prompt_version": models.prompt_hash}
    started = journal.record(
        CallKind.MODEL, CallState.STARTED, request, tool_definitions=definitions or None, ask_max_tokens=True, **entry
    )
    if not journal.held.still_held():
        raise LetGo  # The next holder pays for this turn, and our answer could not be journaled.
    try:
        result, usage = models.ask(model, conversation, request, started.max_tokens)
    except AttemptFault as fault:
        journal.record(CallKind.MODEL, CallState.FAILED, request, error_type=fault.error_type, **entry)
        journal.take()
        raise
    journal.end_with_next(CallKind.MODEL, CallState.COMPLETED, request, result=result, **entry, **usage)
    journal.take()
    if reason := result.get("unfinished"):
        raise BadReply(
            f"The model stopped before it answered ({reason}).{_REMEDIES.get(reason, '')}", faults.UNFINISHED_REPLY
        )
    return result


_REMEDIES = {
    turns.TOKEN_LIMIT: " Raise max_tokens, which also counts reasoning, or lower reasoning_effort.",
    turns.TOO_LARGE: " A turn is limited to 1 MiB.",
    "tool_call_written_as_text": " Switch on the server's tool-call parser for this model.",
}
