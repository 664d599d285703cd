"""The controls on a Session's calls (`gate.controls.Controls`): those of its tool server, and one write at a time."""

from dataclasses import replace

from engine import library
from engine.gate import relays, tool_servers
from engine.gate.controls import GatedTool, Judgement, Refusal, not_by_the_caller
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.exact import Json
from engine.protocol.wire import ToolBinding
from engine.runs.models import Call, Job, Run
from engine.runs.unit import Unit
from engine.sessions import served, settling, state


def bindings(run: Run, activity: str) -> list[ToolBinding]:
    """The activity of a call is its tool. A listing has none, and is about them all."""
    every = served.bindings_of(run.definition_id)
    return [every[activity]] if activity else list(every.values())


def tool(run: Run, call: Call) -> GatedTool:
    return tool_servers.gated(served.bindings_of(run.definition_id)[call.activity])


def circumstances(unit: Unit, call: Call) -> Json:
    caller = {"name": unit.run.started_by, "groups": unit.payloads.open(call.request)["groups"]}
    return {"context": unit.variables["context"], "caller": caller}


def judge(unit: Unit, job: Job, call: Call) -> Judgement:
    [binding] = bindings(unit.run, call.activity)
    if binding.tool not in served.bindings_of(library.live_id(job.project_id, TOOL_SERVER, binding.server)):
        return Judgement(Refusal("this tool is no longer served."))
    if fault := tool_servers.argument_fault(unit, call, unit.payloads.open(call.request)["arguments"]):
        return Judgement(Refusal(fault))
    judgement = tool_servers.judge(unit, call, binding, with_proofs=False)
    return replace(judgement, approvals=not_by_the_caller(judgement.approvals))


check_edit = tool_servers.check_edit


def prepare(unit: Unit, job: Job, call: Call) -> bool:
    if call.is_write and state.of(unit).turn not in (None, str(job.id)):
        settling.wait_for_turn(unit, job)
        return False
    if call.is_write:
        state.update(unit, turn=str(job.id))
    return not relays.read_again_if_approved(unit, job, call)
