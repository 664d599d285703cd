"""Settings: AI providers, and the Default model."""

from typing import Any

from django import forms as fields
from django.http import HttpResponse
from django.urls import reverse

from console import forms
from console.pages import Request, done, page, show
from engine.access.permissions import May
from engine.protocol.errors import Refused
from engine.protocol.providers import VENDORS
from engine.providers import commands
from engine.providers.directory import AUTO, DEFAULT_MODEL, Configured, Directory
from engine.providers.models import Setting

API_NAMES = {
    AUTO: "As the address suggests",
    "chat": "OpenAI Chat Completions",
    "responses": "OpenAI Responses",
    "anthropic": "Anthropic Messages",
    "gemini": "Google Gemini",
}


class DefaultModelForm(fields.Form):
    model = fields.CharField(required=False, max_length=255)


class ProviderForm(fields.Form):
    provider_type = fields.ChoiceField(label="Type", choices=[(kind, vendor.name) for kind, vendor in VENDORS.items()])
    api_key = fields.CharField(
        label="API key",
        required=False,
        widget=fields.PasswordInput({"autocomplete": "new-password"}),  # This widget never renders its value.
        help_text="Stored encrypted, and never shown again.",
    )
    base_url = fields.CharField(
        label="Base URL", required=False, help_text="Blank for the vendor's own. A gateway needs one: https://host/v1."
    )
    api = fields.ChoiceField(
        label="API",
        required=False,
        choices=API_NAMES.items(),
        help_text="A vendor's own address gets its own API, and any other gets Chat Completions. "
        "GPT-5.6 and later need Responses to call tools.",
    )
    default_model = fields.CharField(
        label="Model to test",
        required=False,
        help_text="Blank for the vendor's usual one, or one that a gateway lists.",
    )
    model_patterns = fields.CharField(
        label="Model prefixes",
        required=False,
        help_text="Models that start with one of these go to this provider. Separate them with commas; * takes all.",
    )
    display_name = fields.CharField(label="Name", required=False)
    id = fields.CharField(label="Id", required=False, help_text="Only needed for a second provider of one type.")


def _chosen(request: Request) -> Configured:
    return commands.existing(request.user, request.POST.get("provider", ""))


def _set_default(request: Request) -> HttpResponse:
    commands.set_default_model(request.user, forms.cleaned(DefaultModelForm(request.POST))["model"])
    return done(request, "The Default model is saved.")


def _switch(request: Request) -> HttpResponse:
    chosen, enabled = _chosen(request), request.POST.get("enabled") == "true"
    commands.save(request.user, chosen.id, forms.message(commands.ProviderChange, enabled=enabled))
    return done(request, f"{chosen.display_name} is {'enabled' if enabled else 'disabled'}.")


def _test(request: Request) -> HttpResponse:
    chosen = _chosen(request)
    commands.test(request.user, chosen.id)
    return done(request, f"{chosen.display_name} answered.")


def _refresh(request: Request) -> HttpResponse:
    chosen = _chosen(request)
    commands.refresh_models(request.user, chosen.id)
    return done(request, f"The models of {chosen.display_name} have been read again.")


def _remove(request: Request) -> HttpResponse:
    chosen = _chosen(request)
    commands.delete(request.user, chosen.id)
    return done(request, f"What was saved for {chosen.display_name} is removed.")


@page(May.CONFIGURE, set_default=_set_default, switch=_switch, test=_test, refresh=_refresh, remove=_remove)
def providers(request: Request) -> HttpResponse:
    directory, chosen = Directory(), Setting.read(DEFAULT_MODEL)
    return show(
        request,
        "providers",
        default_model=directory.default_model,
        can_run=directory.can_run(directory.default_model or ""),
        retirement=directory.retirement_notice(None),
        chosen_model=chosen,
        models=directory.choices(chosen if chosen == directory.default_model else None),
        providers=[_shown(directory, each) for each in directory.all],
    )


def _shown(directory: Directory, provider: Configured) -> dict[str, Any]:
    """Without its key, which stays out of the template's reach."""
    return provider.model_dump(exclude={"api_key"}) | {
        "api": API_NAMES[provider.endpoint().api],
        "models": directory.listed_by(provider),
        "observed": directory.observed.get(provider.id),
        "retirement": provider.default_model and directory.retirement_notice(provider.default_model),
    }


def _form(request: Request, old: Configured | None) -> ProviderForm:
    initial: dict[str, Any] = {}
    if old:
        initial = old.model_dump(include={"base_url", "default_model", "display_name"})
        initial |= {"provider_type": old.type, "api": old.api or AUTO, "model_patterns": ", ".join(old.model_patterns)}
    form = ProviderForm(forms.posted(request, "save"), initial=initial)
    if old:
        del form.fields["id"]
        form.fields["provider_type"].disabled = True
        for field in form.fields.values():
            field.help_text = ""
        form.fields["api_key"].help_text = "Blank keeps the key that it has."
    return form


def _save(request: Request, provider_id: str | None = None) -> HttpResponse:
    given = forms.cleaned(_form(request, commands.existing(request.user, provider_id) if provider_id else None))
    if provider_id is None:
        provider_id = given["id"] or given["provider_type"]
        if (existing := Directory().get(provider_id)) and existing.saved:
            raise Refused(f"There is already a provider '{provider_id}'. Edit it, or give this one another id.")
    given["model_patterns"] = given["model_patterns"].replace(",", " ").split()
    commands.save(request.user, provider_id, forms.message(commands.ProviderChange, **given))
    saved = commands.existing(request.user, provider_id)
    caveat = "" if saved.api_key else " It has no key, so it was not tested and cannot run yet."
    if saved.api_key and not given["default_model"]:
        caveat = f" Its model is {saved.default_model}." if saved.default_model else ""
    return done(request, f"{saved.display_name} is saved.{caveat}", reverse("providers"))


@page(May.CONFIGURE, save=_save)
def provider(request: Request, provider_id: str | None = None) -> HttpResponse:
    old = commands.existing(request.user, provider_id) if provider_id else None
    return show(request, "provider", name=old and old.display_name, form=_form(request, old))
