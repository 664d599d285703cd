"""Limits across Runs: checking them in a document, and what one call adds to which total."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from engine.board.values import Value, from_json, identity
from engine.protocol import exact
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import Limit
from engine.protocol.suggest import did_you_mean

_PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
_AMOUNT = re.compile(r"\d{1,18}(\.\d{1,12})?", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?\d{1,100}(\.\d{1,100})?\s*", re.ASCII)


class Unmeasurable(Exception):
    """The call lacks a value that it is counted by. It must not be made."""


def check_limits(
    check: Checker, limits: Sequence[Limit], writes: Mapping[str, Collection[str] | None]
) -> dict[str, Limit]:
    """`writes` has the values that each write can be counted by, or None where nothing declares them."""
    for index, limit in enumerate(limits):
        here = check.at(index)
        if any(limit.id == earlier.id for earlier in limits[:index]):
            here.at("id").error(f"Two limits are called '{limit.id}'.", "Rename one.")
        for action in limit.action:
            if action not in writes:
                here.at("action").error(f"There is no write '{action}'.", did_you_mean(action, writes, "Name one."))
            elif (known := writes[action]) is not None:
                for name in {*limit.per, *filter(None, [limit.sum])} - set(known):
                    remedy = did_you_mean(name, known, "Name one of its 'args', or a variable of its 'when'.")
                    here.error(f"The board gives '{action}' no value '{name}'.", remedy)
    return {limit.id: limit for limit in limits}


def period(every: str, moment: datetime) -> str:
    return moment.astimezone(UTC).strftime(_PERIODS[every])


def keys(names: Sequence[str], values: Any) -> list[str]:
    """A model must not get a fresh total by writing "c-17 " for "C-17", or "17.0" for 17."""
    return [_key(from_json(_given(values, name))) for name in names]


def _key(value: Value) -> str:
    if isinstance(value, str):
        return identity(Decimal(value)) if _NUMBER.fullmatch(value) else value.strip().casefold()
    return identity(value)


def measure(limit: Limit, values: Any, now: datetime) -> tuple[tuple[str, ...], Decimal]:
    """Which total the call counts towards, and with how much."""
    amount = _given(values, limit.sum) if limit.sum else 1
    written = f"{Decimal(amount):f}" if type(amount) in exact.NUMBERS else amount
    if not (isinstance(written, str) and _AMOUNT.fullmatch(written)):
        raise Unmeasurable(f"'{limit.sum}' must be a number that is not negative, since a limit adds it up.")
    return (limit.id, period(limit.every, now), *keys(limit.per, values)), Decimal(written)


def _given(values: Any, name: str) -> Any:
    if not isinstance(values, dict) or values.get(name) is None:
        raise Unmeasurable(f"it has no '{name}', by which such calls are counted.")
    return values[name]
