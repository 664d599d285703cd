from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="release_while_waiting",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="has_released_slot",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="has_unread_input",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="is_outside",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="case",
            name="seen_at",
            field=models.DateTimeField(null=True),
        ),
    ]
