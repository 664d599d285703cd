"""Joins the pure interpreter to the kernel (`runs.hooks.Driver`)."""

from uuid import UUID

from engine.access.models import Principal
from engine.access.permissions import May
from engine.apl import changes, interpreter
from engine.apl.nodes.agent import Agent
from engine.apl.nodes.base import Node
from engine.apl.transition import Transition
from engine.apl.variables import input_faults
from engine.processes import versions
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.outcomes import Outcome, Verdict
from engine.protocol.wire import AgentWork
from engine.providers.directory import Directory
from engine.runs import work
from engine.runs.models import Job, Run, Status, Timer
from engine.runs.unit import Unit, command

NAME = "process"


def start(actor: Principal, project_id: UUID, key: str, variables: Json, trace_parent: str = "") -> Run:
    with command(actor, May.CONTROL, project_id) as tx:
        live = versions.live(project_id, key)
        if faults := input_faults(live.process.metadata.variables or [], variables):
            raise InvalidRequest(f"The input does not fit '{key}': {' '.join(faults.values())}", variables=faults)
        if live.agents:
            directory = Directory()
            for node, agent in live.agents.items():
                directory.require_provider(agent.model, f"the node '{node}'")
        run = Run(
            project_id=project_id,
            driver=NAME,
            definition_id=live.version.id,
            definition_key=key,
            definition_name=live.version.name,
            definition_version=live.version.version,
            trace_parent=trace_parent,
        )
        unit = tx.create(run)
        unit.record("PROCESS_STARTED", live.process.entry, version=run.definition_version)
        _apply(unit, interpreter.start(live.process, variables))
    return run


def node_at(run: Run, activity: str) -> Node:
    return versions.definition(run.definition_id).process.nodes[activity]


def positions(run: Run) -> dict[str, Node]:
    """The node at which each token stands, while the Instance is live."""
    tokens = {} if run.ended_at else run.state["tokens"]
    return {token: node_at(run, at["node"]) for token, at in tokens.items()}


def job_variables(unit: Unit, job: Job) -> Json:
    node = node_at(unit.run, job.activity)
    return node.resolve_inputs(unit.variables) if isinstance(node, Agent) else unit.variables


def agent_work(run: Run, activity: str) -> AgentWork:
    return versions.definition(run.definition_id).agents[activity]


def judge(unit: Unit, job: Job, variables: Json) -> Verdict:
    node = node_at(unit.run, job.activity)
    return node.judge(variables) if isinstance(node, Agent) else Verdict(variables)


def resume(unit: Unit, key: str, outcome: Outcome) -> bool:
    process = versions.definition(unit.run.definition_id).process
    step = interpreter.resume(process, unit.run.state, unit.variables, key, outcome)
    _apply(unit, step)
    return step.handled


def _apply(unit: Unit, step: Transition) -> None:
    unit.run.state, unit.variables = step.state, step.variables
    for change in step.changes:
        match change:
            case changes.Record(event, node, details):
                unit.record(event, node, **details)
            case changes.OpenJob(token, node, topic, attempts, backoff_ms):
                job = work.open_job(unit, token, node, topic, attempts, backoff_ms)
                if agent := versions.definition(unit.run.definition_id).agents.get(node):
                    job.tally, job.model = {}, agent.model or Directory().default_model or ""
            case changes.OpenTask(token, node, name, groups, outcomes, reserved, form_key, due_in):
                choices = [list(choice) for choice in outcomes.items()]
                work.open_task(
                    unit,
                    token,
                    node,
                    name,
                    groups,
                    due_in,
                    outcomes=choices,
                    reserved=reserved,
                    form_key=form_key or "",
                )
            case changes.Escalate(token, groups):
                work.escalate(unit, token, groups)
            case changes.StartTimer(token, node, name, after):
                unit.add(Timer, token, node, name=name, due_at=unit.now + after)
            case changes.Withdraw(token):
                work.withdraw(unit, key=token)
            case changes.OpenIncident(token, node, incident_type, message):
                work.open_incident(unit, token, node, incident_type, message)
            case changes.End(failed):
                work.end(unit, Status.FAILED if failed else Status.COMPLETED)
