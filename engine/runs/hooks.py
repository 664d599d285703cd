"""How the kernel reaches the layers above it. `rulith.apps` fills these in."""

from collections.abc import Callable
from typing import Protocol

from engine.protocol.exact import Json
from engine.protocol.outcomes import Outcome, OutputVerdict
from engine.protocol.wire import AgentWork, ResolvedFile
from engine.runs.models import Job, Run, Status, Task
from engine.runs.unit import Command, Unit


class Driver(Protocol):
    """Decides what comes next in a Run."""

    DOCUMENT: str  # The kind of document that its Runs follow. A stop switch of that kind holds them.

    def begin(self, tx: Command, run: Run, request: Json) -> None:
        """Start `run` on its `definition_id`, through `starts.create`. A refusal must come before that."""

    def allows(self, unit: Unit, status: Status) -> bool:
        """Called before the Run takes this status. False puts a resume off until the driver calls `control.switch`."""

    def job_files(self, unit: Unit, job: Job) -> list[ResolvedFile]:
        """The files that an agent may read. Raises `files.Unusable`."""

    def take_answer(self, unit: Unit, task: Task, outcome: str, variables: Json) -> Json:
        """What a person submitted, as it is to be stored. Raises `FormInvalid`."""

    def sweep(self) -> int:
        """Do what time has made due in the driver's own rows, and say how many there were."""

    def job_variables(self, unit: Unit, job: Job) -> Json:
        """What the Job's worker may see."""

    def agent_work(self, run: Run, activity: str) -> AgentWork:
        """The frozen prompt, tools and limits of a Job that makes Calls."""

    def judge(self, unit: Unit, job: Job, variables: Json) -> OutputVerdict: ...

    def resume(self, unit: Unit, key: str, outcome: Outcome) -> bool:
        """Go on from the work under `key`. False if it is a failure that nothing catches."""


drivers: dict[str, Driver] = {}
sweep_ended: Callable[[], int]  # Signs receipts and applies retention, and says how many Runs were due.


def driver(run: Run) -> Driver:
    return drivers[run.driver]
