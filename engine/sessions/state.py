"""What a Session keeps in its Run's `state`, so that a call need not look through the Run's other calls."""

from dataclasses import dataclass, field, replace
from typing import Any

from engine.runs.unit import Unit


@dataclass(frozen=True)
class State:
    turn: str | None = None  # The Job of the write that may leave next.
    queue: list[str] = field(default_factory=list)  # The Jobs of the writes that wait for their turn.
    unclaimed: str | None = None  # The Job that was opened last, until a worker claims it.


def of(unit: Unit) -> State:
    return State(**unit.run.state.get("writes", {}))


def update(unit: Unit, **changes: Any) -> None:
    unit.run.state = unit.run.state | {"writes": vars(replace(of(unit), **changes))}
