"""A worker's side of the journal: it reads back what earlier leases did, and records what comes next."""

from itertools import takewhile
from typing import Any

from engine.protocol.caches import RunCache
from engine.protocol.wire import NOT_SENT, CallKind, CallState, Policy, Step, StepReport
from workers.held import Held, LetGo

KEPT_JOURNALS = 500

_kept = RunCache[list[Step]](KEPT_JOURNALS)  # By Job. A finished step never changes, so they cannot be out of date.


def _left_out(held: Held) -> list[Step]:
    wanted = held.job.steps_left_out
    steps = [step for step in _kept.pop(held.job.id) or [] if step.attempt == held.job.attempt]
    if len(steps) < wanted:
        steps += held.ask(lambda: held.engine.steps(held.lease, len(steps)))
    return steps[:wanted]


class Journal:
    def __init__(self, held: Held) -> None:
        self.held = held
        self.steps: list[Step] = [*_left_out(held), *(held.job.steps or [])]
        self.position = 0
        self.has_recorded = False  # Under this lease. Until then, the loop is only replaying.

    @property
    def current(self) -> Step | None:
        """The step at this point of the conversation, if it has been recorded."""
        return self.steps[self.position] if self.position < len(self.steps) else None

    def take(self) -> Step:
        """Move past the current step, which has finished."""
        self.position += 1
        return self.steps[self.position - 1]

    def record(self, kind: CallKind, state: CallState, request: Any, **fields: Any) -> Step:
        report = self.draft(kind, state, request, **fields)
        step = self.held.step(report)
        self.remember(report, step)
        return step

    def end_with_next(self, kind: CallKind, state: CallState, request: Any, **fields: Any) -> None:
        """See `Held.end_with_next`."""
        report = self.draft(kind, state, request, **fields)
        self.remember(report, self.held.end_with_next(self.steps[self.position], report))

    def draft(self, kind: CallKind, state: CallState, request: Any, **fields: Any) -> StepReport:
        """A report of the current step. A worker that is stopping begins nothing more."""
        if not state.finished and self.held.stopping.is_set():
            raise LetGo
        attempt, sequence = self.held.job.attempt or 1, self.position + 1
        return StepReport(attempt=attempt, sequence=sequence, kind=kind, state=state, request=request, **fields)

    def remember(self, report: StepReport, step: Step) -> None:
        """Make the engine's answer to the report the current step."""
        # The engine sends payloads back only when they are not the ones that it was given.
        if step.request is None:
            step.request, step.result = report.request, report.result
        self.steps[self.position :] = [step]
        self.has_recorded = True

    def keep(self) -> None:
        """For this Job's next lease, if that comes to this process too."""
        finished = list(takewhile(lambda step: step.state.finished, self.steps))
        if not self.held.unreported:
            _kept.put(self.held.job.id, self.held.job.process_instance_id, finished)

    def may_have_written(self) -> bool:
        """Whether this conversation has made a call that is not known to be a read."""
        calls = [step for step in self.steps if step.kind != CallKind.MODEL and step.error_type != NOT_SENT]
        return any(step.policy != Policy.READ for step in calls)
