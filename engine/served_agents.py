"""An Agent's case type behind the gateway. Each Session is a Case, which the outside model works in place of ours.

It joins two drivers, and so stands above both: `sessions` finds the conversation and its repeats, and `cases` does
the rest.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.access.permissions import May, task_groups
from engine.cases import actions, driver, outside, recipes, toolbox
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import InvalidRequest, NotFound
from engine.protocol.exact import Json
from engine.runs.models import UNFINISHED_JOB, Call, Job, Run
from engine.runs.payloads import NONE
from engine.runs.unit import Command, Unit, command
from engine.sessions import answers
from engine.sessions.served import Access, NotYet, Shown

REPEAT_WINDOW = timedelta(minutes=1)


def admit(caller: Principal, project_id: UUID, agent: str, case_type: str) -> Access:
    with suppress(NotFound):  # Its message would name other Agents, which are not this caller's to know.
        version, document = recipes.loaded(library.live_id(project_id, AGENT, agent))
        if (gateway := document.spec.gateway) and case_type in recipes.recipe(version.id).cases:
            groups = sorted(task_groups(caller, project_id))
            return BoardAccess(caller, groups, version, f"{version.key}/{case_type}", gateway, case_type).checked()
    raise NotFound(
        f"No case type '{case_type[:200]}' of an Agent '{agent[:200]}' is served here. "
        "Deploy an Agent that has it, and a 'gateway' section."
    )


@dataclass(frozen=True)
class BoardAccess(Access):
    case_type: str

    @property
    def tool_names(self) -> Collection[str]:
        return toolbox.outside_names(self.version.id)

    @property
    def needs_named_sessions(self) -> bool:
        return self.gateway.sessions != "optional"

    @property
    def instructions(self) -> str:
        return toolbox.outside_prompt(self.version.id)

    def shown(self, *, may_start: bool) -> Shown:
        return Shown(toolbox.outside_tools(self.version.id))

    def repeat_window(self, tool: str) -> timedelta:
        return REPEAT_WINDOW

    def begin(self, tx: Command, run: Run, name: str, context: Json) -> Unit:
        try:
            driver.begin(tx, run, {"type": self.case_type, "input": context, "outside": True}, name or None)
        except InvalidRequest as refusal:
            raise InvalidRequest(f"the application's Rulith-Context is the Case's input. {refusal.message}") from None
        return tx.units[run.id]

    def context_of(self, unit: Unit) -> Json:
        return dict(unit.variables["input"])

    def propose(self, unit: Unit, tool: str, arguments: Json) -> Call | NotYet:
        if tool not in toolbox.outside_names(unit.run.definition_id):
            raise NotFound(f"'{tool}' was added after this Case was opened. It can be called in a new one.")
        if reason := outside.waiting_for(unit):
            return NotYet(unit.run.id, outside.topic_of(unit.run.id), reason)
        return outside.take(unit, tool, arguments)

    def topic_of(self, call: Call) -> str:
        return outside.topic_of(call.run_id)

    def has_more_to_tell(self, call: Call) -> bool:
        """The reads that its result has started belong in its answer."""
        return Job.objects.filter(run=call.run_id, key=actions.READ, state__in=UNFINISHED_JOB).exists()

    def outcome(self, run: Run, call: Call) -> Json:
        if call.kept == NONE:
            return answers.error("Its result is not kept.")
        with command(self.actor, May.CONTROL, self.project_id) as tx:
            answer = outside.answer_to(tx.lock(run.id), call)
        images = [{"type": "image", "mimeType": each["mediaType"], "data": each["data"]} for each in answer.images]
        return {"content": [{"type": "text", "text": answer.text}, *images], "isError": bool(answer.error)}
