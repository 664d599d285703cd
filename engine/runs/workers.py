"""Which worker may take which topics, and how each is doing."""

import time
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import CONNECTION, May, allowed, authorize
from engine.db import clock
from engine.protocol.actions import ACTION_TOPIC
from engine.protocol.errors import Denied, NotFound, Refused, check_range
from engine.protocol.exact import Json
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC, Fetch
from engine.runs import leases, rows
from engine.runs.models import Job, JobState, Presence, Registration

ONLINE, ERROR, OFFLINE = "ONLINE", "ERROR", "OFFLINE"
HEARTBEAT_SECONDS = 10
OFFLINE_AFTER = timedelta(seconds=30)
FORGOTTEN_AFTER = timedelta(hours=24)

_last_written: dict[tuple[UUID, UUID | None, str], float] = {}


def register(actor: Principal, topics: list[str], models: list[str]) -> None:
    authorize(actor, May.WORK)
    if CONNECTION in actor.groups:  # A Tool Worker needs no registration: its Connection decides its topic.
        return
    check_range("The number of topics", len(topics), 1, leases.MAX_TOPICS)
    _grant(actor.id, None, topics, models)


@audit.audited("WORKER_BOUND", "principal_id", "topics")
def bind(actor: Principal, project_id: UUID, principal_id: UUID, topics: list[str]) -> None:
    """An owner's grant to a worker that polls one project. It replaces the earlier one."""
    authorize(actor, May.MANAGE, project_id)
    check_range("The number of topics", len(topics), 0, leases.MAX_TOPICS)
    Registration.objects.filter(principal_id=principal_id, project_id=project_id).delete()
    _grant(principal_id, project_id, topics, [])


@transaction.atomic
def _grant(principal_id: UUID, project_id: UUID | None, topics: list[str], models: list[str]) -> None:
    _check_topics(topics)
    # Registrations for other topics are kept, since several workers may share one token.
    if not Principal.objects.select_for_update(no_key=True).filter(id=principal_id):
        raise NotFound(f"There is no principal {principal_id}.")
    Registration.objects.filter(principal_id=principal_id, project=project_id, topic__in=topics).delete()
    Registration.objects.bulk_create(
        Registration(
            principal_id=principal_id, project_id=project_id, topic=topic, model_names=models, registered_at=clock.Now()
        )
        for topic in set(topics)
    )


def _check_topics(topics: list[str]) -> None:
    if any(topic.startswith(ACTION_TOPIC) for topic in topics):
        raise Denied("Actions go only to a Tool Worker that has their Connection's key.")


def grants(actor: Principal, fetch: Fetch) -> leases.Grants:
    """What this fetch may take. A refusal is kept, so that operators see it."""
    try:
        authorize(actor, May.WORK, fetch.project_id)
        leases.check_fetch(fetch)
        _check_topics(fetch.topics)
        registered = rows.find(Registration, {"principal_id": actor.id, "project_id": fetch.project_id})
        granted = {each.topic: each.model_names for each in registered}
        # An Agent Worker also runs Cases, and sends relays, which use no model.
        granted |= {CASE_TOPIC: granted[AGENT_TOPIC]} if AGENT_TOPIC in granted else {}
        granted |= {RELAY_TOPIC: []} if granted.keys() & {AGENT_TOPIC, RELAY_TOPIC} else {}
        missing = ", ".join(topic for topic in fetch.topics if topic not in granted)
        if missing and not allowed(actor, May.CONFIGURE):  # An admin could grant it to themselves anyway.
            where = f"projects/{fetch.project_id}/workers/{actor.id}" if fetch.project_id else "workers/me"
            raise Denied(f"'{actor.name}' is not registered for {missing}. First PUT the topics to /v1/{where}.")
    except Refused as refusal:
        note(actor, fetch, fetch.project_id, refusal)
        raise
    note(actor, fetch, fetch.project_id, None)
    return {topic: granted.get(topic, []) for topic in fetch.topics}


def note(actor: Principal, fetch: Fetch, project_id: UUID | None, refusal: Refused | None) -> None:
    """Record a poll for the workers' health page. One without a project shows in every project."""
    for topic in fetch.topics[: leases.MAX_TOPICS]:
        key = (actor.id, project_id, topic)
        if refusal:
            _last_written.pop(key, None)
        elif time.monotonic() < _last_written.get(key, float("-inf")) + HEARTBEAT_SECONDS:
            continue
        else:
            _last_written[key] = time.monotonic()
        seen = {"worker_id": fetch.worker_id, "seen_at": clock.Now()}
        where = {"principal": actor, "project_id": project_id, "topic": topic}
        # A caller without the right to work gets no new row.
        if not isinstance(refusal, NotFound) and allowed(actor, May.WORK):
            Presence.objects.bulk_create([Presence(**where, **seen)], ignore_conflicts=True)
        if refusal:
            Presence.objects.filter(**where).update(
                **seen, error_at=clock.Now(), error=refusal.message, failures=F("failures") + 1
            )
        else:
            Presence.objects.filter(**where).update(**seen, success_at=clock.Now(), failures=0)


def health(project_id: UUID | None = None) -> list[Json]:
    """Workers seen in the last day that serve this project, or any."""
    now = clock.now()
    same = {"principal": OuterRef("principal"), "topic": OuterRef("topic")}
    leased = Job.objects.filter(
        topic=OuterRef("topic"), holder_id=OuterRef("principal"), state=JobState.LOCKED, due_at__gt=now
    )
    seen = Presence.objects.filter(seen_at__gt=now - FORGOTTEN_AFTER).annotate(
        busy=Exists(leased),
        registered=Exists(Registration.objects.filter(**same, project=None)),
        bound=Exists(Registration.objects.filter(**same, project=OuterRef("project"))),
    )
    if project_id:
        seen = seen.filter(Q(project=None) | Q(project_id=project_id))
    return [
        {
            "projectId": row.project_id or project_id,
            "principalId": row.principal_id,
            "principalUsername": row.principal.name,
            "topic": row.topic,
            "bound": row.bound if row.project_id else row.registered,
            # A worker with no free slot does not poll, so a live lease counts as a sign of life.
            "status": ERROR if row.failures else ONLINE if row.busy or now - row.seen_at < OFFLINE_AFTER else OFFLINE,
            "lastSeenAt": row.seen_at,
            "lastSuccessAt": row.success_at,
            "lastErrorAt": row.error_at,
            "lastErrorMessage": row.error or None,
            "consecutiveFailures": row.failures,
            "lastWorkerId": row.worker_id,
        }
        for row in seen.select_related("principal").order_by("topic", "principal__name")
    ]
