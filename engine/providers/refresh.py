"""The two daily readings from outside: each provider's models, and the public price catalog."""

import logging
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import httpx
from django.db import transaction
from pydantic import TypeAdapter

from engine.access import clock, pool
from engine.protocol import config, exact
from engine.providers import commands
from engine.providers.directory import Directory
from engine.providers.models import Price, Setting
from engine.providers.prices import MILLION, Rate, catalog_name

log = logging.getLogger(__name__)

DAILY, AFTER_A_FAILURE = timedelta(days=1), timedelta(hours=1)
CATALOG_URL = "https://openrouter.ai/api/v1/models"
CATALOG_DUE = "catalog_due_at"
MAX_CATALOG_BYTES = 32 << 20

_rate: TypeAdapter[Decimal] = TypeAdapter(Rate)
Row = tuple[Decimal | None, ...]  # Input, output, cache read, cache write.


def refresh_if_due() -> None:
    now = clock.now()
    if config.flag("MODEL_DISCOVERY_ENABLED", True):
        directory = Directory()
        for provider in directory.enabled:
            seen = directory.observed.get(provider.id)
            fresh = seen and seen.listed_at and now < seen.listed_at + (AFTER_A_FAILURE if seen.list_error else DAILY)
            if provider.api_key and not fresh and commands.discover(provider):
                log.warning("could not list the models of provider %s", provider.id)
    due = Setting.read(CATALOG_DUE)
    if config.flag("PRICE_CATALOG_ENABLED", True) and (not due or now >= datetime.fromisoformat(due)):
        Setting.write(CATALOG_DUE, (now + AFTER_A_FAILURE).isoformat())
        try:
            _store_catalog(_read_catalog(), now)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
            log.warning("could not read the price catalog (%s); known prices stay", type(error).__name__)


def _read_catalog() -> dict[str, Row]:
    pool.give_back()
    body = bytearray()
    with httpx.stream("GET", config.text("PRICE_CATALOG_URL", CATALOG_URL), timeout=30) as response:
        for chunk in response.raise_for_status().iter_bytes():
            body += chunk
            if len(body) > MAX_CATALOG_BYTES:
                raise ValueError("the catalog is too large")
    catalog: dict[str, Row] = {}
    for entry in exact.parse(bytes(body))["data"]:
        if row := _row(entry):
            name = catalog_name(entry["id"])
            catalog[name] = max(row, catalog.get(name, row), key=lambda rates: rates[:2])
    return catalog


def _row(entry: Any) -> Row | None:
    """None for an entry without a usable name and prices, such as a router that lists -1."""
    try:
        # No colon: a `:free` variant shares its name with the paid model, and must not price that at zero.
        if not re.fullmatch(r"[!-9;-~]{1,255}", entry["id"]):
            return None
        pricing = entry["pricing"]
        given = [
            pricing["prompt"],
            pricing["completion"],
            pricing.get("input_cache_read"),
            pricing.get("input_cache_write"),
        ]
        row = tuple(
            None if each is None else _rate.validate_python(round(Decimal(str(each)) * MILLION, 12)) for each in given
        )
    except (KeyError, TypeError, ValueError, ArithmeticError):
        return None
    return None if None in row[:2] else row


@transaction.atomic
def _store_catalog(catalog: dict[str, Row], now: datetime) -> None:
    latest = Price.objects.filter(source=Price.Source.CATALOG).order_by("model", "-effective_from").distinct("model")
    known = {price.model: (price.input, price.output, price.cache_read, price.cache_write) for price in latest}
    Price.objects.bulk_create(
        Price(
            source=Price.Source.CATALOG,
            model=model,
            effective_from=now,
            **dict(zip(("input", "output", "cache_read", "cache_write"), row, strict=True)),
        )
        for model, row in catalog.items()
        if known.get(model) != row
    )
    Setting.write(CATALOG_DUE, (now + DAILY).isoformat())
