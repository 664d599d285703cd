"""The providers in force, the models that they allow, and the Default model."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, cast

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from engine.db import clock, configuration, prepared, sealing
from engine.protocol import config, exact
from engine.protocol.errors import Refused
from engine.protocol.providers import GATEWAY, VENDORS, Api, Credentials, Provider, allow_list, route
from engine.providers import retirements
from engine.providers.models import Observed, SavedProvider, Setting

DEFAULT_MODEL, HAD_REAL_DEFAULT = "default_model", "had_real_default"  # Names of Settings.
AUTO = "auto"  # In place of an API: the one that the address suggests.
SCRIPTED = "scripted-"  # The prefix of stand-ins for a model, such as the starter's.


class Configured(Provider):
    display_name: str
    key_origin: Literal["SAVED", "ENVIRONMENT", "NONE"]
    enabled: bool = True
    saved: bool = False

    @property
    def key_hint(self) -> str | None:
        """Enough to tell two keys apart, and only of a key long enough to spare it."""
        return ("…" + self.api_key[-4:] if len(self.api_key) >= 20 else "…") if self.api_key else None


def usual_model(kind: str) -> str | None:
    """A gateway has none, since nothing says which models are behind it."""
    return None if kind == GATEWAY else VENDORS[kind].default_model


def _from_environment() -> dict[str, Configured]:
    return _read_environment(config.settings.provider("LLM"))


@lru_cache(maxsize=1)
def _read_environment(main_settings: config.ProviderSettings) -> dict[str, Configured]:
    """The argument is only the cache's key. It is a new object once the settings have been read again."""
    by_vendor = {kind: config.settings.provider(f"LLM_{kind}") for kind in VENDORS}
    settings = {kind: (given.api_key, given.base_url) for kind, given in by_vendor.items()}
    spellings = [config.settings.provider(prefix) for prefix in ("LLM", "AGENT_LLM", "AGENT_OPENAI")]
    key = next((each.api_key for each in spellings if each.api_key), "")
    url = next((each.base_url for each in spellings if each.base_url), "")
    main = config.settings.llm_provider
    if (key or url) and not any(settings[main]):
        settings[main] = key, url
    if settings[GATEWAY][0] and not settings[GATEWAY][1]:
        raise config.BadSetting("RULITH_LLM_API_KEY is set. Also set RULITH_LLM_BASE_URL, or RULITH_LLM_PROVIDER.")
    for kind, (key, _) in settings.items():
        if not (key.isascii() and key.isprintable()):  # No HTTP header could carry it.
            raise config.BadSetting(
                f"The {VENDORS[kind].name} key in the environment holds a character that no key has, "
                "such as a curly quote. Paste it again."
            )
    return {
        kind: Configured(
            id=kind,
            type=kind,
            display_name=VENDORS[kind].name,
            base_url=(url or VENDORS[kind].base_url).rstrip("/"),
            api=_api_from_environment(kind, kind == main),
            api_key=key,
            key_origin="ENVIRONMENT" if key else "NONE",
            model_patterns=list(VENDORS[kind].prefixes),
            default_model=(kind == main and _model_from_environment()) or usual_model(kind),
        )
        for kind, (key, url) in settings.items()
        if key or url
    }


def _api_from_environment(kind: str, is_main: bool) -> Api | None:
    own = config.settings.provider(f"LLM_{kind}")
    chosen = config.settings.provider("LLM").api if is_main and not own.is_given("api") else own.api
    return None if chosen == AUTO else cast(Api, chosen)


def environment_key(kind: str, base_url: str) -> str:
    """Only for the address that it was given for, or saving another address would send it there."""
    given = _from_environment().get(kind)
    return given.api_key if given and given.base_url == base_url else ""


def _from_row(row: SavedProvider) -> Configured:
    saved_key = sealing.unseal(row.sealed_key, row.id.encode()).decode() if row.sealed_key else ""
    key = saved_key or environment_key(row.type, row.base_url)
    return Configured(
        id=row.id,
        type=row.type,
        display_name=row.display_name,
        base_url=row.base_url,
        api=cast(Api, row.api) or None,
        api_key=key,
        key_origin="SAVED" if saved_key else "ENVIRONMENT" if key else "NONE",
        model_patterns=row.model_patterns,
        default_model=row.default_model or None,
        timeout_ms=row.timeout_ms,
        enabled=row.enabled,
        saved=True,
    )


@configuration.cached(SavedProvider)
@prepared.query
def _saved() -> QuerySet[SavedProvider]:
    return SavedProvider.objects.order_by("-created_at")


_observed = prepared.query(Observed.objects.all)


class Directory:
    """One reading of the providers. Make a new one for each command."""

    def __init__(self) -> None:
        saved = [_from_row(row) for row in _saved()]
        taken = {provider.id for provider in saved}
        # Saved ones first, because the earlier of two equal matches wins.
        self.all = saved + [provider for id, provider in _from_environment().items() if id not in taken]
        self.enabled = [provider for provider in self.all if provider.enabled]

    def get(self, provider_id: str) -> Configured | None:
        return next((provider for provider in self.all if provider.id == provider_id), None)

    def provider_for(self, model: str) -> Configured | None:
        return route(self.enabled, model)

    def can_run(self, model: str) -> bool:
        provider = self.provider_for(model)
        return bool(provider and provider.api_key)

    @cached_property
    def observed(self) -> dict[str, Observed]:
        return {each.id: each for each in _observed()}

    def listed_by(self, provider: Configured) -> list[str]:
        """The models that a provider lists and that would be sent to it."""
        names = self.observed[provider.id].model_names if provider.id in self.observed else []
        return [name for name in names if self.provider_for(name) is provider]

    @cached_property
    def allowed_models(self) -> list[str]:
        named = [*allow_list(), _model_from_environment()]
        if config.settings.agent.allowed_models is None:
            # The built-in list has nothing for some vendors, whose key would then be good for nothing.
            named += [provider.default_model or "" for provider in self.enabled if provider.api_key]
        listed = [name for provider in self.enabled for name in self.listed_by(provider)]
        return list(dict.fromkeys(filter(None, named + listed)))

    def allows(self, model: str) -> bool:
        return not allow_list() or model in self.allowed_models

    def is_known_to_serve(self, provider: Configured, model: str) -> bool:
        """A vendor has the models with its prefixes. A gateway is sent any name, which does not say that it has it."""
        if provider.type != GATEWAY or model in (provider.default_model, _model_from_environment()):
            return True
        seen = self.observed.get(provider.id)
        if seen and model in seen.model_names:
            return True
        # Until its own list has been read, the operator's word is taken.
        return not self._has_listed(provider) and model in (config.settings.agent.allowed_models or [])

    def _has_listed(self, provider: Configured) -> bool:
        seen = self.observed.get(provider.id)
        return bool(seen and seen.listed_at and set(seen.model_names) - {provider.default_model})

    def choices(self, chosen: str | None = None) -> list[tuple[str, list[str]]]:
        """The models to offer a person, under the name of the provider that serves each."""
        groups: dict[str, list[str]] = {}
        for model in dict.fromkeys(filter(None, [chosen, *self.allowed_models])):
            provider = self.provider_for(model)
            if provider and (model == chosen or self.is_known_to_serve(provider, model)):
                groups.setdefault(provider.display_name, []).append(model)
        return list(groups.items())

    @cached_property
    def default_model(self) -> str | None:
        """The chosen one; else that of the first provider that has one to offer."""
        chosen = Setting.read(DEFAULT_MODEL) or _model_from_environment()
        if chosen and self.allows(chosen):  # The allow-list may have changed since it was chosen.
            return chosen
        return next(filter(may_fall_back_to, self._fallbacks()), None)

    def _fallbacks(self) -> Iterator[str]:
        if model := _model_from_environment():
            yield model
        for provider in sorted(self.enabled, key=_default_order):
            named = filter(None, [provider.default_model, *self.allowed_models, VENDORS[provider.type].default_model])
            routed = [model for model in named if self.allows(model) and self.provider_for(model) is provider]
            yield from [model for model in routed if self.is_known_to_serve(provider, model)] or routed

    def retirement_notice(self, model: str | None) -> str | None:
        """With no model, of the Default model."""
        return retirements.notice(model or self.default_model or "", clock.now().date())

    def require_provider(self, model: str | None, needed_by: str) -> None:
        model = model or self.default_model
        remedy = "Add a provider under Settings, AI Providers, or set a key such as RULITH_LLM_GEMINI_API_KEY."
        if model is None:
            if not may_fall_back_to(SCRIPTED):
                remedy = f"Rulith has had a real one, so it does not fall back to the scripted model. {remedy}"
            raise Refused(f"{needed_by} uses the Default model, and there is none. {remedy}")
        if self.provider_for(model) is None:
            raise Refused(f"No provider serves the model '{model}', which {needed_by} uses. {remedy}", model=model)

    def require_usable(self, model: str, needed_by: str) -> None:
        if not self.allows(model):
            raise Refused(f"The model '{model}' is not on the allow-list. Add it to RULITH_AGENT_ALLOWED_MODELS.")
        self.require_provider(model, needed_by)

    def credentials(self) -> Credentials:
        # One without a key is listed where a worker would otherwise send its models to a broader provider.
        keyed = [provider for provider in self.enabled if provider.api_key]
        providers = [
            Provider.model_validate(provider.model_dump() | {"fallback": "*" in provider.model_patterns})
            for provider in self.enabled
            if provider.api_key or any(route(keyed, prefix) for prefix in provider.model_patterns)
        ]
        content = exact.dumps([provider.to_wire() for provider in providers])
        return Credentials(revision=salted_hmac(__name__, content).hexdigest()[:16], providers=providers)


def may_fall_back_to(model: str) -> bool:
    """Once a real model has been the default, canned text must not pass for its answer unless somebody chooses that."""
    return not (model.startswith(SCRIPTED) and Setting.read(HAD_REAL_DEFAULT))


def remember_real_default() -> None:
    """Call this wherever the Default model may have changed: after a change of settings, and on starting."""
    directory = Directory()
    model = directory.default_model
    if model and not model.startswith(SCRIPTED) and directory.can_run(model) and not Setting.read(HAD_REAL_DEFAULT):
        Setting.write(HAD_REAL_DEFAULT, "yes")


def _default_order(provider: Configured) -> tuple[bool, ...]:
    """With a key before without, real before scripted, saved before the environment's; ties go to the newest."""
    scripted = all(prefix.startswith(SCRIPTED) for prefix in provider.model_patterns)
    return not provider.api_key, scripted, not provider.saved


def _model_from_environment() -> str:
    return config.settings.provider("LLM").model or config.settings.provider("AGENT_LLM").model
