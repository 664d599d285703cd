"""An Action's way from the board to a Job, and its result's way back."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from uuid import UUID

from engine.board import calls, log, proofs, verdicts, view
from engine.board.board import Board
from engine.board.values import clipped
from engine.cases import boards, connections
from engine.gate import pipeline
from engine.gate.controls import DENIED, LIMIT_REACHED
from engine.gate.pipeline import MAX_TOLD
from engine.protocol import edits, exact
from engine.protocol.actions import ACTION_TOPIC
from engine.protocol.exact import Json
from engine.protocol.wire import CallKind, CallState, StepReport
from engine.runs import ending, work
from engine.runs.journal import once, progress
from engine.runs.models import Call, Job, JobState
from engine.runs.unit import Unit

ATTEMPTS, BACKOFF_MS = 3, 1000
ASKED, READ = (
    "asked",
    "read",
)  # How the key of a Job that the model proposed begins, and that of one that the engine started.
READ_FAILED = "READ_FAILED"
MAX_READS, READS_AT_ONCE = 1000, 20


@dataclass(frozen=True)
class Answer:
    text: str
    error: str = ""  # A code, if the operation was refused.
    images: list[Json] = field(default_factory=list)


REFUSED = "REFUSED"


def call_of(unit: Unit, job: Job) -> Call:
    call = progress.last_call(unit, job)
    assert call is not None
    return call


def board_call(unit: Unit, call: Call) -> log.Call:
    request = unit.payloads.open(call.request)
    return log.Call(action=call.activity, arguments=request["arguments"], bindings=request["bindings"])


def decision(board: Board, call: log.Call, verdict: verdicts.Verdict) -> Json:
    """What must still be the same at dispatch. An approval also rests on every fact that its approver was shown."""
    shown = [calls.explain_call(board, call), *(each.proof for each in verdict.clauses)]
    premises = sorted({said for proof in shown for said in _stated(proof)}) if verdict.decision == "review" else []
    return {"verdict": verdict.decision, "clauses": [each.clause for each in verdict.clauses], "premises": premises}


def _stated(proof: proofs.Proof) -> Iterator[str]:
    if proof["party"] in ("source", "input", "person", "agent") and proof["truth"] == "true":
        yield proof["says"]
    for premise in proof["because"]:
        yield from _stated(premise)


def propose(unit: Unit, call: log.Call, key: str = ASKED) -> Call | Answer:
    """The model's call of an Action."""
    board = boards.current(unit)
    verdict = verdicts.judge(board, call)
    if verdict.decision == "evidence_missing":  # There is no verdict to record yet, only something to look up first.
        return Answer(clipped(verdict.objection(), MAX_TOLD), REFUSED)
    return open_job(unit, key, call, {"now": verdict.now, "decision": decision(board, call, verdict)})


def open_job(unit: Unit, key: str, wanted: log.Call, judged: Json) -> Call:
    case, spec = boards.case_of(unit), boards.current(unit).recipe.actions[wanted.action].spec
    if spec.source not in case.bindings:
        case.bindings = connections.bound(case.agent_id) | case.bindings
    connection = connections.with_id(case.bindings.get(spec.source))
    topic = connection.topic if connection else f"{ACTION_TOPIC}:"
    job = work.open_job(unit, key, wanted.action, topic, ATTEMPTS, BACKOFF_MS, kind=Job.Kind.ACTION)
    if connection and connection.pinned:
        progress.update(job, manifest=connection.pinned.get(spec.tool, {}).get("digest"))
    request = {
        "arguments": wanted.arguments,
        "bindings": wanted.bindings,
        "source": spec.source,
        "purpose": spec.description,
        "revision": case.revision,
    }
    step = StepReport(attempt=1, sequence=1, kind=CallKind.TOOL, state=CallState.PROPOSED, request=request | judged)
    key_window = spec.idempotency_window if spec.idempotency == "key" else None
    call = pipeline.propose(unit, job, step, tool_ref=spec.tool, policy=spec.effect, key_window=key_window)
    pipeline.screen(unit, job, call)
    return call


def start_reads(unit: Unit, pending: list[Job]) -> bool:
    """The `auto` reads that are due. One that a clause does not plainly allow is left for the model to propose."""
    case, board, started = boards.case_of(unit), boards.current(unit), False
    under_way = [board_call(unit, call_of(unit, job)) for job in pending]
    for call in calls.due_reads(board):
        if len(under_way) >= READS_AT_ONCE or case.reads >= MAX_READS:
            break
        if call not in under_way and verdicts.judge(board, call).decision == "allow":
            open_job(unit, READ, call, {})
            under_way.append(call)
            case.reads, started = case.reads + 1, True
    return started


def outdate(unit: Unit, call: Call) -> None:
    boards.append(unit, [log.Outdating(origin=str(call.id), call=board_call(unit, call), at=unit.now.isoformat())])


def _said(result: Json) -> str:
    """What the engine or the Worker says in place of a result."""
    return clipped(exact.printable(result.get("error") or result.get("content") or ""), MAX_TOLD)


def take_result(unit: Unit, job: Job, call: Call) -> None:
    """Put a finished call on the board, and end its Job."""
    ending.retire(unit, job, JobState.COMPLETED)
    result, origin = unit.payloads.open(call.result) or {}, str(call.id)
    if call.state == CallState.REJECTED:
        refusal = log.Refusal(origin=origin, action=call.activity, clause=result["clause"], reason=result["comment"])
        boards.append(unit, [refusal])
    elif call.error_type == DENIED:
        clauses, ids = boards.current(unit).recipe.clauses, unit.payloads.open(call.request)["decision"]["clauses"]
        boards.append(unit, verdicts.refusals(origin, board_call(unit, call), [clauses[id] for id in ids]))
    elif call.error_type == LIMIT_REACHED:
        boards.append(unit, [log.Refusal(origin=origin, action=call.activity, clause=None, reason=_said(result))])
    elif call.state == CallState.COMPLETED and not _said(result):
        boards.append(unit, [_as_entry(unit, call, result)])
    else:
        if call.state == CallState.COMPLETED or call.error_type == once.ALREADY_DONE:
            outdate(unit, call)
        if job.key == READ:
            message = f"The read '{call.activity}' failed. {_said(result)} Put that right, and retry."
            work.open_incident(unit, str(job.id), job.activity, READ_FAILED, message, code=call.tool_ref)


def _as_entry(unit: Unit, call: Call, result: Json) -> log.Result:
    moment = call.finished_at if call.is_write else call.started_at  # As for a tool server's `earlier`.
    return log.Result(
        origin=str(call.id),
        call=board_call(unit, call),
        result=result.get("result"),
        truncated=bool(result.get("truncated")),
        is_text=bool(result.get("isText")),
        at=(moment or unit.now).isoformat(),
    )


def answer_to(unit: Unit, call: Call) -> Answer:
    """What the model is told of a finished call, beside the changes on the board."""
    answer, notice = _outcome(unit, call), edits.notice(unit.payloads.open(call.request))
    return replace(answer, text=f"{notice}\n{answer.text}") if notice else answer


def _outcome(unit: Unit, call: Call) -> Answer:
    result = unit.payloads.open(call.result) or {}
    said = _said(result)
    if call.state == CallState.REJECTED:
        return Answer(f"A person rejected this call, so it was not made. They said: {result['comment']}", DENIED)
    if call.state != CallState.COMPLETED:
        return Answer(said or "It failed.", DENIED if call.error_type in (DENIED, LIMIT_REACHED) else REFUSED)
    if said:
        return Answer(f"Done. {said}")
    notes = clipped(exact.printable("\n".join(result.get("notes") or [])), MAX_TOLD)
    lines = ["Done.", *view.of_result(boards.current(unit), _as_entry(unit, call, result)), notes]
    return Answer("\n".join(lines).rstrip(), images=result.get("images") or [])


def call_with(unit: Unit, origin: str) -> Call:
    return unit.get(Call, UUID(origin))
