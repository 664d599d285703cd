"""How the gate asks about an Action, whose board and Connection are a row above it. `rulith.apps` fills this in."""

from typing import Protocol

from engine.calls.models import Call
from engine.protocol.documents.governance import Limit
from engine.protocol.exact import Json
from engine.runs.models import Job
from engine.runs.unit import Unit


class Dispatch(Protocol):
    def ready(self, unit: Unit, job: Job, call: Call) -> bool:
        """Whether the Job may go to a Tool Worker now. If not, this has taken it out of the queue."""

    def objection(self, unit: Unit, job: Job, call: Call) -> str | None:
        """Why a call that was let through may no longer be sent."""

    def bounds(self, unit: Unit, call: Call) -> tuple[list[Limit], Json]:
        """The limits on a write, and the values that they count."""


dispatch: Dispatch
