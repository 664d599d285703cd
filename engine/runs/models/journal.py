"""The journal, and what Calls of different Runs share. These tables and their migrations have the label `calls`."""

from django.db import models
from django.db.models import Q

from engine.protocol.wire import CallKind, CallState, Policy
from engine.runs.models.run import Owned
from engine.runs.models.work import Job

SENT = Q(kind="TOOL_CALL", started_at__isnull=False)
JUDGED, OBJECTED_TO = Q(verdict__isnull=False), Q(verdict__has_key="objections")


class Call(Owned):
    """One journal entry. Its place is its identity, since models reuse their own call ids."""

    number = models.IntegerField()  # Within the Run.
    job = models.ForeignKey(Job, models.CASCADE, null=True, db_index=False)  # The Job whose worker sends it.
    attempt = models.IntegerField()
    sequence = models.IntegerField()
    kind = models.TextField()
    state = models.TextField()
    request = models.BinaryField()
    request_digest = models.TextField()
    result = models.BinaryField(null=True)
    result_digest = models.TextField(default="")
    error_type = models.TextField(default="")
    started_at = models.DateTimeField(null=True)  # When it was first allowed to leave a worker.
    finished_at = models.DateTimeField(null=True)
    senders = models.JSONField(default=list)  # Each principal and worker that was allowed to send it.
    lease = models.IntegerField(default=0)  # The number of the latest lease under which it was allowed to be sent.

    tool_ref = models.TextField(default="")
    policy = models.TextField(default="")
    idempotency_key = models.TextField(default="")
    key_window = models.DurationField(null=True)  # How long the receiver remembers that key.
    once_keys = models.JSONField(default=list)  # Each is the fields of a `journal.once.Key`.
    errors_are_harmless = models.BooleanField(default=False)  # Whether an error from its tool means nothing happened.
    shares = models.JSONField(default=dict)  # What it adds to each `Total`, by key.
    counted = models.BooleanField(default=False)  # Whether the Totals include those shares now.
    duplicate_key = models.TextField(default="")  # A keyed digest that writes of one tool and arguments have in common.
    expires_at = models.DateTimeField(null=True)  # Of its approval.
    kept = models.TextField(default="")  # The evidence mode that its payloads were cut down to, if any.
    arguments_digest = models.TextField(default="")
    reused = models.BooleanField(default=False)
    changed_from = models.TextField(default="")  # The tool's definition when the model read it, if it differs now.
    answered_by = models.TextField(default="")  # The person who said whether an unknown write happened.
    late_result = models.BinaryField(null=True)
    verdict = models.JSONField(null=True)  # Of the last time that it was judged. See `gate.controls.Judgement`.
    grounds = models.BinaryField(null=True)  # The context and the caller of that verdict, and its proofs.

    model = models.TextField(default="")
    provider = models.TextField(default="")
    prompt_version = models.TextField(default="")
    prompt_tokens = models.IntegerField(null=True)
    completion_tokens = models.IntegerField(null=True)
    cache_read_tokens = models.IntegerField(null=True)
    reserved_usd = models.DecimalField(max_digits=30, decimal_places=12, null=True)
    # Its cost counts towards the day of this moment, even if it ends on the next.
    reserved_at = models.DateTimeField(null=True)
    cost_usd = models.DecimalField(max_digits=30, decimal_places=12, null=True)  # None: unpriced.
    estimated = models.BooleanField(default=False)  # Some of the cost is a worst case, for lack of usage.
    price_source = models.TextField(default="")
    priced_as = models.TextField(default="")

    class Meta:
        app_label = "calls"
        constraints = [models.UniqueConstraint(fields=["job", "attempt", "sequence"], name="one_call_per_step")]
        indexes = [
            models.Index(fields=["project", "created_at"], condition=Q(kind="MODEL_CALL"), name="call_by_day"),
            models.Index(fields=["duplicate_key"], condition=~Q(duplicate_key=""), name="call_by_duplicate"),
            models.Index(
                fields=["run", "tool_ref", "arguments_digest", "started_at"], condition=SENT, name="call_sent"
            ),
            models.Index(fields=["project", "created_at"], condition=JUDGED, name="call_judged"),
            models.Index(fields=["project", "created_at"], condition=OBJECTED_TO, name="call_objected_to"),
        ]

    @property
    def is_write(self) -> bool:
        return self.kind == CallKind.TOOL and self.policy != Policy.READ

    @property
    def has_effect(self) -> bool:
        """True for a write or a delegation. The engine makes a delegation itself, so that is never in doubt."""
        return self.is_write or self.kind == CallKind.DELEGATION

    @property
    def finished(self) -> bool:
        return CallState(self.state).finished


class Once(models.Model):
    """A write that may happen only once in a project, and the Call that has made it or is making it."""

    key = models.TextField(primary_key=True)  # A keyed digest of the values as they were written.
    folded = models.TextField(default="")  # The same of the folded values. Rows of format 1 have none.
    call_id = models.UUIDField()
    in_doubt = models.BooleanField(default=False)  # The tool answered with an error, but may have acted first.

    class Meta:
        app_label = "calls"
        indexes = [models.Index(fields=["folded"], name="once_by_folded")]


class Total(models.Model):
    """How much of a limit is spent or reserved, for one period and, say, one customer. Its key is a keyed digest."""

    key = models.TextField(primary_key=True)
    used = models.DecimalField(max_digits=36, decimal_places=12, default=0)

    class Meta:
        app_label = "calls"
