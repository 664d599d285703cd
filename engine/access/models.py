from functools import cached_property
from typing import Any
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Q

from engine.db import prepared
from engine.db.models import Row
from engine.db.models import new_id as new_id  # Released migrations know it by this address.

DEFAULT_PROJECT = UUID("00000000-0000-4000-8000-000000000001")


class Project(Row):
    """With its policy, which an owner sets."""

    name = models.TextField(unique=True)
    evidence = models.TextField(default="redacted")
    retention_days = models.IntegerField(default=30)
    erase_after_days = models.IntegerField(null=True)
    daily_usd = models.DecimalField(max_digits=18, decimal_places=6, null=True)
    monthly_usd = models.DecimalField(max_digits=18, decimal_places=6, null=True)
    remind_every_seconds = models.IntegerField(null=True)
    # After a change of what is kept, ended Runs are looked at again in the order of their ids. This is how far that is.
    retention_checked_to = models.UUIDField(null=True)


class Principal(Row, AbstractBaseUser):
    """A person or a program. Every command names one as its actor."""

    USERNAME_FIELD = "name"

    name = models.TextField(unique=True)  # Never changed, since history and signatures hold it.
    groups = models.JSONField(default=list)

    # These are set only for a principal that comes from an identity provider.
    issuer = models.TextField(default="")
    subject = models.TextField(default="")
    email = models.TextField(default="")  # Only one that the provider has verified.
    given_groups = models.JSONField(default=list)  # From an admin. `identities` adds them to the provider's `groups`.
    notice = models.TextField(default="")  # Why the provider's groups could not be read.
    sealed_refresh_token = models.BinaryField(null=True)
    refreshed_at = models.DateTimeField(null=True)
    refresh_tried_at = models.DateTimeField(null=True)

    objects = BaseUserManager["Principal"]()

    # The scopes of the token of this request. Scopes can only take rights away, and None takes none away.
    scopes: list[str] | None = None

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], condition=~Q(issuer=""), name="one_per_subject")
        ]

    @cached_property
    def memberships(self) -> list["Member"]:
        return _memberships(self.id, self.groups or [""])  # Never an empty list, whose type the driver could not tell.


class Role(models.TextChoices):
    OWNER = "OWNER"
    MAINTAINER = "MAINTAINER"
    OPERATOR = "OPERATOR"
    REVIEWER = "REVIEWER"
    VIEWER = "VIEWER"


class Member(Row):
    """Roles in a project, for one principal or for everyone in a group."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    principal = models.ForeignKey(Principal, models.CASCADE, null=True)
    group = models.TextField(null=True, db_index=True)  # noqa: DJ001
    roles = models.JSONField()
    task_groups = models.JSONField(default=list)  # Whose Tasks it gets here, beside those of its own groups.

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "principal", "group"], nulls_distinct=False, name="one_member")
        ]

    @property
    def name(self) -> str:
        return self.principal.name if self.principal else self.group or ""


class Token(Row):
    """An API token, or a sign-in link. Only its hash is kept."""

    class Purpose(models.TextChoices):
        API = "API"
        SIGN_IN = "SIGN_IN"

    principal = models.ForeignKey(Principal, models.CASCADE)
    purpose = models.TextField(choices=Purpose)
    digest = models.TextField(unique=True)
    scopes = models.JSONField(null=True)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)


class AuditEntry(models.Model):
    """Who did what. A trigger refuses to change or delete one, so it holds names and ids, and never a value."""

    id = models.BigAutoField(primary_key=True)
    at = models.DateTimeField()
    project_id = models.UUIDField(null=True)  # None for the installation as a whole.
    actor = models.TextField()
    action = models.TextField()
    subject = models.TextField()
    details = models.JSONField()

    class Meta:
        indexes = [
            models.Index(fields=["project_id", "-id"], name="audit_by_project"),
            models.Index(fields=["action", "-at"], name="audit_by_action"),
        ]


class ToolCredential(Row):
    project = models.ForeignKey(Project, models.CASCADE)
    name = models.TextField()
    sealed = models.BinaryField()
    saved_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_credential_per_name")]


@prepared.query
def _memberships(principal_id: Any, groups: Any) -> models.QuerySet[Member]:
    among = models.Func(
        "group", groups, template="%(expressions)s::text[])", arg_joiner=" = ANY(", output_field=models.BooleanField()
    )
    return Member.objects.filter(Q(principal=principal_id) | Q(among))
