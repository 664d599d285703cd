"""What passes between Runs and other systems."""

from django.db import models

from engine.access.models import Project, Row


class Letter(Row):
    """A message, for one Subscription, or a signal, for all. It reaches those made before it expires."""

    address = models.TextField(db_index=True)  # A keyed digest of project, name and correlation key.
    is_signal = models.BooleanField()
    sender = models.TextField()
    variables = models.BinaryField()
    expires_at = models.DateTimeField()


class Webhook(Row):
    """An address that is sent a project's published events, in order."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    name = models.TextField()
    url = models.TextField()
    sealed_secret = models.BinaryField()
    types = models.JSONField()  # None of them means all.
    position = models.BigIntegerField()  # Of the last event that it has taken or does not want.
    due_at = models.DateTimeField()  # After a failure, or while a sweeper is sending to it.
    failures = models.IntegerField(default=0)
    error = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_webhook_per_name")]


class Reply(models.Model):
    """A command's stored answer, for a client that repeats its Idempotency-Key."""

    key = models.TextField(primary_key=True)
    request = models.TextField()
    status = models.IntegerField()
    body = models.BinaryField()
    created_at = models.DateTimeField(db_index=True)
