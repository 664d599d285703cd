import django.db.models.deletion
from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [("access", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="ProcessVersion",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("version", models.IntegerField()),
                ("name", models.TextField()),
                ("description", models.TextField()),
                ("source", models.TextField()),
                ("tool_servers", models.JSONField()),
                ("warnings", models.JSONField()),
                ("deployed_by", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="access.project"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "key", "version"), name="one_process_version")
                ]
            },
        )
    ]
