"""A person's decision on a Task. An approver may change the call, which is then judged as if it were new."""

from dataclasses import replace
from uuid import UUID

from engine.access.models import Principal
from engine.gate import approvals, controls, counting, duplicates
from engine.gate.controls import Judgement, RequiredApproval
from engine.protocol import edits, exact, recorded
from engine.protocol.errors import Conflict, InvalidRequest, Refused
from engine.protocol.exact import Json
from engine.protocol.wire import MAX_PAYLOAD_BYTES
from engine.runs import tasks, work
from engine.runs.journal import entries
from engine.runs.journal.answers import APPROVE
from engine.runs.models import OPEN_TASK, Call, Job, Task
from engine.runs.unit import Unit

MAX_EDITS = 20


def decide(
    actor: Principal,
    project_id: UUID,
    task_id: UUID,
    *,
    outcome: str | None,
    comment: str | None = None,
    variables: Json | None = None,
    arguments: Json | None = None,
    arguments_digest: str | None = None,
) -> bool:
    """`arguments_digest` is of the arguments that this person saw. False if the call or Task needs more signatures."""
    with tasks.acting_on(actor, project_id, task_id) as (unit, task):
        if not (task.call_id and outcome == APPROVE):
            if arguments:
                raise InvalidRequest("Only an approval that says yes takes arguments.")
            return tasks.answer(unit, task, outcome, comment, variables)

        call = unit.get(Call, task.call_id)
        request = unit.payloads.open(call.request)
        _require_seen(request, arguments_digest)
        present = recorded.arguments_of(request)
        wanted = (present if isinstance(present, dict) else {}) | (arguments or {})
        changed = {name: new for name, _, new in edits.changes(present, wanted)} if arguments else {}
        if not changed:
            return tasks.answer(unit, task, outcome, comment, variables)

        is_asked_anew = _ask_about(unit, task, call, _edit(unit, call, changed, comment))
        is_finished = tasks.answer(unit, task, outcome, comment, variables, changed_arguments=changed)
        if is_asked_anew and task.is_open:
            work.cancel_task(unit, task)
        return is_finished and not is_asked_anew


def _require_seen(request: object, digest: str | None) -> None:
    earlier = edits.of(request)
    if digest == exact.digest(recorded.arguments_of(request)) or not (digest or earlier):
        return
    cause = f"{earlier[-1]['by']} has changed this call" if earlier else "these are not the call's arguments"
    remedy = "Read it again, and then decide." if digest else "Read it, and send its argumentsDigest too."
    raise Conflict(f"Nothing was approved: {cause}. {remedy}")


def _edit(unit: Unit, call: Call, changed: Json, comment: str | None) -> Judgement:
    """Put the new arguments in the journal, and judge them. A refusal rolls the whole decision back."""
    driver, job = controls.of(unit.run), unit.get(Job, call.job_id)
    request, as_it_stands = unit.payloads.open(call.request), driver.judge(unit, job, call)
    if as_it_stands.refusal:
        raise Refused(f"This call can no longer be made, so it cannot be changed: {as_it_stands.refusal.why}")
    editable = as_it_stands.editable if isinstance(request.get("arguments"), dict) else []
    if fixed := [name for name in changed if name not in editable]:
        raise InvalidRequest(f"'{fixed[0][:80]}' cannot be changed. Editable are: {', '.join(editable) or 'none'}.")
    if len(edits.of(request)) >= MAX_EDITS or len(exact.dumps([request, changed])) > MAX_PAYLOAD_BYTES // 4:
        raise InvalidRequest(f"A call of up to 256 KiB can be changed up to {MAX_EDITS} times. Approve or reject it.")

    edit = {"by": unit.tx.actor.name, "at": unit.now, "comment": tasks.trimmed(comment), "before": request["arguments"]}
    request |= {"arguments": request["arguments"] | changed, "edits": [*edits.of(request), edit]}
    # A worker reports the request that it is about to send. One that kept the model's own is now refused.
    entries.rewrite(unit, call, driver.check_edit(unit, call, request))
    duplicates.note_arguments(unit, call, request["arguments"])
    unit.record("TOOL_CALL_EDITED", call.activity, callId=str(call.id), toolRef=call.tool_ref, names=list(changed))

    judgement = driver.judge(unit, job, call)
    if judgement.refusal:
        # The rest of a refusal is its proof, which is for a model.
        said = [
            line for line in judgement.refusal.why.splitlines() if line.startswith(tuple(judgement.refusal.clauses))
        ]
        raise Refused(
            f"Nothing was decided. With these changes it is refused: {' '.join(said) or judgement.refusal.why}"
        )
    if limit := counting.limit_in_the_way(unit, judgement):
        raise Refused(f"Nothing was decided. With these changes it would pass the limit '{limit.id}'. {limit.text}")
    return judgement


def _ask_about(unit: Unit, task: Task, call: Call, judgement: Judgement) -> bool:
    """A change never lowers the bar. True if this Task is not enough for it, so that everybody is asked anew."""
    asked = [_retitled(each, judgement.title) for each in approvals.last_asked_for(unit, call)]
    required = approvals.without_repeats([*approvals.explained(judgement), *asked])
    if len(asked) == 1 and all(approvals.satisfies(asked[0], each) for each in required):
        task.about = unit.payloads.seal(required[0].grounds)
        return False
    for other in unit.find(Task, call_id=call.id, status=OPEN_TASK):
        if other.id != task.id:
            work.cancel_task(unit, other)
    approvals.ask(unit, unit.get(Job, call.job_id), call, required)
    return True


def _retitled(approval: RequiredApproval, title: str) -> RequiredApproval:
    return replace(approval, grounds=(approval.grounds or {}) | {"title": title, "limit": None})
