"""Model providers as workers see them, and the one rule that sends a model to its provider."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import Field, StringConstraints

from engine.protocol import config
from engine.protocol.wire import Message


@dataclass(frozen=True)
class Vendor:
    name: str
    base_url: str
    prefixes: tuple[str, ...]
    default_model: str


GATEWAY = "openai-compatible"

# A model's name, or the start of one.
ModelName = Annotated[str, StringConstraints(strip_whitespace=True, max_length=255, pattern=r"^[^\x00-\x1f]+$")]

VENDORS = {
    "gemini": Vendor(
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("gemini", "google/"),
        "gemini-3.6-flash",
    ),
    "openai": Vendor("OpenAI", "https://api.openai.com/v1", ("gpt-", "o1", "o3", "o4", "openai/"), "gpt-5-mini"),
    "anthropic": Vendor("Anthropic", "https://api.anthropic.com/v1", ("claude", "anthropic/"), "claude-haiku-4-5"),
    "deepseek": Vendor("DeepSeek", "https://api.deepseek.com/v1", ("deepseek-",), "deepseek-v4-flash"),
    "openrouter": Vendor(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        ("deepseek/", "meta-llama/", "mistralai/", "qwen/", "x-ai/", "openrouter/"),
        "deepseek/deepseek-v4-flash",
    ),
    GATEWAY: Vendor("OpenAI-compatible gateway", "", ("*",), "gemini-3.6-flash"),
}

_OWN_PREFIX = {"gemini": "google/", "openai": "openai/", "anthropic": "anthropic/"}


def allow_list() -> list[str]:
    """The operator's allow-list of models. Empty turns the check off."""
    default = "gemini-3.6-flash,gemini-3.7-flash,gemini-3.8-flash,deepseek/deepseek-v4-flash,gpt-5-mini"
    return config.names("AGENT_ALLOWED_MODELS", default)


class Provider(Message):
    id: str
    type: str
    base_url: str
    api_key: str = Field(repr=False)
    model_patterns: list[str]
    default_model: str | None = None
    timeout_ms: int | None = None
    fallback: bool = False

    def match_length(self, model: str) -> int:
        """The longest of this provider's prefixes that `model` has: 0 for `*`, -1 for none."""
        prefixes = [pattern.rstrip("*").lower() for pattern in self.model_patterns]
        return max((len(prefix) for prefix in prefixes if model.lower().startswith(prefix)), default=-1)

    def wire_name(self, model: str) -> str:
        """A vendor does not know its own name as a prefix; a gateway needs it."""
        return model.removeprefix(_OWN_PREFIX.get(self.type, ""))


class Credentials(Message):
    revision: str
    providers: list[Provider]


P = TypeVar("P", bound=Provider)


def route(providers: Iterable[P], model: str) -> P | None:
    """The longest prefix wins; between equals, one with a key, and then the earliest."""
    matching = [provider for provider in providers if provider.match_length(model) >= 0]
    return max(matching, key=lambda each: (each.match_length(model), bool(each.api_key)), default=None)
