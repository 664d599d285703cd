"""What happens to a Run after its end: the evidence policy, its receipt and, at last, erasure."""

from datetime import timedelta
from functools import partial
from uuid import UUID

from django.apps import apps
from django.db import transaction
from django.db.models import BinaryField

from engine.access import audit
from engine.access.models import Principal, Project
from engine.access.permissions import ENGINE, May, allowed
from engine.cases.models import Case, LogEntry
from engine.db import prepared, sealing
from engine.db.clock import Now
from engine.evidence import disclosure, receipts
from engine.protocol import caches
from engine.protocol.errors import NotFound, Refused
from engine.protocol.exact import Json
from engine.runs import faults, files, payloads, starts
from engine.runs.faults import blaming, postponing
from engine.runs.models import Call, File, Incident, Owned, Receipt, Reply, Run, SavedTest, SentMessage
from engine.runs.payloads import NONE
from engine.runs.unit import Unit, command
from engine.sessions.models import CallKey, Repeatable

BATCH = 50
RETRY_AFTER = timedelta(hours=1)


_DUE = Run.objects.filter(due_at__lte=Now()).order_by("due_at")
_any_due = prepared.query(lambda: _DUE.values_list("id")[:1])


_any_policy_changed = prepared.query(lambda: Project.objects.exclude(retention_checked_to=None).values_list("id")[:1])


def sweep() -> int:
    return _attend_due() + (_follow_changed_policy() if _any_policy_changed() else 0)


def _follow_changed_policy() -> int:
    """Make the next batch of a project's ended Runs due."""
    with command(ENGINE, May.OPERATE) as tx:
        changed = Project.objects.exclude(retention_checked_to=None)
        project = changed.select_for_update(no_key=True, skip_locked=True).first()
        if project is None:
            return 0
        ended = Run.objects.filter(project=project, ended_at__isnull=False, erased_at=None)
        batch = ended.filter(id__gt=project.retention_checked_to).order_by("id").select_for_update(no_key=True)
        units = [tx.adopt(run) for run in batch[: faults.BATCH]]
        for unit in units:
            unit.run.due_at = unit.now
        project.retention_checked_to = units[-1].run.id if len(units) == faults.BATCH else None
        project.save(update_fields=["retention_checked_to"])
        return len(units)


def _attend_due() -> int:
    """Several commands of a few Runs each, since a command holds its Runs' locks until it has signed them all."""
    attended = 0
    while attended < faults.BATCH and _any_due():
        attended += (taken := _attend_next())
        if taken < BATCH:
            break
    return attended


def _attend_next() -> int:
    with postponing(), command(ENGINE, May.OPERATE) as tx:
        units = [tx.adopt(run) for run in _DUE.select_for_update(no_key=True, skip_locked=True)[:BATCH]]
        _attend(units)
        return len(units)
    return 1


def _attend(units: list[Unit]) -> None:
    """Sign and trim these Runs in one batch, since a busy installation ends hundreds of Runs a second."""
    signed = Receipt.objects.in_bulk([unit.run.id for unit in units])
    written = []
    for unit in units:
        with blaming(Run, unit.run.id):
            written += _attend_one(unit, signed.get(unit.run.id))
    changing = ["entries", "signature", "events"]
    Receipt.objects.bulk_create(written, update_conflicts=True, unique_fields=["run"], update_fields=changing)


def _attend_one(unit: Unit, receipt: Receipt | None) -> list[Receipt]:
    run = unit.run
    assert run.ended_at is not None
    calls = sorted(unit.find(Call), key=lambda call: call.number) if run.calls else []
    drop_at, days = disclosure.cut_down(unit, calls), None if run.erased_at else unit.project.erase_after_days
    erase_at = run.ended_at + timedelta(days=days) if days else None
    run.due_at = min(filter(None, [drop_at, erase_at]), default=None)
    if receipt is None or receipt.events < run.events:
        return [receipts.sign(unit, calls, receipt)]
    if erase_at and erase_at <= unit.now:
        if _obstacle(unit):
            run.due_at = unit.now + RETRY_AFTER
        else:
            _erase(unit)
    return []


def receipt(actor: Principal, project_id: UUID, run_id: UUID) -> Json:
    with command(actor, May.VIEW, project_id) as tx:
        unit = tx.lock(run_id)
        if not unit.run.ended_at:
            raise Refused(f"The Run {run_id} is {unit.run.status}. Its receipt is signed when it ends.")
        _sign_if_behind([unit])
        with_content = allowed(actor, May.READ_PAYLOADS)
        audit.record(actor, "RECEIPT_EXPORTED", project_id, run_id, withContent=with_content)
        return receipts.export(unit, with_content=with_content)


def _sign_if_behind(units: list[Unit]) -> None:
    covered = dict(Receipt.objects.filter(run__in=[unit.run.id for unit in units]).values_list("run", "events"))
    _attend([unit for unit in units if covered.get(unit.run.id, 0) < unit.run.events])


def erase(actor: Principal, project_id: UUID, business_key: str) -> list[UUID]:
    """Every Run with this key, or none of them."""
    digest = starts.business_digest(project_id, business_key)
    with command(actor, May.MANAGE, project_id) as tx:
        found = Run.objects.filter(business_digest=digest).order_by("depth", "id").values_list("id", flat=True)
        units = [tx.lock(run_id) for run_id in found]
        if not (SentMessage.objects.filter(business_digest=digest).delete()[0] or units):
            raise NotFound("No Run has this business key. It must be written exactly, capitals too.")
        if obstacle := next(filter(None, map(_obstacle, units)), None):
            raise Refused(f"Nothing was erased. {obstacle}")
        _sign_if_behind(units)
        for unit in (unit for unit in units if not unit.run.erased_at):
            _erase(unit)
        return [unit.run.id for unit in units]


def _obstacle(unit: Unit) -> str | None:
    if not unit.run.ended_at:
        return f"The Run {unit.run.id} is still live. Let it end, or cancel it."
    if unit.find(Incident, resolved_at=None):
        return f"The Run {unit.run.id} has an open incident, which needs its payloads. Answer that first."
    if unit.run.parent_id and Run.objects.filter(id=unit.run.parent_id, ended_at=None).exists():
        return f"The Run {unit.run.parent_id} may still need the result of {unit.run.id}."
    return None


def _erase(unit: Unit) -> None:
    """Replace the Run's key, and blank all that was sealed with it.

    The blanks use the new key, so pages can open them.
    """
    run = unit.run
    if uploads := list(File.objects.filter(run=run)):
        _forget_replies({file.id for file in uploads})
    for file in uploads:
        # This comes before the commit, since a crash must not leave the file of an erased Run behind.
        files.remove_content(file)
    run.sealed_key = payloads.new_key(run)
    unit.payloads = payloads.Payloads(run)
    run.variables = unit.payloads.seal({})
    run.input = run.business_key = run.note = run.sensitive = None
    unit.forget_rows()
    for gone in (File, LogEntry, SavedTest, Repeatable, CallKey):
        gone.objects.filter(run=run).delete()
    for model in (model for model in apps.get_models() if issubclass(model, Owned)):
        sealed = [field for field in model._meta.concrete_fields if isinstance(field, BinaryField)]
        blanks = {field.name: None if field.null else unit.payloads.seal("") for field in sealed}
        if blanks:
            model._default_manager.filter(run=run).update(**blanks)
    Call.objects.filter(run=run).update(kept=NONE, duplicate_key="")
    Case.objects.filter(run=run).update(revision=0, head=None)
    transaction.on_commit(partial(caches.forget, run.id))  # Not sooner, since settling a Case caches its board.
    run.erased_at = unit.now
    unit.record("RUN_ERASED")
    audit.record(unit.tx.actor, "RUN_ERASED", run.project_id, run.id)


def _forget_replies(file_ids: set[UUID]) -> None:
    """Of the stored answers to an Idempotency-Key, only an upload's holds anything of a Run: the file's name."""
    for reply in Reply.objects.iterator():
        body = sealing.unseal(reply.body, bytes.fromhex(reply.key))
        if any(str(id).encode() in body for id in file_ids):
            reply.delete()
