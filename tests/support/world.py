"""One installation, driven as its users drive it: through REST, workers and the command line."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial

import httpx
from django.db import connection, transaction

from engine.access import tokens
from engine.access.models import DEFAULT_PROJECT, Project
from engine.access.permissions import ENGINE
from engine.api.local import LocalEngine
from engine.db import clock
from engine.db.models import Secret
from engine.db.pool import borrowed_connection
from engine.protocol import exact
from engine.protocol.errors import Refused
from engine.protocol.wire import (
    AGENT_TOPIC,
    CASE_TOPIC,
    RELAY_TOPIC,
    BusinessFailure,
    Completion,
    Failure,
    Fetch,
    Lease,
    StepReport,
)
from engine.runs import sweeper
from engine.runs.models import Job, JobState, Run, Status
from tests.support import documents, vendors
from tests.support.tool_server import serve_tools
from workers import handlers
from workers.agent import attempt, relay
from workers.agent.options import AgentOptions
from workers.http import HttpEngine
from workers.runtime import Options, Worker

RULITH = [sys.executable, "-P", "-m", "rulith"]
MODEL_KEY = "sk-model-key-0123456789abcdef"
_TLS = httpx.create_ssl_context()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    """The limit is only there to end a test that has failed."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(0.2, pause * 1.15)  # Asking takes processor time from the work that is waited for.
    return result


def at_once(*actions):
    """Run the actions in a thread each, released together. Gives each one's result, or its refusal."""
    gate = threading.Barrier(len(actions))

    def run(action):
        gate.wait()
        try:
            with borrowed_connection():
                return action()
        except Refused as refusal:
            return refusal

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


class Client:
    """REST as one caller. `get`, `post` and the rest insist on success; `send` gives the response as it is."""

    def __init__(self, url, token):
        self.token = token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=60, verify=_TLS)
        self.get, self.post, self.put, self.patch, self.delete = (
            partial(self.json, method) for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        )

    def send(self, method, path, body=None, **options):
        content = {} if body is None else {"content": body if isinstance(body, str | bytes) else exact.dumps(body)}
        return self.http.request(method, path, **content, **options)

    def json(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.is_success, response.text
        return exact.loads(response.content) if response.content else None

    def refusal(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.is_client_error, response.text
        return response.json()

    def deploy(self, source, name="document.yaml"):
        return self.post("/processes/deploy", files={"file": (name, source)})

    def start(self, key="flow", /, **variables):
        return Instance(self, self.post(f"/processes/{key}/start", variables)["processInstanceId"])

    def every(self, path, **filters):
        rows = []
        while len(page := self.get(path, params={"size": 100, "page": len(rows) // 100, **filters})) == 100:
            rows += page
        return rows + page


class Instance:
    def __init__(self, api, id):
        self.api, self.id, self.path = api, id, f"/instances/{id}"

    def get(self):
        return self.api.get(self.path)

    status = property(lambda self: self.get()["status"])
    at = property(lambda self: self.get()["currentActivityId"])
    variables = property(lambda self: self.get()["variables"])
    cost = property(lambda self: self.get()["agentCost"]["usd"])
    waiting = property(lambda self: " ".join(wait["message"] for wait in self.get()["waitingFor"]))
    history = property(lambda self: self.api.every(f"{self.path}/history"))
    steps = property(lambda self: self.api.every(f"{self.path}/agent-steps"))
    tasks = property(lambda self: [task for task in self.api.every("/tasks") if task["processInstanceId"] == self.id])
    job = property(lambda self: self.api.get("/jobs", params={"processInstanceId": self.id})[0])  # The newest.

    @property
    def children(self):
        return [
            Instance(self.api, child["id"])
            for child in self.api.get(f"{self.path}/lineage", params={"size": 100})["children"]
        ]

    @property
    def path_taken(self):
        return [flow["to"] for flow in self.events("FLOW_TAKEN")]

    def set(self, **variables):
        self.api.patch(f"{self.path}/variables", {"modifications": {k: {"value": v} for k, v in variables.items()}})

    @property
    def incidents(self):
        return [incident for incident in self.api.get(f"{self.path}/incidents") if not incident["resolvedAt"]]

    def events(self, type):
        return [entry["details"] for entry in self.history if entry["eventType"] == type]

    def wait_for_heartbeats(self, count):
        """Each moves the end of the lease."""
        ends = set()
        wait_until(lambda: self.job["status"] == "LOCKED")
        wait_until(lambda: ends.add(self.job["dueAt"]) or len(ends) > count)

    def decide(self, outcome="approve", **body):
        [task] = self.tasks
        return self.api.post(f"/tasks/{task['id']}/decision", {"outcome": outcome, **body})

    def retry(self, **body):
        [incident] = self.incidents
        self.api.post(f"{self.path}/incidents/{incident['id']}/retry", body)

    def suspend(self, suspended=True):
        self.api.put(f"{self.path}/suspension", {"suspended": suspended})

    def cancel(self):
        self.api.delete(self.path)


class Claim:
    """A Job in the hands of a worker that the test plays by itself."""

    def __init__(self, engine, job, worker_id):
        self.engine, self.job = engine, job
        self.lease = Lease(job_id=job.id, worker_id=worker_id, number=job.lease_number)

    def complete(self, **variables):
        self.engine.report(self.lease, Completion(variables=variables))

    def fail(self, **fields):
        self.engine.report(self.lease, Failure(**fields))

    def business_error(self, code, **variables):
        self.engine.report(self.lease, BusinessFailure(error_code=code, variables=variables))

    def heartbeat(self, milliseconds=60_000):
        self.engine.heartbeat(self.lease, milliseconds)

    def step(self, sequence, state, tool=None, request=None, **fields):
        request = request or ({"callId": "c", "arguments": {"order_id": "A-17"}} if tool else {"turn": sequence})
        place = {"attempt": self.job.attempt, "sequence": sequence, "kind": "TOOL_CALL" if tool else "MODEL_CALL"}
        report = StepReport(state=state, tool_ref=tool, request=request, **place | fields)
        return self.engine.step(self.lease, report)


class World:
    over_http = False

    def __init__(self, database_url, url, monkeypatch, folder, cleanup):
        self.database_url, self.url, self.folder, self.cleanup = database_url, url, folder, cleanup
        self.setenv = monkeypatch.setenv
        self.offset = 0
        _empty_database()
        cleanup.callback(connection.close)
        self.api = self.client("owner", "rulith-admin", "rulith-evidence-reader", "finance")
        self.deploy, self.start = self.api.deploy, self.api.start

    @cached_property
    def worker_api(self):
        return self.client("worker", "rulith-worker")

    def client(self, name, *groups):
        client = Client(self.url, tokens.create_token(ENGINE, name, list(groups), days=tokens.MAX_DAYS))
        self.cleanup.enter_context(client.http)
        return client

    def run(self, *nodes, **variables):
        """Deploy the nodes as a process, and start it."""
        self.deploy(documents.process(*nodes))
        return self.start(**variables)

    def form(self, *fields, **more):
        """Deploy the form `details`."""
        self.deploy(exact.dumps({"title": "Details", "fields": fields, **more}), "details.json")

    def advance(self, seconds=0, sweep=True):
        """Move the database's clock on, for every process, and do all that is then due."""
        if seconds:
            self.offset += seconds
            _set_clock(self.offset)
            self.cleanup.callback(_set_clock, 0)
        while sweep and sweeper.sweep():
            pass

    def job_errors(self):
        """For a failed test's report. It never raises: the server may be what is broken, or be gone."""
        try:
            failed = self.api.get("/jobs", params={"withException": True, "size": 3})
            return "\n".join(self.api.send("GET", f"/jobs/{job['jobId']}/stacktrace").text[-3000:] for job in failed)
        except Exception as error:
            return f"They could not be read: {error!r:.300}"

    def engine(self, token=None):
        token = token or self.worker_api.token
        if not self.over_http:
            return LocalEngine(tokens.principal_of_token(token))
        engine = HttpEngine(self.url, token)
        self.cleanup.enter_context(engine.api.client)
        return engine

    def claim(self, topic="work", worker_id="worker-1", seconds=60):
        engine = self.engine()
        engine.register([topic], [])
        jobs = engine.fetch(Fetch(worker_id=worker_id, topics=[topic], lock_duration=seconds * 1000))
        return Claim(engine, jobs[0], worker_id) if jobs else None

    def claim_agent(self, **options):
        return self.claim(AGENT_TOPIC, **options)

    def model(self, script=None, kind="openai", api="responses", **options):
        """A scripted model behind a vendor's wire rules, configured through the environment. `api` is OpenAI's."""
        server = self.cleanup.enter_context(
            vendors.serve(kind, script or vendors.turns(vendors.say("Done.")), key=MODEL_KEY, **options)
        )
        name = {"openai-compatible": "LLM", "gemini-openai": "LLM_GEMINI"}.get(kind, f"LLM_{kind.upper()}")
        self.setenv(f"RULITH_{name}_API_KEY", MODEL_KEY)
        self.setenv(f"RULITH_{name}_{'NATIVE' if kind in ('gemini', 'anthropic') else 'BASE'}_URL", server.url)
        if kind == "openai":
            self.setenv("RULITH_LLM_OPENAI_API", api)
        return server

    def shop(self, tools=None, **options):
        """A real MCP server, deployed as the tool server `shop` and allowed for workers."""
        server = self.cleanup.enter_context(serve_tools(**options))
        credential = {"credential": "shop-key"} if options.get("token") else {}
        if credential:
            self.api.put("/tool-credentials/shop-key", {"secret": options["token"]})
        self.deploy(documents.tool_server(server.url, tools, **credential))
        self.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop")
        return server

    @contextmanager
    def worker(self, topics=None, **options):
        """A real worker on threads of this process: the Agent Worker, or one for a dict of handlers."""
        work = partial(handlers.run, topics) if topics else partial(_agent_work, AgentOptions.from_environment())
        options = Options(**{"worker_id": "test-worker", "poll_ms": 100} | options)
        worker = Worker(self.engine(), options, list(topics or [AGENT_TOPIC, CASE_TOPIC, RELAY_TOPIC]), work)
        worker.register()
        thread = threading.Thread(target=worker.serve)
        thread.start()
        try:
            yield worker
        finally:
            worker.stopping.set()
            thread.join()

    def work(self, topics=None, **options):
        """Run a new worker until nothing is left for it to do right now."""
        with self.worker(topics, **options) as worker:
            wait_until(partial(_idle, worker.topics))

    def environment(self, token=None, **settings):
        """For a command in another process, which knows only the server's address and a token."""
        given = {"ENGINE_URL": f"{self.url}/api", "ENGINE_TOKEN": token or self.api.token, **settings}
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("RULITH_LLM", "RULITH_ENCR"))
        }
        return inherited | {f"RULITH_{name}": str(value) for name, value in given.items()}

    def rulith(self, *arguments, **settings):
        return rulith(*arguments, env=self.environment(**settings), cwd=self.folder)

    def spawn(self, *arguments, env):
        """A process that is ended with the test. Its output goes to its `log` file."""
        return spawn(self.cleanup, self.folder, [*RULITH, *arguments], env)


def rulith(*arguments, **options):
    return subprocess.run([*RULITH, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def spawn(cleanup, folder, command, env, **options):
    log = folder / f"process-{len(list(folder.glob('process-*.log')))}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, cwd=folder, stdout=output, stderr=output, **options)
    process.log = log
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process


def _agent_work(options, held):
    return (relay if held.job.topic_name == RELAY_TOPIC else attempt).run(options, held)


def _idle(topics):
    # Plain SQL, because this is asked many times in most tests and the ORM would cost more than the answer.
    with borrowed_connection(), connection.cursor() as cursor:
        cursor.execute(
            f"SELECT 1 FROM {Job._meta.db_table} job JOIN {Run._meta.db_table} run ON run.id = job.run_id "
            f"WHERE job.topic = ANY(%s) AND run.status = %s AND (job.state = %s OR job.due_at <= {clock.NOW}) LIMIT 1",
            [topics, Status.ACTIVE, JobState.LOCKED],
        )
        return cursor.fetchone() is None


def _set_clock(offset):
    with connection.cursor() as cursor:
        cursor.execute(clock.definition(offset))


def _empty_database():
    kept = (
        "django_migrations",
        "django_content_type",
        "auth_permission",
        "rulith_configuration",
        Project._meta.db_table,
        Secret._meta.db_table,
    )
    with transaction.atomic(), connection.cursor() as cursor:
        tables = [table for table in connection.introspection.table_names() if table not in kept]
        Project(id=DEFAULT_PROJECT, name="Default").save(force_update=True)  # Its policy.
        cursor.execute(
            "SET LOCAL session_replication_role = replica; "  # No triggers: one guards the audit log.
            f"DELETE FROM {Project._meta.db_table} WHERE id <> '{DEFAULT_PROJECT}'; "
            + "; ".join(f"DELETE FROM {table}" for table in tables)
        )
