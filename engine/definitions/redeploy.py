"""Deploying on top of a version that somebody has looked at: a change, a rollback or an update. For every kind."""

from uuid import UUID

from django.db import transaction

from engine import library
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.definitions import dependants, deploy
from engine.library import Version
from engine.protocol import exact
from engine.protocol.errors import Conflict, InvalidDocument, InvalidRequest, NotFound, Refused
from engine.protocol.wire import MAX_NOTE


@transaction.atomic
def replace(
    actor: Principal, project_id: UUID, key: str, source: str, expected_latest: int | None, note: str = ""
) -> tuple[Version, bool]:
    """Deploy, unless that replaces another version than the expected one. 0 expects that there is none."""
    version, is_new = deploy.deploy(actor, project_id, source, key, note=note)
    # Only now is the project locked, so only now is the number certain. Raising takes the deploy back.
    if is_new and expected_latest not in (None, latest := version.version - 1):
        raise Conflict(f"'{key}' is at version {latest} now, not {expected_latest}. Look at that one first.")
    return version, is_new


def roll_back(
    actor: Principal, project_id: UUID, kind: str, key: str, number: int, comment: str, expected_latest: int | None
) -> tuple[Version, bool]:
    """Deploy an earlier source again. It is checked, and bound to what is live, like any other."""
    authorize(actor, May.DEPLOY, project_id)
    if not 0 < len(comment := exact.printable(comment.strip())) <= MAX_NOTE:
        raise InvalidRequest(f"Say why you roll back, in a comment of up to {MAX_NOTE} characters.")
    latest = library.live_version(project_id, kind, key).version
    if not 1 <= number <= latest:
        raise NotFound(f"'{key}' has versions 1 to {latest}.")
    source = library.every(project_id, kind, key).get(version=number).source
    return replace(actor, project_id, key, source, expected_latest, f"Rolled back to version {number}: {comment}")


@transaction.atomic
def update(actor: Principal, project_id: UUID, kind: str, key: str) -> list[Version]:
    """Deploy a document that is behind again, after those that it uses and that are behind too. Gives the new ones."""
    authorize(actor, May.DEPLOY, project_id)
    version, uses = library.live_version(project_id, kind, key), library.Uses(project_id)
    wanted, updated = {version, *uses.all_of(version)}, []
    for stale in (each for each in dependants.behind(project_id, list(wanted)) if each in wanted):
        try:
            new, is_new = replace(actor, project_id, stale.key, stale.source, stale.version, "Brought up to date.")
        except InvalidDocument as refusal:
            raise Refused(
                f"Nothing was deployed, because the {stale.kind} '{stale.key}' does not fit what is live. "
                f"{refusal.message} Edit it first."
            ) from None
        updated += [new] if is_new else []
    return updated
