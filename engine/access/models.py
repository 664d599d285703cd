import os
import time
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

DEFAULT_PROJECT = UUID("00000000-0000-4000-8000-000000000001")


def new_id() -> UUID:
    """A version 7 UUID. These sort by age, so new rows land together in an index."""
    random = int.from_bytes(os.urandom(10)) & ~(0xF << 76 | 0x3 << 62)
    return UUID(int=time.time_ns() // 1_000_000 << 80 | 0x7 << 76 | 0x2 << 62 | random)


class Row(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id)

    class Meta:
        abstract = True


class Project(Row):
    name = models.TextField(unique=True)


class Principal(Row, AbstractBaseUser):
    """A person or a program. Every command names one as its actor."""

    USERNAME_FIELD = "name"

    name = models.TextField(unique=True)
    groups = models.JSONField(default=list)

    objects = BaseUserManager["Principal"]()


class Token(Row):
    """An API token, or a sign-in link. Only its hash is kept."""

    class Purpose(models.TextChoices):
        API = "API"
        SIGN_IN = "SIGN_IN"

    principal = models.ForeignKey(Principal, models.CASCADE)
    purpose = models.TextField(choices=Purpose)
    digest = models.TextField(unique=True)
    expires_at = models.DateTimeField(null=True)


class ToolCredential(Row):
    project = models.ForeignKey(Project, models.CASCADE)
    name = models.TextField()
    sealed = models.BinaryField()
    saved_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_credential_per_name")]


class Version(Row):
    """A deployed document of any kind."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    kind = models.TextField()
    key = models.TextField()
    version = models.IntegerField()
    name = models.TextField()
    description = models.TextField()
    source = models.TextField()
    frozen = models.JSONField()  # The id of each version that it refers to, by kind and key.
    warnings = models.JSONField()
    note = models.TextField(default="")  # Why it was rolled back to.
    deployed_by = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind", "key", "version"], name="one_version")]
