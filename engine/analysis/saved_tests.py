"""Making a `rulith test` file from a Run that has ended. It holds only what the evidence policy lets a reader see."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from engine import readers
from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, authorize
from engine.analysis import conduct
from engine.cases.models import LogEntry
from engine.evidence import disclosure
from engine.protocol import exact, recorded, redaction, relays
from engine.protocol.documents import testcases
from engine.protocol.errors import InvalidRequest, NotFound, Refused
from engine.protocol.exact import Json
from engine.protocol.wire import RELAY_TOPIC, CallKind, CallState
from engine.runs.models import Call, Event, Job, Run, SavedTest, Subscription, Task, TaskStatus
from engine.runs.payloads import FULL, Payloads
from engine.runs.unit import command

MAX_SAVED = 100  # For each process or Agent.


def _shown(call: Call) -> dict[str, Any]:
    shown = disclosure.shown(call.run.project, call.run, call)
    if shown["request"] is None:
        raise Refused("The evidence policy has not kept this Run's calls, so no test can be made from it.")
    return shown


def _turns(calls: list[Call], definitions: Json) -> Iterator[Json]:
    refs: dict[str, str] = {}
    for call in (each for each in calls if each.kind == CallKind.MODEL and each.state == CallState.COMPLETED):
        shown, node = _shown(call), readers.of(call.run).test_turn(call)
        if "unfinished" in shown["result"]:
            continue  # Nothing came of it, and the turn was asked for again.
        for tool in shown["request"].get("tools", []):
            refs[tool["name"]] = tool["ref"]
            if not tool.get("frozen"):
                definitions[tool["ref"]] = {"description": tool["description"], "input_schema": tool["inputSchema"]}
        asked = [
            {"call": refs.get(each["name"], each["name"]), "with": exact.json_or_text(each["arguments"])}
            for each in shown["result"]["toolCalls"]
        ]
        yield node | (
            asked[0] if len(asked) == 1 else {"calls": asked} if asked else {"say": shown["result"]["content"]}
        )


def _answers(runs: list[Run], calls: list[Call]) -> Iterator[Json]:
    for call in (each for each in calls if each.kind == CallKind.TOOL and each.started_at and each.finished):
        shown = _shown(call)
        result, arguments = shown["result"] or {}, recorded.arguments_of(shown["request"])
        said = result.get("error") or result.get("content") or "It failed."
        answer = {"result": result.get("result", result.get("value", result.get("content")))}
        if call.job and call.job.topic == RELAY_TOPIC and result.get("result"):  # The server's whole MCP result.
            answer["result"] = value = relays.value_of(result["result"])
            said = value if isinstance(value, str) else exact.readable(value)
        asked = {"with": arguments} if isinstance(arguments, dict) else {}
        yield {
            "tool": conduct.tool_of(call),
            **asked,
            **(answer if call.state == CallState.COMPLETED else {"error": said}),
        }
    for job in Job.objects.filter(run__in=runs, kind=Job.Kind.HANDLER).select_related("run").order_by("id"):
        if job.result or job.error:
            yield {"tool": job.topic, **(Payloads(job.run).open(job.result) or {"error": "It failed."})}


def _people(runs: list[Run]) -> Iterator[Json]:
    names: dict[str, str] = {}
    for task in (
        Task.objects.filter(run__in=runs, status=TaskStatus.COMPLETED).select_related("run").order_by("ended_at")
    ):
        opened = Payloads(task.run).open
        said = {"outcome": task.outcome, "comment": opened(task.comment), "variables": opened(task.answer)}
        for signer in task.signers:
            keeps_name = readers.of(task.run).RULES_SEE_SIGNERS
            by = signer if keeps_name else names.setdefault(signer, f"person-{len(names) + 1}")
            yield {"task": task.activity, "by": by, **{name: value for name, value in said.items() if value}}


def _events(runs: list[Run]) -> Iterator[Json]:
    for each in Subscription.objects.filter(run__in=runs, received__isnull=False).select_related("run").order_by("id"):
        yield {
            "signal" if each.is_signal else "message": each.name,
            "variables": Payloads(each.run).open(each.received),
        }
    for row in LogEntry.objects.filter(run__in=runs).select_related("run").order_by("run", "number"):
        if (entry := Payloads(row.run).open(row.entry))["origin"].startswith("added by"):
            yield {"state" if entry["kind"] == "statement" else "retract": {entry["fact"]: entry["fields"]}}


def _record(run: Run, name: str) -> str:
    runs, definitions = conduct.family(run), dict[str, Any]()
    calls = list(
        Call.objects.filter(run__in=runs).select_related("run", "job").order_by("job__created_at", "job", "number")
    )
    done = conduct.of(run, lambda call: _shown(call)["request"])
    start, given = readers.of(run).test_opening(run)
    wanted = ["calls"] if run.status == "CANCELLED" else ["path", "calls", "status", "outcome"]
    data = {
        "input": given,
        "model": list(_turns(calls, definitions)),
        "tools": list(_answers(runs, calls)),
        "people": list(_people(runs)),
        "events": list(_events(runs)),
    }
    if run.project.evidence != FULL:
        data = redaction.redact(data, [text for each in runs for text in Payloads(each).open(each.sensitive) or []])
    notes = [f"Saved from the Run {run.id}, on version {run.definition_version}."]
    if Event.objects.filter(
        run__in=runs, type__in=["VARIABLES_UPDATED", "INCIDENT_OPENED", "FILE_UPLOADED", "PROCESS_CANCELLED"]
    ).exists():
        notes.append("That Run had an operator's help or an upload. A test has neither, so this one may need editing.")
    expect = {part: done[part] for part in wanted if done.get(part) is not None}
    return testcases.write(
        {"name": name, **start, "now": run.started_at, **data, "definitions": definitions, "expect": expect}, notes
    )


def save(actor: Principal, project_id: UUID, run_id: UUID, name: str) -> SavedTest:
    with command(actor, May.DEPLOY, project_id) as tx:
        authorize(actor, May.READ_PAYLOADS)
        unit, name = tx.lock(run_id), name.strip()
        run, key = unit.run, unit.run.document_key
        if not run.ended_at or run.erased_at:
            raise Refused("Only a Run that has ended, and is not erased, can be saved as a test.")
        if not (0 < len(name) <= 200 and name.isprintable()):
            raise InvalidRequest("Name the test, in one line of up to 200 characters.")
        if of(project_id, key).count() >= MAX_SAVED:
            raise InvalidRequest(f"'{key}' has {MAX_SAVED} saved tests. Delete one first.")
        try:
            source = _record(run, name)
        except (KeyError, TypeError, AttributeError):  # Protocol v1 leaves the shape of a step to its worker.
            raise Refused("Another worker than Rulith's wrote this Run's steps, so no test can replay them.") from None
        audit.record(actor, "TEST_SAVED", project_id, run_id)
        return unit.add(SavedTest, key, "", name=name, source=unit.payloads.seal(source))


def of(project_id: UUID, key: str | None = None) -> QuerySet[SavedTest]:
    found = SavedTest.objects.filter(project=project_id).select_related("run").order_by("key", "id")
    return found if key is None else found.filter(key=key)


def source_of(test: SavedTest) -> str:
    return str(Payloads(test.run).open(test.source))


def read(actor: Principal, project_id: UUID, test_id: UUID) -> str:
    authorize(actor, May.DEPLOY, project_id)
    authorize(actor, May.READ_PAYLOADS)
    if (test := of(project_id).filter(id=test_id).first()) is None:
        raise NotFound(f"There is no saved test {test_id}.")
    audit.record(actor, "PAYLOADS_READ", project_id, test.run_id, test=test_id)
    return source_of(test)


@audit.audited("TEST_DELETED", "test_id")
def delete(actor: Principal, project_id: UUID, test_id: UUID) -> None:
    with command(actor, May.DEPLOY, project_id) as tx:
        tx.lock_owner(SavedTest, test_id)
        SavedTest.objects.filter(id=test_id).delete()
