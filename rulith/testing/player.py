"""Plays one test in a project of its own, as its workers, its people and its clock."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

from django.db import connection
from django.db.models import Min

from engine import library
from engine.access import projects, tokens
from engine.access.models import Principal
from engine.access.permissions import ADMIN, ENGINE, WORKER
from engine.analysis import conduct, waiting
from engine.api.local import LocalEngine
from engine.cases import commands as cases
from engine.cases import connections, recipes
from engine.cases.models import Case
from engine.db import clock
from engine.db.models import new_id
from engine.definitions import deploy
from engine.gate.governed import check_governed
from engine.processes import driver
from engine.processes.models import Trigger
from engine.protocol import exact
from engine.protocol.actions import ACTION_TOPIC
from engine.protocol.documents.governance import Gateway
from engine.protocol.documents.kinds import AGENT, TOOL_SERVER
from engine.protocol.documents.testcases import SentEvent, TestCase
from engine.protocol.errors import Refused
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC, PinnedTool, Report
from engine.runs import control, messages, sweeper, tasks
from engine.runs.models import OPEN_TASK, Call, Job, Run, Subscription, Task, Timer
from engine.runs.payloads import Payloads
from engine.sessions import calls, lifecycle, servers
from engine.sessions.models import Session
from rulith.testing import differences, fakes
from workers.agent import attempt, relay
from workers.agent.models import Models
from workers.agent.options import AgentOptions
from workers.held import Held
from workers.runtime import Options, Worker

MAX_ROUNDS = 2000
_OPTIONS = Options("test", lease_ms=3_600_000)


@dataclass(frozen=True)
class Result:
    failures: list[str]
    cost_usd: Decimal = Decimal(0)


def set_clock(moment: datetime) -> None:
    with connection.cursor() as cursor:
        cursor.execute(clock.definition((moment - datetime.now(UTC)).total_seconds()))


class Player:
    def __init__(self, test_case: TestCase, *, live: bool) -> None:
        self.test_case, self.script, self.live = test_case, fakes.Script(test_case), live
        self.people, self.events = list(test_case.people), list(test_case.events)
        self.calls = list(test_case.calls)
        self.project_id = projects.create(ENGINE, f"test {new_id()}").id
        self.engine = LocalEngine(tokens.ensure_principal(ENGINE, "test-worker", [ADMIN, WORKER]))
        self.workers: dict[str, Worker] = {}  # By topic.

    def play(self, documents: list[tuple[str, str]]) -> Result:
        set_clock(datetime.fromisoformat(self.test_case.now.upper()) if self.test_case.now else datetime.now(UTC))
        try:
            run = self._start(documents)
        except Refused as refusal:
            return Result([f"It could not start. {refusal.message}"])
        try:
            self._run_on(run)
        except Refused as refusal:
            self.script.gaps.append(f"A person's answer, an event or a call was refused. {refusal.message}")
        run.refresh_from_db()
        failures = differences.between(self.test_case.expect, conduct.of(run))
        # A real model may well try a call that the test has no answer to, and recover.
        failures += self.script.gaps if failures or not self.live else []
        failures += [f"It was left so: {wait.sentence}" for wait in waiting.waits(run)] if failures else []
        cost = sum((each.cost_usd for each in conduct.family(run)), Decimal(0))
        with suppress(Refused):
            control.cancel(ENGINE, self.project_id, run.id)
        return Result(failures, cost)

    def _start(self, documents: list[tuple[str, str]]) -> Run:
        for name, source in documents:
            deploy.deploy(ENGINE, self.project_id, source, name)
        Trigger.objects.update(due_at=None)  # Or skipping time would start more Runs.
        for version in library.live(self.project_id, AGENT):
            self._connect(version.key, version.id)
        if self.test_case.server:
            return self._call_next().run
        if self.test_case.process:
            return driver.start(ENGINE, self.project_id, self.test_case.process, self.test_case.input)
        return cases.open_case(
            ENGINE, self.project_id, self.test_case.agent or "", self.test_case.case or "", self.test_case.input, None
        )

    def _call_next(self) -> Call:
        """As a caller whom the server lets in, whether or not it has a `gateway` yet."""
        given, asked = self.test_case, self.calls.pop(0)
        version, rules = library.loaded(
            library.live_id(self.project_id, TOOL_SERVER, given.server or ""), check_governed
        )
        caller = Principal(id=self.project_id, name=given.caller.name)
        groups = given.caller.groups or (rules.server.gateway.callers if rules.server.gateway else ["agents"])
        access = servers.ServerAccess(
            caller, groups, version, version.key, Gateway(callers=groups, context_from=groups), rules
        )
        arguments = asked.arguments if isinstance(asked.arguments, dict) else {}
        accepted = calls.accept(
            access, calls.Incoming(asked.call.removeprefix(f"{version.key}/"), arguments, "test", given.context)
        )
        assert isinstance(accepted, calls.Accepted)
        return accepted.call

    def _call_or_close(self, run: Run) -> bool:
        """The agent makes its next call once nothing more comes of the last, and then closes its Session."""
        if self.calls:
            return bool(self._call_next())
        is_open = Session.objects.filter(id=run.id, address__isnull=False).exists()
        if is_open:
            lifecycle.close(ENGINE, self.project_id, run.id)
        return is_open

    def _connect(self, agent: str, version_id: UUID) -> None:
        principal = tokens.principal_of_token(connections.issue(ENGINE, self.project_id, agent, "test", None, False))
        assert principal is not None
        specs = [action.spec for action in recipes.recipe(version_id).actions.values()]
        tools = [PinnedTool(id=spec.tool, digest="test", source=spec.source) for spec in specs]
        work = partial(fakes.carry_out_action, self.script)
        self.workers[principal.connection.topic] = Worker(LocalEngine(principal), _OPTIONS, [ACTION_TOPIC], work, tools)

    def _worker(self, topic: str) -> Worker:
        if topic not in self.workers:
            work: Callable[[Held], Report | None] = partial(fakes.do_job, self.script)
            if topic in (AGENT_TOPIC, CASE_TOPIC):
                models = Models if self.live else partial(fakes.ScriptedModels, self.script)
                work = partial(
                    attempt.run,
                    AgentOptions.from_environment(),
                    models_of=models,
                    servers_of=partial(fakes.FakeServers, self.script),
                )
            elif topic == RELAY_TOPIC:
                work = partial(relay.run, AgentOptions(), servers_of=partial(fakes.FakeServers, self.script))
            self.workers[topic] = Worker(self.engine, _OPTIONS, [topic], work)
            self.workers[topic].register()
        return self.workers[topic]

    def _run_on(self, run: Run) -> None:
        for _ in range(MAX_ROUNDS):
            if self.script.gaps and not self.live:
                return
            has_moved = sweeper.sweep() or self._work() or self._decide() or self._deliver()
            if not (has_moved or self._call_or_close(run) or self._skip_time()):
                return
        self.script.gaps.append(f"It was still going after {MAX_ROUNDS:,} steps.")

    def _work(self) -> bool:
        job = Job.objects.filter(project=self.project_id, due_at__lte=clock.Now()).order_by("due_at", "id").first()
        if job:
            worker = self._worker(job.topic)
            worker.take_one(worker.topics[0])
        return job is not None

    def _decide(self) -> bool:
        for task in Task.objects.filter(project=self.project_id, status__in=OPEN_TASK).order_by("id"):
            for answer in self.people:
                if answer.task in (None, task.activity, task.name.removeprefix("Approve ")):
                    self.people.remove(answer)
                    name = answer.by or f"person-{len(self.test_case.people) - len(self.people)}"
                    person = Principal.objects.update_or_create(name=name, defaults={"groups": [ADMIN, *task.groups]})[
                        0
                    ]
                    said = {"outcome": answer.outcome, "comment": answer.comment}
                    tasks.finish(person, self.project_id, task.id, **said, variables=answer.variables)
                    return True
        return False

    def _deliver(self) -> bool:
        event = next(filter(self._is_taken, self.events), None)
        if event:
            self.events.remove(event)
        return event is not None

    def _is_taken(self, event: SentEvent) -> bool:
        if not (name := event.message or event.signal):
            if case := Case.objects.filter(project=self.project_id, run__ended_at=None).first():
                cases.add_input(ENGINE, self.project_id, case.id, event.state, event.retract)
            return case is not None
        awaited = Subscription.objects.filter(
            project=self.project_id, is_open=True, name=name, is_signal=bool(event.signal)
        )
        if found := awaited.select_related("run").first():
            key = (
                exact.as_key(Payloads(found.run).open(found.run.variables).get("correlationKey"))
                if event.message
                else None
            )
            messages.send(ENGINE, self.project_id, name, key, event.variables)
        return found is not None

    def _skip_time(self) -> bool:
        """Nobody has anything more to say, so on to whatever is due next."""
        here = {"project": self.project_id, "run__ended_at": None}
        moments = [
            Timer.objects.filter(**here).aggregate(at=Min("due_at"))["at"],
            Job.objects.filter(**here).aggregate(at=Min("due_at"))["at"],
            Task.objects.filter(**here, status__in=OPEN_TASK).aggregate(at=Min("wakes_at"))["at"],
        ]
        if moment := min(filter(None, moments), default=None):
            set_clock(moment)
        return moment is not None
