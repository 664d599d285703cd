"""Why a live Run is not moving, in a sentence, with what to do about it."""

from django.db.models import Count, Min

from engine import readers
from engine.apl.nodes.boundaries import TIMEOUT
from engine.apl.nodes.human import SLA
from engine.cases import connections
from engine.cases.models import Connection
from engine.db import clock
from engine.protocol.actions import ACTION_TOPIC
from engine.protocol.exact import printable
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC
from engine.providers.directory import Directory
from engine.runs import hooks, stops, workers
from engine.runs.idle import IDLE
from engine.runs.models import OPEN_TASK, Call, Child, Incident, Job, JobState, Run, Status, Subscription, Task, Timer
from engine.runs.payloads import Payloads
from engine.runs.waits import Kind, Wait


def waits(run: Run) -> list[Wait]:
    own = readers.of(run).waits(run)
    if any(wait.kind == "QUEUE" for wait in own):  # Nothing else matters until it has a slot.
        return own
    if run.status == Status.SUSPENDED:
        return [Wait("SUSPENDED", "", None, "Suspended by an operator. Resume it to go on.")]
    if run.ended_at:
        return []
    payloads = Payloads(run)
    found = [
        Wait(
            "INCIDENT",
            incident.activity,
            incident.created_at,
            f"Stopped by {incident.type}. {printable(payloads.open(incident.message))}",
        )
        for incident in Incident.objects.filter(run=run, resolved_at=None)
    ]
    for task in Task.objects.filter(run=run, status__in=OPEN_TASK).select_related("assignee"):
        who = task.assignee.name if task.assignee else " or ".join(task.groups)
        clause = (payloads.open(task.about) or {}).get("text") if task.call_id else None
        sentence = f"Waiting for {who} in the Task Inbox: {task.name}.{f' {printable(clause)}' if clause else ''}"
        found.append(Wait("PERSON", task.activity, task.created_at, sentence, task.id))
    for job in Job.objects.filter(run=run, due_at__isnull=False):
        kind, sentence = _why(run, job, payloads)
        found.append(Wait(kind, job.activity, job.created_at, sentence))
    if all(wait.kind != "HELD" for wait in found) and (hold := stops.hold_on(run)):
        found.append(Wait("HELD", "", None, hold.sentence))  # It has no Job just now, but its children may.
    return found + own + _events(run)


def _why_no_action(job: Job, connection: Connection) -> tuple[Kind, str] | None:
    call, name = Call.objects.get(job=job), f"the Connection '{connection.name}'"
    if connection.revoked_at:
        return "NO_WORKER", f"{call.tool_ref} is held back: {name} is revoked. Reissue it."
    if connection.pinned is None:
        return (
            "NO_WORKER",
            f"{call.tool_ref} is inert until a Tool Worker pins it. Start `rulith tool-worker` with the key of {name}.",
        )
    if connection.exclusive and connection.holder_call_id not in (None, call.id):
        return "QUEUE", f"Waiting for its turn on {name}, which is exclusive."
    return None


def _events(run: Run) -> list[Wait]:
    found = [
        Wait(
            "EVENT",
            each.activity,
            each.created_at,
            f"Waiting for the {'signal' if each.is_signal else 'message'} '{each.name}'.",
        )
        for each in Subscription.objects.filter(run=run, is_open=True)
    ]
    for timer in Timer.objects.filter(run=run, due_at__isnull=False).exclude(name__in=[TIMEOUT, SLA, IDLE]):
        found.append(
            Wait("EVENT", timer.activity, timer.created_at, f"Waiting until {timer.due_at:%Y-%m-%d %H:%M:%S} UTC.")
        )
    unended = Child.objects.filter(run=run).exclude(state__in=[Child.State.ENDED, Child.State.CLOSED])
    for activity, since, count in unended.values_list("activity").annotate(Min("created_at"), Count("id")):
        runs = "the run that it has started" if count == 1 else f"{count} runs of its own"
        found.append(Wait("CHILD", activity, since, f"Waiting for {runs}."))
    return found


def _why(run: Run, job: Job, payloads: Payloads) -> tuple[Kind, str]:
    if job.state == JobState.LOCKED:
        return "WORKING", f"The worker {job.worker_id} is on it."
    if job.held:
        return "HELD", job.held
    connection = connections.of_topic(job.topic) if job.topic.startswith(ACTION_TOPIC) else None
    if connection and (held := _why_no_action(job, connection)):
        return held
    if job.kind == Job.Kind.AGENT:
        directory, fallbacks = Directory(), hooks.driver(run).agent_work(run, job.activity).fallback_models
        if not any(directory.can_run(model) for model in [job.model, *fallbacks]):
            return (
                "KEY",
                f"Waiting for a key for {job.model or 'a Default model'}. Save one under Settings, AI Providers.",
            )
    if not any(row["topic"] == job.topic and row["status"] == workers.ONLINE for row in workers.health(run.project_id)):
        if connection:
            cause = (
                "its Worker's manifest has changed. Reissue it"
                if connection.drifted
                else "no Worker is polling it. Start `rulith tool-worker`"
            )
            return "NO_WORKER", f"Waiting for the Connection '{connection.name}': {cause}."
        how = (
            "Start `rulith agent-worker`, or `rulith up` without --no-agent."
            if job.topic in (AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC)
            else "Start one with `rulith task-worker MODULE`."
        )
        return "NO_WORKER", f"Waiting for a worker: none is polling {job.topic}. {how}"
    seconds = (job.due_at - clock.now()).total_seconds() if job.due_at else 0
    if seconds > 0 and job.error:
        cause = printable(payloads.open(job.error)["message"])
        return "DELAY", f"Trying again in {seconds:.0f} s, after: {cause or 'a failure'}"
    return "QUEUE", f"Waiting for a free worker on {connection.name if connection else job.topic}."
