from typing import Any

from django.db import migrations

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
    dependencies = [("access", "0001_initial")]

    operations = [
        migrations.RunSQL(clock.definition(), f"DROP FUNCTION {clock.NOW}"),
        migrations.RunSQL("CREATE SEQUENCE rulith_event_position", "DROP SEQUENCE rulith_event_position"),
        migrations.RunSQL(APPEND_ONLY, "DROP FUNCTION rulith_refuse_change CASCADE"),
        migrations.RunPython(add_default_project, migrations.RunPython.noop),
    ]
