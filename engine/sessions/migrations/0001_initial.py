import django.db.models.deletion
from django.db import migrations, models

import engine.db.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0003_retention_checked_to"),
        ("calls", "0005_verdicts"),
        ("runs", "0003_starter_groups_and_sessions"),
    ]

    operations = [
        migrations.CreateModel(
            name="CallKey",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("fingerprint", models.TextField()),
                ("created_at", models.DateTimeField(db_index=True)),
                (
                    "call",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="calls.call",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Repeatable",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="calls.call",
                    ),
                ),
                ("fingerprint", models.TextField()),
                ("created_at", models.DateTimeField(db_index=True)),
                ("fetched_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, to="runs.run"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["fingerprint", "-created_at"], name="repeatable_by_fingerprint")],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.UUIDField(default=engine.db.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("activity", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("caller_id", models.UUIDField()),
                ("address", models.TextField(null=True, unique=True)),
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
                "indexes": [
                    models.Index(fields=["caller_id", "-id"], name="session_by_caller"),
                    models.Index(
                        condition=models.Q(("address__isnull", False)), fields=["caller_id"], name="session_open"
                    ),
                ],
            },
        ),
    ]
