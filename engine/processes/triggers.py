"""Starts that nobody asks for through the API: by a schedule, or by a signed request."""

import hashlib
from collections.abc import Callable
from uuid import UUID

from django.db import transaction

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize, starter
from engine.apl.triggers import Schedule
from engine.db import clock, prepared, sealing
from engine.processes import versions
from engine.processes.models import Delivery, Trigger
from engine.protocol import exact, signatures
from engine.protocol.errors import NotFound, Refused
from engine.runs.faults import skipping

BATCH = 50


def follow_schedule(project_id: UUID, key: str, schedule: Schedule | None) -> None:
    """After a deploy. An unchanged schedule keeps its due time, so that a deploy cannot skip a firing."""
    text = f"{schedule.cron} in {schedule.time_zone}" if schedule else ""
    trigger = Trigger.objects.get_or_create(project_id=project_id, key=key)[0]
    due_at = schedule.next_after(clock.now()) if schedule else None
    Trigger.objects.filter(id=trigger.id).exclude(schedule=text).update(schedule=text, due_at=due_at, refusal="")


_DUE = Trigger.objects.filter(due_at__lte=clock.Now())
_first_due = prepared.query(lambda: _DUE.order_by("due_at").values_list("id")[:BATCH])


def fire_due(start: Callable[[Principal, UUID, str, exact.Json], object]) -> int:
    """The next due time is saved in the start's own transaction, so any number of sweepers fire once."""
    fired = 0
    for (trigger_id,) in _first_due():
        with skipping(f"Trigger {trigger_id}"), transaction.atomic():
            for trigger in _DUE.filter(id=trigger_id).select_for_update(skip_locked=True):
                _fire(trigger, start)
                fired += 1
    return fired


def _fire(trigger: Trigger, start: Callable[[Principal, UUID, str, exact.Json], object]) -> None:
    schedule = versions.live(trigger.project_id, trigger.key).process.schedule
    assert schedule is not None
    variables = schedule.input | exact.loads(exact.dumps({"scheduledAt": trigger.due_at}))
    # The next firing is counted from now, so all that were missed during an outage become this one.
    trigger.fired_at, trigger.refusal = (now := clock.now()), ""
    trigger.due_at = schedule.next_after(now)
    try:
        start(starter("(schedule)", trigger.id, trigger.project_id), trigger.project_id, trigger.key, variables)
    except Refused as refusal:
        trigger.refusal = exact.printable(refusal.message)
    trigger.save(update_fields=["due_at", "fired_at", "refusal"])


def of(project_id: UUID, key: str) -> Trigger:
    return Trigger.objects.get(project_id=project_id, key=versions.live(project_id, key).version.key)


@audit.audited("TRIGGER_SECRET_ISSUED", "key", "scheme")
def set_secret(
    actor: Principal, project_id: UUID, key: str, scheme: signatures.Scheme, given: str | None
) -> str | None:
    """Replaces any earlier one. With none given it makes one, and returns it this once."""
    authorize(actor, May.MANAGE, project_id)
    trigger = of(project_id, key)
    secret = signatures.new_secret() if given is None else signatures.checked_secret(scheme, given)
    trigger.scheme, trigger.sealed_secret = scheme, sealing.seal(secret.encode(), trigger.id.bytes)
    trigger.save(update_fields=["scheme", "sealed_secret"])
    return secret if given is None else None


@audit.audited("TRIGGER_SECRET_REVOKED", "key")
def revoke_secret(actor: Principal, project_id: UUID, key: str) -> None:
    authorize(actor, May.MANAGE, project_id)
    Trigger.objects.filter(id=of(project_id, key).id).update(sealed_secret=None)


def webhook(trigger_id: UUID) -> tuple[Trigger, Principal, str]:
    """The Trigger, an actor that may only start, and the secret."""
    trigger = Trigger.objects.filter(id=trigger_id).first()
    if trigger is None or trigger.sealed_secret is None:
        raise NotFound("There is no such webhook.")
    secret = sealing.unseal(trigger.sealed_secret, trigger.id.bytes).decode()
    return trigger, starter("(webhook)", trigger.id, trigger.project_id), secret


@transaction.atomic
def start_once(trigger: Trigger, event_id: str, start: Callable[[], UUID]) -> UUID | None:
    """The Run of this event. A repeat that arrives meanwhile waits on the new row, and a refusal takes it back."""
    digest = hashlib.sha256(trigger.id.bytes + event_id.encode(errors="replace")).hexdigest()
    delivery, is_new = Delivery.objects.get_or_create(digest=digest)
    if is_new:
        delivery.run_id = start()
        delivery.save(update_fields=["run_id"])
    return delivery.run_id
