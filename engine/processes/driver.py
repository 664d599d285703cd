"""Joins the pure interpreter to the kernel (`runs.hooks.Driver`)."""

from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.apl import changes, expressions, interpreter
from engine.apl.nodes.agent import AgentNode
from engine.apl.nodes.base import Node
from engine.apl.nodes.human import HumanInput
from engine.apl.transition import EXPRESSION_FAILED, Allowance, Transition
from engine.apl.variables import input_faults
from engine.forms import answers
from engine.processes import retries, triggers, versions
from engine.protocol import config, exact, redaction
from engine.protocol.documents.kinds import AGENT, CASE, PROCESS
from engine.protocol.errors import ExpressionFailed, InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.outcomes import Outcome, OutputVerdict
from engine.protocol.wire import AgentWork, ResolvedFile
from engine.providers.directory import Directory
from engine.runs import children, ending, files, messages, starts, work
from engine.runs.models import Job, Run, Status, Task, Timer
from engine.runs.unit import Command, Unit, on_new_run

NAME = DOCUMENT = PROCESS


def start(
    actor: Principal,
    project_id: UUID,
    key: str,
    variables: Json,
    trace_parent: str = "",
    business_key: str | None = None,
) -> Run:
    def begin_live_version(tx: Command) -> Run:
        run = Run(
            project_id=project_id, definition_id=library.live_id(project_id, PROCESS, key), trace_parent=trace_parent
        )
        begin(tx, run, variables, business_key)
        return run

    return on_new_run(actor, project_id, begin_live_version)


def begin(tx: Command, run: Run, request: Json, business_key: str | None = None) -> None:
    definition = versions.definition(run.definition_id)
    version, process = definition.version, definition.process
    if faults := input_faults(process.metadata.variables or [], request):
        raise InvalidRequest(f"The input does not fit '{version.key}': {' '.join(faults.values())}", variables=faults)
    if definition.agents:
        directory = Directory()
        for node, agent in definition.agents.items():
            directory.require_provider(agent.model, f"the node '{node}'")
    step = interpreter.start(process, request, _allowance())
    if not run.parent_id:  # Nothing has happened yet, so the start itself can be refused.
        for change in step.changes:
            if isinstance(change, changes.OpenIncident) and change.type == EXPRESSION_FAILED:
                raise ExpressionFailed(
                    f"Nothing was started. At '{change.node}': {change.message}", activityId=change.node
                )
        business_key = business_key or _declared_key(process.metadata.business_key, request)
    run.driver, run.definition_key = NAME, version.key
    run.definition_name, run.definition_version = version.name, version.version
    unit = starts.create(tx, run, business_key)
    run.input = unit.payloads.seal(request)
    unit.record("PROCESS_STARTED", process.entry, version=version.version)
    _apply(unit, step)


def _declared_key(source: str | None, variables: Json) -> str | None:
    key = exact.as_key(expressions.value_or_null(source, variables)) if source else None
    if source and key is None:
        raise InvalidRequest(f"The business key is {source}, and the input gives no text or number for that.")
    return key


def _allowance() -> Allowance:
    return Allowance(config.settings.scripts_enabled, config.settings.for_each_max_items)


def allows(unit: Unit, status: Status) -> bool:
    return True


def sweep() -> int:
    return triggers.fire_due(start)


def take_answer(unit: Unit, task: Task, outcome: str, variables: Json) -> Json:
    form = versions.definition(unit.run.definition_id).form(task.form_key)
    if form and isinstance(node := node_at(unit.run, task.activity), HumanInput):
        fields = [
            each.model_copy(update={"required": False}) if node.may_leave_blank(outcome, each.type) else each
            for each in form.fields
        ]
        form = form.model_copy(update={"fields": fields})
    return answers.take(unit, task, form, variables, unit.variables)


def job_files(unit: Unit, job: Job) -> list[ResolvedFile]:
    agent, wanted = agent_work(unit.run, job.activity), {}
    for name, source in agent.files.items():
        try:
            read = expressions.value_or_null if expressions.PATH.fullmatch(source) else expressions.value_of
            wanted[name] = read(source, unit.variables)
        except expressions.EvaluationFailed as failure:
            raise files.Unusable("INVALID", f"'{name}': {failure}") from None
    return files.for_agent(unit, wanted, agent.max_files or 0)


def node_at(run: Run, activity: str) -> Node:
    return versions.definition(run.definition_id).process.nodes[activity]


def positions(run: Run) -> dict[str, Node]:
    """The node at which each token stands, while the Instance is live."""
    tokens = {} if run.ended_at else run.state.get("tokens", {})
    return {token: node_at(run, at["node"]) for token, at in tokens.items()}


def job_variables(unit: Unit, job: Job) -> Json:
    node = node_at(unit.run, job.activity)
    _note_sensitive(unit)  # An operator may have set a sensitive variable meanwhile.
    return node.resolve_inputs(unit.variables) if isinstance(node, AgentNode) else unit.variables


def agent_work(run: Run, activity: str) -> AgentWork:
    return versions.definition(run.definition_id).agents[activity]


def judge(unit: Unit, job: Job, variables: Json) -> OutputVerdict:
    node = node_at(unit.run, job.activity)
    return node.judge(variables, unit.variables) if isinstance(node, AgentNode) else OutputVerdict(variables)


def resume(unit: Unit, key: str, outcome: Outcome) -> bool:
    process = versions.definition(unit.run.definition_id).process
    step = interpreter.resume(process, unit.run.state, unit.variables, key, outcome, _allowance())
    _apply(unit, step)
    return step.handled


def _note_sensitive(unit: Unit) -> None:
    """Remember each value of a sensitive variable, so that it is still redacted after the variable has changed."""
    if names := versions.definition(unit.run.definition_id).sensitive:
        known = set(unit.payloads.open(unit.run.sensitive) or [])
        if new := redaction.texts_in([unit.variables.get(name) for name in names]) - known:
            unit.run.sensitive = unit.payloads.seal(sorted(known | new))


def _apply(unit: Unit, step: Transition) -> None:
    unit.run.state, unit.variables = step.state, step.variables
    _note_sensitive(unit)
    for change in step.changes:
        match change:
            case changes.Record(event, node, details):
                unit.record(event, node, **details)
            case changes.OpenJob(token, node, topic, attempts, backoff_ms):
                job = work.open_job(unit, token, node, topic, attempts, backoff_ms)
                if agent := versions.definition(unit.run.definition_id).agents.get(node):
                    job.kind, job.model = Job.Kind.AGENT, agent.model or Directory().default_model or ""
            case changes.OpenTask(token, node, name, groups, outcomes, reserved, form_key, due_in, signatures):
                asked = {"outcomes": [list(choice) for choice in outcomes.items()], "reserved": reserved}
                work.open_task(
                    unit, token, node, name, groups, due_in, form_key=form_key or "", signatures=signatures, **asked
                )
            case changes.Subscribe(token, node, label, name, correlation_key):
                messages.subscribe(unit, token, node, label, name, correlation_key)
            case changes.StartChildren(token, node, kind, key, inputs, outputs, at_once, max_depth, item_input):
                frozen = UUID(versions.definition(unit.run.definition_id).version.frozen[kind][key])
                callee = children.Callee(CASE if kind == AGENT else NAME, frozen, outputs, max_depth)
                at_once = min(at_once, config.settings.for_each_max_parallel)
                done = retries.succeeded_items(unit.run, token, node, item_input, inputs) if item_input else {}
                children.open_all(unit, token, node, callee, inputs, at_once, already_done=done)
            case changes.Escalate(token, groups):
                work.escalate(unit, token, groups)
            case changes.StartTimer(token, node, name, after):
                unit.add(Timer, token, node, name=name, due_at=unit.now + after)
            case changes.Withdraw(token):
                ending.withdraw(unit, key=token)
            case changes.OpenIncident(token, node, incident_type, message, code):
                work.open_incident(unit, token, node, incident_type, message, code=code)
            case changes.End(failed):
                ending.end(unit, Status.FAILED if failed else Status.COMPLETED)
