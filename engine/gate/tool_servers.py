"""What a tool server's document demands of a call, whether an agent node or a Session makes it.

A Run keeps the version of the server that it started with. The live version applies on top of that, and can only
hold a call back: it is refused if either refuses it, and needs the approvals, keys and limits of both.
"""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from engine import library
from engine.board import keys, memory, proofs, verdicts
from engine.board.memory import Memory, Wanted
from engine.board.values import clipped
from engine.board.verdicts import Verdict
from engine.gate import controls, pins, recall
from engine.gate.controls import DENIED, GatedTool, Judgement, Refusal, RequiredApproval
from engine.gate.governed import Governed, check_governed
from engine.protocol import exact, recorded, redaction, schemas
from engine.protocol.documents import titles
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from engine.protocol.wire import Delegate, Policy, ToolBinding
from engine.runs.models import Call, Run
from engine.runs.unit import Unit

MAX_EVIDENCE, MAX_EVIDENCE_CHARACTERS = 20, 20_000  # Earlier results that an approver is shown, and of each.
LAST_READS = 3  # Shown where no clause says which results matter.


def gated(binding: ToolBinding | Delegate) -> GatedTool:
    address = binding.url if isinstance(binding, ToolBinding) else None
    return GatedTool(binding.ref, binding.server, binding.tool, address, binding.description)


def binding_of(run: Run, call: Call) -> ToolBinding | None:
    return next((each for each in controls.of(run).bindings(run, call.activity) if each.ref == call.tool_ref), None)


def versions_in_force(project_id: UUID, binding: ToolBinding) -> list[tuple[int, Governed]]:
    """The Run's own, and then the live one if that is another and still has the tool. Each with its number."""
    ids = dict.fromkeys([UUID(binding.resource_id), library.live_id(project_id, TOOL_SERVER, binding.server)])
    versions = (library.loaded(id, check_governed) for id in ids)
    return [(version.version, each) for version, each in versions if binding.tool in each.server.tools]


def policy_in_force(project_id: UUID, binding: ToolBinding | Delegate) -> Policy:
    if isinstance(binding, Delegate):
        return binding.policy
    declared = [Policy(each.server.tools[binding.tool].policy) for _, each in versions_in_force(project_id, binding)]
    return max(binding.policy, *declared, key=list(Policy).index)


def key_window(binding: ToolBinding | Delegate) -> timedelta | None:
    return timedelta(seconds=float(binding.idempotency_window_seconds)) if binding.idempotency == "key" else None


class Hearing:
    """One call before the clauses of each version in force."""

    def __init__(self, unit: Unit, call: Call, binding: ToolBinding) -> None:
        self.unit, self.call, self.binding = unit, call, binding
        self.arguments = recorded.arguments_of(unit.payloads.open(call.request))
        self.versions = dict(versions_in_force(unit.run.project_id, binding))
        self.circumstances: Json = {}  # Only if a clause asks about them.
        self._recalled: dict[int, Call] = {}  # By number.

    @cached_property
    def verdicts(self) -> dict[int, Verdict]:
        """By the number of the version, for those that have a clause on the tool."""
        asked = (self.binding.tool, self.arguments, self.unit.now, self._recall)
        return {number: verdict for number, each in self.versions.items() if (verdict := each.verdict(*asked))}

    def _recall(self, wanted: Wanted) -> Memory:
        if wanted.sees_caller:
            self.circumstances = controls.of(self.unit.run).circumstances(self.unit, self.call)
        found = recall.calls(self.unit, self.binding.server, wanted)
        self._recalled |= {call.number: call for call in found}
        return Memory([recall.as_past(self.unit.payloads, call) for call in found], **self.circumstances)

    def rests_on(self) -> list[Call]:
        """The earlier calls in the proofs of the clauses that are enforced, oldest first."""
        rulings = [ruling for verdict in self.verdicts.values() for ruling in verdict.rulings]
        return [
            self._recalled[number] for number in sorted({n for each in rulings for n in memory.calls_in(each.proof)})
        ]


def judge(unit: Unit, call: Call, binding: ToolBinding, *, with_proofs: bool) -> Judgement:
    """`with_proofs` is for a model that is the owner's own. A proof can show the rules' data, and the context."""
    hearing = Hearing(unit, call, binding)
    judgements = [_judge_under(hearing, number, with_proofs) for number in hearing.versions]
    refused = next((each for each in judgements if each.refusal), None)
    judgement = refused or replace(
        judgements[0],
        approvals=[approval for each in judgements for approval in each.approvals],
        once_per=[key for each in judgements for key in each.once_per],
        limits=[limit for each in judgements for limit in each.limits],
        errors_are_harmless=all(each.errors_are_harmless for each in judgements),
    )
    declared = [each.server.tools[binding.tool] for each in hearing.versions.values()]
    objecting = [ruling for each in hearing.verdicts.values() for ruling in (*each.clauses, *each.observed)]
    explained = {"proofs": {each.clause: list(proofs.lines(each.proof)) for each in objecting}} if objecting else {}
    return replace(
        judgement,
        objections=verdicts.objections(hearing.verdicts.values()),
        versions=list(hearing.verdicts),
        grounds=hearing.circumstances | explained,
        title=titles.filled(declared[-1].title or declared[0].title, hearing.arguments),
        evidence=_evidence(hearing) if judgement.approvals else [],
        editable=[name for name in declared[0].editable if name in declared[-1].editable],
    )


def argument_fault(unit: Unit, call: Call, arguments: Json) -> str | None:
    """A server that took "5" for 5 would get a call that the clauses never saw as such."""
    pinned = pins.pinned(call.project_id, controls.of(unit.run).tool(unit.run, call))
    broken = pinned and schemas.violation(pinned["inputSchema"], arguments)
    # Models pad calls with nulls, which many servers take although their schemas do not.
    if pinned and broken and schemas.violation(pinned["inputSchema"], exact.by_value(arguments, keep_nulls=False)):
        return f"the arguments do not fit the tool at {broken.json_path}: {broken.message[:500]}."
    return None


def check_edit(unit: Unit, call: Call, request: Json) -> Json:
    if fault := argument_fault(unit, call, request["arguments"]):
        raise InvalidRequest(f"Nothing was decided: {fault}")
    return request


def _judge_under(hearing: Hearing, number: int, with_proofs: bool) -> Judgement:
    binding, version = hearing.binding, hearing.versions[number]
    own, declared = hearing.versions[binding.resource_revision], version.server.tools[binding.tool]
    due_in = _hours(declared.approval_sla_hours)
    required = []

    if (binding.policy if version is own else declared.policy) == Policy.APPROVAL_REQUIRED:
        # A node may name other approvers than its server does. Those stay.
        is_node_choice = binding.approvers != own.server.tools[binding.tool].approvers
        groups = binding.approvers if is_node_choice else declared.approvers or binding.approvers
        if not groups:
            return Judgement(Refusal("it needs approval now, and neither its server nor this node names anybody."))
        required.append(RequiredApproval(binding.ref, groups, declared.approval, due_in))

    if verdict := hearing.verdicts.get(number):
        if objection := verdict.objection(with_proofs=with_proofs):
            return Judgement(Refusal(objection, DENIED, [each.clause for each in verdict.clauses]))
        required += controls.required_by_clauses(binding.ref, version.recipe, verdict, due_in)

    try:
        once_per = [] if declared.once_per is None else [keys.of(declared.once_per, hearing.arguments, declared.match)]
    except keys.Unmeasurable as fault:
        return Judgement(Refusal(str(fault)))
    return Judgement(
        approvals=required,
        once_scope=binding.ref,
        once_per=once_per,
        limits=[limit for limit in version.server.limits if binding.tool in limit.action],
        values=hearing.arguments,
        errors_are_harmless=declared.error_means == "nothing_happened",
    )


def _evidence(hearing: Hearing) -> list[Json]:
    payloads = hearing.unit.payloads
    sensitive = payloads.open(hearing.unit.run.sensitive) or []
    shown = hearing.rests_on()[-MAX_EVIDENCE:] or recall.last_reads(hearing.call, LAST_READS)
    past = [recall.as_past(payloads, call) for call in shown]
    return [
        {
            "tool": each.tool,
            "at": each.at,
            "arguments": _cut(redaction.redact(each.arguments, sensitive)),
            "result": _cut(redaction.redact(each.result, sensitive)),
        }
        for each in past
    ]


def _cut(value: Any) -> Any:
    text = exact.readable(value)
    return value if len(text) <= MAX_EVIDENCE_CHARACTERS else clipped(text, MAX_EVIDENCE_CHARACTERS)


def _hours(hours: Decimal | None) -> timedelta | None:
    return timedelta(hours=float(hours)) if hours else None
