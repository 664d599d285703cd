from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import engine.access.models
from engine.access import clock
from engine.access.models import DEFAULT_PROJECT

APPEND_ONLY = """
    CREATE FUNCTION rulith_refuse_change() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE EXCEPTION 'The audit log is append-only.'; END $$;
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON access_auditentry
        EXECUTE FUNCTION rulith_refuse_change()"""


def add_default_project(apps: Any, schema_editor: Any) -> None:
    apps.get_model("access", "Project").objects.create(id=DEFAULT_PROJECT, name="Default")


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField(unique=True)),
                ("evidence", models.TextField(default="redacted")),
                ("retention_days", models.IntegerField(default=30)),
                ("erase_after_days", models.IntegerField(null=True)),
                ("daily_usd", models.DecimalField(decimal_places=6, max_digits=18, null=True)),
                ("monthly_usd", models.DecimalField(decimal_places=6, max_digits=18, null=True)),
                ("remind_every_seconds", models.IntegerField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("sealed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Principal",
            fields=[
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField(unique=True)),
                ("groups", models.JSONField(default=list)),
                ("issuer", models.TextField(default="")),
                ("subject", models.TextField(default="")),
                ("notice", models.TextField(default="")),
                ("sealed_refresh_token", models.BinaryField(null=True)),
                ("refreshed_at", models.DateTimeField(null=True)),
                ("refresh_tried_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("issuer", ""), _negated=True),
                        fields=("issuer", "subject"),
                        name="one_per_subject",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("project_id", models.UUIDField(null=True)),
                ("actor", models.TextField()),
                ("action", models.TextField()),
                ("subject", models.TextField()),
                ("details", models.JSONField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project_id", "-id"], name="audit_by_project"),
                    models.Index(fields=["action", "-at"], name="audit_by_action"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("purpose", models.TextField(choices=[("API", "Api"), ("SIGN_IN", "Sign In")])),
                ("digest", models.TextField(unique=True)),
                ("scopes", models.JSONField(null=True)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "principal",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("key", models.TextField()),
                ("version", models.IntegerField()),
                ("name", models.TextField()),
                ("description", models.TextField()),
                ("source", models.TextField()),
                ("frozen", models.JSONField()),
                ("warnings", models.JSONField()),
                ("note", models.TextField(default="")),
                ("deployed_by", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("DRAFT", "Draft"),
                            ("WRITING", "Writing"),
                            ("ADOPTED", "Adopted"),
                            ("REJECTED", "Rejected"),
                        ],
                        default="DRAFT",
                    ),
                ),
                ("title", models.TextField()),
                ("source", models.TextField()),
                ("revision", models.IntegerField(default=1)),
                ("changed_by", models.TextField()),
                ("changed_at", models.DateTimeField()),
                ("request", models.TextField(default="")),
                ("run_id", models.UUIDField(null=True)),
                ("test_results", models.JSONField(null=True)),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="access.project")),
                (
                    "base",
                    models.ForeignKey(
                        db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, to="access.version"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("group", models.TextField(db_index=True, null=True)),
                ("roles", models.JSONField()),
                ("task_groups", models.JSONField(default=list)),
                (
                    "principal",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("project", "principal", "group"), name="one_member", nulls_distinct=False
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ToolCredential",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("sealed", models.BinaryField()),
                ("saved_at", models.DateTimeField()),
                ("project", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="access.project")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="one_credential_per_name")],
            },
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("project", "kind", "key", "version"), name="one_version"),
        ),
        migrations.RunSQL(clock.definition(), f"DROP FUNCTION {clock.NOW}"),
        migrations.RunSQL("CREATE SEQUENCE rulith_event_position", "DROP SEQUENCE rulith_event_position"),
        migrations.RunSQL(APPEND_ONLY, "DROP FUNCTION rulith_refuse_change CASCADE"),
        migrations.RunPython(add_default_project, migrations.RunPython.noop),
    ]
