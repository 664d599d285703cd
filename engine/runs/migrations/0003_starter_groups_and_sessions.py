from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0003_retention_checked_to"),
        ("runs", "0002_job_kind"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="run",
            name="one_run_per_business_key",
        ),
        migrations.AddField(
            model_name="run",
            name="starter_groups",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="state",
            field=models.TextField(
                choices=[
                    ("OPEN", "Open"),
                    ("LOCKED", "Locked"),
                    ("AWAITING_APPROVAL", "Awaiting Approval"),
                    ("AWAITING_CHILD", "Awaiting Child"),
                    ("AWAITING_BOARD", "Awaiting Board"),
                    ("AWAITING_TURN", "Awaiting Turn"),
                    ("AWAITING_READS", "Awaiting Reads"),
                    ("FAILED", "Failed"),
                    ("COMPLETED", "Completed"),
                    ("BPMN_ERROR", "Bpmn Error"),
                    ("CANCELLED", "Cancelled"),
                ],
                default="OPEN",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("business_digest__isnull", False),
                    ("parent", None),
                    ("status__in", ["ACTIVE", "SUSPENDED", "COMPLETED"]),
                    models.Q(("driver", "session"), _negated=True),
                ),
                fields=("business_digest", "driver", "definition_key"),
                name="one_run_per_business_key",
            ),
        ),
    ]
