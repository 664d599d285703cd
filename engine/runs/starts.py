"""A new Run, and the business key by which it is found and a second one is refused."""

from uuid import UUID

from django.db.models import Q

from engine.db import sealing
from engine.protocol.errors import Duplicate, InvalidRequest
from engine.runs import rows
from engine.runs.models import Run
from engine.runs.models.run import HOLDS_BUSINESS_KEY
from engine.runs.unit import Command, Unit

MAX_BUSINESS_KEY = 255


def business_digest(project_id: UUID, business_key: str) -> str:
    return sealing.keyed_digest("business key", project_id, business_key.strip())


def with_business_key(project_id: UUID, business_key: str) -> Q:
    return Q(business_digest=business_digest(project_id, business_key))


def create(tx: Command, run: Run, business_key: str | None) -> Unit:
    """Create the Run.

    A child inherits its parent's business key, so that one search finds both, and its sensitive values.
    """
    if parent := tx.units[run.parent_id] if run.parent_id else None:
        business_key, run.business_digest = parent.payloads.open(parent.run.business_key), parent.run.business_digest
    elif business_key := (business_key or "").strip():
        tx.require_lock()
        _reserve(run, business_key)
    unit = tx.create(run)
    run.business_key = unit.payloads.seal(business_key) if business_key else None
    if parent and parent.run.sensitive:
        run.sensitive = unit.payloads.seal(parent.payloads.open(parent.run.sensitive))
    return unit


def _reserve(run: Run, business_key: str) -> None:
    if len(business_key) > MAX_BUSINESS_KEY or not business_key.isprintable():
        raise InvalidRequest(f"A business key is one line of up to {MAX_BUSINESS_KEY} characters.")
    run.business_digest = business_digest(run.project_id, business_key)
    rows.lock_name(run.business_digest)  # A second start with this key waits here, and then finds this Run.
    same_key = Run.objects.filter(
        business_digest=run.business_digest, driver=run.driver, definition_key=run.definition_key
    )
    if holder := same_key.filter(parent=None, status__in=HOLDS_BUSINESS_KEY).values_list("id", flat=True).first():
        raise Duplicate(
            f"The run {holder} of '{run.definition_key}' already has this business key. "
            "A key is free again only once its run has failed or been cancelled.",
            processInstanceId=holder,
        )
