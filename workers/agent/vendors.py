"""A pydantic-ai model for each API and type of provider. Each SDK takes a second to import, so only when needed."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pydantic_ai.models import Model

from engine.protocol.exact import Json
from engine.protocol.providers import Endpoint, Provider
from workers.agent import provider_http

# A cache alone would let every Job that arrives before the first has finished build a model and a client of its own.
_building = threading.Lock()


def model_for(provider: Provider, name: str, refused: frozenset[str]) -> Model:
    """`refused` names what this model has refused before; see `provider_errors.refused_features`."""
    with _building:
        return _build(provider.type, provider.endpoint(), provider.api_key, provider.wire_name(name), refused)


@lru_cache(maxsize=256)
def _build(kind: str, endpoint: Endpoint, key: str, name: str, refused: frozenset[str]) -> Model:
    # The SDKs' own retries are off throughout: the engine decides what is tried again, and when.
    if endpoint.api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(api_key=key, base_url=endpoint.url, max_retries=0, http_client=provider_http.client())
        # After results were shortened, the library then answers a refusal by asking Anthropic to drop stale thinking.
        profile: Any = {"anthropic_binds_thinking_blocks": True}
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client), profile=profile)
    if endpoint.api == "gemini":
        from google.genai.types import HttpRetryOptions
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        once = HttpRetryOptions(attempts=1)
        google = GoogleProvider(
            api_key=key, base_url=endpoint.url, http_client=provider_http.client(), retry_options=once
        )
        return GoogleModel(name, provider=google)
    return _openai_style(kind, endpoint, key, name, refused)


def _openai_style(kind: str, endpoint: Endpoint, key: str, name: str, refused: frozenset[str]) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = AsyncOpenAI(
        api_key=key,
        base_url=endpoint.url,
        default_query=endpoint.query,
        default_headers={"api-key": key} if endpoint.is_azure else None,
        max_retries=0,
        http_client=provider_http.client(),
    )
    creator = client.responses if endpoint.api == "responses" else client.chat.completions
    creator.create = partial(_create_without_walking, creator.create)
    profile = _profile(kind, refused)
    if endpoint.api == "chat" and kind == "deepseek":
        from pydantic_ai.models.deepseek import DeepSeekChatModel
        from pydantic_ai.providers.deepseek import DeepSeekProvider

        return DeepSeekChatModel(name, provider=DeepSeekProvider(openai_client=client), profile=profile)
    if endpoint.api == "chat" and kind == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client), profile=profile)
    provider = (
        OpenAIProvider(openai_client=client)
        if kind == "openai"
        else OpenAICompatibleProvider(f"rulith-{kind}", openai_client=client)
    )
    model_class = OpenAIResponsesModel if endpoint.api == "responses" else OpenAIChatModel
    return model_class(name, provider=provider, profile=profile)


def _create_without_walking(create: Callable[..., Any], *, extra_body: Json | None = None, **parameters: Any) -> Any:
    """OpenAI's SDK walks the whole conversation against its type hints on every turn, though it is plain JSON already.

    It sends `extra_body` as it is, in place of any parameters of the same names.
    """
    bulky = {name: parameters[name] for name in ("messages", "input", "tools") if parameters.get(name)}
    return create(**parameters | dict.fromkeys(bulky, ()), extra_body=bulky | (extra_body or {}))


def _profile(kind: str, refused: frozenset[str]) -> Any:
    """The library judges a model by its name, which a gateway or an Azure deployment may choose freely. So we ask for
    what we want, and let the server refuse it."""
    knows_new_limit_name = kind == "openai"  # Other services mostly know only max_tokens.
    return {
        "openai_chat_supports_max_completion_tokens": knows_new_limit_name != ("token_limit_name" in refused),
        "openai_chat_function_tools_require_reasoning_off": False,
        "openai_supports_encrypted_reasoning_content": "sealed_reasoning" not in refused,
        "supports_thinking": True,
        "supports_json_schema_output": True,
        # `chat_replies` has taken reasoning out of the text. The library would also cut tags out of an answer.
        "thinking_tags": ("<\x00>", "</\x00>"),
    }


def is_gemini_behind_openai_api(provider: Provider, name: str) -> bool:
    is_gemini = provider.type == "gemini" or "gemini" in name
    return is_gemini and provider.type != "openrouter" and provider.endpoint().api == "chat"
