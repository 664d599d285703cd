"""Drafts, and deploying one without undoing somebody else's work."""

from contextlib import suppress
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from engine import library
from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import ENGINE, May, authorize
from engine.db import clock
from engine.definitions import deploy, documents
from engine.library import Draft, Version
from engine.protocol import exact
from engine.protocol.documents.checking import Surroundings
from engine.protocol.documents.kinds import FORM
from engine.protocol.errors import Conflict, InvalidRequest, NotFound, Refused
from engine.runs import control

MAX_OPEN, MAX_CHARACTERS = 200, 1_000_000
OPEN = [Draft.State.DRAFT, Draft.State.WRITING]


def of(actor: Principal, project_id: UUID) -> QuerySet[Draft]:
    authorize(actor, May.DEPLOY, project_id)
    return Draft.objects.filter(project=project_id).order_by("-changed_at")


def get(actor: Principal, project_id: UUID, draft_id: UUID, *, lock: bool = False) -> Draft:
    found = of(actor, project_id).filter(id=draft_id)
    if (draft := (found.select_for_update() if lock else found).first()) is None:
        raise NotFound(f"There is no draft {draft_id}.")
    return draft


def clean(source: str) -> str:
    if len(source) > MAX_CHARACTERS:
        raise InvalidRequest(
            f"A draft has up to {MAX_CHARACTERS:,} characters. Use `rulith deploy` for a larger document."
        )
    return exact.printable(source.replace("\r\n", "\n"))


def write(draft: Draft, source: str, by: str) -> Draft:
    """Needs the draft's lock, unless it is new."""
    draft.source, draft.changed_by, draft.changed_at = clean(source), by, clock.now()
    document = documents.check(documents.read(draft.source, draft.title or file_name(draft.base)), Surroundings())
    draft.title = document.key if document.definition else draft.title or (draft.base.key if draft.base else "Untitled")
    draft.revision += not draft._state.adding
    draft.save()
    return draft


def file_name(base: Version | None) -> str:
    """A form's key is not in its text. A draft keeps it as its title, which begins as this."""
    return base.key if base and base.kind == FORM else "form"


def create(actor: Principal, project_id: UUID, source: str, base: Version | None, **more: object) -> Draft:
    if of(actor, project_id).filter(state__in=OPEN).count() >= MAX_OPEN:
        raise InvalidRequest(f"A project has up to {MAX_OPEN} open drafts. Discard one first.")
    return write(Draft(project_id=project_id, base=base, **more), source, actor.name)


def _locked(actor: Principal, project_id: UUID, draft_id: UUID, revision: int) -> Draft:
    draft = get(actor, project_id, draft_id, lock=True)
    if draft.state != Draft.State.DRAFT:
        raise Conflict(f"This draft is {draft.state.lower()}. Save your text as a new draft.")
    if draft.revision != revision:
        raise Conflict(f"{draft.changed_by} has changed this draft since you opened it. Save yours as a new draft.")
    return draft


@transaction.atomic
def save(actor: Principal, project_id: UUID, draft_id: UUID, revision: int, source: str, form_key: str = "") -> Draft:
    draft = _locked(actor, project_id, draft_id, revision)
    if clean(source) != draft.source or form_key not in ("", draft.title):
        draft.title = form_key or draft.title
        draft.test_results = None  # They were results for the previous text.
        write(draft, source, actor.name)
    return draft


@transaction.atomic
def adopt(actor: Principal, project_id: UUID, draft_id: UUID, revision: int, replacing: int | None = None) -> Version:
    """`replacing` is a live version that the draft did not begin from, and that its author has seen since."""
    draft = _locked(actor, project_id, draft_id, revision)
    version, is_new = deploy.deploy(actor, project_id, draft.source, draft.title)
    before = library.every(project_id, version.kind, version.key).filter(version=version.version - 1).first()
    if is_new and before and before.version != replacing and not _began_from(draft, before):
        raise Conflict(
            f"{before.deployed_by} has deployed version {before.version} of '{before.key}', which this draft did not "
            "begin from. Give yours another key, or look at the changes and then replace it if you mean to.",
            liveVersion=before.version,
        )
    draft.state, draft.changed_by, draft.changed_at = Draft.State.ADOPTED, actor.name, clock.now()
    draft.save()
    return version


def _began_from(draft: Draft, live: Version) -> bool:
    return draft.base is not None and draft.base.source == live.source  # Deploying it again changed nobody's text.


@audit.audited("DRAFT_REJECTED", "draft_id")
def reject(actor: Principal, project_id: UUID, draft_id: UUID, revision: int | None = None) -> None:
    """With the `revision` that the actor has seen, it is refused if it would discard somebody's later work."""
    draft = get(actor, project_id, draft_id, lock=True)
    if draft.state == Draft.State.DRAFT and revision not in (None, draft.revision):
        raise Conflict(
            f"{draft.changed_by} has changed this draft since you opened it, so it is not discarded. "
            "Open it again to see their work."
        )
    if draft.state == Draft.State.WRITING and draft.run_id:
        with suppress(Refused):  # Its Run has ended already.
            control.cancel(ENGINE, project_id, draft.run_id, f"{actor.name} rejected the draft.")
    if draft.state in OPEN:
        draft.state, draft.changed_by, draft.changed_at = Draft.State.REJECTED, actor.name, clock.now()
        draft.save()
