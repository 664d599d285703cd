"""What a model costs: the owner's price, else the daily catalog, else the shipped snapshot."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic import Field

from engine.access import audit, clock, prepared
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.protocol.errors import InvalidRequest, NotFound, Refused
from engine.protocol.providers import GATEWAY, ModelName, Provider
from engine.protocol.wire import Label, Message
from engine.providers.models import Price

SNAPSHOT = "SNAPSHOT"
MILLION = 1_000_000

Rate = Annotated[Decimal, Field(ge=0, le=100_000, decimal_places=12)]


@dataclass(frozen=True)
class Usage:
    input: int  # With the cached tokens.
    output: int  # With the reasoning tokens.
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Rates:
    source: str
    matched: str  # The name under which the source knows the model; matching can be loose.
    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    def cost(self, usage: Usage) -> Decimal:
        """Each token once. A cached token with no rate of its own costs what a fresh one does."""
        read = min(usage.cache_read, usage.input)
        written = min(usage.cache_write, usage.input - read)
        total = (usage.input - read - written) * self.input + usage.output * self.output
        total += read * (self.input if self.cache_read is None else self.cache_read)
        total += written * (self.input if self.cache_write is None else self.cache_write)
        return total / MILLION

    def worst_case(self, input_tokens: int, output_tokens: int) -> Decimal:
        dearest_input = max(self.input, self.cache_read or 0, self.cache_write or 0)
        return (input_tokens * dearest_input + output_tokens * self.output) / MILLION


def plain(amount: Decimal | None) -> Decimal | None:
    """Without the trailing zeros that its column adds."""
    return None if amount is None else Decimal(f"{amount.normalize():f}")


def catalog_name(model: str) -> str:
    """Catalogs differ in vendor prefix, dot or dash, `:variant` and date suffix."""
    name = model.lower().rpartition("/")[2].partition(":")[0].replace(".", "-")
    return re.sub(r"-(\d{4}-\d\d-\d\d|\d{8})$", "", name)


@prepared.query
def _price(model: str, listed_as: str, provider_id: str, provider_type: str, at: datetime) -> QuerySet[Price]:
    own = Q(source=Price.Source.ADMIN, model=model, provider__in=["", provider_id, provider_type])
    rows = Price.objects.filter(own | Q(source=Price.Source.CATALOG, model=listed_as), effective_from__lte=at)
    # ADMIN sorts before CATALOG; then comes a price for this very provider, for its type, and for any.
    order = ("source", "-for_this_one", "-provider", "-effective_from", "-id")
    return rows.alias(for_this_one=Q(provider=provider_id)).order_by(*order)[:1]


def rates_for(model: str, provider: Provider | None, at: datetime, input_tokens: int = 0) -> Rates | None:
    """None means unpriced, which is never the same as free."""
    for row in _price(model, catalog_name(model), *((provider.id, provider.type) if provider else ("", "")), at):
        return Rates(row.source, row.model, row.input, row.output, row.cache_read, row.cache_write)
    return _from_snapshot(model, provider, at, input_tokens)


def _from_snapshot(model: str, provider: Provider | None, at: datetime, input_tokens: int) -> Rates | None:
    import genai_prices  # Takes most of a second, which only processes that price should pay.

    if provider and provider.type != GATEWAY:
        guesses = [(provider.wire_name(model), "google" if provider.type == "gemini" else provider.type)]
    else:
        guesses = []
    for name, vendor in [*guesses, (model, "openrouter" if "/" in model else None)]:
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=vendor, genai_request_timestamp=at)
        except LookupError:
            continue
        kinds = ("input", "output", "cache_read", "cache_write")
        fresh, output, read, written = (
            _tier(getattr(found.model_price, f"{kind}_mtok"), input_tokens) for kind in kinds
        )
        if fresh is not None and output is not None:
            return Rates(SNAPSHOT, found.model.id, fresh, output, read, written)
    return None


def _tier(rate: Any, input_tokens: int) -> Decimal | None:
    if rate is None or isinstance(rate, Decimal):
        return rate
    reached: list[Decimal] = [rate.base, *(tier.price for tier in rate.tiers if input_tokens > tier.start)]
    return reached[-1]


class NewPrice(Message):
    model: ModelName
    provider: Label | None = None
    input_per_million: Rate
    output_per_million: Rate
    cache_read_per_million: Rate | None = None
    cache_write_per_million: Rate | None = None
    effective_from: datetime | None = None


@audit.audited("PRICE_ADDED", "price")
def add(actor: Principal, price: NewPrice) -> Price:
    authorize(actor, May.CONFIGURE)
    start = price.effective_from or clock.now()
    if not 1970 <= start.year < 9000:
        raise InvalidRequest("effectiveFrom must lie between the years 1970 and 8999.")
    return Price.objects.create(
        source=Price.Source.ADMIN,
        model=price.model,
        provider=price.provider or "",
        input=price.input_per_million,
        output=price.output_per_million,
        cache_read=price.cache_read_per_million,
        cache_write=price.cache_write_per_million,
        effective_from=start if start.tzinfo else start.replace(tzinfo=UTC),
    )


@audit.audited("PRICE_DELETED", "price_id")
def delete(actor: Principal, price_id: UUID) -> None:
    authorize(actor, May.CONFIGURE)
    own = Price.objects.filter(id=price_id, source=Price.Source.ADMIN)
    if not own.filter(effective_from__gt=clock.Now()).delete()[0]:
        if own.exists():
            raise Refused("This price has taken effect, and past costs rest on it. Add a newer price instead.")
        raise NotFound(f"There is no price {price_id}.")
