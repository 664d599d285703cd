"""A Call that the engine executes, by running another process. Its Job holds no lease meanwhile."""

from uuid import UUID

from engine.protocol import recorded, schemas
from engine.protocol.documents.kinds import PROCESS
from engine.protocol.errors import StepRejected
from engine.protocol.wire import Delegate, StepReport
from engine.runs import children, work
from engine.runs.models import Call, Job, JobState
from engine.runs.unit import Unit


def check(unit: Unit, delegate: Delegate, report: StepReport) -> None:
    """Refuse a call that could not start its process. This comes first, so that nobody is asked to approve it."""
    if broken := schemas.violation(delegate.input_schema, recorded.arguments_of(report.request)):
        message = f"The arguments do not fit '{delegate.process}' at {broken.json_path}: {broken.message[:500]}."
        raise StepRejected(message, reason="DELEGATION_INPUT_INVALID")
    if fault := children.depth_fault(unit.run, delegate.max_depth):
        raise StepRejected(fault, reason="DELEGATION_DEPTH")


def start(unit: Unit, job: Job, delegate: Delegate, call: Call) -> None:
    work.park(job, JobState.AWAITING_CHILD)
    callee = children.Callee(PROCESS, UUID(delegate.definition_id), delegate.outputs, delegate.max_depth)
    arguments = recorded.arguments_of(unit.payloads.open(call.request))
    children.open_all(unit, job.key, job.activity, callee, [arguments], call_id=call.id)
