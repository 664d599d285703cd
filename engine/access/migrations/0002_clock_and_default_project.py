from typing import Any

from django.db import migrations

from engine.access import clock
from engine.access.models import DEFAULT_PROJECT


def add_default_project(apps: Any, schema_editor: Any) -> None:
    apps.get_model("access", "Project").objects.create(id=DEFAULT_PROJECT, name="Default")


class Migration(migrations.Migration):
    dependencies = [("access", "0001_initial")]

    operations = [
        migrations.RunSQL(clock.definition(), f"DROP FUNCTION {clock.NOW}"),
        migrations.RunSQL("CREATE SEQUENCE rulith_event_position", "DROP SEQUENCE rulith_event_position"),
        migrations.RunPython(add_default_project, migrations.RunPython.noop),
    ]
