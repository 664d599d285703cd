"""A Python client for a Rulith server. The names in `__all__` are public; docs/api.md shows them in use.

Fractions are `Decimal` in both directions, so that money keeps its digits. Importing this loads no Django.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pydantic import ConfigDict

from engine.protocol import config, exact
from engine.protocol.config import BadSetting
from engine.protocol.errors import EngineUnavailable, InvalidDocument, Refused
from engine.protocol.exact import Json
from engine.protocol.wire import Message
from rulith import address, document_files
from workers.http import Api

__all__ = [
    "BadSetting",
    "Client",
    "Deployment",
    "Document",
    "EngineUnavailable",
    "Event",
    "Refused",
    "Run",
    "Task",
    "Wait",
]

PAGE_SIZE = 100


class _Answer(Message):
    """It keeps the fields that it does not name too. `to_wire()` gives them all, under their names in the REST API."""

    model_config = ConfigDict(extra="allow")


class Document(_Answer):
    kind: str
    process_definition_id: str  # Its key, whatever its kind.
    version: int
    changed: bool
    compatibility_report: Json  # Its warnings are under `issues`.


class Deployment(_Answer):
    documents: list[Document]
    dependants: Json  # What still uses an earlier version. `summary` says so in sentences.


class Wait(_Answer):
    kind: str
    activity_id: str
    message: str


class Run(_Answer):
    """An Instance, a Case or a Session."""

    id: str
    status: str
    business_key: str | None
    start_date: datetime
    end_date: datetime | None
    variables: Json
    waiting_for: list[Wait]


class Task(_Answer):
    id: str
    name: str
    kind: str
    status: str
    process_instance_id: str  # Its Run.
    candidate_groups: list[str]
    outcomes: list[Json]
    variables: Json
    tool_approval: Json | None  # With the call's `toolRef` and its exact `arguments`.


class Event(_Answer):
    position: int
    event_type: str
    process_instance_id: str  # Its Run.
    occurred_at: datetime
    details: Json


class Client:
    """Whatever is not given is found as the `rulith` command finds it, or else `BadSetting` is raised.

    Every method raises `Refused` if the server says no, and `EngineUnavailable` if it does not answer.
    """

    def __init__(self, url: str | None = None, token: str | None = None, project: str | None = None) -> None:
        # RULITH_ENGINE_TOKEN belongs to RULITH_ENGINE_URL, and is not sent to an address that is given here.
        token = token or ("" if url else config.settings.engine_token)
        self._api = Api(*address.with_token(url or address.server_url(), token))
        if wanted := (config.settings.project if project is None else project).casefold():
            known = self.request("GET", "/projects")
            found = next((each for each in known if wanted in (each["name"].casefold(), each["id"])), None)
            if found is None:
                names = ", ".join(each["name"] for each in known) or "none"
                given = "RULITH_PROJECT" if project is None else f"'{project}'"
                raise Refused(f"{given} is none of this token's projects, which are: {names}.")
            self._api.client.base_url = f"{self._api.client.base_url}projects/{found['id']}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.client.close()

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Any route, by its path below /api/v1. The options are httpx's, such as `params`."""
        return self._api.json(method, path, body, **options)

    def deploy(self, *paths: str | os.PathLike[str], update_dependants: bool = False) -> Deployment:
        """Files, or folders of them: all or none."""
        sources = []
        for path, document in document_files.read(map(Path, paths)).items():
            if document.tree is None:
                problem = document.problems[0]
                raise InvalidDocument(f"{path}:{problem.line}: {problem.cause} {problem.remedy}")
            sources.append({"name": exact.printable(path.name), "source": document.source})
        options = {"updateDependants": update_dependants}
        return Deployment.model_validate(self.request("POST", "/deployments", {"documents": sources}, params=options))

    def start(
        self, key: str, variables: Json | None = None, *, business_key: str = "", idempotency_key: str = ""
    ) -> str:
        """Start an Instance of a process, and return its id."""
        named = {"processId": exact.printable(key), "businessKey": exact.printable(business_key)}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        started = self.request("POST", "/processes/start", variables or {}, params=named, headers=headers)
        return str(started["processInstanceId"])

    def get(self, run_id: str) -> Run:
        return Run.model_validate(self.request("GET", f"/instances/{quote(run_id, safe='')}"))

    def wait(self, run_id: str, timeout: float | None = None, on_wait: Callable[[Wait], None] | None = None) -> Run:
        """Until the Run has ended, or an incident has stopped it. Raises `TimeoutError` after `timeout` seconds.

        `on_wait` is told once of each thing that holds the Run up.
        """
        deadline, told, pause = None if timeout is None else time.monotonic() + timeout, set(), 0.05
        while True:
            with suppress(EngineUnavailable):  # The Run outlives a restart, and so does this wait.
                run = self.get(run_id)
                for wait in run.waiting_for:
                    if on_wait and wait.kind not in ("WORKING", "QUEUE") and (wait.kind, wait.activity_id) not in told:
                        told.add((wait.kind, wait.activity_id))
                        on_wait(wait)
                if run.end_date or any(wait.kind == "INCIDENT" for wait in run.waiting_for):
                    return run
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"The Run {run_id} has not ended within {timeout} s.")
            time.sleep(pause)
            pause = min(1, pause * 1.5)

    def tasks(self, run_id: str | None = None) -> list[Task]:
        """The open Tasks of this token's groups, oldest first: all of them, or those of one Run."""
        found: list[Task] = []
        while True:
            asked = {"size": PAGE_SIZE, "page": len(found) // PAGE_SIZE} | (
                {"processInstanceId": run_id} if run_id else {}
            )
            page = self.request("GET", "/tasks", params=asked)
            found += map(Task.model_validate, page)
            if len(page) < PAGE_SIZE:
                return found

    def decide(
        self,
        task_id: str,
        outcome: str | None = None,
        comment: str | None = None,
        variables: Json | None = None,
        *,
        arguments: Json | None = None,
        arguments_digest: str | None = None,
    ) -> None:
        """An approval takes "approve", or "reject" with a comment. A Task without outcomes takes only `variables`.

        `arguments` change an approval's editable ones. Once a call is changed, approving needs its `arguments_digest`.
        """
        path = f"/tasks/{quote(task_id, safe='')}"
        if outcome is None:
            self.request("POST", f"{path}/complete", variables or {})
        else:
            decision = {"outcome": outcome, "comment": comment, "variables": variables}
            self.request(
                "POST", f"{path}/decision", decision | {"arguments": arguments, "argumentsDigest": arguments_digest}
            )

    def events(self, after: int | None = None) -> Iterator[Event]:
        """The project's events, without end: those after a `position`, where 0 is the beginning, or else from now on.

        It connects again by itself after a break, and misses nothing.
        """
        while True:
            try:
                for line in self._api.lines("/events/stream", params={} if after is None else {"after": after}):
                    if line.startswith("id: ") and after is None:  # The stream begins by saying where it stands.
                        after = int(line.removeprefix("id: "))
                    elif line.startswith("data: "):
                        event = Event.model_validate(exact.loads(line.removeprefix("data: ")))
                        after = event.position
                        yield event
            except EngineUnavailable:
                time.sleep(1)
