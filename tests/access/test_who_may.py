"""Every address, as every kind of caller. An address that is missing from the tables fails the test."""

import re
from itertools import count
from uuid import uuid4

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from engine.access.models import DEFAULT_PROJECT
from engine.api.root import api
from engine.protocol import exact
from tests.console.scenes import awaiting_approval
from tests.console.visitor import Visitor
from tests.support.cases import Example
from tests.support.documents import human, process

CALLERS = {
    "stranger": ["strangers"],  # The owner of another project.
    "viewer": ["viewers"],
    "reviewer": ["reviewers"],
    "operator": ["operators"],
    "maintainer": ["maintainers"],
    "owner": ["owners"],
    "worker": ["rulith-worker"],
    "support": ["rulith-support"],
}
READERS, OPERATORS, MAINTAINERS = "viewer operator maintainer owner", "operator owner", "maintainer owner"
REVIEWERS, SIGNED_IN = "reviewer owner", " ".join(CALLERS)
EVERYONE, NONE_OF_THESE = f"anonymous {SIGNED_IN}", ""

API = {
    EVERYONE: """GET /actuator/health/liveness, GET /actuator/health/readiness, GET /actuator/health/work, GET /info,
        POST /hooks/*""",
    # Those who may not read Runs get only their own Sessions, which tests/gateway checks.
    SIGNED_IN: "GET /projects, GET /receipts/public-key, GET /sessions, GET /sessions/*, DELETE /sessions/*",
    NONE_OF_THESE: """GET /actuator/prometheus, GET /ai-providers, GET /ai-providers/models, GET /ai-providers/status,
        PUT /ai-providers/*, DELETE /ai-providers/*, POST /ai-providers/*/test, POST /ai-providers/*/models/refresh,
        PUT /default-model, GET /model-prices, POST /model-prices, GET /model-prices/effective, DELETE /model-prices/*,
        GET /tokens, POST /tokens, DELETE /tokens/*, POST /sign-in-links, POST /projects, GET /people, PUT /people,
        GET /instances/*/agent-steps/*/payloads, POST /instances/*/tests, GET /tests/*""",
    READERS: """GET /instances, GET /instances/*, GET /processes/instances, GET /processes/instances/*,
        GET /instances/*/variables, GET /instances/*/activity-instances, GET /instances/*/history,
        GET /instances/*/lineage, GET /instances/*/agent-steps, GET /instances/*/incidents, GET /incidents, GET /jobs,
        GET /jobs/*/error, GET /jobs/*/stacktrace, GET /workers/health, GET /events/stream, GET /processes,
        GET /processes/*, GET /processes/*/triggers, GET /apl/schema, POST /apl/validate, GET /agents, GET /agents/*,
        GET /cases, GET /cases/*, GET /cases/*/board, GET /cases/*/why, GET /policy, GET /stops,
        GET /instances/*/receipt, GET /documents/*, GET /processes/*/insight""",
    f"{READERS} reviewer": "GET /forms/*, GET /files/*",
    OPERATORS: """POST /processes/start, POST /processes/*/start, POST /processes/instance/*/fail,
        PATCH /instances/*/variables, POST /jobs/*/retries, POST /events/messages, POST /events/signals,
        POST /agents/*/cases/*, POST /cases/*/input, POST /cases/*/pause, POST /cases/*/resume, DELETE /cases/*,
        POST /stops, POST /stops/lift, POST /jobs/try-now""",
    f"{OPERATORS} support": """DELETE /instances/*, PUT /instances/*/suspension, POST /instances/*/incidents/*/retry""",
    REVIEWERS: """GET /tasks, GET /tasks/*, GET /tasks/*/form, POST /tasks/*/files, POST /tasks/claim,
        POST /tasks/fail, POST /tasks/complete, POST /tasks/*/complete, POST /tasks/*/decision""",
    f"{REVIEWERS} operator": "POST /tasks/unclaim",
    MAINTAINERS: """POST /processes/deploy, POST /resources, POST /backtests, POST /processes/*/versions/*/rollback,
        GET /tool-credentials, PUT /tool-credentials/*, DELETE /tool-credentials/*, GET /drafts, POST /drafts,
        GET /drafts/*, POST /drafts/*/adopt, DELETE /drafts/*, POST /processes/*/insight/proposals, GET /tests,
        DELETE /tests/*, POST /deployments""",
    "owner": """GET /members, PUT /members, GET /audit, PUT /workers/*, GET /webhooks, PUT /webhooks/*,
        DELETE /webhooks/*, POST /processes/*/webhook, DELETE /processes/*/webhook, PUT /agents/*/concurrency,
        POST /agents/*/connections, POST /agents/*/connections/*/reissue, PUT /agents/*/connections/*/sources,
        DELETE /agents/*/connections/*, PATCH /policy, GET /notifications, PUT /notifications/*,
        DELETE /notifications/*, POST /erasures""",
    "worker": """GET /workers/me, PUT /workers/me, GET /workers/me/ai-credentials, POST /external-tasks/fetch-and-lock,
        POST /external-tasks/*/heartbeat, POST /external-tasks/*/extend-lock, POST /external-tasks/*/complete,
        POST /external-tasks/*/failure, POST /external-tasks/*/bpmn-error, POST /external-tasks/*/steps,
        GET /external-tasks/*/tool-credentials/*, GET /external-tasks/*/files/*, GET /external-tasks/*/steps""",
}

EDITING = ["edit", "save", "copy", "deploy", "start", "backtest", "write", "discard"]
# A page, or a page and one of its actions.
PAGES = {
    EVERYONE: """sign-in/, sign-in/*, sso/, sso/callback/, sign-out/, api/docs, api/openapi.json""",
    f"{READERS} reviewer support": "",
    SIGNED_IN: "switch",
    NONE_OF_THESE: """settings/providers/, settings/providers/ set_default, settings/providers/ switch,
        settings/providers/ test, settings/providers/ refresh, settings/providers/ remove, settings/providers/add/,
        settings/providers/add/ save, settings/providers/*/edit/, settings/providers/*/edit/ save, settings/prices/,
        settings/prices/ add, settings/prices/ delete, settings/tokens/, settings/tokens/ create,
        settings/tokens/ revoke, settings/members/ create, instances/*/calls/*/, designer/tests/*/,
        instances/*/ save_test, cases/*/ save_test, sessions/*/ save_test, settings/members/ give_groups,
        settings/members/ invite""",
    READERS: """overview/, instances/, instances/*/, cases/, cases/*/, cases/*/facts/*/*/, operations/, processes/,
        processes/*/, agents/, agents/*/, tool-servers/, tool-servers/*/, instances/*/receipt/, insight/,
        runs/, sessions/, sessions/*/, capabilities/, capabilities/*/, forms/, forms/*/""",
    f"{READERS} reviewer": "files/*/",
    OPERATORS: """instances/ cancel_all, cases/ cancel_all, operations/ retry_all, processes/*/ start, agents/*/ open,
        instances/*/ suspend, instances/*/ resume, instances/*/ cancel, instances/*/ set_variables, instances/*/ answer,
        instances/*/ add_input, cases/*/ suspend, cases/*/ resume, cases/*/ cancel, cases/*/ set_variables,
        cases/*/ answer, cases/*/ add_input, operations/ stop, operations/ lift, sessions/ cancel_all,
        runs/ cancel_all, instances/*/ release, cases/*/ release, sessions/*/ release, operations/ try_now,
        instances/*/ try_now, cases/*/ try_now, sessions/*/ try_now, """
    + ", ".join(f"{page}/*/ close" for page in ("instances", "cases"))
    + "".join(
        f", sessions/*/ {do}" for do in ("suspend", "resume", "cancel", "set_variables", "answer", "add_input", "close")
    ),
    REVIEWERS: "inbox/, inbox/*/, inbox/*/ finish, inbox/*/ peek, inbox/*/ claim, inbox/*/ release",
    MAINTAINERS: """designer/, designer/ write, designer/ delete_test, insight/ propose,
        tool-servers/_add/, tool-servers/_add/ connect, tool-servers/*/rules/, tool-servers/*/rules/ list_tools,
        tool-servers/*/rules/ preview, tool-servers/*/rules/ backtest, tool-servers/*/rules/ deploy,
        tool-servers/*/rules/ add_threshold, tool-servers/*/rules/ add_limit, settings/credentials/,
        settings/credentials/ save, settings/credentials/ delete, """
    + "".join(
        f"{page}/*/ roll_back, {page}/*/ update, "
        for page in ("processes", "agents", "capabilities", "tool-servers", "forms")
    )
    + ", ".join(f"designer/{page}/ {action}" for page in ("new", "*") for action in ["", *EDITING]),
    "owner": """settings/members/, settings/members/ grant, settings/members/ remove, settings/audit/,
        agents/*/ set_limit, agents/*/ issue, agents/*/ reissue, agents/*/ revoke, agents/*/ bind,
        settings/governance/, settings/governance/ set_policy, settings/governance/ notify,
        settings/governance/ silence, settings/governance/ erase""",
    "support": """admin/, admin/jsi18n/, admin/runs/, admin/runs/*/, admin/tasks/, admin/incidents/, admin/workers/,
        admin/people/, admin/providers/, admin/prices/""",
}

# Enough for any request to get past its parser, and to the question of who is asking.
BODY = {
    "workerId": "w",
    "topics": ["t"],
    "lockDuration": 1,
    "name": "n",
    "secret": "s",
    "suspended": True,
    "retries": 1,
    "jobIds": [],
}
BODY |= {
    "outcome": "o",
    "errorCode": "E",
    "source": "",
    "modifications": {},
    "kind": "TOOL_SERVER",
    "contentBase64": "",
}
BODY |= {"inputPerMillion": 1, "outputPerMillion": 1, "attempt": 1, "sequence": 1, "state": "STARTED", "request": {}}
BODY |= {"maxConcurrency": 1, "sources": [], "messageName": "m", "signalName": "s", "correlationKey": "k"}
BODY |= {"revision": 1, "node": "n", "signal": "s", "documents": [{"name": "n", "source": ""}]}
BODY |= {"address": "a", "businessKey": "k", "comment": "c", "url": "https://example.com", "model": "m"}
BODIES = {"steps": BODY | {"kind": "MODEL_CALL"}, "input": {}, "retry": {}, "policy": {}, "drafts": {"request": ""}}
BODIES |= dict.fromkeys(["stops", "lift"], BODY | {"kind": "tool"})
QUERY = f"?taskId={uuid4()}&processId=p&workerId=w&model=m&field=f&fact=f()&name=n"
FIELDS = {
    "variables": '{"a": 1}',
    "incident": uuid4(),
    "number": 1,
    "latest": 1,
    "comment": "c",
    "limit": 1,
    "name": "n",
    "title": "t",
    "count": 9,
}
FIELDS |= {"switch": "tool t", "test": uuid4()}
PRIVATE = "Private-to-the-default-project"


def rows(table):
    return {entry.strip(): set(who.split()) for who, entries in table.items() for entry in entries.split(",")}


@pytest.fixture
def scene(world):
    """The ids of real rows in the default project, whose members are `CALLERS`."""
    run, _ = awaiting_approval(world, f'{{"order_id": "{PRIVATE}", "amount": 1}}')
    run.set(note=PRIVATE)
    case = Example(world, "refunds").open()
    world.deploy(process(human(), name=PRIVATE))
    world.form({"id": "note", "type": "string"})
    documents = {"capabilities": "refunds@1", "forms": "details"}
    other = world.api.post("/projects", {"name": "Other"})["id"]
    world.api.put(f"/projects/{other}/members", {"group": "strangers", "roles": ["OWNER"], "taskGroups": ["finance"]})
    for role in ("viewer", "reviewer", "operator", "maintainer", "owner"):
        world.api.put("/members", {"group": f"{role}s", "roles": [role.upper()], "taskGroups": ["finance"]})
    ids = {"instances": run.id, "tasks": run.tasks[0]["id"], "jobs": run.job["jobId"], "cases": case.id}
    ids |= {"inbox": ids["tasks"], "runs": run.id, "calls": run.steps[0]["id"], "processes": "flow"}
    return other, ids | {"agents": "refund-clerk", "sessions": run.id, "servers": "shop"} | documents


@pytest.fixture(params=[5, pytest.param(1, marks=pytest.mark.thorough)])
def some(request):
    """Every fifth caller, beginning with another each time; or all of them."""
    turns = count()
    return lambda callers: list(callers)[next(turns) % request.param :: request.param]


def filled(path, ids):
    """Each parameter gets the id for the word before it, or else one that nothing has."""
    path = path.replace("{number}", "1")
    return re.sub(r"(\w*)/[{<].*?[>}]", lambda found: f"{found[1]}/{ids.get(found[1], uuid4())}", path)


def test_every_route(world, scene, some):
    table, client, wrong, seen = rows(API), Client(), [], set()
    tokens = {"anonymous": "wrong"} | {
        name: world.client(f"a {name}", *groups).token for name, groups in CALLERS.items()
    }

    def send(caller, method, path):
        body = {"data": exact.dumps(BODIES.get(path.rpartition("/")[2], BODY)), "content_type": "application/json"}
        upload = {"data": {"file": world.folder.joinpath("x").open("w+")}} if path.endswith("/deploy") else None
        call = getattr(client, method.lower())
        response = call(
            path + QUERY,
            headers={"Authorization": f"Bearer {tokens[caller]}"},
            **{} if method == "GET" else upload or body,
        )
        return (
            (response.close() or 200, "") if response.streaming else (response.status_code, response.content.decode())
        )

    other, ids = scene
    for path, methods in api.get_openapi_schema()["paths"].items():
        general = re.sub(r"\{\w+\}", "*", re.sub(r"^/api(/v1)?(/projects/\{project\})?", "", path))
        for method in map(str.upper, methods):
            seen.add(name := f"{method} {general.replace('/process-instances', '/instances')}")
            for caller in some(tokens):
                # Those who may are sent to rows that do not exist, so that nothing changes.
                may = caller in table.get(name, ())
                status, text = send(caller, method, filled(path, ({} if may else ids) | {"projects": DEFAULT_PROJECT}))
                # A worker that has not registered is told to, which shows that it was let in.
                let_in = status not in (401, 403) or "registered" in text
                wrong += [(name, caller, status)] if let_in != may or status == 500 or name not in table else []
            if "{project}" in path and "{id}" in path:  # Through their own project, to a row of another.
                status, _ = send("stranger", method, filled(path, ids | {"projects": other}))
                wrong += [(name, "stranger", status)] if status < 400 else []
    assert (wrong, set(table) - seen) == ([], set())


def patterns(resolver, prefix=""):
    for each in resolver.url_patterns:
        if isinstance(each, URLResolver):
            yield from patterns(each, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern), each.callback


def test_every_page_and_action(world, scene, some):
    table, wrong, seen = rows(PAGES), [], set()
    visitors = {"anonymous": Visitor()} | {name: Visitor(f"a {name}", *groups) for name, groups in CALLERS.items()}
    for route, view in patterns(get_resolver()):
        if re.match(r"\^?api/(v1|actuator|$)|.*oauth", route):
            continue
        for action in ["", *getattr(view, "actions", [])]:
            seen.add(name := f"{re.sub('<.*?>', '*', route)} {action}".strip())
            for caller, visitor in some(visitors.items()):
                may = caller in table.get(name, ())
                path = filled(f"/{route}", {} if may and action else scene[1])
                given = FIELDS | {"do": action, "project": DEFAULT_PROJECT}
                response = visitor.client.post(path, given) if action else visitor.client.get(path)
                status, text = response.status_code, response.content.decode()
                let_in = status != 403 and not response.get("Location", "").startswith("/sign-in/")
                if caller == "stranger" and not may:  # They get that page of their own project, or no such row.
                    let_in = PRIVATE in text or (status not in (403, 404) and bool(action or "<" in route))
                wrong += [(name, caller, status)] if let_in != may or name not in table else []
    assert (wrong, set(table) - seen) == ([], set())
