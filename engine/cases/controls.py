"""The controls on a Case's Actions (`gate.controls.Controls`): its Constitution, its limits and its Connections."""

from engine import library
from engine.board import calls, log, verdicts
from engine.board.board import Board
from engine.board.values import plain
from engine.cases import actions, boards, connections, recipes
from engine.cases.models import Case, Connection
from engine.gate import approvals
from engine.gate.controls import (
    DENIED,
    GatedTool,
    Judgement,
    Refusal,
    not_by_the_caller,
    required_by_clauses,
)
from engine.gate.tool_servers import MAX_EVIDENCE
from engine.protocol import exact
from engine.protocol.actions import ActionRequest, SignedApproval
from engine.protocol.documents import titles
from engine.protocol.documents.governance import Limit
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import InvalidRequest
from engine.protocol.wire import CallState, ToolBinding
from engine.runs import work
from engine.runs.journal import entries, outcomes, progress
from engine.runs.models import UNFINISHED_JOB, Call, Job, JobState, Run, Task
from engine.runs.unit import Unit

VOID = "its approval is void, because {}. Look at the board, and propose it again if it is still right."
# Other kinds of Source have an Adapter of ours, which reports an error only if it knows that nothing was done.
MAY_ACT_AND_FAIL = ("mcp", "device")


def tool(run: Run, call: Call) -> GatedTool:
    spec = recipes.recipe(run.definition_id).actions[call.activity].spec
    address = connections.pin_address(run.document_key, spec.source)
    return GatedTool(call.activity, spec.source, call.tool_ref, address, spec.description)


def judge(unit: Unit, job: Job, call: Call) -> Judgement:
    board, proposed = boards.current(unit), actions.board_call(unit, call)
    spec, required = board.recipe.actions[proposed.action].spec, []
    verdict = verdicts.judge(board, proposed)

    if job.key != actions.READ:  # The engine starts a read by itself only where no clause objects.
        objections = verdicts.objections([verdict])
        if change := _change_since_proposal(unit, board, call, verdict):
            return Judgement(Refusal(VOID.format(change) if call.state == CallState.APPROVED else f"{change}."))
        if objection := verdict.objection():
            refusal = Refusal(objection, DENIED, [each.clause for each in verdict.clauses])
            return Judgement(refusal, objections=objections)
        when = calls.explain_call(board, proposed)
        required = required_by_clauses(proposed.action, board.recipe, verdict, when=when, claims=verdict.claims)
        required = not_by_the_caller(required) if boards.case_of(unit).is_outside else required
    else:
        objections = [each for each in verdicts.objections([verdict]) if each["observed"]]

    if inert := connections.inert(connections.of_topic(job.topic), spec.source, spec.tool):
        return Judgement(Refusal(inert))
    key = calls.once_per_key(board.recipe, proposed)
    return Judgement(
        approvals=required,
        once_scope=proposed.action,
        once_per=[key] if key else [],
        limits=limits_in_force(unit.run, proposed.action) if call.is_write else [],
        values=proposed.bindings | proposed.arguments,
        errors_are_harmless=spec.error_means == "nothing_happened"
        or board.recipe.sources[spec.source].type not in MAY_ACT_AND_FAIL,
        objections=objections,
        title=titles.filled(spec.title, proposed.arguments),
        evidence=_evidence(unit, verdict) if required else [],
        editable=spec.editable,
    )


def check_edit(unit: Unit, call: Call, request: exact.Json) -> exact.Json:
    board = boards.current(unit)
    try:
        edited = calls.resolve(board, call.activity, request["arguments"])
    except log.Rejected as refusal:
        raise InvalidRequest(f"Nothing was decided: {refusal.details['cause']}.") from None
    decision = actions.decision(board, edited, verdicts.judge(board, edited))
    return request | {"arguments": edited.arguments, "decision": decision}


def _evidence(unit: Unit, verdict: verdicts.Verdict) -> list[exact.Json]:
    """Each result that the verdict looked at, as tables of the facts that were made of it."""
    board, found = boards.current(unit), []
    sourced = [fact for fact in board.recipe.program.declarations.values() if fact.party == "source"]
    reads = sorted((actions.call_with(unit, origin) for origin in verdict.reads), key=lambda call: call.number)
    for read in reads[-MAX_EVIDENCE:]:
        tables = []
        for fact in sourced:
            rows = [row for row, origin in board.facts[fact.name].rows.items() if origin == str(read.id)]
            shown = [[plain(value) for value in fact.named(row).values()] for row in rows[:MAX_EVIDENCE]]
            if rows:
                tables.append(
                    {"name": fact.name, "fields": list(fact.fields), "rows": shown, "more": len(rows) - len(shown)}
                )
        arguments = actions.board_call(unit, read).arguments
        found.append({"tool": read.activity, "at": read.started_at, "arguments": arguments, "facts": tables})
    return found


def bindings(run: Run, activity: str) -> list[ToolBinding]:
    """An Action reaches its Source through a Connection, and never through a tool server."""
    return []


def circumstances(unit: Unit, call: Call) -> exact.Json:
    return {}


def _change_since_proposal(unit: Unit, board: Board, call: Call, verdict: verdicts.Verdict) -> str | None:
    proposed = actions.board_call(unit, call)
    bound = calls.bound_arguments(board.recipe, proposed)
    offered = calls.eligible_calls(board, proposed.action)[0]
    if not any(
        each.bindings == proposed.bindings and calls.bound_arguments(board.recipe, each) == bound for each in offered
    ):
        return "the board no longer offers these arguments"
    then, now = unit.payloads.open(call.request)["decision"], actions.decision(board, proposed, verdict)
    if then == now:
        return None
    return "a fact that it rested on has changed" if then["clauses"] == now["clauses"] else "its verdict has changed"


def limits_in_force(run: Run, action: str) -> list[Limit]:
    """Those of the Case's own recipe, and those of the Agent's live one: a limit reaches Cases that began before it."""
    versions = dict.fromkeys([run.definition_id, library.live_id(run.project_id, AGENT, run.document_key)])
    return [limit for id in versions for limit in recipes.recipe(id).limits.values() if action in limit.action]


def prepare(unit: Unit, job: Job, call: Call) -> bool:
    connection = connections.of_topic(job.topic)
    assert connection is not None
    is_reissued = connection.pinned is None  # Since this poll began.
    if is_reissued or (call.is_write and _is_behind_a_write(unit, call)):
        work.retry_later(unit, job)
        return False
    assert connection.pinned is not None
    digest = connection.pinned.get(call.tool_ref, {}).get("digest")
    changed, approved = progress.of(job).manifest not in (None, digest), call.state == CallState.APPROVED
    if why := outcomes.why_not_resend(unit, call, tool_changed=changed):
        outcomes.ask_a_person(unit, job, call, why)
        return False
    progress.update(job, manifest=digest)
    why_not = connections.inert(connection, unit.payloads.open(call.request)["source"], call.tool_ref)
    if why_not := why_not or (VOID.format("the Tool has changed") if changed and approved else None):
        entries.not_sent(unit, job, call, why_not)
    elif connection.exclusive and not _take_turn(unit, call, connection):
        work.retry_later(unit, job)
        return False
    elif not (approved and _start_reads_again(unit, job, call)):
        return True
    work.park(job, JobState.AWAITING_BOARD)
    return False


def _is_behind_a_write(unit: Unit, call: Call) -> bool:
    """An outside model may have several writes pending. Each must be judged on a board that has the one before it."""
    if call.started_at or not boards.case_of(unit).is_outside:
        return False
    others = [
        (job, actions.call_of(unit, job)) for job in unit.find(Job, state=UNFINISHED_JOB) if job.id != call.job_id
    ]
    return any(each.is_write and (each.started_at or job.state == JobState.LOCKED) for job, each in others)


def _start_reads_again(unit: Unit, job: Job, call: Call) -> bool:
    """Start each read that the decision used, unless it has run since the approval. True if any was started."""
    approved_at = approvals.given_at(unit, call)
    origins = verdicts.judge(boards.current(unit), actions.board_call(unit, call)).reads
    used = [actions.call_with(unit, origin) for origin in origins]
    stale = [read for read in used if not read.is_write and (read.started_at or approved_at) < approved_at]
    for read in stale:
        same = unit.find(
            Call, activity=read.activity, arguments_digest=read.arguments_digest, state=CallState.COMPLETED.value
        )
        if any(again.started_at and again.started_at >= approved_at for again in same):
            entries.not_sent(unit, job, call, VOID.format(f"'{read.activity}' no longer returns what it rested on"))
            return True
    for read in stale:
        actions.open_job(unit, actions.READ, actions.board_call(unit, read), {})
    return bool(stale)


def _take_turn(unit: Unit, call: Call, connection: Connection) -> bool:
    """An exclusive Connection serves one call at a time, and stays with a Case for as long as that has its slot."""
    held = Connection.objects.select_for_update(no_key=True).get(id=connection.id)
    if held.holder_call_id not in (None, call.id):
        here = unit.find(Call, id=held.holder_call_id)
        last = here[0] if here else Call.objects.filter(id=held.holder_call_id).first()
        if last and _is_in_the_way(last, unit.get(Job, last.job_id) if here else last.job, bool(here)):
            return False
    Connection.objects.filter(id=held.id).update(holder_call_id=call.id, fencing_number=held.fencing_number + 1)
    return True


def _is_in_the_way(last: Call, job: Job | None, same_case: bool) -> bool:
    under_way = not last.finished and bool(last.started_at or (job and job.state == JobState.LOCKED))
    return under_way or (not same_case and Case.objects.filter(id=last.run_id, state=Case.State.ACTIVE).exists())


def request_for(unit: Unit, job: Job, call: Call) -> ActionRequest:
    connection, request = connections.of_topic(job.topic), unit.payloads.open(call.request)
    assert connection is not None
    signers = [name for task in unit.find(Task, call_id=call.id) for name in task.signers]
    return ActionRequest(
        call_id=call.id,
        tool=call.tool_ref,
        digest=connection.pinned[call.tool_ref]["digest"],
        source=request["source"],
        effect="write" if call.is_write else "read",
        arguments=request["arguments"],
        policy=boards.current(unit).recipe.sources[request["source"]],
        idempotency_key=call.idempotency_key or str(call.id),
        review=SignedApproval(by=signers, arguments_digest=exact.digest(request["arguments"])) if signers else None,
        fencing_number=connection.fencing_number if connection.exclusive else None,
    )
