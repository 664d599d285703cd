"""Finds in the journal the earlier calls that a clause can look at, and no others (`board.memory`)."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from engine.board.memory import PastCall, Wanted
from engine.db.prepared import execute
from engine.protocol import recorded
from engine.protocol.wire import CallKind, CallState, Policy
from engine.runs import rows
from engine.runs.models import Call
from engine.runs.models.journal import SENT
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit

_CALLS = rows.table(Call)
_SENT = "c.run_id = $1 AND c.kind = 'TOOL_CALL' AND c.started_at IS NOT NULL"  # The index call_sent.
_COUNTS = """c.id <> ALL($3::uuid[])
    AND (c.state = 'COMPLETED' OR (c.policy <> 'read' AND c.state IN ('STARTED', 'OUTCOME_UNKNOWN')))"""
_EVERY = f"SELECT {_CALLS.selected('c')} FROM {_CALLS.name} c WHERE {_SENT} AND c.tool_ref = ANY($2) AND {_COUNTS}"
# This steps through the index from one set of arguments to the next, so a thousand reads of ten orders cost ten steps.
_LAST_OF_EACH = f"""
    WITH RECURSIVE found(tool_ref, digest) AS (
        SELECT tool_ref, '' FROM unnest($2::text[]) tool_ref
        UNION ALL
        SELECT f.tool_ref, (
            SELECT c.arguments_digest FROM {_CALLS.name} c
            WHERE {_SENT} AND c.tool_ref = f.tool_ref AND c.arguments_digest > f.digest
            ORDER BY c.arguments_digest LIMIT 1
        ) FROM found f WHERE f.digest IS NOT NULL
    )
    SELECT last.* FROM found f, LATERAL (
        SELECT {_CALLS.selected("c")} FROM {_CALLS.name} c
        WHERE {_SENT} AND c.tool_ref = f.tool_ref AND c.arguments_digest = f.digest AND {_COUNTS}
        ORDER BY c.started_at DESC LIMIT 1
    ) last"""


def calls(unit: Unit, server: str, wanted: Wanted) -> list[Call]:
    changed = unit.touched(Call)  # The database does not know yet what this command has done to them.
    found = [call for call in changed if _counts(call) and call.tool_ref.startswith(f"{server}/")]
    for sql, tools in ((_EVERY, wanted.earlier), (_LAST_OF_EACH, wanted.latest - wanted.earlier)):
        if tools:
            found += _stored(sql, unit.run.id, [f"{server}/{tool}" for tool in tools], changed)
    return found


def _stored(sql: str, run_id: UUID, refs: list[str], but: Collection[Call]) -> list[Call]:
    # Never an empty list, whose type the driver could not tell.
    return [_CALLS.build(values) for values in execute(sql, [run_id, refs, [run_id, *(call.id for call in but)]])]


def before(unit: Unit, judged: Call, moment: datetime, wanted: Wanted) -> list[PastCall]:
    """For a backtest: the calls that counted at an earlier moment, as they stood then."""
    refs = [f"{judged.tool_ref.partition('/')[0]}/{tool}" for tool in wanted.earlier | wanted.latest]
    sent = Call.objects.filter(SENT, run=unit.run.id, tool_ref__in=refs, started_at__lte=moment).exclude(id=judged.id)
    past = []
    for call in sent if refs else ():
        if call.finished_at is None or call.finished_at > moment:
            call.state, call.finished_at = CallState.STARTED, None
        past += [as_past(unit.payloads, call)] if _counts(call) else []
    return past


def last_reads(call: Call, most: int) -> list[Call]:
    """Those that came before this call in its Run, from the same tool server. Oldest first."""
    reads = Call.objects.filter(SENT, run=call.run_id, policy=Policy.READ, state=CallState.COMPLETED)
    earlier = reads.filter(number__lt=call.number, tool_ref__startswith=f"{call.tool_ref.partition('/')[0]}/")
    return list(earlier.order_by("-number")[:most])[::-1]


def _counts(call: Call) -> bool:
    is_out = call.is_write and not call.finished
    return call.kind == CallKind.TOOL and call.started_at is not None and (is_out or call.state == CallState.COMPLETED)


def as_past(payloads: Payloads, call: Call) -> PastCall:
    assert call.started_at is not None
    moment = call.finished_at if call.is_write and call.finished_at else call.started_at
    has_result = call.state == CallState.COMPLETED and not call.answered_by
    return PastCall(
        call.number,
        call.tool_ref.partition("/")[2],
        recorded.arguments_of(payloads.open(call.request)),
        recorded.value_of(payloads.open(call.result)) if has_result else None,
        _as_in_a_receipt(moment),
    )


def _as_in_a_receipt(moment: datetime) -> datetime:
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
