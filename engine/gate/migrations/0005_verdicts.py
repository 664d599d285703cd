from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0003_retention_checked_to"),
        ("calls", "0004_drop_single_once_key"),
        ("runs", "0003_starter_groups_and_sessions"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="grounds",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="verdict",
            field=models.JSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("kind", "TOOL_CALL"), ("started_at__isnull", False)),
                fields=["run", "tool_ref", "arguments_digest", "started_at"],
                name="call_sent",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("verdict__isnull", False)), fields=["project", "created_at"], name="call_judged"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("verdict__has_key", "objections")),
                fields=["project", "created_at"],
                name="call_objected_to",
            ),
        ),
    ]
