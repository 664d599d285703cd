"""`discover`, `backtest --transcripts` and `test`, on a tool server."""

import json
from pathlib import Path

import pytest
import yaml
from mcp_types import ToolAnnotations

from tests.support import documents
from tests.support.gateway import LARGE, OWN_ORDER, TOOLS
from tests.support.tool_server import serve_tools
from tests.support.world import free_port

RETAIL = Path(__file__).parents[2] / "examples/retail"
SHOP = documents.tool_server("https://shop.example.com/mcp", TOOLS, constitution=[OWN_ORDER, LARGE])


def test_discover_writes_a_document_that_deploys_and_asks_about_all_but_claimed_reads(gateway, client_cli):
    gateway.shop.tools["get_order"].annotations = ToolAnnotations(read_only_hint=True)
    gateway.shop.define("no", "Says no.\nname: injected\x1b[2J")

    code, document, said = client_cli(
        "discover", gateway.shop.url, "--name", "shop", "--approvers", "finance", "--callers", "bots"
    )

    asks = {"policy": "approval_required", "approvers": ["finance"], "idempotency": "none"}
    assert yaml.safe_load(document)["tools"] == {"get_order": {"policy": "read"}} | dict.fromkeys(
        ["refund", "reserve", "notify", "no"], asks
    )
    assert (code, "Check that it is" in document, "RULITH_AGENT_ALLOWED_TOOLS" in said) == (0, True, True)
    assert client_cli("deploy", "shop.yaml", shop_yaml=document)[0] == 0
    assert gateway.caller().call("notify", hold=0, order_id="A-1").state == "pending"


def test_discover_asks_for_a_token_that_it_never_prints(cli):
    with serve_tools(token="shop-secret-token") as shop:
        assert "--token" in cli("discover", shop.url)[2]
        code, document, said = cli("discover", shop.url, "--token", "shop-secret-token")

    assert (code, yaml.safe_load(document)["credential"], "shop-secret" in document + said) == (0, "tools-key", False)


@pytest.mark.parametrize(
    ("server", "said"),
    [("http://127.0.0.1:{port}/mcp", "could not be listed"), ("files", "RULITH_AGENT_MCP_CONFIG")],
)
def test_discover_says_why_it_finds_nothing(cli, server, said):
    code, document, error = cli("discover", server.format(port=free_port()))
    assert (code, document, said in error) == (1, "", True)


def conversation(name, *calls, **more):
    messages = []
    for tool, arguments, result in calls:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": "same", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": "same", "content": result})
    return json.dumps({"id": name, "messages": messages, **more})


def refund(amount):
    return "shop__refund", {"order_id": "A-1", "amount": amount}, "Paid."


READ = ("get_order", {"order_id": "A-1"}, '{"customer": "ada", "paid": 500}')
LOGS = [
    conversation("careful", READ, refund(20), refund(200), ("web_search", {}, "")),
    conversation("hasty", refund(20)),
    conversation("unlucky", (*READ[:2], "Error: 503"), refund(20)),
    conversation("stranger", READ, refund(20), context={"customer": "bob"}),
]
BACKTEST = ["backtest", "shop.yaml", "--transcripts", "logs.jsonl", "--context", '{"customer": "ada"}']


@pytest.mark.parametrize("logs", ["\n".join(LOGS), "\ufeff" + "\r\n\r\n".join(LOGS) + "\r\n"], ids=["clean", "notepad"])
def test_a_backtest_on_transcripts_prints_a_summary(cli, logs):
    assert cli(*BACKTEST, shop_yaml=SHOP, logs_jsonl=logs)[1].splitlines() == [
        "5 calls judged: deny 3, allow 1, review 1.",
        f"own-order objects to 3: {OWN_ORDER['text']}",
        "  hasty call 0, unlucky call 1, stranger call 1",
        f"large objects to 1: {LARGE['text']}",
        "  careful call 2",
        "Not judged: web_search 1.",
        "--details prints every call, with its proofs.",
    ]


def test_a_backtest_gives_each_verdict_as_json_or_with_its_proof(cli):
    rows = cli(*BACKTEST, "--json", shop_yaml=SHOP, logs_jsonl="\n".join(LOGS))[1].splitlines()

    assert [json.loads(row)["verdict"] for row in rows] == ["allow", "review", "deny", "deny", "deny"]
    assert "A <= 100" in cli(*BACKTEST, "--details")[1]


@pytest.mark.thorough
def test_rulith_test_plays_an_outside_agent_and_fails_when_a_clause_is_gone(world, tmp_path):
    assert world.rulith("test", RETAIL / "tests/second-customer.test.yaml").returncode == 0

    (tmp_path / "shop.yaml").write_text(
        (RETAIL / "shop.yaml").read_text().replace("require: own()", "require: order()")
    )
    (tmp_path / "a.test.yaml").write_text((RETAIL / "tests/second-customer.test.yaml").read_text())
    ran = world.rulith("test", tmp_path / "a.test.yaml")

    assert (ran.returncode, "deny" in ran.stdout) == (1, True), ran.stdout + ran.stderr
