"""One revision for all that owners configure. See engine/db/configuration.py."""

from django.db import migrations

TABLES = [
    "access_project",
    "access_version",
    "calls_formerkeyorder",
    "calls_tooldefinitionseen",
    "providers_price",
    "providers_savedprovider",
    "runs_stop",
]

# A transaction that changes a thousand prices renews the revision once. The sweeper's place in a project's Runs is no
# configuration, and it moves several times a second after a change of retention.
REVISION = """
    CREATE TABLE rulith_configuration (revision uuid PRIMARY KEY);
    INSERT INTO rulith_configuration VALUES (gen_random_uuid());
    CREATE FUNCTION rulith_renew_configuration() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_TABLE_NAME = 'access_project'
            AND to_jsonb(OLD) - 'retention_checked_to' = to_jsonb(NEW) - 'retention_checked_to' THEN
            RETURN NULL;
        END IF;
        UPDATE rulith_configuration SET revision = gen_random_uuid() WHERE NOT xmin = pg_current_xact_id()::xid;
        RETURN NULL;
    END $$"""

# It fires at the commit. The revision's row is then locked after all that commands lock, and causes no deadlock.
TRIGGER = """
    CREATE CONSTRAINT TRIGGER renew_configuration AFTER INSERT OR UPDATE OR DELETE ON {table}
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION rulith_renew_configuration();
    ALTER TABLE {table} ENABLE ALWAYS TRIGGER renew_configuration"""


class Migration(migrations.Migration):
    dependencies = [
        ("calls", "0005_verdicts"),
        ("providers", "0004_remember_a_real_default"),
        ("runs", "0004_task_answers"),
    ]

    operations = [
        migrations.RunSQL(REVISION, "DROP FUNCTION rulith_renew_configuration; DROP TABLE rulith_configuration"),
        *(
            migrations.RunSQL(TRIGGER.format(table=table), f"DROP TRIGGER renew_configuration ON {table}")
            for table in TABLES
        ),
    ]
