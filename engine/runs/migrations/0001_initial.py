from decimal import Decimal

import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Letter",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("address", models.TextField(db_index=True)),
                ("is_signal", models.BooleanField()),
                ("business_digest", models.TextField(default="")),
                ("sender", models.TextField()),
                ("variables", models.BinaryField()),
                ("expires_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("driver", models.TextField()),
                ("definition_id", models.UUIDField()),
                ("definition_key", models.TextField()),
                ("definition_name", models.TextField()),
                ("definition_version", models.IntegerField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("ACTIVE", "Active"),
                            ("SUSPENDED", "Suspended"),
                            ("COMPLETED", "Completed"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="ACTIVE",
                    ),
                ),
                ("started_by", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("depth", models.IntegerField(default=0)),
                ("business_key", models.BinaryField(null=True)),
                ("business_digest", models.TextField(null=True)),
                ("trace_parent", models.TextField(default="")),
                ("sealed_key", models.BinaryField()),
                ("state", models.JSONField(default=dict)),
                ("variables", models.BinaryField()),
                ("input", models.BinaryField(null=True)),
                ("note", models.BinaryField(null=True)),
                ("end_code", models.TextField(default="")),
                ("revision", models.BigIntegerField(default=0)),
                ("events", models.IntegerField(default=0)),
                ("calls", models.IntegerField(default=0)),
                ("cost_usd", models.DecimalField(decimal_places=12, default=Decimal("0"), max_digits=30)),
                ("unpriced_calls", models.IntegerField(default=0)),
                ("sensitive", models.BinaryField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="runs.run",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("request", models.TextField()),
                ("status", models.IntegerField()),
                ("body", models.BinaryField()),
                ("created_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("topic", models.TextField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("OPEN", "Open"),
                            ("LOCKED", "Locked"),
                            ("AWAITING_APPROVAL", "Awaiting Approval"),
                            ("AWAITING_CHILD", "Awaiting Child"),
                            ("AWAITING_BOARD", "Awaiting Board"),
                            ("FAILED", "Failed"),
                            ("COMPLETED", "Completed"),
                            ("BPMN_ERROR", "Bpmn Error"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="OPEN",
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("lease", models.IntegerField(default=0)),
                ("worker_id", models.TextField(default="")),
                ("holder_id", models.UUIDField(null=True)),
                ("reports", models.JSONField(default=dict)),
                ("max_attempts", models.IntegerField()),
                ("backoff_ms", models.IntegerField()),
                ("attempt", models.IntegerField(default=1)),
                ("retries", models.IntegerField()),
                ("deferrals", models.IntegerField(default=0)),
                ("result", models.BinaryField(null=True)),
                ("error", models.BinaryField(null=True)),
                ("model", models.TextField(default="")),
                ("agent", models.JSONField(null=True)),
                ("held", models.TextField(default="")),
                ("tally", models.JSONField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("entries", models.BinaryField()),
                ("signature", models.TextField()),
                ("events", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("type", models.TextField()),
                ("code", models.TextField(default="")),
                ("message", models.BinaryField()),
                ("call_id", models.UUIDField(null=True)),
                ("details", models.JSONField(default=dict)),
                ("outlives_work", models.BooleanField(default=False)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("resolution", models.TextField(default="")),
                ("note", models.BinaryField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("job", models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="runs.job")),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("type", models.TextField()),
                ("activity", models.TextField()),
                ("details", models.JSONField()),
                ("position", models.BigIntegerField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="history",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Child",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("index", models.IntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("QUEUED", "Queued"),
                            ("STARTING", "Starting"),
                            ("RUNNING", "Running"),
                            ("ENDED", "Ended"),
                            ("CLOSED", "Closed"),
                        ]
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("driver", models.TextField()),
                ("definition_id", models.UUIDField()),
                ("max_depth", models.IntegerField(null=True)),
                ("request", models.BinaryField()),
                ("outputs", models.JSONField(null=True)),
                ("result", models.BinaryField(null=True)),
                ("call_id", models.UUIDField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="Registration",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("topic", models.TextField()),
                ("model_names", models.JSONField(default=list)),
                ("registered_at", models.DateTimeField()),
                (
                    "principal",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
                ),
                (
                    "project",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SavedTest",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("name", models.TextField()),
                ("source", models.BinaryField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Stop",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.TextField(
                        choices=[("project", "Project"), ("agent", "Agent"), ("process", "Process"), ("tool", "Tool")]
                    ),
                ),
                ("name", models.TextField()),
                ("reason", models.TextField()),
                ("by", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("label", models.TextField()),
                ("address", models.TextField()),
                ("name", models.TextField()),
                ("is_signal", models.BooleanField()),
                ("is_open", models.BooleanField(default=True)),
                ("received", models.BinaryField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "kind",
                    models.TextField(choices=[("USER", "User"), ("TOOL_APPROVAL", "Tool Approval")], default="USER"),
                ),
                ("name", models.TextField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("AVAILABLE", "Available"),
                            ("CLAIMED", "Claimed"),
                            ("COMPLETED", "Completed"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="AVAILABLE",
                    ),
                ),
                ("groups", models.JSONField()),
                ("outcomes", models.JSONField(default=list)),
                ("reserved", models.JSONField(default=list)),
                ("form_key", models.TextField(default="")),
                ("call_id", models.UUIDField(null=True)),
                ("about", models.BinaryField(null=True)),
                ("signatures", models.IntegerField(default=1)),
                ("signers", models.JSONField(default=list)),
                ("barred", models.JSONField(default=list)),
                ("expires_at", models.DateTimeField(null=True)),
                ("reminders", models.IntegerField(default=0)),
                ("wakes_at", models.DateTimeField(null=True)),
                ("answer", models.BinaryField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("escalated_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("outcome", models.TextField(default="")),
                ("comment", models.BinaryField(null=True)),
                (
                    "assignee",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("field", models.TextField()),
                ("uploader_id", models.UUIDField()),
                ("size", models.IntegerField()),
                ("reference", models.BinaryField()),
                ("attached", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
                ("task", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.task")),
            ],
        ),
        migrations.CreateModel(
            name="Timer",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("name", models.TextField()),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="access.project",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="runs.run")),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("url", models.TextField()),
                ("sealed_secret", models.BinaryField()),
                ("audience", models.JSONField(null=True)),
                ("types", models.JSONField()),
                ("position", models.BigIntegerField()),
                ("due_at", models.DateTimeField()),
                ("failures", models.IntegerField(default=0)),
                ("error", models.TextField(default="")),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Presence",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("topic", models.TextField()),
                ("worker_id", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("success_at", models.DateTimeField(null=True)),
                ("error_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("failures", models.IntegerField(default=0)),
                (
                    "principal",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
                ),
                (
                    "project",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("principal", "project", "topic"), name="one_presence_per_topic", nulls_distinct=False
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "driver", "-started_at"], name="run_by_start"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "driver", "status", "-started_at"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "definition_key", "-started_at"], name="run_by_definition"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="run_due"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                django.db.models.functions.text.Right(
                    django.db.models.functions.comparison.Cast("id", models.TextField()), 8
                ),
                name="run_by_short_id",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("parent__isnull", False)), fields=["parent"], name="run_by_parent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("business_digest__isnull", False)),
                fields=["business_digest"],
                name="run_by_business_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("ended_at", None), ("status__in", ["ACTIVE", "SUSPENDED"])),
                    models.Q(
                        models.Q(("status__in", ["ACTIVE", "SUSPENDED"]), _negated=True),
                        models.Q(("ended_at", None), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="run_ended_exactly_when_timed",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("business_digest__isnull", False),
                    ("parent", None),
                    ("status__in", ["ACTIVE", "SUSPENDED", "COMPLETED"]),
                ),
                fields=("business_digest", "driver", "definition_key"),
                name="one_run_per_business_key",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["topic", "due_at"], name="job_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("due_at__isnull", False), ("state__in", ["OPEN", "LOCKED"])),
                    models.Q(models.Q(("state__in", ["OPEN", "LOCKED"]), _negated=True), ("due_at", None)),
                    _connector="OR",
                ),
                name="job_due_exactly_when_claimable",
            ),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["project", "id"], name="incident_open"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("position__isnull", False)), fields=["position"], name="event_published"
            ),
        ),
        migrations.AddIndex(
            model_name="child",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="child_due"),
        ),
        migrations.AddConstraint(
            model_name="stop",
            constraint=models.UniqueConstraint(fields=("project", "kind", "name"), name="one_stop_per_switch"),
        ),
        migrations.AddIndex(
            model_name="subscription",
            index=models.Index(
                condition=models.Q(("is_open", True)), fields=["address", "created_at"], name="subscription_open"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("status__in", ["AVAILABLE", "CLAIMED"])), fields=["project", "id"], name="task_open"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("status__in", ["AVAILABLE", "CLAIMED"]), ("wakes_at__isnull", False)),
                fields=["wakes_at"],
                name="task_wakes",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("status__in", ["AVAILABLE", "CLAIMED"])),
                fields=["groups"],
                name="task_open_by_group",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False)), fields=["project", "-ended_at"], name="task_ended"
            ),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(condition=models.Q(("attached", False)), fields=["created_at"], name="file_pending"),
        ),
        migrations.AddIndex(
            model_name="timer",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="timer_due"),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="one_webhook_per_name"),
        ),
    ]
