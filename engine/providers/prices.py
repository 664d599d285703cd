"""What a model costs: the owner's price, else the daily catalog's where it applies, else the shipped snapshot's.

The catalog holds OpenRouter's prices, so what it says of a call depends on who sells that call. Where the
sources leave a doubt, the dearer rate counts: a budget may stop early, but must not be passed.
"""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Annotated
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import Field

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.db import clock, configuration, prepared
from engine.protocol.errors import InvalidRequest, NotFound, Refused
from engine.protocol.providers import GATEWAY, VENDORS, ModelName, Provider
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import Label, Message
from engine.providers import catalog, snapshot
from engine.providers.directory import Directory
from engine.providers.models import Price
from engine.providers.rates import Rate, Tier, TokenCount, dearest, from_row, to_columns
from engine.providers.rates import Rates as Rates
from engine.providers.rates import Usage as Usage

OPENROUTER = "openrouter"

# By seller, the catalog's vendors whose list price both that seller and OpenRouter charge. DeepSeek is not
# here: anyone may host open weights, and the catalog shows what such hosts ask, often far below the maker.
LIST_PRICE_VENDORS = {
    "openai": ("openai",),
    "anthropic": ("anthropic",),
    "google": ("google",),
    "x-ai": ("x-ai",),
    "azure": ("openai", "anthropic"),
}
# The open weights of those same vendors.
OPEN_WEIGHTS = ("gpt-oss", "gemma")


def plain(amount: Decimal | None) -> Decimal | None:
    """Without the trailing zeros that its column adds."""
    return None if amount is None else Decimal(f"{amount.normalize():f}")


@configuration.cached(Price)
@prepared.query
def _history(model: str, short_name: str, provider_id: str, provider_type: str) -> QuerySet[Price]:
    own = Q(source=Price.Source.ADMIN, model=model, provider__in=["", provider_id, provider_type])
    rows = Price.objects.filter(own | Q(source=Price.Source.CATALOG, model=short_name))
    return rows.order_by("source", "provider", "catalog_id", "effective_from", "id")


def _rows(model: str, provider_id: str, provider_type: str, at: datetime) -> list[Price]:
    """The newest of the owner's prices for each scope, and of each catalog entry that may be this model."""
    history = _history(model, catalog.short_name(model), provider_id, provider_type)
    newest = {(row.source, row.provider, row.catalog_id): row for row in history if row.effective_from <= at}
    return list(newest.values())


def rates_for(model: str, provider: Provider | None, at: datetime, input_tokens: int = 0) -> Rates | None:
    """None means unpriced, which is never the same as free."""
    scopes = (provider.id, provider.type) if provider else ("", "")
    rows = _rows(model, *scopes, at)
    own = {row.provider: row for row in rows if row.source == Price.Source.ADMIN}
    closest = next((own[scope] for scope in (*scopes, "") if scope in own), None)
    rates = from_row(closest) if closest else _public_rates(model, provider, rows, at)
    return rates and replace(rates, prompt_tokens=input_tokens)


def _public_rates(model: str, provider: Provider | None, rows: list[Price], at: datetime) -> Rates | None:
    entries = [from_row(row) for row in rows if row.catalog_id]
    # The first release stored one row for a name, with no vendor and no tiers. It stands in until the catalog is
    # read again, but never for a vendor's own price, and never below the snapshot.
    untiered = [] if entries else [from_row(row) for row in rows]
    seller = _seller(model, provider) if provider else None
    if provider is None or seller is None:
        # A gateway may buy from OpenRouter or from the model's maker, and we cannot tell which.
        shipped = [snapshot.rates(model.rpartition("/")[2], None, at), snapshot.rates(model, OPENROUTER, at)]
        return dearest([*catalog.elsewhere(model, entries), *untiered, *shipped])
    if seller == OPENROUTER:
        if listed := catalog.at_openrouter(model, entries):
            return dearest(listed)
        plain_model = catalog.without_variant(model)
        return dearest([*untiered, snapshot.rates(plain_model, OPENROUTER, at)]) if plain_model else None
    name = provider.wire_name(model)
    vendors = () if catalog.short_name(name).startswith(OPEN_WEIGHTS) else LIST_PRICE_VENDORS.get(seller, ())
    # The catalog brings new models and price rises. A lower price there may be a discount of OpenRouter's own.
    return dearest([*catalog.elsewhere(name, entries, vendors), snapshot.rates(name, seller, at)])


def _seller(model: str, provider: Provider) -> str | None:
    """Who bills for the call, by the snapshot's id. None for a gateway or a local server."""
    if seller := snapshot.seller_at(provider.base_url):
        return seller
    if provider.type == OPENROUTER:
        return OPENROUTER
    # A vendor's type at an unknown address is taken for a proxy, as long as the model is that vendor's.
    if provider.type != GATEWAY and model.lower().startswith(VENDORS[provider.type].prefixes):
        return "google" if provider.type == "gemini" else provider.type
    return None


class NewRates(Message):
    input_per_million: Rate
    output_per_million: Rate
    cache_read_per_million: Rate | None = None
    cache_write_per_million: Rate | None = None

    def tier(self, above: int) -> Tier:
        cached = self.cache_read_per_million, self.cache_write_per_million
        return Tier(above, self.input_per_million, self.output_per_million, *cached)


class NewTier(NewRates):
    above_input_tokens: TokenCount


class NewPrice(NewRates):
    model: ModelName
    provider: Label | None = None
    tiers: Annotated[list[NewTier], Field(max_length=10)] = []
    effective_from: datetime | None = None


@transaction.atomic
def add(actor: Principal, price: NewPrice) -> Price:
    authorize(actor, May.CONFIGURE)
    known = [*(provider.id for provider in Directory().all), *VENDORS]
    if price.provider and price.provider not in known:
        remedy = did_you_mean(price.provider, known, "Give a provider's id or type, or leave it out for any provider.")
        raise InvalidRequest(f"There is no provider '{price.provider}'. {remedy}")
    start = price.effective_from or clock.now()
    if not 1970 <= start.year < 9000:
        raise InvalidRequest("effectiveFrom must lie between the years 1970 and 8999.")
    tiers = [price.tier(0), *(tier.tier(tier.above_input_tokens) for tier in price.tiers)]
    if any(shorter.above >= longer.above for shorter, longer in pairwise(tiers)):
        raise InvalidRequest("Each tier's aboveInputTokens must be greater than 0 and than the one before it.")
    about = {"input": price.input_per_million, "output": price.output_per_million, "provider": price.provider}
    audit.record(actor, "PRICE_ADDED", None, price.model, **about, since=f"{start:%Y-%m-%d %H:%M}")
    return Price.objects.create(
        source=Price.Source.ADMIN,
        model=price.model,
        provider=price.provider or "",
        effective_from=start if start.tzinfo else start.replace(tzinfo=UTC),
        **to_columns(tiers),
    )


def has_no_provider(price: Price, directory: Directory) -> bool:
    """Such a price applies to no call."""
    return bool(price.provider) and all(price.provider not in (each.id, each.type) for each in directory.all)


@audit.audited("PRICE_DELETED", "price_id")
def delete(actor: Principal, price_id: UUID) -> None:
    authorize(actor, May.CONFIGURE)
    price = Price.objects.filter(id=price_id, source=Price.Source.ADMIN).first()
    if price is None:
        raise NotFound(f"There is no price {price_id}.")
    if price.effective_from <= clock.now() and not has_no_provider(price, Directory()):
        raise Refused("This price has taken effect, and past costs rest on it. Add a newer price instead.")
    price.delete()
