import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Principal",
            fields=[
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField(unique=True)),
                ("groups", models.JSONField(default=list)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("name", models.TextField(unique=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("purpose", models.TextField(choices=[("API", "Api"), ("SIGN_IN", "Sign In")])),
                ("digest", models.TextField(unique=True)),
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
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "kind", "key", "version"), name="one_version")
                ],
            },
        ),
    ]
