"""How the kernel reaches the layers above it. `rulith.apps` fills these in."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from engine.protocol.exact import Json
from engine.protocol.outcomes import ChildResult, Outcome, Verdict
from engine.protocol.wire import AgentWork, AttemptMetadata, LockedJob, ResolvedFile
from engine.runs.models import Child, Incident, Job, Run, Status, Task
from engine.runs.unit import Command, Unit

if TYPE_CHECKING:
    from engine.runs.incidents import Retry


class Driver(Protocol):
    """Decides what comes next in a Run."""

    def begin(self, tx: Command, run: Run, request: Json) -> None:
        """Start `run` on its `definition_id`, through `starts.create`. A refusal must come before that."""

    def allows(self, unit: Unit, status: Status) -> bool:
        """The Run is to take this status. Only a resume may be put off, by False, until `control.switch`."""

    def job_files(self, unit: Unit, job: Job) -> list[ResolvedFile]:
        """The files that an agent may read. Raises `files.Unusable`."""

    def take_answer(self, unit: Unit, task: Task, variables: Json) -> Json:
        """What a person submitted, as it is to be stored. Raises `FormInvalid`."""

    def sweep(self) -> int:
        """Do what time has made due in the driver's own rows, and say how many there were."""

    def job_variables(self, unit: Unit, job: Job) -> Json:
        """What the Job's worker may see."""

    def agent_work(self, run: Run, activity: str) -> AgentWork:
        """The frozen prompt, tools and limits of a Job that makes Calls."""

    def judge(self, unit: Unit, job: Job, variables: Json) -> Verdict: ...

    def resume(self, unit: Unit, key: str, outcome: Outcome) -> bool:
        """Go on from the work under `key`. False if it is a failure that nothing catches."""


class Journal(Protocol):
    """Keeps the Calls of a Job. The kernel asks only about Jobs that have a tally."""

    def admit(self, unit: Unit, job: Job) -> bool:
        """Whether a due Job may go to a worker. If not, this has parked it."""

    def brief(self, unit: Unit, job: Job, locked: LockedJob) -> None:
        """Add what a worker needs to go on where the last one stopped."""

    def lease_ended(self, unit: Unit, job: Job, metadata: AttemptMetadata | None, last_chance: bool) -> bool:
        """Settle a Call left open. True if that stopped the Job with a question for a person."""

    def write_pending(self, unit: Unit, job: Job, sent_only: bool) -> bool:
        """Whether a write has left without a known result or, unless `sent_only`, is approved to leave."""

    def retire(self, unit: Unit, job: Job) -> None:
        """The Job will never run again."""

    def approval_decided(self, unit: Unit, task: Task, comment: str | None) -> None: ...

    def approval_expired(self, unit: Unit, task: Task) -> None: ...

    def child_ended(self, unit: Unit, child: Child, result: ChildResult) -> None: ...

    def answer(self, unit: Unit, incident: Incident, retry: "Retry") -> str:
        """Take the parts of an operator's retry that concern Calls and models. Returns the resolution."""


drivers: dict[str, Driver] = {}
journal: Journal
sweep_ended: Callable[[], int]  # Signs receipts and applies retention, and says how many Runs were due.


def driver(run: Run) -> Driver:
    return drivers[run.driver]
