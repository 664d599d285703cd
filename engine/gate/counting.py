"""The digests under which `once_per` and limits remember calls across Runs, in today's form and in format 1's."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

from engine.board import keys, limits
from engine.db import configuration, sealing
from engine.gate.controls import LIMIT_REACHED, Judgement, Refusal
from engine.gate.models import FormerKeyOrder
from engine.protocol import exact
from engine.protocol.documents.governance import Limit
from engine.runs import rows
from engine.runs.journal import once, totals
from engine.runs.models import Call
from engine.runs.unit import Unit

FOLDING = (
    "That counts values which differ only in letter case, spacing or how a character is written as the same "
    "(match: folded)."
)


def once_keys(unit: Unit, judgement: Judgement) -> list[exact.Json]:
    project_id, scope = unit.run.project_id, judgement.once_scope
    return [
        vars(
            once.Key(
                exact=sealing.keyed_digest("once", project_id, scope, "exact", key.text("exact")),
                folded=sealing.keyed_digest("once", project_id, scope, "folded", key.text("folded")),
                match_folded=key.match == "folded",
                former=list(_former_once_keys(project_id, scope, key)),
            )
        )
        for key in judgement.once_per
    ]


def already_done(holder: once.Holder) -> Refusal:
    why = "this may be done only once, and it has been done."
    return Refusal(f"{why} {FOLDING}" if holder.by_folding else why, once.ALREADY_DONE)


def take_shares(unit: Unit, call: Call, judgement: Judgement) -> Refusal | None:
    """Add the call to the total of each limit, or else to none."""
    shares = {}
    for limit in judgement.limits:
        try:
            shares[_share(unit, limit, judgement.values)] = limit
        except keys.Unmeasurable as fault:
            _note_objection(call, limit)
            if not limit.observe:
                return Refusal(str(fault), LIMIT_REACHED)
    refused = totals.take(unit, call, list(shares))
    if refused is None:
        _observe(unit, call, {share: limit for share, limit in shares.items() if limit.observe})
        return None
    _note_objection(call, shares[refused])
    why = f"it would pass the limit '{refused.name}'. {refused.text}"
    if shares[refused].match == "folded" and refused.other_key:
        as_written = totals.used([refused.other_key, *refused.former_keys], unit)
        why += f" {FOLDING}" if refused.fits(as_written, refused.other_key) else ""
    return Refusal(why, LIMIT_REACHED)


def limit_in_the_way(unit: Unit, judgement: Judgement) -> Limit | None:
    """One that would refuse the call if it were sent now."""
    for limit in (each for each in judgement.limits if not each.observe):
        try:
            share = _share(unit, limit, judgement.values)
        except keys.Unmeasurable:
            return limit
        if not share.fits(totals.used([share.key, *share.former_keys], unit)):
            return limit
    return None


def _observe(unit: Unit, call: Call, shares: dict[totals.Share, Limit]) -> None:
    """Note each limit that only observes, and that this call has just taken past its `max`."""
    for share, limit in shares.items():
        if sum(totals.used([share.key, *share.former_keys], unit).values()) > limit.max:
            _note_objection(call, limit)


def _note_objection(call: Call, limit: Limit) -> None:
    objection, known = (
        {"limit": limit.id, "effect": "deny", "observed": limit.observe},
        call.verdict.get("objections", []),
    )
    call.verdict = call.verdict | {"objections": known if objection in known else [*known, objection]}


def _share(unit: Unit, limit: Limit, values: Any) -> totals.Share:
    project_id = unit.run.project_id
    other = limits.total(limit, values, unit.now, "exact" if limit.match == "folded" else "folded")
    return totals.Share(
        totals.key(project_id, *limits.total(limit, values, unit.now)),
        limits.amount(limit, values),
        Decimal("Infinity") if limit.observe else limit.max,
        limit.id,
        limit.text,
        other_key=totals.key(project_id, *other) if limit.per else None,
        former_keys=_former_totals(unit, limit, values) if limit.per else (),
    )


@configuration.cached(FormerKeyOrder)
def _former_orders(project_id: UUID, scope: str, *, of_limit: bool) -> list[FormerKeyOrder]:
    orders = rows.find(FormerKeyOrder, {"project_id": project_id, "scope": scope})
    return [each for each in orders if (each.kind == FormerKeyOrder.Kind.LIMIT) == of_limit]


def _former_once_keys(project_id: UUID, scope: str, key: keys.Key) -> Iterator[str]:
    for order in _former_orders(project_id, scope, of_limit=False):
        values = _in_order(key.values, order.names)
        if order.kind == FormerKeyOrder.Kind.TOOL:
            identity = [scope, [keys.folded_by_format_1(value) for value in values]]
        else:
            identity = [scope, *map(keys.as_written, values)]
        yield sealing.keyed_digest("once", project_id, exact.digest(identity))


def _former_totals(unit: Unit, limit: Limit, values: Any) -> tuple[str, ...]:
    project_id, period = unit.run.project_id, limits.period(limit.every, unit.now)
    named = keys.of(limit.per, values, limit.match).values
    orders = _former_orders(project_id, limit.id, of_limit=True)
    parts = {tuple(map(keys.folded_by_format_1, _in_order(named, order.names))) for order in orders}
    return tuple(sorted(totals.key(project_id, limit.id, period, *each) for each in parts))


def _in_order(values: Mapping[str, Any], names: list[str]) -> list[Any]:
    """Where the names have changed since, a value's place is all there is to go by, as it was in format 1."""
    return [values[name] for name in names] if set(names) == values.keys() else list(values.values())
