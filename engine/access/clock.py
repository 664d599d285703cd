"""Time is the database's, read through one SQL function that tests can move."""

from datetime import datetime

from django.db import connection, models

NOW = "rulith_now()"


def definition(offset_seconds: float = 0) -> str:
    return (
        f"CREATE OR REPLACE FUNCTION {NOW} RETURNS timestamptz LANGUAGE sql STABLE "
        f"AS $$ SELECT statement_timestamp() + make_interval(secs => {offset_seconds:f}) $$"
    )


class Now(models.Func):
    template = NOW
    output_field = models.DateTimeField()


def now() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {NOW}")
        moment: datetime = cursor.fetchone()[0]
    return moment
