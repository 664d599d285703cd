"""The controls on an agent node's calls (`gate.controls.Controls`): those of its tool servers, and of its delegates."""

from engine.apl.nodes.agent import AgentNode
from engine.gate import relays, tool_servers
from engine.gate.controls import GatedTool, Judgement, RequiredApproval
from engine.processes import driver
from engine.protocol.documents.governance import Terms
from engine.protocol.exact import Json
from engine.protocol.wire import Delegate, Policy, ToolBinding
from engine.runs.models import Call, Job, Run
from engine.runs.unit import Unit


def bindings(run: Run, activity: str) -> list[ToolBinding]:
    is_agent = isinstance(driver.node_at(run, activity), AgentNode)
    return driver.agent_work(run, activity).tool_bindings if is_agent else []


def _callable(run: Run, call: Call) -> ToolBinding | Delegate:
    found = driver.agent_work(run, call.activity).callable(call.tool_ref)
    assert found is not None  # The step was refused otherwise.
    return found


def tool(run: Run, call: Call) -> GatedTool:
    return tool_servers.gated(_callable(run, call))


def circumstances(unit: Unit, call: Call) -> Json:
    node = driver.node_at(unit.run, call.activity)
    assert isinstance(node, AgentNode)
    caller = {"name": unit.run.started_by, "groups": unit.run.starter_groups}
    return {"context": node.resolve_context(unit.variables), "caller": caller}


def judge(unit: Unit, job: Job, call: Call) -> Judgement:
    binding = _callable(unit.run, call)
    if isinstance(binding, ToolBinding):
        return tool_servers.judge(unit, call, binding, with_proofs=True)
    asks = binding.policy == Policy.APPROVAL_REQUIRED
    return Judgement(approvals=[RequiredApproval(binding.ref, binding.approvers, Terms())] if asks else [])


check_edit = tool_servers.check_edit


def prepare(unit: Unit, job: Job, call: Call) -> bool:
    return not relays.read_again_if_approved(unit, job, call)
