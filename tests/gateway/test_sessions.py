"""Who may call, which Session a call belongs to, and how a Session ends."""

import os
import socket
import time
from functools import partial

import pytest

from engine.evidence import verifying
from engine.evidence.receipts import _key
from engine.runs import outbox
from engine.runs.models import Run
from tests.support import documents
from tests.support.gateway import LARGE, OWN_ORDER, TOOLS, Caller
from tests.support.world import Client, at_once, free_port, wait_until

DAY = 24 * 3600


def test_a_stranger_learns_where_to_sign_in_and_nothing_else(gateway):
    gateway.deploy()
    world = gateway.world
    nobody = Client(world.url, "rlt_wrong")

    refused = [Caller(nobody, path).send("tools/list") for path in ("/mcp/shop", "/mcp/nothing")]

    assert [each.status_code for each in refused] == [401, 401]
    address = f"{world.url}/.well-known/oauth-protected-resource/api/v1/mcp/shop"
    assert refused[0].headers["WWW-Authenticate"] == f'Bearer resource_metadata="{address}"'
    assert nobody.http.get(address).json()["resource"] == f"{world.url}/api/v1/mcp/shop"


def test_only_the_named_groups_may_call_and_only_a_server_with_a_gateway(gateway):
    world = gateway.world
    world.deploy(documents.tool_server(gateway.shop.url))
    assert gateway.caller().send("tools/list").status_code == 404
    assert "shop" not in Caller(gateway.bot, "/mcp/shoq").send("tools/list").text

    agent = gateway.serve()
    narrow = world.api.post("/tokens", {"name": "bot", "groups": ["bots"], "scopes": ["task:read"]})["token"]
    assert gateway.caller(world.api).send("tools/list").status_code == 403  # Not even an admin.
    assert "tools:call" in gateway.caller(Client(world.url, narrow)).send("tools/list").text
    assert agent.send("tools/list", headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert agent.call("get_order", order_id="A-1").state == "done"

    gateway.deploy(gateway={"callers": ["others"]})
    assert agent.send("tools/list").status_code == 403  # At once, also in a Session that is open.


def test_the_identity_providers_tokens_are_taken(gateway, idp):
    gateway.serve()
    world, endpoint = gateway.world, f"{gateway.world.url}/api/v1/mcp/shop"

    def status(**claims):
        return gateway.caller(Client(world.url, idp.token(**claims))).send("tools/list").status_code

    assert [status(groups=["bots"]), status(groups=["bots"], aud=endpoint)] == [200, 200]
    assert [status(groups=["sales"]), status(groups=["bots"], aud="another-api")] == [403, 401]
    metadata = world.api.http.get(f"{world.url}/.well-known/oauth-protected-resource/api/v1/mcp/shop").json()
    assert metadata["authorization_servers"] == [idp.issuer]


def test_another_project_serves_its_own_server_to_a_caller_with_no_role_there(gateway):
    world = gateway.world
    project = f"/projects/{world.api.post('/projects', {'name': 'Second'})['id']}"
    source = documents.tool_server(gateway.shop.url, TOOLS, gateway={"callers": ["bots"], "hold": 30})
    world.api.post(f"{project}/processes/deploy", files={"file": ("shop.yaml", source)})

    with world.worker():
        result = Caller(gateway.bot, f"{project}/mcp/shop", session="s").call("notify", order_id="A-1")

    assert [each["id"] for each in gateway.bot.get(f"{project}/sessions")] == [result.run]
    assert (gateway.caller().send("tools/list").status_code, world.api.get("/sessions")) == (404, [])


def test_a_session_belongs_to_its_caller_and_its_name_or_else_its_context(gateway):
    gateway.serve()
    other = gateway.world.client("other", "bots")

    def run(client=None, meta=None, **options):
        return gateway.caller(client, **options).call("get_order", order_id="A-1", meta=meta).run

    named, unnamed, ada = run(session="chat"), run(), run(context={"customer": "ada", "tier": None})
    assert [run(meta={"rulith/session": "chat"}), run(), run(context={"customer": "ada"})] == [named, unnamed, ada]
    theirs = run(other, session="chat")
    assert len({named, unnamed, ada, theirs, run(context={"customer": "bob"})}) == 5

    assert [each["id"] for each in other.get("/sessions", params={"name": "chat"})] == [theirs]
    assert [each["id"] for each in gateway.world.api.get("/sessions", params={"name": "chat"})] == [theirs, named]
    for method, path in [("GET", "/sessions/"), ("DELETE", "/sessions/"), ("GET", "/instances/")]:
        assert other.send(method, path + named).status_code in (403, 404)


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"Rulith-Session": ""}, "must send the header Rulith-Session"),
        ({"Rulith-Session": "x" * 256}, "up to 255 characters"),
        ({"Rulith-Context": '{"customer": "bob"}'}, "began with another Rulith-Context"),
        ({"Rulith-Context": ""}, "began with another Rulith-Context"),
        ({"Rulith-Context": "customer=ada"}, "Rulith-Context is not usable JSON"),
        ({"Rulith-Context": '["ada"]'}, "must be a JSON object"),
        ({"Rulith-Context": f'{{"a": "{"x" * 9000}"}}'}, "up to 8,192 characters"),
        ({"Rulith-Hold": "soon"}, "must be a number of seconds"),
        ({"Rulith-Hold": "-1"}, "must be a number of seconds"),
    ],
)
def test_a_wrong_header_is_an_error_that_says_what_to_send(gateway, headers, said):
    gateway.deploy(OWN_ORDER)
    agent = gateway.caller(session="chat", context={"customer": "ada"})
    first = agent.call("get_order", order_id="A-1", hold=0)

    result = agent.call("notify", order_id="A-1", headers=headers)

    assert (result.state, result["isError"]) == ("denied", True)
    assert said in result.text
    assert len(gateway.session(first).steps) == 1


def test_only_some_callers_are_believed_about_the_context(gateway):
    gateway.deploy(gateway={"callers": ["bots", "desktops"]})

    desktop = gateway.caller(gateway.world.client("desk", "desktops"), context={"customer": "ada"})

    assert "may not send Rulith-Context" in desktop.call("get_order", order_id="A-1").text
    assert gateway.world.api.get("/sessions") == []


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_name_with_an_accent_is_the_same_from_every_client(gateway, encoding):
    gateway.deploy()

    result = gateway.caller().call(
        "get_order", order_id="A-1", hold=0, headers={"Rulith-Session": "Zoë".encode(encoding)}
    )

    assert [each["id"] for each in gateway.bot.get("/sessions", params={"name": "Zoë"})] == [result.run]


def test_the_limits_on_size_open_sessions_and_rate(gateway):
    world = gateway.world
    gateway.deploy()
    world.setenv("RULITH_GATEWAY_MAX_SESSIONS", "2")

    def call(name, **arguments):
        return gateway.caller(session=name).call("get_order", hold=0, **{"order_id": "A-1"} | arguments)

    assert "larger than 1 MiB" in call("a", order_id="x" * (1 << 20)).text
    first, _, third = call("a"), call("b"), call("c")
    assert "has 2 Sessions open" in third.text
    gateway.bot.delete(f"/sessions/{first.run}")
    assert call("c").state == "pending"

    world.setenv("RULITH_API_RATE_LIMIT", "1")
    refused = wait_until(lambda: (sent := gateway.caller().send("server/discover")).status_code == 429 and sent)
    assert refused.headers["Retry-After"] == "1"


@pytest.mark.parametrize(("name", "idle"), [("chat", DAY), (None, 1800)])
def test_an_idle_session_ends_with_a_receipt_but_not_while_a_call_is_pending(gateway, name, idle):
    gateway.serve(LARGE)
    agent, world = gateway.caller(session=name), gateway.world
    session = gateway.session(agent.call("get_order", order_id="A-1"))
    world.advance(idle - 60)
    agent.call("refund", order_id="A-1", amount=150, hold=0)
    world.advance(3 * idle)
    assert session.status == "RUNNING"

    session.decide()
    wait_until(lambda: len(session.events("TOOL_CALL_COMPLETED")) == 2)
    world.advance(idle - 60)
    assert session.status == "RUNNING"
    world.advance(120)

    findings = verifying.verify(world.api.get(f"{session.path}/receipt"), _key().public_key())
    assert (findings.run["status"], findings.gaps, findings.decisions[0]["signers"]) == ("COMPLETED", [], ["owner"])


def test_closing_cancels_nothing_and_the_name_then_begins_another(gateway):
    agent = gateway.serve(LARGE)
    session = gateway.session(agent.call("refund", order_id="A-1", amount=150, hold=0))

    gateway.bot.delete(f"/sessions/{session.id}")

    assert (session.status, gateway.bot.get(f"/sessions/{session.id}")["closed"]) == ("RUNNING", True)
    assert agent.call("get_order", order_id="A-1").run != session.id
    assert agent.call("refund", order_id="A-1", amount=150, hold=0).run == session.id
    session.decide()
    wait_until(lambda: session.status == "COMPLETED")
    assert gateway.shop.count("refund") == 1


def test_an_operator_can_suspend_a_session_and_cancel_it(gateway):
    agent = gateway.serve(LARGE)
    session = gateway.session(agent.call("refund", order_id="A-1", amount=150, hold=0))
    session.suspend()
    assert "has suspended" in agent.call("notify", order_id="A-1", hold=0.3).text
    session.suspend(False)
    assert agent.call("notify", order_id="A-1").state == "done"

    session.cancel()

    assert (session.tasks, [effect.tool for effect in gateway.shop.effects]) == ([], ["notify"])
    assert agent.call("get_order", order_id="A-1").run != session.id


def test_a_named_session_keeps_its_version_and_gets_only_what_is_stricter(gateway):
    cap = {"id": "cap", "text": "At most 50.", "action": "refund", "require": "refund(amount: A), A <= 50"}
    named, unnamed = gateway.serve(cap), gateway.caller()
    for agent in (named, unnamed):
        agent.call("get_order", order_id="A-1")
    no_notices = {"id": "quiet", "text": "No notices.", "action": "notify", "require": "false"}
    fewer = {name: tool for name, tool in TOOLS.items() if name != "reserve"}
    source = documents.tool_server(
        gateway.shop.url, fewer, gateway={"callers": ["bots"], "context_from": ["bots"]}, constitution=[no_notices]
    )

    deployed = gateway.world.api.post("/deployments", {"documents": [{"name": "shop.yaml", "source": source}]})

    assert "2 open Sessions keep their earlier version" in " ".join(deployed["dependants"]["summary"])
    assert [named.call(tool, order_id="A-1", amount=80).state for tool in ("refund", "notify", "reserve")] == [
        "denied"
    ] * 3
    assert unnamed.call("refund", order_id="A-1", amount=80, hold=30).state == "done"


def test_a_session_is_erased_by_its_name_and_leaves_no_outcome_to_fetch(gateway):
    agent, world = gateway.serve(), gateway.world
    first = agent.call("notify", order_id="A-1", headers={"Idempotency-Key": "k"})
    gateway.bot.delete(f"/sessions/{first.run}")

    assert world.api.post("/erasures", {"businessKey": "chat-1"})["erased"] == [first.run]

    shown = world.api.get(f"/sessions/{first.run}")
    assert (shown["name"], shown["context"]) == (None, {})
    assert agent.call("notify", order_id="A-1", headers={"Idempotency-Key": "k"}).run != first.run


def test_listing_tools_leaves_no_session_event_or_growing_heap_of_runs(gateway):
    agent, world = gateway.serve(), gateway.world

    for _ in range(4):
        assert len(agent.tools()) == 4
        wait_until(lambda: not world.api.get("/jobs", params={"active": True}))
        world.advance(120)

    assert (world.api.get("/sessions"), world.api.get("/instances"), outbox.latest()) == ([], [], 0)
    assert Run.objects.count() == 2


def test_a_served_tool_that_needs_approval_must_name_its_approvers(gateway):
    source = documents.tool_server(
        gateway.shop.url,
        {"refund": {"policy": "approval_required", "idempotency": "none"}},
        gateway={"callers": "bots"},
    )

    refusal = gateway.world.api.refusal("POST", "/processes/deploy", files={"file": ("shop.yaml", source)})

    assert "nobody is named" in refusal["message"]


@pytest.mark.thorough
def test_any_web_process_answers_any_request(gateway):
    world, port = gateway.world, free_port()
    here = gateway.serve(LARGE)
    own = {"RULITH_DATABASE_URL": world.database_url, "RULITH_PORT": str(port)}
    web = world.spawn("web", "--processes", "2", env=os.environ | own)
    world.cleanup.callback(lambda: web.terminate() or web.wait())  # A kill would leave its two processes behind.
    elsewhere = Client(f"http://127.0.0.1:{port}", gateway.bot.token)
    elsewhere.http.headers["Connection"] = "close"  # So that its requests are spread over both processes.
    there = gateway.caller(elsewhere, session="chat-1", context={"customer": "ada"})
    wait_until(lambda: is_listening(port))
    session = gateway.session(here.call("refund", hold=0, order_id="A-1", amount=150))

    def approve():
        time.sleep(1)
        session.decide("approve")

    repeats = [partial(caller.call, "refund", order_id="A-1", amount=150) for caller in [here, there] * 4]
    *results, _ = at_once(*repeats, approve)

    assert ({(each.state, each.run) for each in results}, gateway.shop.count("refund")) == ({("done", session.id)}, 1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
