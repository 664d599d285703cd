"""Compares the receivers' books with the journal, as the signed receipts give it."""

from collections import Counter
from datetime import UTC, datetime

from cryptography.hazmat.primitives.serialization import load_pem_public_key

from engine.evidence import verifying
from engine.protocol.receipts import Broken
from tests.chaos.business import BUDGET, effect_of, is_bystander, order_in
from tests.chaos.cluster import HELD_UP_SECONDS
from tests.chaos.outside import REFUND, WRITES


def findings(business):
    """Pairs of a broken promise and where."""
    api, outside, poisoned = business.api, business.outside, business.started.get("poison")
    runs = [run for run in api.every("/instances") if not is_bystander(run)] + api.every("/cases")
    runs += api.every("/sessions")
    roots = {run["id"] for run in runs if not run.get("parentInstanceId")}
    yield from (("doubled start", id) for id in roots - set(business.started.values()))
    yield from (("stuck", order) for order in business.orders if business.started.get(order) not in roots)
    yield from (("stuck", run["id"]) for run in runs if run["status"] != "COMPLETED" and run["id"] != poisoned)
    yield from (("held up", id) for id, seconds in bystander_seconds(api).items() if seconds > HELD_UP_SECONDS)
    if poisoned and business.poison_incident != "LEASES_LOST":
        yield "handed out for ever", poisoned

    journal, key = Counter(), load_pem_public_key(api.get("/receipts/public-key")["pem"].encode())
    for run in (run for run in runs if run["status"] != "RUNNING"):
        receipt = api.get(f"/instances/{run['id']}/receipt")
        try:
            if verifying.verify(receipt, key).gaps:
                yield "incomplete receipt", run["id"]
        except Broken:
            yield "broken receipt", run["id"]
        journal.update(_writes(receipt))

    effects = outside.effects()
    yield from (("doubled effect", each) for each, times in effects.items() if times > 1)
    yield from (("effect that the journal lacks", each) for each in effects.keys() - journal.keys())
    yield from (("lost effect", each) for each in journal.keys() - effects.keys())
    yield from (("unapproved effect", order) for order in outside.unapproved)
    yield from (("work left undone", each) for each in _owed(business) if not effects[each])
    for order, kind in business.orders.items():
        if kind == "spend" and outside.billed[order] > BUDGET:
            yield "budget passed", order
    if outside.shop.count("refund") * REFUND > business.refund_limit:
        yield "limit passed", "refunds"
    yield from (("unexpected answer", each) for each in api.unexpected)
    yield from (("crash", name) for name in business.cluster.died())


def bystander_seconds(api):
    """How long each took, or has taken so far, beyond the second of its timer."""
    moment = datetime.fromisoformat
    return {
        run["id"]: (
            (moment(run["endDate"]) if run["endDate"] else datetime.now(UTC)) - moment(run["startDate"])
        ).total_seconds()
        - 1
        for run in filter(is_bystander, api.every("/instances"))
    }


def _writes(receipt):
    calls = {entry["id"]: entry for entry in receipt["entries"] if entry.get("kind") == "TOOL_CALL"}
    for call in calls.values():
        if call["state"] == "COMPLETED" and (effect := effect_of(call["tool"])) in (*WRITES, "payment"):
            yield order_in(call["content"]["request"]), effect


def _owed(business):
    for order, kind in business.orders.items():
        if kind in ("settle", "session"):
            yield from ((order, "reserve"), (order, "notify"))
        elif kind in ("case", "complaint") and (business.price(order) == "9.00" or business.approves(order)):
            yield order, "payment"
