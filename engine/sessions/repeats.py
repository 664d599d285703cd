"""A repeat is not a second write: finding the earlier call that answers for this one.

Every write is remembered. A read is only once a caller has been told to come back for it.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet

from engine.db import prepared
from engine.db.clock import Now
from engine.protocol.errors import IdempotencyConflict
from engine.protocol.wire import NOT_SENT, CallState
from engine.runs import rows
from engine.runs.journal.answers import APPROVE
from engine.runs.models import Call, Run, Task
from engine.sessions.models import CallKey, Repeatable

KEY_LIFETIME = timedelta(hours=24)
UNFETCHED_LIFETIME = timedelta(days=30)
UNFETCHED_READ_LIFETIME = timedelta(minutes=10)  # After that, reading again serves its caller better.


def was_sent(call: Call) -> bool:
    return call.started_at is not None and call.error_type != NOT_SENT


def _stands(call: Call) -> bool:
    """A call that the gate refused has no outcome to repeat, and is judged afresh."""
    return not call.finished or was_sent(call) or call.state == CallState.REJECTED


def was_approved(call: Call) -> bool:
    return Task.objects.filter(run=call.run_id, call_id=call.id, outcome=APPROVE).exists()


def by_key(key: str, fingerprint: str) -> Call | None:
    rows.lock_name(key)  # Another call under this key waits here, and then finds this one.
    known = CallKey.objects.filter(key=key, created_at__gt=Now() - KEY_LIFETIME).select_related("call").first()
    if known and known.fingerprint != fingerprint:
        raise IdempotencyConflict(
            "its Idempotency-Key stands for a different call. Give each call a key of its own, or send none."
        )
    return known.call if known and _stands(known.call) else None


def remember_key(key: str, fingerprint: str, call: Call) -> None:
    about = {"fingerprint": fingerprint, "call_id": call.id, "run_id": call.run_id, "created_at": Now()}
    CallKey.objects.update_or_create(key=key, defaults=about)


@prepared.query
def _last(fingerprint: str) -> QuerySet[Repeatable, tuple[UUID, datetime | None, datetime]]:
    same = Repeatable.objects.filter(fingerprint=fingerprint).order_by("-created_at")
    return same.annotate(now=Now()).values_list("call", "fetched_at", "now")[:1]


def equal_call(fingerprint: str, window: timedelta, *, is_named: bool) -> Call | None:
    """The caller holds the lock on the address."""
    for call_id, fetched_at, now in _last(fingerprint):
        [call] = rows.find(Call, {"id": call_id})
        if call.finished_at is None:
            return call
        # One that was refused after its approval is owed to its caller once, who was told to come back for it.
        if not (_stands(call) or (not fetched_at and was_approved(call))):
            return None
        if not (is_named or Run.objects.filter(id=call.run_id, ended_at=None).exists()):
            return None
        if fetched_at:
            did_not_happen = call.answered_by and call.state == CallState.FAILED  # So it may be made again at once.
            return call if call.is_write and not did_not_happen and now - fetched_at < window else None
        matters = call.is_write or Task.objects.filter(run=call.run_id, call_id=call.id).exists()
        return call if now - call.finished_at < (UNFETCHED_LIFETIME if matters else UNFETCHED_READ_LIFETIME) else None
    return None


def remember(call: Call, fingerprint: str) -> None:
    row = Repeatable(call_id=call.id, run_id=call.run_id, fingerprint=fingerprint, created_at=call.created_at)
    Repeatable.objects.bulk_create([row], ignore_conflicts=True)


def note_fetched(call: Call) -> bool:
    """False if somebody had its outcome already."""
    return bool(Repeatable.objects.filter(call=call.id, fetched_at=None).update(fetched_at=Now()))


def forget_old() -> None:
    CallKey.objects.filter(created_at__lt=Now() - KEY_LIFETIME).delete()
    long_ago = Now() - UNFETCHED_LIFETIME
    old = Repeatable.objects.filter(created_at__lt=long_ago, call__finished_at__lt=long_ago)
    old.exclude(fetched_at__gt=long_ago).delete()
