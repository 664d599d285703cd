"""A Run and what it owns. Binary fields are payloads, sealed under the Run's key.

`key` is the driver's own handle on a piece of work; `activity` is what people call the place.
"""

from decimal import Decimal

from django.db import models
from django.db.models import Q

from engine.access.models import Principal, Project, Row


def _project() -> "models.ForeignKey[Project, Project]":
    # No constraint: checking one would make every command lock the same project row.
    return models.ForeignKey(Project, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")


class Status(models.TextChoices):
    ACTIVE = "ACTIVE"
    SUSPENDED = "SUSPENDED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


LIVE = [Status.ACTIVE, Status.SUSPENDED]


class Run(Row):
    project = _project()
    driver = models.TextField()
    definition_id = models.UUIDField()
    definition_key = models.TextField()
    definition_name = models.TextField()
    definition_version = models.IntegerField()
    status = models.TextField(choices=Status, default=Status.ACTIVE)
    started_by = models.TextField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    trace_parent = models.TextField(default="")
    sealed_key = models.BinaryField()
    state = models.JSONField(default=dict)  # The driver's, and free of values.
    variables = models.BinaryField()
    note = models.BinaryField(null=True)  # Why a person ended it.
    revision = models.BigIntegerField(default=0)  # Random, and new with every change to the Run or its rows.
    events = models.IntegerField(default=0)
    calls = models.IntegerField(default=0)
    cost_usd = models.DecimalField(max_digits=30, decimal_places=12, default=Decimal(0))
    unpriced_calls = models.IntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["project", "status", "-id"], name="run_by_status")]
        constraints = [
            models.CheckConstraint(
                condition=Q(status__in=LIVE, ended_at=None) | (~Q(status__in=LIVE) & ~Q(ended_at=None)),
                name="run_ended_exactly_when_timed",
            )
        ]


class Owned(Row):
    """Changed only under the lock of its Run."""

    project = _project()
    run = models.ForeignKey(Run, models.CASCADE)
    key = models.TextField()
    activity = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        abstract = True


class JobState(models.TextChoices):
    OPEN = "OPEN"
    LOCKED = "LOCKED"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    FAILED = "FAILED"  # Stopped by an Incident; a retry opens it again.
    COMPLETED = "COMPLETED"
    BPMN_ERROR = "BPMN_ERROR"
    CANCELLED = "CANCELLED"


UNFINISHED_JOB = [JobState.OPEN, JobState.LOCKED, JobState.AWAITING_APPROVAL, JobState.FAILED]


class Job(Owned):
    topic = models.TextField()
    state = models.TextField(choices=JobState, default=JobState.OPEN)
    # When it can next be claimed: the end of a delay if OPEN, of the lease if LOCKED.
    due_at = models.DateTimeField(null=True)
    lease = models.IntegerField(default=0)
    worker_id = models.TextField(default="")
    holder_id = models.UUIDField(null=True)
    reports = models.JSONField(default=dict)  # The kind of report that ended each lease, by number.
    max_attempts = models.IntegerField()
    backoff_ms = models.IntegerField()
    attempt = models.IntegerField(default=1)
    retries = models.IntegerField()
    deferrals = models.IntegerField(default=0)
    error = models.BinaryField(null=True)  # The latest failure's message and stack trace.
    model = models.TextField(default="")
    agent = models.JSONField(null=True)  # The latest attempt's metadata.
    tally = models.JSONField(null=True)  # The journal's; set on Jobs that make Calls.

    class Meta:
        indexes = [models.Index(fields=["topic", "due_at"], condition=Q(due_at__isnull=False), name="job_due")]
        constraints = [
            models.CheckConstraint(
                condition=Q(state__in=["OPEN", "LOCKED"], due_at__isnull=False)
                | (~Q(state__in=["OPEN", "LOCKED"]) & Q(due_at=None)),
                name="job_due_exactly_when_claimable",
            )
        ]


class Timer(Owned):
    name = models.TextField()
    due_at = models.DateTimeField(null=True)  # None once fired or withdrawn.

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="timer_due")]


class TaskStatus(models.TextChoices):
    AVAILABLE = "AVAILABLE"
    CLAIMED = "CLAIMED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


OPEN_TASK = [TaskStatus.AVAILABLE, TaskStatus.CLAIMED]


class Task(Owned):
    class Kind(models.TextChoices):
        USER = "USER"
        TOOL_APPROVAL = "TOOL_APPROVAL"

    kind = models.TextField(choices=Kind, default=Kind.USER)
    name = models.TextField()
    status = models.TextField(choices=TaskStatus, default=TaskStatus.AVAILABLE)
    groups = models.JSONField()
    assignee = models.ForeignKey(Principal, models.PROTECT, null=True)
    outcomes = models.JSONField(default=list)  # Pairs of a name and whether it needs a comment.
    reserved = models.JSONField(default=list)
    form_key = models.TextField(default="")
    call_id = models.UUIDField(null=True)  # What an approval is about.
    due_at = models.DateTimeField(null=True)
    escalated_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    outcome = models.TextField(default="")
    comment = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "status", "id"], name="task_by_status")]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_TASK


class Incident(Owned):
    type = models.TextField()
    code = models.TextField(default="")
    message = models.BinaryField()
    job = models.ForeignKey(Job, models.CASCADE, null=True)
    call_id = models.UUIDField(null=True)
    details = models.JSONField(default=dict)  # Ids and digests only.
    # A question about the real world stays open when its work is withdrawn.
    outlives_work = models.BooleanField(default=False)
    resolved_at = models.DateTimeField(null=True)
    resolution = models.TextField(default="")
    note = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "id"], condition=Q(resolved_at=None), name="incident_open")]


class Event(models.Model):
    """History: numbered per Run without gaps, holding names, ids and keyed digests but no values."""

    pk = models.CompositePrimaryKey("run", "number")
    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, db_index=False, related_name="history")
    number = models.IntegerField()
    project = _project()
    at = models.DateTimeField()
    actor = models.TextField()
    type = models.TextField()
    activity = models.TextField()
    details = models.JSONField()


class Registration(Row):
    """A worker's right to a topic: everywhere if it registered itself, in one project if an owner bound it."""

    principal = models.ForeignKey(Principal, models.CASCADE)
    project = models.ForeignKey(Project, models.CASCADE, null=True)
    topic = models.TextField()
    model_names = models.JSONField(default=list)
    registered_at = models.DateTimeField()


class Presence(Row):
    """What a worker's polls of one topic have shown of its health."""

    principal = models.ForeignKey(Principal, models.CASCADE)
    project = models.ForeignKey(Project, models.CASCADE, null=True)
    topic = models.TextField()
    worker_id = models.TextField()
    seen_at = models.DateTimeField()
    success_at = models.DateTimeField(null=True)
    error_at = models.DateTimeField(null=True)
    error = models.TextField(default="")
    failures = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["principal", "project", "topic"], nulls_distinct=False, name="one_presence_per_topic"
            )
        ]


class Reply(models.Model):
    """A command's stored answer, for a client that repeats its Idempotency-Key."""

    key = models.TextField(primary_key=True)
    request = models.TextField()
    status = models.IntegerField()
    body = models.BinaryField()
    created_at = models.DateTimeField(db_index=True)
