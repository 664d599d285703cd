"""A caller's call comes in: find its Session, or the earlier call that it repeats, and write it in the journal."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from engine.access.permissions import May
from engine.db import configuration, sealing
from engine.protocol import exact
from engine.protocol.errors import Denied, InvalidRequest, NotFound
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import MAX_PAYLOAD_BYTES, CallState
from engine.runs import ending, rows, starts
from engine.runs.journal import entries
from engine.runs.models import Call, Job
from engine.runs.unit import command
from engine.sessions import lifecycle, repeats
from engine.sessions.models import Session
from engine.sessions.served import Access, NotYet

MAX_CONTEXT_BYTES, MAX_KEY = 8192, 255
CANCELLED = "CANCELLED"  # An `errorType`.


@dataclass(frozen=True)
class Incoming:
    tool: str
    arguments: Json
    session_name: Any = None
    context: Any = None
    idempotency_key: Any = None


@dataclass(frozen=True)
class Accepted:
    call: Call  # As it was then.
    fingerprint: str
    is_repeat: bool


def accept(access: Access, incoming: Incoming) -> Accepted | NotYet:
    """A refusal's message is meant to follow "Not sent: "."""
    name, context = _check(access, incoming)
    where = (access.project_id, access.name, access.caller.id)
    what = (exact.meaning(context), incoming.tool, exact.meaning(incoming.arguments))
    address = sealing.keyed_digest("session", *where, name or None, None if name else what[0])
    fingerprint, under_key = (
        sealing.keyed_digest("repeat", address, *what),
        sealing.keyed_digest("keyed", *where, *what),
    )
    key = incoming.idempotency_key and sealing.keyed_digest("call key", access.caller.id, incoming.idempotency_key)

    with command(access.actor, May.CONTROL, access.project_id) as tx, configuration.reading_once():
        if key and (earlier := repeats.by_key(key, under_key)):
            return Accepted(earlier, fingerprint, is_repeat=True)
        rows.lock_name(address)  # An equal call that arrives meanwhile waits here, and then finds this one.
        window = access.repeat_window(incoming.tool)
        earlier = repeats.equal_call(fingerprint, window, is_named=bool(name))
        call = earlier or access.propose(
            lifecycle.enter(tx, access, address, name, context), incoming.tool, incoming.arguments
        )
        if isinstance(call, NotYet):
            return call
        if call.is_write and not (earlier or call.finished):
            repeats.remember(call, fingerprint)
        if key:
            repeats.remember_key(key, under_key, call)
    return Accepted(call, fingerprint, is_repeat=earlier is not None)


def _check(access: Access, incoming: Incoming) -> tuple[str, Json]:
    """Returns the Session's name, which may be empty, and its context."""
    tools, name, context = access.tool_names, incoming.session_name, incoming.context
    if incoming.tool not in tools:
        raise NotFound(f"there is no tool '{incoming.tool[:200]}'. {did_you_mean(incoming.tool, tools)}".strip())
    if len(exact.dumps(incoming.arguments)) > MAX_PAYLOAD_BYTES:
        raise InvalidRequest("its arguments are larger than 1 MiB. Send less at once.")
    if not _is_a_line(name, starts.MAX_BUSINESS_KEY):
        raise InvalidRequest(f"Rulith-Session must be one line of up to {starts.MAX_BUSINESS_KEY} characters.")
    if not _is_a_line(incoming.idempotency_key, MAX_KEY):
        raise InvalidRequest(f"an Idempotency-Key must be one line of up to {MAX_KEY} characters.")
    name = (name or "").strip()
    if access.needs_named_sessions and not name:
        raise InvalidRequest(
            "this server needs a name for each conversation. The application must send the header Rulith-Session."
        )
    if context is not None and not access.is_among(access.gateway.context_from):
        raise Denied(
            f"'{access.caller.name}' may not send Rulith-Context, as it is in no group of gateway.context_from."
        )
    if context is not None and not (isinstance(context, dict) and len(exact.readable(context)) <= MAX_CONTEXT_BYTES):
        raise InvalidRequest(f"Rulith-Context must be a JSON object of up to {MAX_CONTEXT_BYTES:,} characters.")
    return name, context or {}


def _is_a_line(given: Any, longest: int) -> bool:
    return given is None or (isinstance(given, str) and len(given) <= longest and given.isprintable())


def own_call(access: Access, call_id: UUID) -> Call | None:
    """Another caller's is not found."""
    sessions = Session.objects.filter(
        caller_id=access.caller.id, project=access.project_id, run__definition_key=access.name
    )
    return Call.objects.filter(id=call_id, run__in=sessions.values("id")).first()


def cancel(access: Access, call_id: UUID) -> None:
    """Its caller no longer wants it. A write that a person has approved, or that has left, goes on all the same."""
    with command(access.actor, May.CONTROL, access.project_id) as tx:
        unit, call = tx.lock_owner(Call, call_id)
        if call.state == CallState.PROPOSED or not (call.finished or call.is_write):
            entries.not_sent(unit, unit.get(Job, call.job_id), call, "its caller cancelled it.", CANCELLED)
            ending.withdraw(unit, key=call.key)
