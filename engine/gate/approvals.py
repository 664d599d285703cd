"""A person's yes or no to the exact bytes of one call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from engine.access.permissions import group_name
from engine.gate import controls, duplicates, pins
from engine.gate.controls import Judgement, RequiredApproval
from engine.protocol import edits, exact, recorded
from engine.protocol.documents.governance import Limit, Terms
from engine.protocol.wire import CallState
from engine.runs import stops, work
from engine.runs.journal import entries, states
from engine.runs.journal.answers import APPROVE, REJECT
from engine.runs.models import Call, Event, Job, JobState, Task
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit


def ask(unit: Unit, job: Job, call: Call, required: list[RequiredApproval]) -> None:
    """Open the Tasks and end any lease: waiting is free."""
    reviews = without_repeats(required)
    lifetime = min(filter(None, (review.terms.expires for review in reviews)), default=None)
    states.move(call, CallState.PROPOSED)
    call.expires_at = unit.now + lifetime if lifetime else None
    entries.record(unit, call)
    work.park(job, JobState.AWAITING_APPROVAL)
    for review in reviews:
        work.open_task(
            unit,
            job.key,
            job.activity,
            f"Approve {review.name}",
            review.groups,
            review.due_in,
            kind=Task.Kind.TOOL_APPROVAL,
            outcomes=[[APPROVE, False], [REJECT, True]],
            call_id=call.id,
            about=unit.payloads.seal(review.grounds) if review.grounds else None,
            signatures=review.terms.quorum,
            barred=[] if review.terms.self_approval else _requesters(unit),
            expires_at=call.expires_at,
        )


def explained(judgement: Judgement, limit: Limit | None = None) -> list[RequiredApproval]:
    """Its approvals, with what an approver reads first. A `limit` would refuse the call as things stand."""
    shown = {"title": judgement.title, "evidence": judgement.evidence, "editable": judgement.editable}
    more = {name: each for name, each in shown.items() if each} | ({"limit": limit.text} if limit else {})
    return [replace(each, grounds=(each.grounds or {}) | more or None) for each in judgement.approvals]


def _requesters(unit: Unit) -> list[str]:
    """Whoever started the Run, or gave values to it or to a Run above it."""
    line = [run.id for run in [unit.run, *stops.ancestors(unit.run)]]
    history = Event.objects.filter(run__in=line)
    changers = history.filter(type__in=["VARIABLES_UPDATED", "CASE_INPUT_ADDED"]).values_list("actor", flat=True)
    senders = history.filter(type__in=["MESSAGE_RECEIVED", "SIGNAL_RECEIVED"]).values_list("details__sender", flat=True)
    answered = Task.objects.filter(run__in=line, kind=Task.Kind.USER, answer__isnull=False)
    return sorted({unit.run.started_by, *changers, *senders}.union(*answered.values_list("signers", flat=True)))


def _last_asked(unit: Unit, call: Call) -> list[Task]:
    every = unit.find(Task, call_id=call.id)
    return [task for task in every if task.created_at == max(each.created_at for each in every)]


def given_at(unit: Unit, call: Call) -> datetime:
    return max(task.ended_at or unit.now for task in _last_asked(unit, call))


def are_given(unit: Unit, call: Call, required: list[RequiredApproval]) -> bool:
    if not required or call.state != CallState.APPROVED:
        return not required
    given = last_asked_for(unit, call)
    return all(any(satisfies(each, wanted) for each in given) for wanted in required)


def ask_again(unit: Unit, job: Job, call: Call) -> None:
    """Ask the same people again, on the same terms."""
    ask(unit, job, call, last_asked_for(unit, call))


def last_asked_for(unit: Unit, call: Call) -> list[RequiredApproval]:
    return [_as_asked(unit, task) for task in _last_asked(unit, call)]


def _as_asked(unit: Unit, task: Task) -> RequiredApproval:
    lifetime = task.expires_at - task.created_at if task.expires_at else None
    return RequiredApproval(
        task.name.removeprefix("Approve "),
        task.groups,
        Terms.model_construct(quorum=task.signatures, self_approval=not task.barred, expires=lifetime),
        task.due_at - task.created_at if task.due_at else None,
        unit.payloads.open(task.about),
    )


def satisfies(given: RequiredApproval, wanted: RequiredApproval) -> bool:
    """Whether the one is for the same clause as the other, and at least as strict in every way."""
    lifetime, longest = given.terms.expires, wanted.terms.expires
    return (
        (given.grounds or {}).get("clause") == (wanted.grounds or {}).get("clause")
        and set(map(group_name, given.groups)) <= set(map(group_name, wanted.groups))
        and given.terms.quorum >= wanted.terms.quorum
        and (wanted.terms.self_approval or not given.terms.self_approval)
        and (longest is None or (lifetime is not None and lifetime <= longest))
    )


def without_repeats(required: list[RequiredApproval]) -> list[RequiredApproval]:
    """A Run's version of a tool server and the live one mostly ask for the same approval, which is needed once."""
    kept: list[RequiredApproval] = []
    for wanted in required:
        if not any(satisfies(each, wanted) for each in kept):
            kept = [*(each for each in kept if not satisfies(wanted, each)), wanted]
    return kept


@dataclass(frozen=True)
class Approval:
    """What an approver is shown. The arguments are always whole."""

    call: Call
    arguments: Any
    model: str
    reason: str  # What the model said as it proposed the call.
    ref: str
    server: str
    tool: str
    purpose: str
    change: pins.Change | None = None
    grounds: exact.Json | None = None
    edits: Sequence[exact.Json] = ()

    @property
    def digest(self) -> str:
        return exact.digest(self.arguments)

    @property
    def editable(self) -> list[str]:
        return list((self.grounds or {}).get("editable", [])) if isinstance(self.arguments, dict) else []

    @cached_property
    def earlier(self) -> list[Call]:
        """The project's other calls of this tool with these arguments, newest first."""
        return duplicates.earlier_in_project(self.call)

    def to_wire(self) -> exact.Json:
        more: exact.Json = {
            "definitionChange": self.change and vars(self.change),
            "grounds": self.grounds,
            "expiresAt": self.call.expires_at,
            "editable": self.editable,
            "edits": self.edits,
        }
        more["earlierCalls"] = [
            {"processInstanceId": each.run_id, "state": each.state, "proposedAt": each.created_at}
            for each in self.earlier
        ]
        return {
            **{name: value for name, value in more.items() if value},
            "toolRef": self.ref,
            "server": self.server,
            "tool": self.tool,
            "agentActivityId": self.call.activity,
            "model": self.model,
            "attempt": self.call.attempt,
            "sequence": self.call.sequence,
            "argumentsDigest": self.digest,
            "arguments": self.arguments,
            "payloadMode": "full",
            "proposedAt": self.call.created_at,
            "state": self.call.state,
        }


def title_of(task: Task) -> str:
    """It holds values, so it is sealed, and is no part of the Task's name, which notifications carry."""
    return str(Payloads(task.run).open(task.about).get("title", "")) if task.call_id and task.about else ""


def approval_of(task: Task) -> Approval | None:
    if task.call_id is None:
        return None
    call, payloads = Call.objects.get(id=task.call_id), Payloads(task.run)
    tool = controls.of(task.run).tool(task.run, call)
    turns = Call.objects.filter(run=task.run_id, number__lt=call.number).exclude(model="").order_by("-number")
    is_own_job = Job.objects.filter(call=call, kind=Job.Kind.AGENT).exists()  # An Action has a Job to itself.
    turn = (turns.filter(job=call.job_id) if is_own_job else turns).defer("request").first()
    answer = payloads.open(turn.result) if turn else None
    return Approval(
        call,
        recorded.arguments_of(request := payloads.open(call.request)),
        model=turn.model if turn else "",
        reason=str(answer.get("content") or "") if isinstance(answer, dict) else "",
        ref=tool.ref,
        server=tool.server,
        tool=tool.name,
        purpose=pins.description(call.project_id, tool, call.created_at),
        change=pins.change_since(task.project_id, tool, call.changed_from) if call.changed_from else None,
        grounds=payloads.open(task.about),
        edits=edits.of(request),
    )
