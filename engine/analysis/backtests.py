"""What a document that is not deployed yet would have said to the writes that Runs have made."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from engine import library
from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, allowed, authorize
from engine.analysis import conduct
from engine.board import keys, limits, verdicts
from engine.board.agent import check_agent
from engine.board.board import Board
from engine.board.calls import once_per_key
from engine.board.capability import check_capability
from engine.board.log import Rejected
from engine.board.memory import Memory, Wanted
from engine.board.recipe import Recipe
from engine.cases import actions, boards
from engine.db.clock import Now
from engine.definitions import deploy, documents
from engine.gate import controls, recall
from engine.gate.governed import check_governed
from engine.protocol import recorded
from engine.protocol.documents import yaml_text
from engine.protocol.documents.checking import Checker, Surroundings, load
from engine.protocol.documents.kinds import AGENT, CAPABILITY, CASE, TOOL_SERVER
from engine.protocol.errors import InvalidRequest, check_range
from engine.protocol.exact import Json
from engine.protocol.wire import NOT_SENT, CallKind, CallState, Policy
from engine.runs.models import Call, Task
from engine.runs.payloads import NONE, Payloads
from engine.runs.unit import reading

MAX_CALLS, MAX_CASE_CALLS, MAX_LISTED = 5000, 500, 200
_WOULD = {"allow": "run without review", "review": "needed review", "deny": "been refused"}


@dataclass
class Backtest:
    with_arguments: bool
    judged: int = 0
    changed: list[Json] = field(default_factory=list)
    not_judged: Counter[str] = field(default_factory=Counter)  # By cause.
    observed: Counter[str] = field(default_factory=Counter)  # What each clause or limit that observes would stop.
    _totals: dict[tuple[str, ...], Decimal] = field(default_factory=lambda: defaultdict(Decimal))

    def note(
        self,
        call: Any,
        action: str,
        values: Any,
        recipe: Recipe,
        verdict: verdicts.Verdict | None,
        always: bool = False,
        once: keys.Key | keys.Unmeasurable | None = None,
    ) -> None:
        """Calls come oldest first. One counts towards the limits if it was made, and would be again."""
        would = (
            "deny"
            if verdict and verdict.objection()
            else "review"
            if always or (verdict and verdict.clauses)
            else "allow"
        )
        reasons, shares = [each.clause for each in verdict.clauses] if verdict else [], {}
        try:
            for limit in (each for each in recipe.limits.values() if action in each.action):
                shares[limits.total(limit, values, call.created_at)] = (
                    limits.amount(limit, values),
                    limit.max,
                    limit.id,
                )
            if isinstance(once, keys.Unmeasurable):
                raise once
            if once:
                shares["once_per", action, once.text()] = (Decimal(1), Decimal(1), "once_per")
        except keys.Unmeasurable as fault:
            would, reasons = "deny", [str(fault)]
        over = [name for which, (amount, most, name) in shares.items() if self._totals[which] + amount > most]
        observing = [name for name in over if name in recipe.limits and recipe.limits[name].observe]
        if would != "deny" and len(over) > len(observing):
            would, reasons = "deny", [name for name in over if name not in observing]
        self.observed.update(observing if would != "deny" else ())
        for which, share in shares.items() if would != "deny" and call.state != CallState.REJECTED else ():
            self._totals[which] += share[0]
        self.observed.update(each.clause for each in (verdict.observed if verdict else ()))
        was = conduct.verdict(call, reviewed=call.reviewed)
        self.judged += 1
        if was != would:
            about = {
                "processInstanceId": call.run_id,
                "at": call.created_at,
                "action": action,
                "was": was,
                "would": would,
            }
            self.changed.append(about | {"because": reasons, "arguments": values if self.with_arguments else None})

    def to_wire(self) -> Json:
        counts = Counter((each["action"], each["would"]) for each in self.changed)
        findings = [
            f"Under this version, {count} call{'' if count == 1 else 's'} of {action} would have {_WOULD[would]}."
            for (action, would), count in sorted(counts.items())
        ]
        findings += [f"{self.judged - len(self.changed)} of {self.judged} would have been treated as they were."]
        findings += [
            f"{name} only observes, and would have held back {count}." for name, count in self.observed.items()
        ]
        findings += [f"{count} could not be judged: {cause}." for cause, count in self.not_judged.items()]
        return {"judged": self.judged, "findings": findings, "changed": self.changed[::-1][:MAX_LISTED]}


def run(actor: Principal, project_id: UUID, source: str, days: int) -> Json:
    for permission in (May.DEPLOY, May.VIEW):
        authorize(actor, permission, project_id)
    check_range("The number of days", days, 1, 3650)
    document = deploy.validate(actor, project_id, source)
    deploy.require_valid(document)
    made = Call.objects.filter(project=project_id, kind=CallKind.TOOL, created_at__gte=Now() - timedelta(days=days))
    made = made.exclude(reused=True).exclude(error_type=NOT_SENT).select_related("run")
    made = made.annotate(reviewed=Exists(Task.objects.filter(run=OuterRef("run"), call_id=OuterRef("id"))))
    backtest = Backtest(allowed(actor, May.READ_PAYLOADS))
    if document.kind == TOOL_SERVER:
        _try_tool_server(backtest, document, made.filter(tool_ref__startswith=f"{document.key}/"))
    elif document.kind in (CAPABILITY, AGENT):
        _try_on_cases(backtest, project_id, document, made.filter(run__driver=CASE).exclude(policy=Policy.READ))
    else:
        raise InvalidRequest("A backtest tries a tool server, a Capability or an Agent. A process has `rulith test`.")
    audit.record(actor, "BACKTEST_RUN", project_id, document.key, withArguments=backtest.with_arguments)
    return backtest.to_wire()


def _latest(backtest: Backtest, calls: QuerySet[Call], most: int) -> Iterator[Call]:
    if (left := calls.count() - most) > 0:
        backtest.not_judged[f"only the latest {most:,} are tried"] += left
    for call in reversed(calls.defer("result", "run__variables").order_by("-created_at", "-id")[:most]):
        if call.kept == NONE:
            backtest.not_judged["their arguments are no longer kept"] += 1
        else:
            yield call


def _try_tool_server(backtest: Backtest, document: documents.Document, calls: QuerySet[Call]) -> None:
    rules = load(document.source, check_governed)
    guarded = [f"{document.key}/{tool}" for tool in rules.wanted]
    for call in _latest(backtest, calls.filter(~Q(policy=Policy.READ) | Q(tool_ref__in=guarded)), MAX_CALLS):
        name, arguments = call.tool_ref.partition("/")[2], recorded.arguments_of(Payloads(call.run).open(call.request))
        if tool := rules.server.tools.get(name):
            moment = datetime.fromisoformat(call.verdict["at"]) if call.verdict else call.created_at
            verdict = rules.verdict(name, arguments, moment, partial(_memory_at, call, moment))
            once: keys.Key | keys.Unmeasurable | None
            try:
                once = None if tool.once_per is None else keys.of(tool.once_per, arguments, tool.match)
            except keys.Unmeasurable as fault:
                once = fault
            backtest.note(call, name, arguments, rules.recipe, verdict, tool.policy == "approval_required", once)
        else:
            backtest.not_judged[f"this version has no tool '{name}'"] += 1


def _memory_at(call: Call, moment: datetime, wanted: Wanted) -> Memory:
    unit = reading(call.run)
    known = unit.payloads.open(call.grounds) or {}
    if wanted.sees_caller and "context" not in known:  # No clause asked for them at the time.
        known = controls.of(call.run).circumstances(unit, call)
    return Memory(recall.before(unit, call, moment, wanted), known.get("context", {}), known.get("caller", {}))


def _try_on_cases(backtest: Backtest, project_id: UUID, document: documents.Document, calls: QuerySet[Call]) -> None:
    recipes_by_agent = _recipes(project_id, document)
    names = [f"{agent}/{case}" for agent, recipe in recipes_by_agent.items() for case in recipe.cases]
    for call in _latest(backtest, calls.filter(run__definition_key__in=names), MAX_CASE_CALLS):
        unit, recipe = reading(call.run), recipes_by_agent[call.run.document_key]
        made, log = (
            actions.board_call(unit, call),
            boards.log_of(unit)[: unit.payloads.open(call.request)["revision"]],
        )
        try:
            verdict = verdicts.judge(Board.of(recipe, log).at(call.created_at), made)
            key = once_per_key(recipe, made)
        except (Rejected, KeyError):  # An Action or a variable that this version does not have.
            backtest.not_judged["their Cases' facts do not fit this version"] += 1
        else:
            backtest.note(call, made.action, made.bindings | made.arguments, recipe, verdict, once=key)


def _recipes(project_id: UUID, document: documents.Document) -> dict[str, Recipe]:
    """Of each Agent that the document bears on, as it would be."""
    if document.kind == AGENT:
        return {document.key: document.definition.recipe}
    found = {}
    for version in library.live(project_id, AGENT):
        used = {key: library.loaded(id, check_capability)[1] for key, id in version.frozen[CAPABILITY].items()}
        if replaced := [key for key, each in used.items() if each.name == document.definition.name]:
            surroundings = Surroundings({CAPABILITY: used | dict.fromkeys(replaced, document.definition)})
            if (agent := check_agent(Checker(yaml_text.read(version.source), surroundings))) and agent.recipe:
                found[version.key] = agent.recipe
    return found
