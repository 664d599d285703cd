"""Writing an ended Run into its receipt, and handing that out."""

import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from engine import library, readers
from engine.db import prepared, sealing
from engine.library import Version
from engine.protocol import exact, receipts, redaction
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.exact import Json
from engine.runs.models import Call, Event, Receipt, Run, Task
from engine.runs.payloads import FULL, NONE
from engine.runs.unit import Unit

Entry = tuple[Json, Any]  # With its content, if it has any.
_EVENT = ("number", "at", "actor", "type", "activity", "details")


@cache
def _key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(sealing.secret(sealing.RECEIPTS))


def public_key() -> str:
    return _key().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _document(version: Version) -> tuple[Json, str]:
    entry = {"entry": "document", "kind": version.kind, "key": version.key, "version": version.version}
    return entry | {
        "deployedBy": version.deployed_by,
        "digest": receipts.commitment("", version.source),
    }, version.source


@lru_cache(maxsize=256)
def _frozen(version_id: UUID) -> list[tuple[Json, str]]:
    own = Version.objects.get(id=version_id)
    used = Version.objects.filter(id__in=[id for ids in own.frozen.values() for id in ids.values()])
    return [_document(each) for each in [own, *used.order_by("kind", "key")]]


def _documents(run: Run, calls: list[Call]) -> list[tuple[Json, str]]:
    """The Run's definition, those that were frozen into it, and each later tool server that judged one of its calls."""
    frozen = _frozen(run.definition_id)
    judged_under = {
        (call.tool_ref.partition("/")[0], number)
        for call in calls
        if call.verdict
        for number in call.verdict["versions"]
    }
    later = judged_under - {(entry["key"], entry["version"]) for entry, _ in frozen if entry["kind"] == TOOL_SERVER}
    versions = [library.every(run.project_id, TOOL_SERVER, key).get(version=number) for key, number in sorted(later)]
    return [*frozen, *map(_document, versions)]


def _call(unit: Unit, call: Call) -> Entry:
    entry = {"entry": "call", "id": call.id, "number": call.number, "kind": call.kind, "activity": call.activity}
    entry |= {"tool": call.tool_ref, "model": call.model, "state": call.state, "errorType": call.error_type}
    entry |= {
        "sentAt": call.started_at,
        "costUsd": call.cost_usd,
        "answeredBy": call.answered_by,
        "kept": call.kept or FULL,
    }
    content = {"request": unit.payloads.open(call.request), "result": unit.payloads.open(call.result)}
    entry |= {"verdict": call.verdict} if call.verdict else {}
    content |= {"grounds": unit.payloads.open(call.grounds)} if call.grounds else {}
    return entry, None if call.kept == NONE else content


def _own(unit: Unit, had_tasks: bool) -> Iterator[Entry]:
    """What does not change once the Run has ended."""
    run, opened = unit.run, unit.payloads.open
    entry = {"entry": "run", "id": run.id, "project": run.project_id, "parent": run.parent_id, "driver": run.driver}
    entry |= {"definition": run.definition_key, "version": run.definition_version, "status": run.status}
    entry |= {"startedBy": run.started_by, "startedAt": run.started_at, "endedAt": run.ended_at}
    more_fields, more_entries = readers.of(run).receipt_parts(unit)
    entry |= more_fields
    content = {"businessKey": opened(run.business_key), "variables": unit.variables}
    yield entry, redaction.redact(content, opened(run.sensitive) or [])
    for task in unit.find(Task) if had_tasks else []:
        entry = {"entry": "task", "id": task.id, "name": task.name, "call": task.call_id, "status": task.status}
        entry |= {"outcome": task.outcome, "signers": task.signers, "endedAt": task.ended_at}
        said = {"comment": opened(task.comment), "clause": (opened(task.about) or {}).get("clause")}
        if task.answers:  # An earlier release kept none, and its receipts must stay as they were signed.
            said["answers"] = [
                {name: each[name] for name in ("by", "at", "outcome", "comment")} for each in opened(task.answers)
            ]
        yield entry, said
    yield from more_entries


def _committed(unit: Unit, entry: Json, content: Any) -> Json:
    if content is not None:
        entry["digest"] = receipts.commitment(unit.payloads.salt(str(entry["id"])), content)
    return entry


def _lines(receipt: Receipt | None) -> list[bytes]:
    return zlib.decompress(receipt.entries).splitlines() if receipt else []


_history = prepared.query(
    lambda run_id, after: Event.objects.filter(run=run_id, number__gt=after).order_by("number").values_list(*_EVENT)
)


def sign(unit: Unit, calls: list[Call], receipt: Receipt | None) -> Receipt:
    """What was signed before stays as it is. Whatever has happened since, such as a late answer, is added to it."""
    events: list[Json] = [
        dict(zip(_EVENT, each, strict=True), entry="event")
        for each in _history(unit.run.id, receipt.events if receipt else 0)
    ]
    new: list[Json] = []
    if receipt:
        calls = [call for call in calls if str(call.id) in {event["details"].get("callId") for event in events}]
    else:
        new += [
            _committed(unit, *each) for each in _own(unit, any(event["type"] == "TASK_CREATED" for event in events))
        ]
        new += [entry for entry, _ in _documents(unit.run, calls)]
    new += [_committed(unit, *_call(unit, call)) for call in calls]
    lines = [*_lines(receipt), *map(exact.canonical, new + events)]
    stored, covered = zlib.compress(b"\n".join(lines), 1), events[-1]["number"] if events else unit.run.events
    return Receipt(run_id=unit.run.id, entries=stored, signature=receipts.sign(_key(), lines), events=covered)


def export(unit: Unit, *, with_content: bool) -> Json:
    """An entry comes with its content only where that is still what was signed."""
    receipt = Receipt.objects.get(run=unit.run.id)
    chain = receipts.chain_of(_lines(receipt))
    calls = unit.find(Call)
    contents = {entry["digest"]: ("", source) for entry, source in _documents(unit.run, calls)}
    if with_content and not unit.run.erased_at:
        for entry, content in [*_own(unit, True), *(_call(unit, call) for call in calls)]:
            salt = unit.payloads.salt(str(entry["id"]))
            contents[receipts.commitment(salt, content)] = (salt, content)
    for entry in chain:
        if entry.get("digest") in contents:
            entry["salt"], entry["content"] = contents[entry["digest"]]
    return receipts.export(_key(), chain, receipt.signature)
