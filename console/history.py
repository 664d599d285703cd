"""A Run's history in plain words, grouped by step."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from django.db.models import QuerySet

from console.inspector import FAILURES
from console.templatetags.console import lasting
from engine.apl.nodes.base import Node
from engine.protocol.exact import Json
from engine.runs.models import Event, Run, Task
from engine.runs.payloads import Payloads

# Each is filled from the event's details and its actor.
_SENTENCES = {
    "PROCESS_STARTED": "{actor} started version {version}.",
    "PROCESS_COMPLETED": "It completed.",
    "PROCESS_FAILED": "It failed.",
    "PROCESS_CANCELLED": "{actor} cancelled it.",
    "PROCESS_SUSPENDED": "{actor} suspended it.",
    "PROCESS_RESUMED": "{actor} resumed it.",
    "VARIABLES_UPDATED": "{actor} set {names}.",
    "FLOW_TAKEN": "Went on to “{to}”.",
    "BOUNDARY_TAKEN": "Took the route for {kind}.",
    "LOOP_EXHAUSTED": "The loop has run its {maxIterations} passes.",
    "EXTERNAL_TASK_CREATED": "A job was queued on {topic}.",
    "EXTERNAL_TASK_LOCKED": "The worker {workerId} took the job.",
    "EXTERNAL_TASK_LOCK_EXPIRED": "The worker {workerId} lost its lease.",
    "EXTERNAL_TASK_COMPLETED": "The job completed on attempt {attempt}.",
    "EXTERNAL_TASK_FAILED": "Job failed on attempt {attempt}.",
    "EXTERNAL_TASK_OUTPUT_REJECTED": "The result of attempt {attempt} was refused.",
    "EXTERNAL_TASK_DEFERRED": "The job was put off for {delay}, which costs no attempt.",
    "EXTERNAL_TASK_BPMN_ERROR": "The worker reported a business error.",
    "EXTERNAL_TASK_CANCELLED": "The job was withdrawn.",
    "EXTERNAL_TASK_RETRIES_SET": "{actor} set the job's retries to {retries}.",
    "AGENT_MODEL_OVERRIDDEN": "{actor} chose another model:",
    "MODEL_CALL_COMPLETED": "The model answered:",
    "MODEL_CALL_FAILED": "A model call failed:",
    "TOOL_CALL_PROPOSED": "The agent proposed a call to {toolRef}.",
    "TOOL_CALL_APPROVED": "{actor} approved the call to {toolRef}.",
    "TOOL_CALL_REJECTED": "{actor} rejected the call to {toolRef}.",
    "TOOL_CALL_STARTED": "The call to {toolRef} was cleared to be sent.",
    "TOOL_CALL_COMPLETED": "The call to {toolRef} succeeded.",
    "TOOL_CALL_FAILED": "The call to {toolRef} failed.",
    "TOOL_CALL_OUTCOME_UNKNOWN": "The call to {toolRef} got no answer, so its outcome is unknown.",
    "TOOL_CALL_LATE_RESULT": "A late answer came from {toolRef}: {state}.",
    "DELEGATION_PROPOSED": "The agent proposed {toolRef}.",
    "DELEGATION_APPROVED": "{actor} approved {toolRef}.",
    "DELEGATION_REJECTED": "{actor} rejected {toolRef}.",
    "EXTERNAL_TASK_HURRIED": "{actor} had the job tried at once.",
    "TOOL_CALL_EDITED": "{actor} changed {names} in the call of {toolRef}.",
    "SESSION_CLOSED": "{actor} closed it.",
    "CASE_QUEUED": "It joined the queue for a slot.",
    "CASE_SLOT_TAKEN": "It got a slot.",
    "CASE_SLOT_RELEASED": "It gave up its slot.",
    "CASE_INPUT_ADDED": "{actor} added input.",
    "CASE_WAITING": "The agent began to wait.",
    "CASE_ACCEPTED": "The board accepted it.",
    "CASE_STOPPED": "The agent stopped.",
    "BOARD_CALL_COMPLETED": "The board answered {toolRef}.",
    "BOARD_CALL_FAILED": "The board refused {toolRef}.",
    "ACTION_DENIED": "The Constitution denied it: {clauses}.",
    "CHILD_STARTED": "Started “{process}”.",
    "CHILD_ENDED": "A run that it started has ended.",
    "ROUTE_TAKEN": "The agent chose “{route}”.",
    "JOIN_FIRED": "The branches joined.",
    "DECISION_TABLE_APPLIED": "The table set {outputNames}.",
    "MESSAGE_AWAITED": "Began to wait for the message “{name}”.",
    "MESSAGE_RECEIVED": "{sender} sent the message “{name}”.",
    "SIGNAL_AWAITED": "Began to wait for the signal “{name}”.",
    "SIGNAL_RECEIVED": "{sender} sent the signal “{name}”.",
    "FILE_UPLOADED": "{actor} uploaded a file.",
    "TASK_SIGNED": "{actor} signed the task, which needs another person too.",
    "TASK_CREATED": "A task was opened for {candidateGroups}.",
    "TASK_CLAIMED": "{actor} claimed the task.",
    "TASK_UNCLAIMED": "{actor} released the task.",
    "TASK_COMPLETED": "{actor} finished the task.",
    "TASK_FAILED": "{actor} marked the task as failed.",
    "TASK_CANCELLED": "The task was withdrawn.",
    "TASK_REMINDED": "A reminder was due.",
    "EXTERNAL_TASK_HELD": "The job was held back, by a stop, a suspension, a spending limit or another call.",
    "RUN_ERASED": "{actor} erased its data.",
    "TASK_SLA_BREACHED": "The task became overdue.",
    "INCIDENT_OPENED": "An incident was opened: {type}.",
    "INCIDENT_RESOLVED": "{actor} resolved the incident: {resolution}.",
}
# Details that follow the sentence, when an event has them.
_REMARKS = {
    "outcome": "outcome: {}",
    "condition": "because {}",
    "outcomeReason": "{}",
    "errorCode": "{}",
    "errorType": "{}",
    "code": "{}",
    "escalatedTo": "escalated to {}",
    "loopIteration": "pass {}",
    "reused": "answered from an earlier attempt, and not sent again",
}
_TROUBLE = ("_FAILED", "_REJECTED", "_UNKNOWN", "_EXPIRED", "_ERROR", "_EXHAUSTED", "_BREACHED", "INCIDENT_OPENED")


@dataclass(frozen=True)
class Line:
    event: Event
    sentence: str
    remarks: list[str]
    trouble: bool

    @property
    def has_details(self) -> bool:
        return self.event.type in FAILURES


@dataclass(frozen=True)
class Step:
    activity: str  # Empty for what happens to the whole Run.
    node: Node | None
    lines: list[Line]


def newest_first(run: Run) -> QuerySet[Event]:
    """Without heartbeats, which say only that time passed."""
    return run.history.exclude(type="EXTERNAL_TASK_LOCK_EXTENDED").order_by("-number")


def steps(events: Iterable[Event], nodes: Mapping[str, Node], run: Run) -> list[Step]:
    in_order = sorted(events, key=lambda event: event.number)
    signed = Task.objects.filter(
        run=run, id__in={each.details["taskId"] for each in in_order if "answer" in each.details}
    )
    answers = {str(id): Payloads(run).open(sealed) or [] for id, sealed in signed.values_list("id", "answers")}
    return [
        Step(activity, nodes.get(activity), [_line(event, answers) for event in group])
        for activity, group in groupby(in_order, key=lambda event: event.activity)
    ]


def _line(event: Event, answers: Mapping[str, list[Json]]) -> Line:
    details = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else value for name, value in event.details.items()
    }
    details["delay"] = lasting(timedelta(milliseconds=float(event.details.get("delayMs", 0))))
    pattern = _SENTENCES.get(event.type, event.type.replace("_", " ").capitalize() + ".")
    sentence = pattern.format_map(defaultdict(str, details | {"actor": event.actor}))
    remarks = [remark.format(details[name]) for name, remark in _REMARKS.items() if details.get(name)]
    if "answer" in event.details and (given := answers.get(event.details["taskId"])):
        answer = given[event.details["answer"]]
        remarks += [f"replaces the answer of {' and '.join(answer['replaces'])}"] if answer["replaces"] else []
        remarks += [f"“{answer['comment']}”"] if answer["comment"] else []
    return Line(event, sentence, remarks, event.type.endswith(_TROUBLE))
