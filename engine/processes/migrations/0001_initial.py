import django.db.models.deletion
from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("schedule", models.TextField(default="")),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("fired_at", models.DateTimeField(null=True)),
                ("refusal", models.TextField(default="")),
                ("sealed_secret", models.BinaryField(null=True)),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="one_trigger_per_process")],
            },
        ),
    ]
