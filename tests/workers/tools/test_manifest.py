"""The manifest and the vault, `--check`, and what the Worker refuses by itself."""

import pytest

from tests.support.http_source import Answer
from tests.support.tool_host import TOOL, reviewed
from tests.support.world import rulith

SECRET = "vault-secret-0123456789"
ORIGINAL = """\ufeffformat: rulith-worker-tools/1\r
tools:\r
  shop.tool@1:  # As the original writes it.\r
    adapter: http\r
    source: shop\r
    sourceTypes: [http]\r
    entry: /stock\r
    returns: [{predicate: depot.stock, args: {}}]\r
"""


def test_the_originals_format_is_read_as_yaml_or_json_to_one_digest(host, api):
    digest = host.install("http", "/stock", {"url": api.url}, sourceTypes=["http"]).digest

    host.manifest.write_text(ORIGINAL, newline="")

    assert (host.load().tools[TOOL].digest, "'returns' is ignored" in host.warnings) == (digest, True)
    assert host.install("http", "/stock", {"url": api.url}, fence={"timeoutMs": 999}).digest != digest


@pytest.mark.parametrize("pointer", ["env", "file"])
def test_a_vault_value_may_point_elsewhere_and_is_removed_from_results_and_errors(host, api, monkeypatch, pointer):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    (host.folder / "SHOP_TOKEN").write_text(f"{SECRET}\r\n")
    host.install("http", "/stock", {"url": api.url, "token": {pointer: "SHOP_TOKEN"}})

    api.answer = Answer({"echo": [f"Bearer {SECRET}", api.url]})
    assert host.act().result == {"echo": ["Bearer [removed]", "[removed]"]}
    api.answer = Answer({"error": f"bad key {SECRET}"}, 400)
    assert SECRET not in host.act().error
    assert api.received[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize(
    "vault",
    [f"shop: {{url: x, token:{SECRET}}}", f"shop: {{access: {SECRET}}}", f"shop: [{SECRET}", f"shop: !{SECRET} x"],
)
def test_no_message_about_a_broken_vault_quotes_it(host, api, vault):
    host.install("http", "/stock", {"url": api.url})
    host.vault.write_text(vault)

    assert (host.load().tools, bool(host.errors), SECRET in host.errors + host.warnings) == ({}, True, False)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"effect": "read"}, "writes, and the Action is a read"),
        ({"policy": {"access": "read"}}, "allows only reads"),
        ({"policy": {"type": "db"}}, "needs a Source of type"),
        ({"digest": "0" * 64}, "not the one that was pinned"),
        ({"tool": "shop.other@1"}, "has no Tool"),
        ({"source": "bank"}, "serves the Source 'shop'"),
        ({"review": None}, "only after a person's review"),
        ({"review": reviewed({"other": 1})}, "for other arguments"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_worker_refuses_for_itself_before_it_asks_to_send(host, api, fields, words):
    host.install("http", "/pay", {"url": api.url}, kind="write", fence={"review": True})

    outcome = host.act(**{"review": reviewed({})} | fields)

    assert (outcome.state, words in outcome.error, host.begun, api.received) == ("NOT_SENT", True, 0, [])
    assert host.act(review=reviewed({})).state == "COMPLETED"


def test_check_prints_digests_and_names_an_entry_that_its_fence_would_refuse(host, api):
    sources, files = (
        {"shop": {"url": api.url}, "db": {"dsn": "sqlite:a.db"}},
        ("--manifest", host.manifest, "--vault", host.vault),
    )
    digest = host.install("http", "/stock", sources["shop"]).digest
    good = rulith("tool-worker", "--check", *files)
    host.write({"db.wipe@1": {"adapter": "db-exec-fenced", "source": "db", "entry": "DROP TABLE a"}}, sources)

    bad = rulith("tool-worker", "--check", *files)

    assert (good.returncode, good.stdout) == (0, f"{digest}  {TOOL}  reads shop\n1 of 1 Tools ready.\n")
    assert (bad.returncode, "tools.json:7:7: error: db.wipe@1: db-exec-fenced takes one" in bad.stdout) == (1, True)
