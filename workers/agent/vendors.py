"""A pydantic-ai model for each type of provider. Each SDK takes a second to import, so only when needed."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import httpx2
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.models import Model

from engine.protocol import config, exact
from engine.protocol.providers import VENDORS, Provider
from workers import portal

# Google's documented stand-in for the signature of a call that Gemini did not make.
_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}

raw_replies: ContextVar[list[bytes]] = ContextVar("raw_replies")


class _Client(httpx2.AsyncClient):
    """Keeps each reply as it came, for what the SDKs lose in reading it."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if not response.is_success or "json" not in response.headers.get("content-type", ""):
            return response
        raw_replies.get([]).append(await response.aread())
        body = response.json() if request.url.path.endswith("/v1/messages") else None
        if isinstance(body, dict) and not body.get("usage"):
            # pydantic-ai would throw away an answer from Anthropic that has been paid for.
            mended = json.dumps(body | {"usage": {"input_tokens": 0, "output_tokens": 0}})
            return httpx2.Response(200, headers={"content-type": "application/json"}, text=mended, request=request)
        return response


@cache
def _http() -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32)  # Slots are the limit.
    return _Client(verify=portal.tls(), limits=limits, timeout=3600)


def native_url(provider: Provider) -> str | None:
    """Where to speak the vendor's own API. Any address but its default one is OpenAI-compatible."""
    origins = {"gemini": "https://generativelanguage.googleapis.com", "anthropic": "https://api.anthropic.com"}
    if provider.type not in origins or provider.base_url != VENDORS[provider.type].base_url:
        return None
    return config.text(f"LLM_{provider.type.upper()}_NATIVE_URL", origins[provider.type]).rstrip("/")


def model_for(provider: Provider, name: str, *, completion_tokens: bool) -> Model:
    """`completion_tokens` picks max_completion_tokens over max_tokens, where the API is OpenAI's."""
    native = native_url(provider)
    return _build(
        provider.type,
        native or provider.base_url,
        bool(native),
        provider.api_key,
        provider.wire_name(name),
        completion_tokens,
    )


@lru_cache(maxsize=256)
def _build(kind: str, url: str, native: bool, key: str, name: str, completion_tokens: bool) -> Model:
    # The SDKs' own retries are off throughout: the engine decides what is tried again, and when.
    if native and kind == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(api_key=key, base_url=url, max_retries=0, http_client=_http())
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=anthropic))
    if native:
        from google.genai.types import HttpRetryOptions
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(
            api_key=key, base_url=url, http_client=_http(), retry_options=HttpRetryOptions(attempts=1)
        )
        return GoogleModel(name, provider=google)
    return _openai_style(kind, url, key, name, completion_tokens)


def _openai_style(kind: str, url: str, key: str, name: str, completion_tokens: bool) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel

    client = AsyncOpenAI(api_key=key, base_url=url, max_retries=0, http_client=_http())
    profile: Any = {"openai_chat_supports_max_completion_tokens": completion_tokens}
    if kind == "openai":
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)
    if kind == "deepseek":
        from pydantic_ai.models.deepseek import DeepSeekChatModel
        from pydantic_ai.providers.deepseek import DeepSeekProvider

        return DeepSeekChatModel(name, provider=DeepSeekProvider(openai_client=client), profile=profile)
    if kind == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client), profile=profile)
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    return OpenAIChatModel(
        name, provider=OpenAICompatibleProvider(_system(kind), openai_client=client), profile=profile
    )


def _system(kind: str) -> str:
    return f"rulith-{kind}"


def is_gemini_behind_openai_api(provider: Provider, name: str) -> bool:
    return (
        provider.type != "openrouter" and not native_url(provider) and (provider.type == "gemini" or "gemini" in name)
    )


def signed_for_gemini(provider: Provider, history: list[ModelMessage]) -> list[ModelMessage]:
    """pydantic-ai adds the stand-in signature on Gemini's own API only."""
    system = _system(provider.type)

    def sign(reply: ModelResponse) -> ModelResponse:
        calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
        if not calls or reply.provider_name == system:
            return reply
        parts = [
            replace(calls[0], provider_name=system, provider_details=_NO_SIGNATURE) if part is calls[0] else part
            for part in reply.parts
        ]
        return replace(reply, parts=parts)

    return [sign(message) if isinstance(message, ModelResponse) else message for message in history]


def exact_arguments(provider: Provider, raw: bytes) -> list[str]:
    """Gemini and Anthropic send arguments as an object, which their SDKs read into floats."""
    readers: dict[str, Callable[[Any], list[Any]]] = {
        "anthropic": lambda body: [block["input"] for block in body["content"] if block["type"] == "tool_use"],
        "gemini": lambda body: [
            part["functionCall"].get("args", {})
            for part in body["candidates"][0]["content"]["parts"]
            if "functionCall" in part
        ],
    }
    return [exact.dumps(arguments) for arguments in readers[provider.type](exact.loads(raw))]


def total_tokens(raw: bytes) -> int:
    """Gemini's OpenAI-compatible API counts thinking, which it bills as output, in the total and nowhere else."""
    try:
        return int(json.loads(raw)["usage"]["total_tokens"])
    except (ValueError, LookupError, TypeError):
        return 0
