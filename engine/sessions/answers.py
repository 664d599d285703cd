"""What a caller gets, as an MCP result. Only a refusal and the server's own errors are `isError`.

Some frameworks give up on a tool after two errors, and some show their model only the structured content. So
"pending" and "unknown" are no errors, and say the same in both forms.
"""

from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from engine.protocol import edits, exact
from engine.protocol.exact import Json
from engine.protocol.wire import CallState
from engine.runs import rows
from engine.runs.models import OPEN_TASK, Call, Job, JobState, Run, Status, Task
from engine.runs.payloads import NONE, Payloads
from engine.sessions import repeats
from engine.sessions.served import Access, NotYet

State = Literal["done", "denied", "pending", "unknown"]

NOTICE_SCHEMA = {
    "type": "object",
    "description": "From the gateway, in place of the tool's own result. Read its message.",
    "properties": {
        "status": {"type": "string", "enum": ["pending", "unknown", "done"]},
        "message": {"type": "string"},
        "waitingFor": {"type": "string"},
    },
    "required": ["status", "message"],
}
_WAITS = {
    JobState.LOCKED: "the server's answer",
    JobState.AWAITING_TURN: "an earlier write of this conversation",
    JobState.AWAITING_READS: "a fresh look at what it was approved on",
    JobState.AWAITING_BOARD: "a fresh look at what it was approved on",
    JobState.FAILED: "an operator, who must look at a problem first",
}


@dataclass(frozen=True)
class Answer:
    state: State
    result: Json
    call: Call | None = None
    run_id: UUID | None = None  # Where there is no call.

    def to_wire(self) -> Json:
        given = self.result.get("_meta")
        theirs = {name: each for name, each in given.items() if _is_passed_on(name)} if isinstance(given, dict) else {}
        ours = {"rulith/run": str(self.call.run_id), "rulith/call": str(self.call.id)} if self.call else {}
        ours |= {"rulith/run": str(self.run_id)} if self.run_id else {}
        return self.result | {"_meta": theirs | ours | {"rulith/state": self.state}}


def _is_passed_on(name: str) -> bool:
    return not name.startswith(("rulith/", "io.modelcontextprotocol/"))


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def error(text: str) -> Json:
    return {"content": [_text(text)], "isError": True}


def _notice(status: State, message: str, **more: str) -> Json:
    return {
        "content": [_text(message)],
        "structuredContent": {"status": status, "message": message, **more},
        "isError": False,
    }


def refusal(why: str) -> Answer:
    """For a call that never reached the journal."""
    return Answer("denied", error(f"Not sent: {why}"))


def unavailable() -> Answer:
    """The database went away, perhaps just after it had recorded the call."""
    message = (
        "The outcome is UNKNOWN: the gateway could not reach its database, and this call may have been done. Do not "
        "try it another way. Make the same call again shortly, which does nothing twice."
    )
    return Answer("unknown", _notice("unknown", message))


def not_begun(wait: NotYet) -> Answer:
    message = f"NOT done, and not begun: it is waiting for {wait.waiting_for}. Make the same call again shortly."
    return Answer("pending", _notice("pending", message, waitingFor=wait.waiting_for), run_id=wait.run_id)


def current(call_id: UUID) -> Call:
    [call] = rows.find(Call, {"id": call_id})
    return call


def is_ready(call: Call) -> bool:
    return call.finished or call.state == CallState.OUTCOME_UNKNOWN


def of(access: Access, call: Call, *, is_repeat: bool = False) -> Answer:
    """Giving a finished call's answer counts as fetching it."""
    if call.state == CallState.OUTCOME_UNKNOWN:
        message = (
            "The outcome is UNKNOWN: this call may have been done, but no answer came. A person is checking. "
            "Do not try it another way. Making the same call later fetches the outcome, and does nothing twice."
        )
        return Answer("unknown", _notice("unknown", message, waitingFor="a person, who is checking"), call)
    [run] = rows.find(Run, {"id": call.run_id})
    if not call.finished:
        waiting_for = _waiting_for(run, call)
        message = (
            f"NOT done yet. This call is waiting for {waiting_for}. It goes on by itself, so do not try it another "
            "way. Making the same call later, with the same arguments, fetches the outcome, and does nothing twice."
        )
        return Answer("pending", _notice("pending", message, waitingFor=waiting_for), call)
    is_first = (call.is_write or is_repeat) and repeats.note_fetched(call)
    result = access.outcome(run, call)
    if not repeats.was_sent(call) and call.state == CallState.FAILED and repeats.was_approved(call):
        result["content"] = [
            _text("A person approved this call, but it was checked again and NOT made."),
            *result["content"],
        ]
    if is_repeat:
        note = f"This is the outcome of the same call, made earlier. It ended at {call.finished_at:%Y-%m-%dT%H:%M:%SZ}."
        result["content"] = [*result["content"], _text(note if is_first else f"Nothing new was done. {note}")]
    return Answer("done" if repeats.was_sent(call) else "denied", result, call)


def relayed_outcome(run: Run, call: Call) -> Json:
    stored = None if call.kept == NONE else Payloads(run).open(call.result)
    if call.state == CallState.REJECTED:
        said = f" They said: {stored['comment']}" if stored else ""
        return error(f"A person rejected this call, so it was not made.{said}")
    notice = edits.notice(Payloads(run).open(call.request))
    match stored:
        case {"result": dict(result)}:  # The server's own.
            return _after_an_edit(result, notice) if notice else result
        case {"error": str(message)} | {"content": str(message)}:
            pass
        case _:
            message = "Its result is not kept."
    message = f"{notice} {message}".strip()
    return _notice("done", f"This call was made. {message}") if call.state == CallState.COMPLETED else error(message)


def _after_an_edit(result: Json, notice: str) -> Json:
    """A model that is shown only the structured content must learn of the change too."""
    told = result | {"content": [_text(notice), *result["content"]]}
    if "structuredContent" in result and not result.get("isError"):
        answered = exact.readable(result["structuredContent"])
        told["structuredContent"] = {"status": "done", "message": f"{notice} It was made, and returned: {answered}"}
    return told


def _waiting_for(run: Run, call: Call) -> str:
    [job] = rows.find(Job, {"id": call.job_id})
    if job.state == JobState.AWAITING_APPROVAL:
        tasks = rows.find(Task, {"run_id": run.id, "call_id": call.id, "status": OPEN_TASK})
        return "approval by " + " and by ".join(_approvers(Payloads(run), task) for task in tasks)
    if job.held:
        return f"a hold to be lifted ({job.held})"
    if run.status == Status.SUSPENDED and job.state != JobState.LOCKED:
        return "an operator, who has suspended this conversation"
    return _WAITS.get(JobState(job.state)) or ("the server, which is not answering" if job.error else "a free worker")


def _approvers(payloads: Payloads, task: Task) -> str:
    clause = (payloads.open(task.about) or {}).get("text")
    return " or ".join(task.groups) + (f" ({clause})" if clause else "")
