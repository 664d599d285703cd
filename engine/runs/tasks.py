"""Work for people: claiming a Task, and deciding it."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import Q, QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import SUPPORT, WORKER, May, allowed, authorize, task_groups
from engine.protocol.errors import Denied, NotFound, Refused, WorkRetired
from engine.protocol.exact import Json
from engine.protocol.outcomes import WORK_FAILED, Decided, Failed
from engine.protocol.wire import MAX_NOTE
from engine.runs import hooks, work
from engine.runs.journal import answers
from engine.runs.models import File, Task, TaskStatus
from engine.runs.unit import Unit, command


def visible_to(actor: Principal, project_id: UUID) -> QuerySet[Task]:
    """The Tasks that are, or were, this person's to do."""
    authorize(actor, May.READ_TASKS, project_id)
    mine = Q(groups__has_any_keys=sorted(task_groups(actor, project_id))) | Q(assignee=actor)
    return Task.objects.filter(mine, project_id=project_id, run__erased_at=None).select_related("run", "assignee")


def get(actor: Principal, project_id: UUID, task_id: UUID) -> Task:
    task = visible_to(actor, project_id).filter(id=task_id).first()
    if task is None:
        raise NotFound(f"There is no task {task_id} for your groups.")
    return task


def _is_for(person: Principal, task: Task) -> bool:
    is_member = not task_groups(person, task.project_id).isdisjoint(task.groups)
    return is_member and allowed(person, May.DO_TASKS, task.project_id)


def obstacle(actor: Principal, task: Task) -> Refused | None:
    """Why this person cannot act on this Task now, if anything stands in the way."""
    if task.kind == Task.Kind.TOOL_APPROVAL and (barred := {WORKER, SUPPORT}.intersection(actor.groups)):
        return Denied(f"Nobody in {min(barred)} may ever decide an approval. Use an account without that group.")
    if not _is_for(actor, task):
        return Denied(f"This task is for {' or '.join(task.groups)}, and '{actor.name}' is not a member.")
    if task.status == TaskStatus.CANCELLED:
        return WorkRetired("This task was withdrawn, because it expired, its call was changed or its work ended.")
    if task.is_open and actor.name in task.barred:
        return Denied(f"'{actor.name}' started this Run or gave it input, so somebody else must decide.")
    if task.is_open and actor.name in task.signers:
        return Denied(f"'{actor.name}' has signed already. This task needs {task.signatures} different people.")
    if task.assignee_id is None or (task.is_open and task.assignee_id == actor.id):
        return None
    name = (holder := Principal.objects.get(id=task.assignee_id)).name
    if task.is_open:
        claimed = Denied(f"'{name}' has claimed this task. They or an operator must release it first.")
        return claimed if _is_for(holder, task) else None  # The claim of somebody who has left holds nothing.
    return Refused(f"'{name}' has already finished this task{f' ({task.outcome})' if task.outcome else ''}.")


@contextmanager
def acting_on(actor: Principal, project_id: UUID, task_id: UUID) -> Iterator[tuple[Unit, Task]]:
    with command(actor, May.DO_TASKS, project_id) as tx:
        unit, task = tx.lock_owner(Task, task_id)
        if refusal := obstacle(actor, task):
            raise refusal
        _require_in_time(unit, task)
        yield unit, task


def _require_in_time(unit: Unit, task: Task) -> None:
    unit.require_active()
    if task.expires_at and task.expires_at <= unit.now:
        raise WorkRetired("This approval has expired. The agent is told, and may ask again.")


def claim(actor: Principal, project_id: UUID, task_id: UUID) -> None:
    with acting_on(actor, project_id, task_id) as (unit, task):
        task.status, task.assignee_id = TaskStatus.CLAIMED, actor.id
        unit.record("TASK_CLAIMED", task.activity, taskId=str(task.id))


def unclaim(actor: Principal, project_id: UUID, task_id: UUID) -> None:
    """An operator may release anybody's claim, since its holder may have left."""
    operates = allowed(actor, May.CORRECT, project_id)
    with command(actor, May.CORRECT if operates else May.DO_TASKS, project_id) as tx:
        unit, task = tx.lock_owner(Task, task_id)
        if operates and task.status == TaskStatus.CLAIMED and task.assignee_id != actor.id:
            audit.record(actor, "TASK_RELEASED", project_id, task.run_id, task=task.id)
        elif refusal := obstacle(actor, task):
            raise refusal
        _require_in_time(unit, task)
        task.status, task.assignee_id = TaskStatus.AVAILABLE, None
        unit.record("TASK_UNCLAIMED", task.activity, taskId=str(task.id))


def finish(
    actor: Principal,
    project_id: UUID,
    task_id: UUID,
    *,
    outcome: str | None = None,
    comment: str | None = None,
    variables: Json | None = None,
) -> bool:
    """Complete a plain Task, or decide one that has outcomes. False if it still needs another signature."""
    with acting_on(actor, project_id, task_id) as (unit, task):
        return answer(unit, task, outcome, comment, variables)


def trimmed(comment: str | None) -> str | None:
    return (comment or "").replace("\r\n", "\n").strip() or None


def answer(
    unit: Unit,
    task: Task,
    outcome: str | None,
    comment: str | None,
    variables: Json | None,
    changed_arguments: Json | None = None,
) -> bool:
    """As `finish`, inside `acting_on`."""
    actor, project_id, comment = unit.tx.actor, task.project_id, trimmed(comment)
    _check_answer(task, outcome, comment, variables or {})
    before = task.signers
    if changed_arguments:  # Those who have signed did not sign this.
        task.signers = []
    given = _sign(unit, task, outcome or "", variables or {})
    said = {"comment": comment, "variables": given} | ({"arguments": changed_arguments} if changed_arguments else {})
    number = _keep_answer(unit, task, said, [name for name in before if name not in task.signers])
    audit.record(
        actor,
        "TASK_DECIDED",
        project_id,
        task.run_id,
        task=task.id,
        outcome=outcome,
        changed=list(changed_arguments or ()) or None,
    )
    if comment or not task.signers[1:]:
        task.comment = unit.payloads.seal(comment)
    vetoed = task.kind == Task.Kind.TOOL_APPROVAL and outcome == answers.REJECT  # One rejection is enough.
    if len(task.signers) < task.signatures and not vetoed:
        task.status, task.assignee_id, task.answer = TaskStatus.AVAILABLE, None, unit.payloads.seal(given)
        unit.record("TASK_SIGNED", task.activity, taskId=str(task.id), outcome=outcome, answer=number)
        return False
    task.answer = unit.payloads.seal(given) if given else task.answer
    _close(unit, task, TaskStatus.COMPLETED)
    unit.record("TASK_COMPLETED", task.activity, taskId=str(task.id), kind=task.kind, outcome=outcome, answer=number)
    comment = unit.payloads.open(task.comment)
    if task.kind == Task.Kind.TOOL_APPROVAL:
        answers.approval_decided(unit, task, comment)
    else:
        _attach_files(unit, task, given)
        hooks.driver(unit.run).resume(unit, task.key, Decided(given, outcome, comment))
    return True


def _sign(unit: Unit, task: Task, outcome: str, variables: Json) -> Json:
    """Add this person to those who gave the same answer. Another answer replaces theirs, and starts again."""
    signed: Json = unit.payloads.open(task.answer) or {}
    answer = (
        hooks.driver(unit.run).take_answer(unit, task, outcome, signed | variables)
        if task.kind == Task.Kind.USER
        else {}
    )
    agrees = (outcome, answer) == (task.outcome, signed)
    task.outcome, task.signers = outcome, [*(task.signers if agrees else []), unit.tx.actor.name]
    return answer


def _keep_answer(unit: Unit, task: Task, said: Json, replaces: list[str]) -> int:
    """Returns its place among the Task's answers."""
    earlier = unit.payloads.open(task.answers) or []
    given = {"by": unit.tx.actor.name, "at": unit.now, "outcome": task.outcome or None}
    task.answers = unit.payloads.seal([*earlier, given | said | {"replaces": replaces}])
    return len(earlier)


def _attach_files(unit: Unit, task: Task, answer: Json) -> None:
    for file in unit.find(File, task_id=task.id):
        value = answer.get(file.field)
        file.attached = unit.payloads.open(file.reference) in (value if isinstance(value, list) else [value])


def _check_answer(task: Task, outcome: str | None, comment: str | None, variables: Json) -> None:
    needs_comment = dict(task.outcomes)
    if needs_comment and outcome not in needs_comment:
        raise Refused(f"This task takes a decision, one of: {', '.join(needs_comment)}.")
    if outcome is not None and not needs_comment:
        raise Refused("This task has no outcomes. Complete it instead.")
    if needs_comment.get(outcome) and not comment:
        raise Refused(f"Say why: '{outcome}' needs a comment.")
    if comment and len(comment) > MAX_NOTE:
        raise Refused(f"The comment has {len(comment)} characters. Shorten it to {MAX_NOTE}.")
    if variables and task.kind == Task.Kind.TOOL_APPROVAL:
        raise Refused("An approval takes no variables. To change the call, send its editable arguments.")
    if taken := sorted(variables.keys() & task.reserved):
        raise Refused(f"The engine sets {' and '.join(taken)} itself. Leave that out.")


def fail(actor: Principal, project_id: UUID, task_id: UUID) -> None:
    with acting_on(actor, project_id, task_id) as (unit, task):
        if task.kind == Task.Kind.TOOL_APPROVAL:
            raise Refused("An approval cannot fail. Reject it, with a comment.")
        _close(unit, task, TaskStatus.FAILED)
        unit.record("TASK_FAILED", task.activity, taskId=str(task.id))
        if not hooks.driver(unit.run).resume(unit, task.key, Failed(WORK_FAILED)):
            work.open_incident(unit, task.key, task.activity, WORK_FAILED, f"'{actor.name}' marked the task as failed.")


def _close(unit: Unit, task: Task, status: TaskStatus) -> None:
    task.status, task.assignee_id, task.ended_at = status, unit.tx.actor.id, unit.now


def wake(unit: Unit, task: Task) -> None:
    """The sweeper's command for a Task whose alarm is due."""
    if task.is_open and task.expires_at and task.expires_at <= unit.now:
        answers.approval_unanswered(unit, task)
    elif task.is_open:
        task.reminders += 1
        unit.record("TASK_REMINDED", task.activity, taskId=str(task.id))
        work.set_alarm(unit, task)
