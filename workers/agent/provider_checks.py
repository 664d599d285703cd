"""For "Test & save" and model discovery (`engine.providers.hooks.Client`).

The web process imports this at start, so the model libraries load only when a check is made.
"""

import json
import re
from typing import Any

import httpx

from engine.protocol.errors import ProviderTestFailed
from engine.protocol.providers import Provider
from workers import failures
from workers.agent.faults import BAD_GENERATION, AttemptFault
from workers.network import tls

TIMEOUT_SECONDS = 20
MAX_MODELS, MAX_LIST_BYTES = 5000, 16 << 20
_NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|dall-e|moderation|imagen|\bveo\b")


def try_model(provider: Provider, model: str) -> None:
    """One short call. It offers a tool, because some models answer plain questions and refuse every tool."""
    from workers.agent import provider_client
    from workers.agent.conversation import Message

    tool = {"name": "confirm", "description": "Confirms that tools work.", "inputSchema": {"type": "object"}}
    question = provider_client.Question([Message("user", "Call the tool confirm.")], 64, TIMEOUT_SECONDS, 0.2, [tool])
    try:
        provider_client.ask(provider, model, question)
    except AttemptFault as fault:
        if fault.error_type != BAD_GENERATION:  # The provider took the request, and the model ran.
            raise ProviderTestFailed(failures.redact(str(fault), [provider.api_key])) from None


def _read_list(provider: Provider) -> Any:
    endpoint, key = provider.endpoint(), provider.api_key
    if endpoint.api == "gemini":
        path, query, headers = "v1beta/models", {"pageSize": "1000"}, {"x-goog-api-key": key}
    elif endpoint.api == "anthropic":
        path, query, headers = "v1/models", {"limit": "1000"}, {"x-api-key": key, "anthropic-version": "2023-06-01"}
    else:
        path, query, headers = "models", endpoint.query, {"Authorization": f"Bearer {key}"}
        headers |= {"api-key": key} if endpoint.is_azure else {}
    body, url = bytearray(), f"{endpoint.url}/{path}"
    with httpx.stream("GET", url, params=query, headers=headers, timeout=TIMEOUT_SECONDS, verify=tls()) as reply:
        for piece in reply.raise_for_status().iter_bytes():
            body += piece
            if len(body) > MAX_LIST_BYTES:
                raise ProviderTestFailed(f"The list of models is larger than {MAX_LIST_BYTES >> 20} MiB.")
    return json.loads(body)


def list_models(provider: Provider) -> list[str]:
    try:
        body = _read_list(provider)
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
