from django.db import migrations, models

import engine.access.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Observed",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("model_names", models.JSONField(default=list)),
                ("listed_at", models.DateTimeField(null=True)),
                ("list_error", models.TextField(default="")),
                ("no_credit_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SavedProvider",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("display_name", models.TextField()),
                ("type", models.TextField()),
                ("base_url", models.TextField()),
                ("sealed_key", models.BinaryField(null=True)),
                ("model_patterns", models.JSONField()),
                ("default_model", models.TextField()),
                ("timeout_ms", models.IntegerField(null=True)),
                ("enabled", models.BooleanField(default=True)),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Setting",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("value", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                ("id", models.UUIDField(default=engine.access.models.new_id, primary_key=True, serialize=False)),
                ("source", models.TextField(choices=[("ADMIN", "Admin"), ("CATALOG", "Catalog")])),
                ("model", models.TextField()),
                ("provider", models.TextField(default="")),
                ("input", models.DecimalField(decimal_places=12, max_digits=18)),
                ("output", models.DecimalField(decimal_places=12, max_digits=18)),
                ("cache_read", models.DecimalField(decimal_places=12, max_digits=18, null=True)),
                ("cache_write", models.DecimalField(decimal_places=12, max_digits=18, null=True)),
                ("effective_from", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["model", "-effective_from"], name="price_by_model")],
            },
        ),
    ]
