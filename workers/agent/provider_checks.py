"""For "Test & save" and model discovery (`engine.providers.hooks.Client`).

The web process imports this at start, so the model libraries load only when a check is made.
"""

import re
from typing import Any

import httpx

from engine.protocol.errors import ProviderTestFailed
from engine.protocol.providers import Provider
from workers import failures, portal
from workers.agent.faults import Final, Unavailable

TIMEOUT_SECONDS = 20
MAX_MODELS = 5000
_NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|dall-e|moderation|imagen|\bveo\b")


def try_model(provider: Provider, model: str) -> None:
    from pydantic_ai.messages import ModelRequest

    from workers.agent import provider_client

    question = provider_client.Question([ModelRequest.user_text_prompt("Say OK.")], 64, TIMEOUT_SECONDS, 0.2)
    try:
        provider_client.ask(provider, model, question)
    except (Unavailable, Final) as fault:
        raise ProviderTestFailed(failures.redact(str(fault), [provider.api_key])) from None


def list_models(provider: Provider) -> list[str]:
    from workers.agent.vendors import native_url

    native, key = native_url(provider), provider.api_key
    if native and provider.type == "gemini":
        url, headers = f"{native}/v1beta/models?pageSize=1000", {"x-goog-api-key": key}
    elif native:
        url, headers = f"{native}/v1/models?limit=1000", {"x-api-key": key, "anthropic-version": "2023-06-01"}
    else:
        url, headers = f"{provider.base_url}/models", {"Authorization": f"Bearer {key}"}
    try:
        body: Any = (
            httpx.get(url, headers=headers, timeout=TIMEOUT_SECONDS, verify=portal.tls()).raise_for_status().json()
        )
        names = {
            (entry.get("id") or entry["name"]).removeprefix("models/")
            for entry in body.get("data") or body.get("models", [])
        }
    except httpx.HTTPStatusError as error:
        raise ProviderTestFailed(f"The list of models was refused ({error.response.status_code}).") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, AttributeError, TypeError) as error:
        raise ProviderTestFailed(f"The list of models could not be read ({type(error).__name__}).") from None
    usable = [name for name in names if name.isprintable() and len(name) <= 200 and not _NOT_FOR_CHAT.search(name)]
    if not usable:  # More likely a fault than the truth, and it would take every model off the allow-list.
        raise ProviderTestFailed("The list of models is empty.")
    return sorted(usable)[:MAX_MODELS]
