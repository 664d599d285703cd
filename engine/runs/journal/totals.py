"""Totals across Runs. A call takes its share before it leaves, and gives it back only if it did not happen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from uuid import UUID

from engine.access.models import Project
from engine.board import limits
from engine.db import prepared, sealing
from engine.runs.commits import TotalChange
from engine.runs.models import Call, Total
from engine.runs.unit import Unit

_USED = f"SELECT key, used FROM {Total._meta.db_table} WHERE key = ANY($1)"


@dataclass(frozen=True)
class Share:
    key: str
    amount: Decimal
    most: Decimal
    name: str  # Of the limit.
    text: str
    # The total for the same values under the other `match`. It is kept up too, so that a change forgets nothing.
    other_key: str | None = None
    former_keys: tuple[str, ...] = ()  # Totals that format 1 began in this period. They count, and no longer grow.

    @property
    def keys(self) -> list[str]:
        return [self.key, self.other_key] if self.other_key else [self.key]

    def fits(self, so_far: Mapping[str, Decimal], key: str | None = None) -> bool:
        return sum(so_far.get(each, 0) for each in (key or self.key, *self.former_keys)) + self.amount <= self.most


def key(project_id: UUID, *parts: str) -> str:
    return sealing.keyed_digest("total", project_id, *parts)


@lru_cache(maxsize=1024)
def _spend_key(project_id: UUID, period: str) -> str:
    return key(project_id, "model spend", period)


def of_spend(project: Project, usd: Decimal, now: datetime) -> list[Share]:
    """A model call's shares. Its name is one that no document's limit can have."""
    caps = {"day": project.daily_usd, "month": project.monthly_usd}
    return [
        Share(
            _spend_key(project.id, limits.period(every, now)),
            usd,
            most,
            every,
            f"${most.normalize():f} a {every}",
        )
        for every, most in caps.items()
        if most is not None
    ]


def used(keys: Iterable[str], unit: Unit | None = None) -> dict[str, Decimal]:
    """With a `unit`, as its command has left them so far."""
    wanted, pending = list(keys), unit.tx.totals if unit else {}
    stored = dict(prepared.execute(_USED, [wanted])) if wanted else {}
    return stored | {key: stored.get(key, 0) + pending[key].amount for key in wanted if key in pending}


def too_much(shares: list[Share], so_far: Mapping[str, Decimal]) -> Share | None:
    return next((each for each in shares if not each.fits(so_far)), None)


def _lock(unit: Unit, keys: Iterable[str]) -> None:
    """An optimistic command locks nothing until its write."""
    if unit.tx.locking and (ordered := sorted(set(keys) - unit.tx.totals.keys())):
        Total.objects.bulk_create([Total(each) for each in ordered], ignore_conflicts=True)
        list(Total.objects.filter(key__in=ordered).order_by("key").select_for_update().values_list("key"))


def add(unit: Unit, amounts: Mapping[str, Decimal]) -> None:
    """The totals change with the command's commit."""
    _lock(unit, amounts)
    for each, amount in amounts.items():
        unit.tx.totals.setdefault(each, TotalChange()).amount += amount


def take(unit: Unit, call: Call, shares: list[Share]) -> Share | None:
    """Take all of the shares, or else take none and return one that does not fit."""
    if not shares:
        return None
    add(unit, {key: Decimal(0) for share in shares for key in share.keys})  # This locks them.
    former = [key for share in shares for key in share.former_keys]
    if not unit.tx.locking:
        _assume_room(unit, shares, used(former, unit))
    elif refused := too_much(shares, used([*(share.key for share in shares), *former], unit)):
        return refused
    amounts: dict[str, Decimal] = {}
    for share in shares:  # Two versions of a limit may add up different arguments. The larger one is counted.
        amounts |= {key: max(share.amount, amounts.get(key, share.amount)) for key in share.keys}
    call.shares = {key: str(amount) for key, amount in amounts.items()}
    count(unit, call, True)
    return None


def _assume_room(unit: Unit, shares: list[Share], former: Mapping[str, Decimal]) -> None:
    """The write fails if there is none, and the command then runs again under the locks."""
    for share in (each for each in shares if each.most.is_finite()):
        change, most = unit.tx.totals[share.key], share.most - sum(former.get(key, 0) for key in share.former_keys)
        change.most = most if change.most is None else min(most, change.most)


def count(unit: Unit, call: Call, counted: bool) -> None:
    """Add the call's shares to their totals even if that passes a limit, or take them out again."""
    if call.shares and call.counted != counted:
        call.counted = counted
        add(unit, {each: Decimal(amount) * (1 if counted else -1) for each, amount in call.shares.items()})
