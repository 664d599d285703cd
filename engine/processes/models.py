from django.db import models

from engine.access.models import Project, Row


class ProcessVersion(Row):
    """A deployed process. Never changed; new Instances start on the highest version."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    key = models.TextField()
    version = models.IntegerField()
    name = models.TextField()
    description = models.TextField()
    source = models.TextField()
    tool_servers = models.JSONField()  # The frozen bindings: each server's name, and the id of its version.
    warnings = models.JSONField()
    deployed_by = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key", "version"], name="one_process_version")]
