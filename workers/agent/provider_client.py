"""One request to one model: shaped so that it accepts it, and its failures sorted by what they mean."""

import asyncio
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.providers import Provider
from engine.protocol.wire import NO_ANSWER, NO_CREDIT
from workers import failures, portal
from workers.agent import tool_schemas, vendors
from workers.agent.conversation import as_result
from workers.agent.faults import CONFIGURATION, Final, Unavailable

# It warns of each parameter that it drops for a model, which is what we want it to do.
warnings.filterwarnings("ignore", module=r"pydantic_ai\.|workers\.agent\.")

# Parameters that some models refuse, each with how a refusal names it.
_REFUSABLE = {
    "temperature": re.compile("temperature"),
    "response_format": re.compile("response_format|json_object|json_schema"),
    # Only if its name is refused. A service that finds it too high may ignore the other name, and have no limit.
    "token_limit": re.compile(
        r"(?is)^(?=.*max_(completion_)?tokens).*(unsupported|not supported|unrecognized|unknown|not permitted)"
    ),
}
_OUT_OF_CREDIT = re.compile(r"credits are depleted|credit balance is too low", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # Gemini's Retry-After, which is in the body.
# Learnt for each address, model and temperature, since a model may refuse one value and take another.
_refused: dict[tuple[str, str, float], frozenset[str]] = {}


@dataclass(frozen=True)
class Question:
    history: list[ModelMessage]
    max_tokens: int
    timeout: float
    temperature: float
    tools: list[Json] = field(default_factory=list)
    response_format: str = "off"
    schema: Json = field(default_factory=dict)


def ask(provider: Provider, name: str, question: Question) -> tuple[Json, Json]:
    """The result to journal, and its token counts. Raises `Unavailable` or `Final`."""
    asked_of = (provider.base_url, name, question.temperature)
    refused = _refused.get(asked_of, frozenset())
    while True:
        usual = provider.type == "openai"  # Other services mostly know only the older name of the limit.
        model = vendors.model_for(provider, name, completion_tokens=usual != ("token_limit" in refused))
        try:
            reply, raw = portal.run(_request(model, *_shape(provider, name, question, refused), question.timeout))
            break
        except Exception as error:
            blamed = _blamed(error) - refused
            if not blamed:
                raise _sorted(error, provider, name) from error
            refused |= blamed
    _refused[asked_of] = refused
    native = reply.tool_calls and raw and vendors.native_url(provider)
    return as_result(reply, vendors.exact_arguments(provider, raw) if native else []), _usage(reply, raw)


def _shape(
    provider: Provider, name: str, question: Question, refused: frozenset[str]
) -> tuple[list[ModelMessage], ModelSettings, ModelRequestParameters]:
    settings = ModelSettings(max_tokens=question.max_tokens, timeout=question.timeout)
    if "temperature" not in refused:
        settings["temperature"] = question.temperature
    if question.response_format != "off" and "response_format" not in refused and not vendors.native_url(provider):
        response_format: Json = {"type": question.response_format}
        if question.response_format == "json_schema":
            response_format["json_schema"] = {"name": "result", "schema": exact.with_floats(question.schema)}
        settings["extra_body"] = {"response_format": response_format}
    gemini = vendors.is_gemini_behind_openai_api(provider, name)
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=exact.printable(tool["description"]),
            parameters_json_schema=tool_schemas.for_provider(tool["inputSchema"], plain=gemini),
            strict=False,  # Strict mode refuses much of JSON Schema; we check arguments ourselves.
        )
        for tool in question.tools
    ]
    history = vendors.signed_for_gemini(provider, question.history) if gemini else question.history
    return history, settings, ModelRequestParameters(function_tools=tools)


async def _request(
    model: Model,
    history: list[ModelMessage],
    settings: ModelSettings,
    parameters: ModelRequestParameters,
    timeout: float,
) -> tuple[ModelResponse, bytes]:
    raw: list[bytes] = []
    vendors.raw_replies.set(raw)
    async with asyncio.timeout(timeout):  # The SDK's own timeout restarts with every byte.
        reply = await model_request(model, history, model_settings=settings, model_request_parameters=parameters)
    if not (reply.parts or reply.finish_reason or reply.usage.input_tokens):
        raise errors.ModelEmptyResponseError(model.model_name, "The response holds no reply.")
    return reply, raw[-1] if raw else b""


def _usage(reply: ModelResponse, raw: bytes) -> Json:
    usage = reply.usage
    output = max(usage.output_tokens, vendors.total_tokens(raw) - usage.input_tokens)
    if not usage.input_tokens or (not output and (reply.text or reply.tool_calls)):
        return {}  # Not reported, which the engine must not take for free.
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": output,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }


def _blamed(error: Exception) -> set[str]:
    if not (isinstance(error, errors.ModelHTTPError) and error.status_code in (400, 422)):
        return set()
    return {parameter for parameter, mention in _REFUSABLE.items() if mention.search(str(error.body))}


def _sorted(error: Exception, provider: Provider, name: str) -> Unavailable | Final:
    status, said = getattr(error, "status_code", None), _provider_words(error, provider)
    retry_after = _retry_after(error)
    who = f"{name} at provider '{provider.id}'"
    if isinstance(error, errors.ModelQuotaExceededError) or status == 402 or _OUT_OF_CREDIT.search(said):
        return Unavailable(f"{who} has no credit left: {said}", NO_CREDIT, retry_after)
    if isinstance(error, errors.ModelRateLimitError) or status == 429:
        return Unavailable(f"{who} is rate-limited: {said}", "RATE_LIMITED", retry_after)
    if isinstance(error, errors.ModelConnectionError) and error.phase in ("pool", "connect"):
        return Unavailable(f"{who} cannot be reached.", "UNREACHABLE")
    if (
        status == 408
        or (status or 0) >= 500
        or isinstance(error, errors.ModelUnavailableError | errors.ModelServerError)
    ):
        return Unavailable(f"{who} is unavailable ({status}): {said}", "UNAVAILABLE", retry_after)
    if status or isinstance(error, errors.ModelRequestRejectedError | errors.UserError):
        return Final(
            f"{who} refused the request ({status}): {said} Check the key, the model and the node.", CONFIGURATION
        )
    return Unavailable(f"{who} gave no usable answer in time ({type(error).__name__}).", NO_ANSWER)


def _retry_after(error: Exception) -> float | None:
    in_body = _RETRY_DELAY.search(str(getattr(error, "body", "")))
    seconds = getattr(error, "retry_after", None) or (float(in_body[1]) if in_body else 0)
    return min(seconds, 3600) or None


def _provider_words(error: Exception, provider: Provider) -> str:
    body: Any = getattr(error, "body", None)
    if isinstance(body, list) and body:  # Gemini's OpenAI-compatible API sends a list of one.
        body = body[0]
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return failures.without(str(body or error), [provider.api_key])[:1000]  # Half a key could not be found later.
