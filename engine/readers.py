"""How a Run reads, whichever driver it has. Pages, routes, receipts and tests ask here.

The kernel reaches a driver through `runs.hooks.Driver`, and the gate through `gate.controls.Controls`.
"""

from typing import Any, Protocol
from uuid import UUID

from engine.apl.forms import Form
from engine.cases import reader as cases
from engine.processes import reader as processes
from engine.protocol.documents.kinds import CASE, LISTING, PROCESS, SESSION
from engine.protocol.exact import Json
from engine.runs.models import Call, Run, Task
from engine.runs.payloads import Retention
from engine.runs.unit import Unit
from engine.runs.waits import Wait
from engine.sessions import reader as sessions


class Reader(Protocol):
    NOUN: str  # For one of its Runs. The Console lists them at the plural.
    DEFINED_BY: str  # What people call the document that its Runs follow.
    RULES_SEE_SIGNERS: bool  # Whether it can matter to a Run who answered a Task, and not only that they differ.

    def definition_keys(self, project_id: UUID, most: int) -> list[str]:
        """Of what can be started now."""

    def form_of(self, task: Task) -> Form | None: ...

    def sensitive_names(self, run: Run) -> frozenset[str]:
        """The variables that pages mask."""

    def subject(self, variables: Json) -> Json:
        """The part of a Run's variables that tells an approver what it is about."""

    def waits(self, run: Run) -> list[Wait]:
        """What the Run waits for that only its driver knows of."""

    def result(self, run: Run) -> Json:
        """Its `outcome`, and its `path` if it has one."""

    def retention(self, run: Run, call: Call, of_project: Retention) -> Retention: ...

    def receipt_parts(self, unit: Unit) -> tuple[Json, list[tuple[Json, Any]]]:
        """More fields for the Run's entry in its receipt, and more entries, each with its content."""

    def test_opening(self, run: Run) -> tuple[Json, Any]:
        """The fields by which a saved test names what to start, and its input."""

    def test_turn(self, call: Call) -> Json:
        """The fields by which a saved test says whose turn this is."""


BY_DRIVER: dict[str, Reader] = {PROCESS: processes, CASE: cases, SESSION: sessions, LISTING: sessions}


def of(run: Run) -> Reader:
    return BY_DRIVER[run.driver]


def form_of(task: Task) -> Form | None:
    return of(task.run).form_of(task)
