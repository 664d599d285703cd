"""Settings: what each model costs, and the owner's own prices."""

from django import forms as fields
from django.http import HttpResponse

from console import forms
from console.pages import Request, done, page, show
from console.paging import paged
from engine.access.permissions import May
from engine.db import clock
from engine.providers import prices
from engine.providers.directory import Directory
from engine.providers.models import Price
from engine.providers.rates import from_row

# Each model's price is a look-up of its own, and a provider may list thousands.
PAGE_SIZE = 25


def _rate(label: str, *, required: bool) -> fields.DecimalField:
    widget = fields.TextInput({"inputmode": "decimal", "class": "mono"})
    return fields.DecimalField(
        label=label, required=required, min_value=0, max_value=100_000, decimal_places=12, widget=widget
    )


class PriceForm(fields.Form):
    model = fields.CharField(max_length=255)
    input_per_million = _rate("Input", required=True)
    output_per_million = _rate("Output", required=True)
    cache_read_per_million = _rate("Cache read", required=False)
    cache_write_per_million = _rate("Cache write", required=False)
    provider = fields.CharField(max_length=255, required=False, widget=fields.Select)
    effective_from = fields.DateTimeField(
        label="From (UTC)",
        required=False,
        widget=fields.DateTimeInput({"type": "datetime-local"}),
        help_text="Blank for now.",
    )


def _form(request: Request, directory: Directory) -> PriceForm:
    form = PriceForm(forms.posted(request, "add"))
    named = [(each.id, f"{each.display_name} ({each.id})") for each in directory.all]
    form.fields["provider"].widget.choices = [("", "Any"), *named]
    return form


def _add(request: Request) -> HttpResponse:
    prices.add(request.user, forms.message(prices.NewPrice, **forms.cleaned(PriceForm(request.POST))))
    return done(request, "The price is added.")


def _delete(request: Request) -> HttpResponse:
    prices.delete(request.user, forms.posted_id(request, "price"))
    return done(request, "The price is deleted.")


@page(May.CONFIGURE, add=_add, delete=_delete)
def model_prices(request: Request) -> HttpResponse:
    directory, now, wanted = Directory(), clock.now(), request.GET.get("model", "").strip()
    listed = paged(request, [name for name in directory.allowed_models if wanted.lower() in name.lower()], PAGE_SIZE)
    own = Price.objects.filter(source=Price.Source.ADMIN).order_by("model", "-effective_from", "-id")
    own_page = paged(request, own, PAGE_SIZE, "own")
    return show(
        request,
        "prices",
        wanted=wanted,
        listed=listed,
        in_effect=[(name, prices.rates_for(name, directory.provider_for(name), now)) for name in listed],
        own=own_page,
        own_rates=[(price, from_row(price), prices.has_no_provider(price, directory)) for price in own_page],
        form=_form(request, directory),
    )
