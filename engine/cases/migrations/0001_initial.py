import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("max_concurrency", models.IntegerField(default=4)),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("QUEUED", "Queued"),
                            ("ACTIVE", "Active"),
                            ("PAUSED", "Paused"),
                            ("STOPPED", "Stopped"),
                            ("ENDED", "Ended"),
                        ],
                        default="QUEUED",
                    ),
                ),
                ("queued_at", models.DateTimeField()),
                ("outcome", models.TextField(default="")),
                ("stop_code", models.TextField(default="")),
                ("bindings", models.JSONField(default=dict)),
                ("caller", models.JSONField(default=dict)),
                ("revision", models.IntegerField(default=0)),
                ("head", models.UUIDField(null=True)),
                ("seen", models.IntegerField(default=0)),
                ("reads", models.IntegerField(default=0)),
                ("reply", models.BinaryField(null=True)),
                ("awaits_input", models.BooleanField(default=False)),
                ("answers", models.JSONField(default=list)),
                ("refusals", models.IntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="cases.agent",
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
            name="Connection",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("sources", models.JSONField()),
                ("issued_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                ("pinned", models.JSONField(null=True)),
                ("drifted", models.JSONField(null=True)),
                ("exclusive", models.BooleanField(default=False)),
                ("holder_call_id", models.UUIDField(null=True)),
                ("fencing_number", models.BigIntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="cases.agent"),
                ),
                (
                    "principal",
                    models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LogEntry",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("number", models.IntegerField()),
                ("entry", models.BinaryField()),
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
            options={
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("project", "key"), name="one_agent_per_key"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("state", "ENDED"), _negated=True),
                fields=["state", "agent", "queued_at"],
                name="case_by_state",
            ),
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(fields=("agent", "name"), name="one_connection_per_name"),
        ),
    ]
