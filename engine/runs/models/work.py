"""What a Run owns, and waits for."""

from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q

from engine.access.models import Principal
from engine.runs.models.run import Owned


class JobState(models.TextChoices):
    OPEN = "OPEN"
    LOCKED = "LOCKED"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    AWAITING_CHILD = "AWAITING_CHILD"
    AWAITING_BOARD = "AWAITING_BOARD"  # In a Case: for an Action, a person, new input or a time.
    AWAITING_TURN = "AWAITING_TURN"  # In a Session: for an earlier write.
    AWAITING_READS = "AWAITING_READS"  # For the reads that are made again before its approved call leaves.
    FAILED = "FAILED"  # Stopped by an Incident; a retry opens it again.
    COMPLETED = "COMPLETED"
    BPMN_ERROR = "BPMN_ERROR"
    CANCELLED = "CANCELLED"


LIVE_JOB = [JobState.OPEN, JobState.LOCKED, *(state for state in JobState if state.startswith("AWAITING_"))]
UNFINISHED_JOB = [*LIVE_JOB, JobState.FAILED]


class Job(Owned):
    class Kind(models.TextChoices):
        HANDLER = "HANDLER"  # Somebody's own worker does it, and it has no Calls.
        AGENT = "AGENT"  # A model loop, with a Call for each turn and each use of a tool.
        ACTION = "ACTION"  # One Call, which the engine has written: a Case's Action, or a relay.

    kind = models.TextField(choices=Kind, default=Kind.HANDLER)
    topic = models.TextField()
    state = models.TextField(choices=JobState, default=JobState.OPEN)
    # When it can next be claimed: the end of a delay if OPEN, of the lease if LOCKED.
    due_at = models.DateTimeField(null=True)
    lease = models.IntegerField(default=0)
    extended_lease = models.IntegerField(default=0)  # The latest lease that has had a heartbeat.
    worker_id = models.TextField(default="")
    holder_id = models.UUIDField(null=True)
    reports = models.JSONField(default=dict)  # The kind of report that ended each lease, by number.
    max_attempts = models.IntegerField()
    backoff_ms = models.IntegerField()
    attempt = models.IntegerField(default=1)
    retries = models.IntegerField()
    deferrals = models.IntegerField(default=0)
    result = models.BinaryField(null=True)  # The variables that a handler set, and any business error's code.
    error = models.BinaryField(null=True)  # The latest failure's message and stack trace.
    model = models.TextField(default="")
    agent = models.JSONField(null=True)  # The latest attempt's metadata.
    held = models.TextField(default="")  # Why a stop switch or a limit keeps it from its workers.
    progress = models.JSONField(null=True)  # See `journal.progress`.
    lost_leases = models.IntegerField(default=0)  # How many in a row ran out with no work to show for them.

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
    # What the assignee is shown: a Case's question, or the clause that asks for approval.
    about = models.BinaryField(null=True)
    signatures = models.IntegerField(default=1)  # How many people must give the same answer.
    signers = models.JSONField(default=list)  # The names of those who have.
    barred = models.JSONField(default=list)  # The names of those who may not, since the request is theirs.
    expires_at = models.DateTimeField(null=True)
    reminders = models.IntegerField(default=0)
    wakes_at = models.DateTimeField(null=True)  # For its next reminder, or its expiry.
    answer = models.BinaryField(null=True)  # The variables that they signed.
    due_at = models.DateTimeField(null=True)
    escalated_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    outcome = models.TextField(default="")
    comment = models.BinaryField(null=True)
    answers = models.BinaryField(null=True)  # Every signer's, in order, also those that a later one replaced.

    class Meta:
        indexes = [
            models.Index(fields=["project", "id"], condition=Q(status__in=OPEN_TASK), name="task_open"),
            models.Index(
                fields=["wakes_at"], condition=Q(status__in=OPEN_TASK, wakes_at__isnull=False), name="task_wakes"
            ),
            GinIndex(fields=["groups"], condition=Q(status__in=OPEN_TASK), name="task_open_by_group"),
            models.Index(fields=["project", "-ended_at"], condition=Q(ended_at__isnull=False), name="task_ended"),
        ]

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
    # True for a question about the outside world, which stays open even when its Job or Run has ended.
    outlives_work = models.BooleanField(default=False)
    resolved_at = models.DateTimeField(null=True)
    resolution = models.TextField(default="")
    note = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "id"], condition=Q(resolved_at=None), name="incident_open")]


class Child(Owned):
    """Another Run, which this one waits for and whose id it shares. That Run sets `due_at` as it ends."""

    class State(models.TextChoices):
        QUEUED = "QUEUED"  # Behind its siblings.
        STARTING = "STARTING"  # The sweeper will start it, because one command starts only a limited number of Runs.
        RUNNING = "RUNNING"
        ENDED = "ENDED"
        CLOSED = "CLOSED"  # Its result has been used, or is no longer wanted.

    index = models.IntegerField()
    state = models.TextField(choices=State)
    due_at = models.DateTimeField(null=True)
    driver = models.TextField()
    definition_id = models.UUIDField()
    max_depth = models.IntegerField(null=True)
    request = models.BinaryField()
    outputs = models.JSONField(null=True)  # The variables that come back; None for all.
    result = models.BinaryField(null=True)
    call_id = models.UUIDField(null=True)  # The delegation that asked for it.

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="child_due")]


class Subscription(Owned):
    label = models.TextField()
    address = models.TextField()  # See `SentMessage`.
    name = models.TextField()
    is_signal = models.BooleanField()
    is_open = models.BooleanField(default=True)
    received = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["address", "created_at"], condition=Q(is_open=True), name="subscription_open")]


class File(Owned):
    """An upload. Its bytes are in Django's storage, sealed like any payload."""

    task = models.ForeignKey(Task, models.CASCADE)
    field = models.TextField()
    uploader_id = models.UUIDField()
    size = models.IntegerField()
    reference = models.BinaryField()  # What a variable holds for it: name, type and digest.
    attached = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["created_at"], condition=Q(attached=False), name="file_pending")]


class SavedTest(Owned):
    """A `rulith test` file made from a Run, and erased with it. `key` is that of the process or Agent."""

    name = models.TextField()
    source = models.BinaryField()
