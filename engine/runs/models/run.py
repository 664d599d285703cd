"""A Run and its history."""

from decimal import Decimal

from django.db import models
from django.db.models import Q
from django.db.models.functions import Cast, Right

from engine.access.models import Project
from engine.db.models import Row
from engine.protocol.documents.kinds import SESSION


def project_field() -> "models.ForeignKey[Project, Project]":
    # No constraint: checking one would make every command lock the same project row.
    return models.ForeignKey(Project, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")


class Status(models.TextChoices):
    ACTIVE = "ACTIVE"
    SUSPENDED = "SUSPENDED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


LIVE = [Status.ACTIVE, Status.SUSPENDED]
SHORT_ID = Right(Cast("id", models.TextField()), 8)  # An id starts with its time, so its end tells it apart.
HOLDS_BUSINESS_KEY = [*LIVE, Status.COMPLETED]


class Run(Row):
    project = project_field()
    driver = models.TextField()
    definition_id = models.UUIDField()
    definition_key = models.TextField()
    definition_name = models.TextField()
    definition_version = models.IntegerField()
    status = models.TextField(choices=Status, default=Status.ACTIVE)
    started_by = models.TextField()
    starter_groups = models.JSONField(null=True)  # As they were then. Format 1 did not keep them.
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    parent = models.ForeignKey("self", models.DO_NOTHING, null=True, db_constraint=False, db_index=False)
    depth = models.IntegerField(default=0)
    business_key = models.BinaryField(null=True)
    business_digest = models.TextField(null=True)  # noqa: DJ001
    trace_parent = models.TextField(default="")
    sealed_key = models.BinaryField()
    state = models.JSONField(default=dict)  # The driver's own state. It is not encrypted, so it must hold no values.
    variables = models.BinaryField()
    input = models.BinaryField(null=True)  # What an Instance was started with.
    note = models.BinaryField(null=True)  # Why a person ended it.
    end_code = models.TextField(default="")  # For a parent to catch, if a failure has a code of its own.
    revision = models.BigIntegerField(default=0)  # Random, and new with every change to the Run or its rows.
    events = models.IntegerField(default=0)
    calls = models.IntegerField(default=0)
    cost_usd = models.DecimalField(max_digits=30, decimal_places=12, default=Decimal(0))
    unpriced_calls = models.IntegerField(default=0)
    sensitive = models.BinaryField(null=True)  # Every value that a sensitive variable has had.
    due_at = models.DateTimeField(null=True)  # Once it has ended: when its receipt or its retention needs attention.
    erased_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["project", "driver", "-started_at"], name="run_by_start"),
            models.Index(fields=["project", "driver", "status", "-started_at"], name="run_by_status"),
            models.Index(fields=["project", "definition_key", "-started_at"], name="run_by_definition"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(SHORT_ID, name="run_by_short_id"),
            models.Index(fields=["parent"], condition=Q(parent__isnull=False), name="run_by_parent"),
            models.Index(
                fields=["business_digest"], condition=Q(business_digest__isnull=False), name="run_by_business_key"
            ),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(status__in=LIVE, ended_at=None) | (~Q(status__in=LIVE) & ~Q(ended_at=None)),
                name="run_ended_exactly_when_timed",
            ),
            models.UniqueConstraint(
                fields=["business_digest", "driver", "definition_key"],
                # A Session's name is only its caller's, who may also use it again.
                condition=Q(business_digest__isnull=False, parent=None, status__in=HOLDS_BUSINESS_KEY)
                & ~Q(driver=SESSION),
                name="one_run_per_business_key",
            ),
        ]

    @property
    def document_key(self) -> str:
        """The key of its process or Agent. A Case's `definition_key` is that, a slash and its case type."""
        return self.definition_key.partition("/")[0]


class Owned(Row):
    """Changed only under the lock of its Run."""

    project = project_field()
    run = models.ForeignKey(Run, models.CASCADE)
    key = models.TextField()
    activity = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        abstract = True


class Event(models.Model):
    """History: numbered per Run without gaps, holding names, ids and keyed digests but no values."""

    pk = models.CompositePrimaryKey("run", "number")
    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, db_index=False, related_name="history")
    number = models.IntegerField()
    project = project_field()
    at = models.DateTimeField()
    actor = models.TextField()
    type = models.TextField()
    activity = models.TextField()
    details = models.JSONField()
    # Its position in the event stream: 0 until the publisher has numbered it, and None if it is not published.
    position = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["position"], condition=Q(position__isnull=False), name="event_published")]


class Receipt(models.Model):
    """The signed chain of an ended Run. It holds no value, and so outlives an erasure."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, db_constraint=False)
    entries = models.BinaryField()  # A line of canonical JSON each, compressed.
    signature = models.TextField()
    events = models.IntegerField()  # How much of the history it covers.
