"""Outbound webhooks: each is a reader of the event stream that keeps its place in the database.

An event is sent at least once, and in order. One that is refused is tried again and holds up those behind it,
so a receiver that was down for a day misses nothing.
"""

import re
import ssl
from datetime import timedelta
from uuid import UUID

import httpx
from django.db.models import Exists, OuterRef, QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize, group_name
from engine.apl.tool_servers import CREDENTIAL_NAME, url_fault
from engine.db import clock, prepared, sealing
from engine.db.pool import borrowed_connection
from engine.notify import notifications
from engine.protocol import config, exact, signatures
from engine.protocol.errors import InvalidRequest
from engine.runs import outbox
from engine.runs.models import Event, Webhook

MAX_WEBHOOKS = 20
TIMEOUT_SECONDS = 10
LEASE, LONGEST_PAUSE = timedelta(seconds=60), timedelta(minutes=15)


@audit.audited("WEBHOOK_SAVED", "name", "types")
def save(actor: Principal, project_id: UUID, name: str, url: str, types: list[str]) -> str | None:
    """A new webhook starts with the next event, and its secret is returned this once. A changed one keeps both."""
    authorize(actor, May.MANAGE, project_id)
    if fault := url_fault(url, config.settings.tools_allow_insecure_http):
        raise InvalidRequest(" ".join(fault))
    webhook = _receiver(project_id, name, url, [each.upper() for each in types], None)
    secret = None if webhook.sealed_secret else signatures.new_secret()
    if secret:
        webhook.sealed_secret = sealing.seal(secret.encode(), webhook.id.bytes)
    webhook.save()
    return secret


@audit.audited("NOTIFICATION_SAVED", "name", "groups", "incidents")
def save_for_people(
    actor: Principal, project_id: UUID, name: str, address: str, groups: list[str], tasks: bool, incidents: bool
) -> None:
    """The address may hold a password, so it is never shown again. With no groups, every Task is told of."""
    authorize(actor, May.MANAGE, project_id)
    types = [*(notifications.TASK_EVENTS if tasks else []), *([notifications.INCIDENT_EVENT] if incidents else [])]
    if not types:
        raise InvalidRequest("Choose tasks, incidents or both.")
    webhook = _receiver(
        project_id, name, notifications.check(address := address.strip()), types, [*map(group_name, groups)]
    )
    webhook.sealed_secret = sealing.seal(address.encode(), webhook.id.bytes)
    webhook.save()


def _receiver(project_id: UUID, name: str, url: str, types: list[str], audience: list[str] | None) -> Webhook:
    if not re.fullmatch(CREDENTIAL_NAME.pattern, name):
        raise InvalidRequest(f"It cannot be called {name[:80]!r}. {CREDENTIAL_NAME.remedy}")
    saved = Webhook.objects.filter(project_id=project_id)
    if (webhook := saved.select_for_update().filter(name=name).first()) is None:
        if saved.count() >= MAX_WEBHOOKS:
            raise InvalidRequest(f"A project has up to {MAX_WEBHOOKS} webhooks and notifications. Delete one first.")
        outbox.publish()
        webhook = Webhook(project_id=project_id, name=name, position=outbox.latest(), audience=audience)
    if (webhook.audience is None) != (audience is None):
        raise InvalidRequest(f"A webhook and a notification cannot both be called '{name}'.")
    vars(webhook).update(url=url, types=types, audience=audience, due_at=clock.now(), failures=0, error="")
    return webhook


@audit.audited("WEBHOOK_DELETED", "name")
def delete(actor: Principal, project_id: UUID, name: str) -> None:
    authorize(actor, May.MANAGE, project_id)
    Webhook.objects.filter(project_id=project_id, name=name).delete()


@prepared.query
def _due() -> QuerySet[Webhook]:
    unsent = Event.objects.filter(project=OuterRef("project"), position__gt=OuterRef("position"))
    return Webhook.objects.filter(Exists(unsent), due_at__lte=clock.Now())


def claim_due() -> list[Webhook]:
    """Those with something to send, each leased to the caller by moving its due time on."""
    return [each for each in _due() if _hold(each, LEASE)]


def _hold(webhook: Webhook, span: timedelta, **changes: object) -> bool:
    """False if it was changed, deleted or taken by another sweeper meanwhile."""
    with borrowed_connection():
        held, webhook.due_at = webhook.due_at, clock.now() + span
        return bool(Webhook.objects.filter(id=webhook.id, due_at=held).update(due_at=webhook.due_at, **changes))


def send(webhook: Webhook) -> None:
    with borrowed_connection():
        events = outbox.after(webhook.project_id, webhook.position)
    with httpx.Client(timeout=TIMEOUT_SECONDS, verify=ssl.create_default_context()) as client:
        for event in events:
            if webhook.types and event["eventType"] not in webhook.types:
                continue
            if error := _post(client, webhook, event):
                pause = min(LONGEST_PAUSE, timedelta(seconds=1 << min(webhook.failures, 20)))
                _hold(webhook, pause, failures=webhook.failures + 1, error=error)
                return
            webhook.failures = 0
            if not _hold(webhook, LEASE, position=event["position"], failures=0, error=""):
                return
    _hold(webhook, timedelta(0), position=events[-1]["position"] if events else webhook.position)


def _post(client: httpx.Client, webhook: Webhook, event: exact.Json) -> str | None:
    body, secret = exact.dumps(event).encode(), sealing.unseal(webhook.sealed_secret, webhook.id.bytes).decode()
    if webhook.audience is not None:
        return notifications.tell(secret, webhook.audience, event)
    with borrowed_connection():
        headers = signatures.headers(secret, event["id"], clock.now(), body)
    headers |= {"Content-Type": "application/json", "X-Abada-Event-Id": event["id"]}
    try:
        with client.stream("POST", webhook.url, content=body, headers=headers) as response:  # Its body is never read.
            return None if response.is_success else f"The receiver answered {response.status_code}."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"The receiver did not answer ({type(error).__name__})."
