"""A person's yes or no to the exact bytes of one call."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any

from engine.board.recipe import Recipe
from engine.board.verdicts import Verdict
from engine.calls import drift, entries
from engine.calls.models import Call
from engine.protocol import exact
from engine.protocol.documents.governance import Terms
from engine.protocol.wire import CallState
from engine.runs import hooks, work
from engine.runs.models import OPEN_TASK, Event, Job, JobState, Run, Task
from engine.runs.payloads import Payloads
from engine.runs.tasks import APPROVE, REJECT
from engine.runs.unit import Unit

EXPIRED = "APPROVAL_EXPIRED"  # An `errorType`.
TWINS_SHOWN = 10


@dataclass(frozen=True)
class Review:
    """One approval that a call needs."""

    name: str
    groups: list[str]
    terms: Terms
    due_in: timedelta | None = None
    grounds: exact.Json | None = None  # Of a clause: its id and text, the proofs, and the agent's claims.


def by_clauses(
    name: str, recipe: Recipe, verdict: Verdict, due_in: timedelta | None = None, **more: Any
) -> list[Review]:
    return [
        Review(
            name, terms.review, terms, due_in, {"clause": each.clause, "text": each.text, "proof": each.proof} | more
        )
        for each in verdict.clauses
        if (terms := recipe.clauses[each.clause].review)
    ]


def ask(unit: Unit, job: Job, call: Call, reviews: list[Review]) -> None:
    """Open the Tasks and end any lease: waiting is free."""
    lifetime = min(filter(None, (review.terms.expires for review in reviews)), default=None)
    call.state, call.expires_at = CallState.PROPOSED.value, unit.now + lifetime if lifetime else None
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


def _requesters(unit: Unit) -> list[str]:
    """Whoever started the Run, or gave values to it or to a Run above it."""
    line, run = [unit.run.id], unit.run
    while run.parent_id:
        run = Run.objects.only("parent").get(id=run.parent_id)
        line.append(run.id)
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


def covers(unit: Unit, call: Call, reviews: list[Review]) -> bool:
    """Whether the approvals that the call has are for all of these."""
    clauses = {(unit.payloads.open(task.about) or {}).get("clause") for task in _last_asked(unit, call)}
    return all((review.grounds or {}).get("clause") in clauses for review in reviews)


def ask_again(unit: Unit, job: Job, call: Call) -> None:
    """The same people, on the same terms."""
    reviews = [
        Review(
            task.name.removeprefix("Approve "),
            task.groups,
            Terms.model_construct(
                quorum=task.signatures,
                self_approval=not task.barred,
                expires=task.expires_at - task.created_at if task.expires_at else None,
            ),
            task.due_at - task.created_at if task.due_at else None,
            unit.payloads.open(task.about),
        )
        for task in _last_asked(unit, call)
    ]
    ask(unit, job, call, reviews)


def expire(unit: Unit, job: Job, call: Call) -> None:
    entries.not_sent(unit, job, call, "its approval expired first. Ask again if it is still right.", EXPIRED)


def unanswered(unit: Unit, task: Task) -> None:
    call = unit.get(Call, task.call_id)
    for each in unit.find(Task, call_id=call.id, status=OPEN_TASK):
        work.cancel_task(unit, each)
    expire(unit, job := unit.get(Job, call.job_id), call)
    work.reopen(unit, job)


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

    @cached_property
    def earlier(self) -> list[Call]:
        """The project's other calls of this tool with these arguments, newest first."""
        twins = Call.objects.filter(twin_key=self.call.twin_key, created_at__lte=self.call.created_at).exclude(
            twin_key=""
        )
        return list(twins.exclude(id=self.call.id).defer("request", "result").order_by("-created_at")[:TWINS_SHOWN])

    def to_wire(self) -> exact.Json:
        more: exact.Json = {
            "definitionChange": self.change and vars(self.change),
            "grounds": self.grounds,
            "expiresAt": self.call.expires_at,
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
