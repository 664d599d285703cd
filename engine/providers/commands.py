"""Saving, testing and removing providers. Calls to a provider happen before any transaction."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from django.db import transaction
from pydantic import Field

from engine.access import audit
from engine.access.credentials import header_safe
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.db import clock, pool, sealing
from engine.protocol import config
from engine.protocol.errors import InvalidRequest, NotFound, ProviderTestFailed
from engine.protocol.providers import VENDORS, Api, ModelName, allow_list
from engine.protocol.wire import MAX_MILLISECONDS, Label, Message
from engine.providers import hooks
from engine.providers.directory import (
    DEFAULT_MODEL,
    Configured,
    Directory,
    environment_key,
    remember_real_default,
    usual_model,
)
from engine.providers.models import Observed, SavedProvider, Setting


class ProviderChange(Message):
    """A field left out, and a blank key, keep what is stored."""

    display_name: Label | None = None
    provider_type: str | None = None
    base_url: Annotated[str, Field(max_length=2048)] | None = None
    api: Api | Literal["auto"] | None = None
    api_key: str | None = Field(None, repr=False)
    model_patterns: Annotated[list[ModelName], Field(min_length=1, max_length=100)] | None = None
    default_model: ModelName | None = None
    timeout_ms: Annotated[int, Field(ge=1, le=MAX_MILLISECONDS)] | None = None
    enabled: bool | None = None
    insight_default: bool | None = None  # v1's name for making its model the Default model.


def save(actor: Principal, provider_id: str, change: ProviderChange) -> None:
    """Test & save: a change of key, address, API, model or type is stored only if the provider answers."""
    authorize(actor, May.CONFIGURE)
    old = Directory().get(provider_id)
    new = _changed(provider_id, old, change)
    decisive = {"type", "base_url", "api", "api_key", "default_model"}
    tested = bool(new.api_key) and (old is None or old.model_dump(include=decisive) != new.model_dump(include=decisive))
    if tested:
        new = new.model_copy(update={"default_model": _try(new)})
    with transaction.atomic():
        same_service = old is not None and (old.type, old.base_url) == (new.type, new.base_url)
        if tested and new.default_model:
            known = _known_models(new) if same_service else []
            store(new, sorted({*known, new.default_model}))
        else:
            store(new, None if same_service else [])
        audit.record(actor, "PROVIDER_SAVED", None, provider_id, changed=sorted(change.model_fields_set))
        if change.insight_default and new.default_model:
            set_default_model(actor, new.default_model)
        remember_real_default()
    if tested and config.settings.model_discovery_enabled:
        discover(new)


def store(provider: Configured, model_names: list[str] | None) -> None:
    """Write a provider as it is, with the models that it is now known to serve."""
    fields = {"display_name", "type", "base_url", "model_patterns", "timeout_ms", "enabled"}
    values: dict[str, Any] = provider.model_dump(include=fields)
    values["api"], values["default_model"] = provider.api or "", provider.default_model or ""
    own_key = provider.key_origin == "SAVED"
    values["sealed_key"] = sealing.seal(provider.api_key.encode(), provider.id.encode()) if own_key else None
    SavedProvider.objects.update_or_create(
        id=provider.id, defaults=values, create_defaults=values | {"created_at": clock.now()}
    )
    if model_names is not None:
        Observed(id=provider.id, model_names=model_names).save()


def _known_models(provider: Configured) -> list[str]:
    return Observed.objects.filter(id=provider.id).values_list("model_names", flat=True).first() or []


def _changed(provider_id: str, old: Configured | None, change: ProviderChange) -> Configured:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", provider_id):
        raise InvalidRequest(
            "A provider's id starts with a letter, and has up to 64 lowercase letters, digits, _ and -."
        )
    kind = change.provider_type or (old.type if old else provider_id)
    if kind not in VENDORS:
        raise InvalidRequest(f"providerType must be one of: {', '.join(VENDORS)}.")
    vendor, kept = VENDORS[kind], old if old and old.type == kind else None
    base_url = _checked_url(change.base_url or (kept.base_url if kept else vendor.base_url))
    key = header_safe(change.api_key, "key") if change.api_key and change.api_key.strip() else ""
    if not key and old and old.key_origin == "SAVED":
        if base_url != old.base_url:  # Or whoever may edit a provider could have its key sent to them.
            raise InvalidRequest(
                "The saved key is only ever sent to the address it was saved for. Enter the key again."
            )
        key = old.api_key
    borrowed = environment_key(kind, base_url)
    api = change.api or (kept.api if kept else None)
    return Configured(
        id=provider_id,
        type=kind,
        base_url=base_url,
        api=None if api == "auto" else api,
        api_key=key or borrowed,
        key_origin="SAVED" if key else "ENVIRONMENT" if borrowed else "NONE",
        display_name=change.display_name or (kept.display_name if kept else vendor.name),
        model_patterns=change.model_patterns or (kept.model_patterns if kept else list(vendor.prefixes)),
        default_model=change.default_model or (kept.default_model if kept else usual_model(kind)),
        timeout_ms=change.timeout_ms or (old.timeout_ms if old else None),
        enabled=(old is None or old.enabled) if change.enabled is None else change.enabled,
    )


def _checked_url(url: str) -> str:
    url, _, query = url.strip().partition("?")
    url = url.rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # Any other query could hold a key, which would then be shown and stored as plain text.
    plain_query = re.fullmatch(r"(api-version=[\w.-]{1,40})?", query, re.ASCII)
    if not (valid and plain_query and re.fullmatch(r"[!-~]+", url)) or re.search("[@#]", url):
        raise InvalidRequest(
            "The base URL must look like https://host/v1, with no credential in it, and no query but ?api-version=."
        )
    return f"{url}?{query}" if query else url


def existing(actor: Principal, provider_id: str) -> Configured:
    authorize(actor, May.CONFIGURE)
    provider = Directory().get(provider_id)
    if provider is None:
        raise NotFound(f"There is no provider '{provider_id}'.")
    return provider


def _try(provider: Configured) -> str:
    """Gives the model that answered."""
    if not provider.api_key:
        raise ProviderTestFailed(f"{provider.display_name} has no key. Enter one.")
    pool.give_back()
    model = provider.default_model or _listed_model(provider)
    hooks.client.try_model(provider, model)
    return model


def _listed_model(gateway: Configured) -> str:
    """For a gateway for which nobody has named a model. One that is allowed already comes first."""
    remedy = "Name one of its models as the model to test (defaultModel)."
    try:
        listed = [name for name in hooks.client.list_models(gateway) if gateway.match_length(name) >= 0]
    except ProviderTestFailed as failure:
        raise ProviderTestFailed(f"{failure.message} {remedy}") from None
    if not listed:
        raise ProviderTestFailed(f"It lists no model with one of its prefixes. {remedy}")
    return next((name for name in allow_list() if name in listed), listed[0])


def test(actor: Principal, provider_id: str) -> None:
    _try(existing(actor, provider_id))
    Observed.objects.filter(id=provider_id).update(no_credit_at=None)


def refresh_models(actor: Principal, provider_id: str) -> None:
    if error := discover(existing(actor, provider_id)):
        raise ProviderTestFailed(error)


def discover(provider: Configured) -> str:
    """Read the provider's list of models. On failure the last list stays, and the reason is returned."""
    pool.give_back()
    found: dict[str, Any]
    try:
        listed = hooks.client.list_models(provider)
        # Vendors leave aliases out of their lists, and the model that passed the test may be one.
        tested = [name for name in _known_models(provider) if name == provider.default_model]
        found = {"model_names": sorted({*listed, *tested}), "list_error": ""}
    except ProviderTestFailed as failure:
        found = {"list_error": failure.message}
    Observed.objects.update_or_create(id=provider.id, defaults=found | {"listed_at": clock.now()})
    return str(found["list_error"])


@audit.audited("PROVIDER_DELETED", "provider_id")
def delete(actor: Principal, provider_id: str) -> None:
    if not existing(actor, provider_id).saved:
        raise InvalidRequest(f"'{provider_id}' comes from the environment. Unset it there, or disable it.")
    SavedProvider.objects.filter(id=provider_id).delete()
    Observed.objects.filter(id=provider_id).delete()
    remember_real_default()


@audit.audited("DEFAULT_MODEL_SET", "model")
def set_default_model(actor: Principal, model: str | None) -> None:
    """With no model, Rulith goes back to choosing one."""
    authorize(actor, May.CONFIGURE)
    if model:
        Directory().require_usable(model, "the Default model")
    Setting.write(DEFAULT_MODEL, model or "")
    remember_real_default()
