"""A person's yes or no to the exact bytes of one call."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from engine.calls import drift, entries
from engine.calls.models import Call
from engine.protocol import exact
from engine.protocol.wire import CallState
from engine.runs import hooks, work
from engine.runs.models import OPEN_TASK, Job, JobState, Task
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit

APPROVE, REJECT = "approve", "reject"


@dataclass(frozen=True)
class Review:
    """One approval that a call needs."""

    name: str
    groups: list[str]
    due_in: timedelta | None = None
    grounds: exact.Json | None = None  # Of a clause: its id and text, the proofs, and the agent's claims.


def ask(unit: Unit, job: Job, call: Call, reviews: list[Review]) -> None:
    """Open the Tasks and end any lease: waiting is free."""
    call.state = CallState.PROPOSED.value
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
        )


def decided(unit: Unit, task: Task, comment: str | None) -> None:
    call = unit.get(Call, task.call_id)
    job, others = unit.get(Job, call.job_id), unit.find(Task, call_id=call.id, status=OPEN_TASK)
    if task.outcome == REJECT:
        clause = {"clause": unit.payloads.open(task.about)["clause"]} if task.about else {}
        entries.finish(unit, job, call, CallState.REJECTED, {"rejected": True, "comment": comment, **clause})
        for other in others:
            work.cancel_task(unit, other)
    elif others:
        return
    else:
        call.state = CallState.APPROVED.value
        entries.record(unit, call)
    work.reopen(unit, job)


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
    change: drift.Change | None = None
    grounds: exact.Json | None = None

    def to_wire(self) -> exact.Json:
        more = {"definitionChange": self.change and vars(self.change), "grounds": self.grounds}
        return {
            **{name: value for name, value in more.items() if value},
            "toolRef": self.ref,
            "server": self.server,
            "tool": self.tool,
            "agentActivityId": self.call.activity,
            "model": self.model,
            "attempt": self.call.attempt,
            "sequence": self.call.sequence,
            "argumentsDigest": exact.digest(self.arguments),
            "arguments": self.arguments,
            "payloadMode": "full",
            "proposedAt": self.call.created_at,
            "state": self.call.state,
        }


def approval_of(task: Task) -> Approval | None:
    if task.call_id is None:
        return None
    call, payloads = Call.objects.get(id=task.call_id), Payloads(task.run)
    request, grounds = payloads.open(call.request), payloads.open(task.about)
    turns = Call.objects.filter(run=task.run_id, number__lt=call.number).exclude(model="").order_by("-number")
    binding = hooks.driver(task.run).agent_work(task.run, call.activity).callable(call.tool_ref)
    turn = (turns.filter(job=call.job_id) if binding else turns).defer("request").first()
    answer = payloads.open(turn.result) if turn else None
    reason = answer.get("content") if isinstance(answer, dict) else None
    shown = partial(
        Approval, call, entries.arguments_of(request), turn.model if turn else "", str(reason or ""), grounds=grounds
    )
    if binding is None:  # An Action.
        return shown(call.activity, request["source"], call.tool_ref, request["purpose"])
    change = drift.change_since(task.project_id, binding, call.changed_from) if call.changed_from else None
    purpose = drift.description(call.project_id, binding, call.created_at)
    return shown(binding.ref, binding.server, binding.tool, purpose, change)
