"""A person's yes or no to the exact bytes of one call."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from engine.calls import drift, entries
from engine.calls.models import Call
from engine.protocol import exact
from engine.protocol.wire import CallState, Delegate, ToolBinding
from engine.runs import hooks, work
from engine.runs.models import Job, JobState, Task
from engine.runs.payloads import Payloads
from engine.runs.unit import Unit

APPROVE, REJECT = "approve", "reject"


def ask(unit: Unit, job: Job, binding: ToolBinding | Delegate, call: Call) -> None:
    """Open the Task and end the lease: waiting is free."""
    call.state = CallState.PROPOSED.value
    entries.record(unit, call)
    work.park(job, JobState.AWAITING_APPROVAL)
    work.open_task(
        unit,
        job.key,
        job.activity,
        f"Approve {binding.ref}",
        binding.approvers,
        timedelta(hours=float(binding.approval_sla_hours)) if binding.approval_sla_hours else None,
        kind=Task.Kind.TOOL_APPROVAL,
        outcomes=[[APPROVE, False], [REJECT, True]],
        call_id=call.id,
    )


def decided(unit: Unit, task: Task, comment: str | None) -> None:
    call = unit.get(Call, task.call_id)
    job = unit.get(Job, call.job_id)
    if task.outcome == APPROVE:
        call.state = CallState.APPROVED.value
        entries.record(unit, call)
    else:
        entries.finish(unit, job, call, CallState.REJECTED, {"rejected": True, "comment": comment})
    work.reopen(unit, job)


@dataclass(frozen=True)
class Approval:
    """What an approver is shown. The arguments are always whole."""

    call: Call
    binding: ToolBinding | Delegate
    arguments: Any
    model: str
    change: drift.Change | None

    @property
    def purpose(self) -> str:
        return drift.description(self.call.project_id, self.binding, self.call.created_at)

    def to_wire(self) -> exact.Json:
        change = {"definitionChange": vars(self.change)} if self.change else {}
        return {
            **change,
            "toolRef": self.binding.ref,
            "server": self.binding.server,
            "tool": self.binding.tool,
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
    call = Call.objects.get(id=task.call_id)
    binding = hooks.driver(task.run).agent_work(task.run, call.activity).callable(call.tool_ref)
    assert binding is not None
    turns = Call.objects.filter(job=call.job_id, number__lt=call.number).exclude(model="")
    model = turns.order_by("-number").values_list("model", flat=True).first() or ""
    change = drift.change_since(task.project_id, binding, call.changed_from) if call.changed_from else None
    return Approval(call, binding, entries.arguments_of(Payloads(task.run).open(call.request)), model, change)
