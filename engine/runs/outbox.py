"""The event stream. History is the outbox: an event is written with its cause, and given its place afterwards.

Commits finish in any order, so a number drawn inside one could appear behind a reader's back. Here one
publisher at a time numbers what is already committed, and a reader needs only the last position that it saw.
"""

from uuid import UUID

from django.db import connection, transaction
from django.db.models import F

from engine.db import prepared
from engine.protocol.exact import Json
from engine.runs import commits, rows
from engine.runs.models import Event

TOPIC = "rulith:events"  # Notified when there are new events.
BATCH = 1000

_HISTORY = Event._meta.db_table
_PUBLISH = f"""
    WITH waiting AS MATERIALIZED (
        SELECT run_id, number FROM {_HISTORY} WHERE position = 0 ORDER BY run_id, number LIMIT {BATCH}
    ), placed AS MATERIALIZED (SELECT *, nextval('rulith_event_position') AS position FROM waiting)
    UPDATE {_HISTORY} e SET position = placed.position FROM placed
    WHERE (e.run_id, e.number) = (placed.run_id, placed.number)"""


_unpublished = prepared.query(lambda: Event.objects.filter(position=0).values_list("number")[:1])


def publish() -> int:
    if not _unpublished():
        return 0
    with transaction.atomic(), connection.cursor() as cursor:
        rows.lock_name(TOPIC)
        cursor.execute("SELECT pg_notify(%s, %s)", [commits.CHANNEL, TOPIC])
        cursor.execute(_PUBLISH)
        return int(cursor.rowcount)


def latest() -> int:
    return Event.objects.filter(position__gt=0).order_by("-position").values_list("position", flat=True).first() or 0


def after(project_id: UUID, position: int, most: int = 200) -> list[Json]:
    """Names and ids only, like the history that they come from."""
    events = Event.objects.filter(project_id=project_id, position__gt=max(position, 0)).order_by("position")
    return [
        {
            "id": f"{event.run_id}:{event.number}",
            "position": event.position,
            "eventType": event.type,
            "projectId": event.project_id,
            "processInstanceId": event.run_id,
            "processDefinitionId": event.definition_key,
            "activityId": event.activity or None,
            "actor": event.actor,
            "occurredAt": event.at,
            "details": event.details,
        }
        for event in events.annotate(definition_key=F("run__definition_key"))[:most]
    ]
