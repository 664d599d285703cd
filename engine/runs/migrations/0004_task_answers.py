from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_starter_groups_and_sessions"),
    ]

    operations = [
        migrations.AddField(
            model_name="task",
            name="answers",
            field=models.BinaryField(null=True),
        ),
    ]
