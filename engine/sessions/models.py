from django.db import models
from django.db.models import Q

from engine.runs.models import Call, Owned, Run


class Session(Owned):
    """The driver's part of a Run, whose id it shares."""

    caller_id = models.UUIDField()
    # A keyed digest of its caller, its server, and its name or else its context. None once it takes no more calls.
    address = models.TextField(null=True, unique=True)  # noqa: DJ001

    class Meta:
        indexes = [
            models.Index(fields=["caller_id", "-id"], name="session_by_caller"),
            models.Index(fields=["caller_id"], condition=Q(address__isnull=False), name="session_open"),
        ]


class Repeatable(models.Model):
    """A call that an equal one may join, or get the outcome of. See repeats.py."""

    call = models.OneToOneField(Call, models.DO_NOTHING, primary_key=True, db_constraint=False)
    run = models.ForeignKey(Run, models.DO_NOTHING, db_constraint=False)
    fingerprint = models.TextField()  # A keyed digest that equal calls at one address have in common.
    created_at = models.DateTimeField(db_index=True)
    fetched_at = models.DateTimeField(null=True)  # When its outcome was first given to a caller.

    class Meta:
        indexes = [models.Index(fields=["fingerprint", "-created_at"], name="repeatable_by_fingerprint")]


class CallKey(models.Model):
    """The call that a caller's Idempotency-Key stands for."""

    key = models.TextField(primary_key=True)  # A keyed digest of the principal and its key.
    fingerprint = models.TextField()
    call = models.ForeignKey(Call, models.DO_NOTHING, db_constraint=False, db_index=False)
    run = models.ForeignKey(Run, models.DO_NOTHING, db_constraint=False)
    created_at = models.DateTimeField(db_index=True)
