"""Which price is in effect: the owner's, the daily catalog's, or the shipped snapshot's."""

import threading
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from engine.db import clock
from engine.db.pool import borrowed_connection
from engine.protocol import exact
from engine.providers import refresh
from engine.providers.models import Price
from tests.console.visitor import ADMIN, Visitor
from tests.support.documents import agent
from tests.support.vendors import Usage, say

HOUR, DAY = 3600, 86_400


@pytest.fixture
def catalog(world):
    """A price catalog on loopback, which is the only one that the engine is then allowed to read."""
    catalog = SimpleNamespace(status=200, body={"data": []}, readings=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            catalog.readings += 1
            self.send_response_only(catalog.status)
            self.end_headers()
            self.wfile.write(exact.dumps(catalog.body).encode())

    def publish(*entries):
        catalog.body = {"data": entries}
        refresh.refresh_if_due()

    catalog.publish = publish
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        world.setenv("RULITH_PRICE_CATALOG_URL", f"http://127.0.0.1:{server.server_port}/models")
        world.setenv("RULITH_PRICE_CATALOG_ENABLED", "true")
        yield catalog
        server.shutdown()


def entry(id, per_million, **more):
    per_token = f"{Decimal(per_million) / 1_000_000:f}"
    return {"id": id, "pricing": {"prompt": per_token, "completion": per_token, **more}}


def add(world, per_million, model="gpt-5-mini", starts_in=0, **fields):
    start = {"effectiveFrom": clock.now() + timedelta(seconds=starts_in)} if starts_in else {}
    rates = {"inputPerMillion": per_million, "outputPerMillion": per_million}
    return world.api.post("/model-prices", {"model": model, **rates, **start, **fields})


def effective(world, model="gpt-5-mini"):
    return world.api.get("/model-prices/effective", params={"model": model})


def rate(world, model="gpt-5-mini"):
    price = effective(world, model)
    return price["source"], price["inputPerMillion"]


def quote(world, model, tier=None):
    price = effective(world, model)
    rates = price if tier is None else price["tiers"][tier]
    return rates["inputPerMillion"], rates["outputPerMillion"]


def test_each_source_gives_way_to_a_closer_one_however_old(world, catalog):
    model = world.model()
    address = {"baseUrl": model.url, "api": "responses", "apiKey": model.key}
    world.api.put("/ai-providers/azure", {"providerType": "openai", **address})
    shipped = effective(world)
    assert (shipped["source"], shipped["snapshot"], shipped["inputPerMillion"] > 0) == ("CATALOG", True, True)

    catalog.publish(entry("openai/gpt-5-mini", 40))
    assert (rate(world), effective(world)["snapshot"]) == (("CATALOG", 40), False)

    add(world, 99, provider="anthropic")
    for per_million, provider in [(30, None), (20, "openai"), (10, "azure")]:
        add(world, per_million, provider=provider, starts_in=(per_million - 40) * DAY)
        assert rate(world) == ("ADMIN", per_million)


def test_a_model_that_no_source_knows_is_unpriced_and_a_free_one_is_not(world):
    assert rate(world, "house-model") == ("NONE", None)

    add(world, 0, "house-model")
    assert rate(world, "house-model") == ("ADMIN", 0)


def test_for_an_unknown_seller_the_catalog_is_matched_whatever_the_prefix_dots_date_or_variant(world, catalog):
    catalog.publish(
        entry("acme/wren-4.5:free", 0),
        entry("acme/wren-4.5", "0.075", input_cache_read="0.00000001"),
        entry("reseller/wren-4.5", "0.05", input_cache_read="0.000000005"),
        entry("acme/lark:free", 0),
    )

    for model in ["wren-4-5", "Wren-4.5", "acme/wren-4.5:nitro", "wren-4-5-20300101", "wren-4.5-2030-01-01"]:
        assert rate(world, model) == ("CATALOG", Decimal("0.075"))
    assert effective(world, "wren-4.5")["cacheReadPerMillion"] == Decimal("0.01")
    assert [rate(world, model) for model in ("lark", "wren-4", "wren-4.5-pro")] == [("NONE", None)] * 3


def test_of_two_vendors_models_with_one_name_the_named_one_counts_or_else_the_higher_of_each_rate(world, catalog):
    catalog.publish(entry("acme/wren", 1, completion="0.000009"), entry("other/wren", 2))

    assert [quote(world, model) for model in ("acme/wren", "other/wren", "wren")] == [(1, 9), (2, 2), (2, 9)]


def test_deepseek_keeps_its_own_price_whatever_hosts_of_its_weights_ask(world, catalog):
    world.model(kind="deepseek")
    world.model(kind="openrouter")
    own = effective(world, "deepseek-v4-flash")

    catalog.publish(entry("deepseek/deepseek-v4-flash", "0.01"), entry("deepseek/deepseek-v99", "0.02"))

    assert (effective(world, "deepseek-v4-flash"), own["snapshot"]) == (own, True)
    assert rate(world, "deepseek-v99") == ("NONE", None)
    assert rate(world, "deepseek/deepseek-v4-flash") == ("CATALOG", Decimal("0.01"))
    assert rate(world, "deepseek/deepseek-v99") == ("CATALOG", Decimal("0.02"))


def test_a_vendor_takes_its_new_models_from_the_catalog_but_no_discount_and_no_namesake(world, catalog):
    world.model(kind="openai")
    world.model(kind="anthropic")
    own = effective(world, "gpt-6.1-terra")

    catalog.publish(
        entry("openai/gpt-6.1-terra", "0.01", input_cache_read="0"),
        entry("openai/gpt-99", 7),
        entry("openai/gpt-99:batch", 3),
        entry("openai/gpt-99-2030-01-01", 8),
        entry("acme/gpt-99", 70),
        entry("acme/gpt-98", 1),
        entry("openai/gpt-97", 0),
        entry("openai/gpt-oss-999b", 1),
        entry("anthropic/claude-wren-9.5", 4),
    )

    assert (effective(world, "gpt-6.1-terra"), own["snapshot"]) == (own, True)
    priced = ["gpt-99", "openai/gpt-99", "gpt-99-2030-01-01", "claude-wren-9-5-20300101"]
    assert [rate(world, model)[1] for model in priced] == [7, 7, 8, 4]
    assert [rate(world, model) for model in ("gpt-98", "gpt-97", "gpt-oss-999b")] == [("NONE", None)] * 3


def test_a_catalog_entry_without_tiers_does_not_hide_the_vendors(world, catalog):
    world.model()
    own = effective(world, "gpt-6.1-terra")

    catalog.publish(entry("openai/gpt-6.1-terra", own["inputPerMillion"]))

    assert quote(world, "gpt-6.1-terra", tier=0) == (
        own["tiers"][0]["inputPerMillion"],
        own["tiers"][0]["outputPerMillion"],
    )


def test_at_openrouter_a_variant_has_its_own_price_and_one_that_may_cost_more_has_none(world, catalog):
    world.model(kind="openrouter")
    catalog.publish(
        entry("qwen/wren", 2), entry("qwen/wren:free", 0), entry("qwen/wren:thinking", 5), entry("acme/lark", 1)
    )

    names = ["wren", "wren:free", "wren:thinking", "wren:floor", "wren:nitro", "wren:online", "lark"]
    assert [rate(world, f"qwen/{name}")[1] for name in names] == [2, 0, 5, 2, None, None, None]


def test_the_address_tells_who_sells(world, catalog):
    catalog.publish(
        entry("openai/gpt-99", 7), entry("openai/gpt-oss-120b", "0.001"), entry("deepseek/deepseek-v4-flash", "0.001")
    )

    def at(address, model):
        # With no key, the provider is saved untried and never contacted.
        provider = {"providerType": "openai-compatible", "baseUrl": address, "modelPatterns": ["*"]}
        world.api.put("/ai-providers/seller", provider)
        price = effective(world, model)
        world.api.delete("/ai-providers/seller")
        return "SNAPSHOT" if price["snapshot"] else price["source"]

    azure, groq = "https://example.openai.azure.com/openai/v1", "https://api.groq.com/openai/v1"
    bedrock, local = "https://bedrock-mantle.us-east-1.api.aws/v1", "http://127.0.0.1:9/v1"
    assert [at(azure, "gpt-99"), at(azure, "my-deployment")] == ["CATALOG", "NONE"]
    assert [at(groq, "openai/gpt-oss-120b"), at(groq, "openai/gpt-99")] == ["SNAPSHOT", "NONE"]
    assert [at(bedrock, "us.anthropic.claude-haiku-4-5-20251001-v1:0"), at(bedrock, "gpt-99")] == ["SNAPSHOT", "NONE"]
    assert at("https://openrouter.ai/api/v1", "deepseek/deepseek-v4-flash") == "CATALOG"
    assert [at(local, "deepseek/deepseek-v4-flash"), at(local, "gpt-99")] == ["SNAPSHOT", "CATALOG"]


def test_overrides_become_tiers_and_the_dearest_hour_counts_all_day(world, catalog):
    overrides = [
        {"min_prompt_tokens": 500_000, "prompt": "0.000009"},
        {"min_prompt_tokens": 200_000, "prompt": "0.000004", "completion": "0.000006"},
        {"utc_start": 100, "utc_end": 400, "prompt": "0.000002"},
        {"utc_start": 400, "utc_end": 100, "prompt": "0.0000005"},
    ]
    wren = entry("acme/wren", 1, input_cache_read="0.0000001", overrides=overrides)
    catalog.publish(wren)

    assert [quote(world, "wren", tier) for tier in (None, 0, 1)] == [(2, 1), (4, 6), (9, 6)]
    tiers = [(tier["aboveInputTokens"], tier["cacheReadPerMillion"]) for tier in effective(world, "wren")["tiers"]]
    assert tiers == [(200_000, Decimal("0.1")), (500_000, Decimal("0.1"))]

    world.advance(DAY)
    catalog.publish(wren)
    assert Price.objects.count() == 1

    overrides[0]["prompt"] = "0.00001"
    world.advance(DAY)
    catalog.publish(wren)
    assert quote(world, "wren", tier=1) == (10, 6)


@pytest.mark.parametrize(("cached", "cost"), [(199_000, "0.201"), (199_001, "0.603003")])
def test_a_prompt_past_a_tier_is_charged_whole_at_that_tier(world, catalog, cached, cost):
    world.model(lambda asked: say("Done.", Usage(fresh=1000, cached=cached, visible=1000)))
    long_prompts = {"min_prompt_tokens": 200_000, "prompt": "0.000003", "completion": "0.000003"}
    catalog.publish(entry("openai/gpt-99", 1, overrides=[long_prompts]))
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gpt-99")
    run = world.run(agent(model="gpt-99"))

    world.work()

    assert run.cost == Decimal(cost)


def test_a_budget_reserves_at_the_tier_that_the_prompt_may_reach(world, catalog):
    model = world.model()
    catalog.publish(entry("openai/gpt-99", 1, overrides=[{"min_prompt_tokens": 5000, "prompt": "0.001"}]))
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gpt-99")
    node = agent(model="gpt-99", prompt="${note}", budget_usd=1, max_tokens=100)
    short, long = world.run(node, note="x"), world.run(node, note="x" * 5000)

    world.work()

    assert (len(model.asked), short.cost > 0) == (1, True)
    assert "AGENT_BUDGET_EXHAUSTED" in str(long.incidents)


def test_the_owners_price_can_have_tiers_and_the_console_shows_them(world):
    world.model()
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "wren")
    long_prompts = {"aboveInputTokens": 200_000, "inputPerMillion": Decimal("2.000000000001"), "outputPerMillion": 3}

    added = add(world, 1, "wren", tiers=[long_prompts])

    expected = [long_prompts | {"cacheReadPerMillion": None, "cacheWritePerMillion": None}]
    assert added["tiers"] == effective(world, "wren")["tiers"] == expected
    assert Visitor(*ADMIN).get("/settings/prices/").text.count("Prompts over 200,000 tokens $2.000000000001 $3.00") == 2


def test_rows_of_the_first_release_price_no_direct_vendor_and_give_way_to_the_next_reading(world, catalog):
    world.model(kind="deepseek")
    world.model(kind="openrouter")
    own = effective(world, "deepseek-v4-flash")
    for name in ("deepseek-v4-flash", "wren"):
        Price.objects.create(source="CATALOG", model=name, input="0.01", output="0.01", effective_from=clock.now())

    assert effective(world, "deepseek-v4-flash") == own
    assert rate(world, "qwen/wren") == ("CATALOG", Decimal("0.01"))

    catalog.publish(entry("qwen/wren", "0.005"))
    assert rate(world, "qwen/wren") == ("CATALOG", Decimal("0.005"))


def test_junk_in_the_catalog_prices_nothing_and_spoils_nothing(world, catalog):
    rates = ["-1", "NaN", "Infinity", "1e400", "free", None, False, [], {}]
    junk = [{"id": f"junk{at}", "pricing": {"prompt": each, "completion": each}} for at, each in enumerate(rates)]
    overrides = ["text", [7], [{"min_prompt_tokens": -1}], [{"min_prompt_tokens": "many"}], [{"prompt": "-1"}]]
    junk += [entry(f"tiered{at}", 1, overrides=each) for at, each in enumerate(overrides)]
    junk.append(entry("fee-per-request", 1, request="0.005"))
    long_name = "".join(map(str, range(10_000)))
    nameless = [{"pricing": entry("", 1)["pricing"]}, entry(7, 1), entry("a\x00b", 1), entry(long_name, 1)]

    catalog.publish(None, "text", [], {"id": "junk"}, *junk, *nameless, entry("acme/wren", 2))

    assert [rate(world, each["id"]) for each in junk] == [("NONE", None)] * len(junk)
    assert rate(world, "wren") == ("CATALOG", 2)


def test_the_catalog_is_read_daily_and_an_hour_after_a_failure_that_keeps_known_prices(world, catalog):
    catalog.publish(entry("wren", 1))
    world.advance(DAY - HOUR)
    catalog.publish(entry("wren", 2))
    assert catalog.readings == 1

    catalog.status = 503
    world.advance(HOUR)
    refresh.refresh_if_due()
    refresh.refresh_if_due()
    assert (catalog.readings, rate(world, "wren")) == (2, ("CATALOG", 1))

    catalog.status = 200
    world.advance(HOUR)
    refresh.refresh_if_due()
    assert rate(world, "wren") == ("CATALOG", 2)

    world.setenv("RULITH_PRICE_CATALOG_ENABLED", "false")
    world.advance(DAY)
    refresh.refresh_if_due()
    assert catalog.readings == 3


def test_a_price_takes_effect_on_its_date_and_can_be_deleted_only_before(world):
    add(world, 1)
    tomorrow, mistake = add(world, 2, starts_in=DAY), add(world, 200, starts_in=DAY + HOUR)
    world.api.delete(f"/model-prices/{mistake['id']}")
    assert rate(world) == ("ADMIN", 1)

    world.advance(2 * DAY)

    assert "has taken effect" in world.api.refusal("DELETE", f"/model-prices/{tomorrow['id']}")["message"]
    assert world.api.refusal("DELETE", f"/model-prices/{mistake['id']}")["status"] == 404
    assert rate(world) == ("ADMIN", 2)
    assert [price["inputPerMillion"] for price in world.api.get("/model-prices")] == [2, 1]


def test_a_call_is_priced_at_its_start(world):
    def slow_answer(asked):
        with borrowed_connection():
            world.advance(120, sweep=False)
        return say("Done.", Usage(fresh=900, visible=100))

    world.model(slow_answer)
    add(world, 1)
    add(world, 50, starts_in=100)
    run = world.run(*(agent(id, model="gpt-5-mini") for id in ("first", "second")))

    world.work(lease_ms=600_000)

    costs = [(step["costUsd"], step["priceSource"]) for step in run.steps]
    assert (costs, run.cost) == ([(Decimal("0.001"), "ADMIN"), (Decimal("0.05"), "ADMIN")], Decimal("0.051"))


def test_a_price_that_makes_no_sense_is_refused(world):
    good = {"model": "wren", "inputPerMillion": 1, "outputPerMillion": 1}
    changes = [
        {"model": " "},
        {"tiers": [{"aboveInputTokens": 0, "inputPerMillion": 1, "outputPerMillion": 1}]},
        {"tiers": [{"aboveInputTokens": 9, "inputPerMillion": 1, "outputPerMillion": 1}] * 2},
        {"inputPerMillion": -1},
        {"inputPerMillion": "NaN"},
        {"outputPerMillion": None},
        {"outputPerMillion": Decimal("1e-13")},
        {"effectiveFrom": "0001-01-01T00:00:00+10:00"},
        {"effectiveFrom": "9999-12-31T23:00:00-10:00"},
    ]

    assert [world.api.send("POST", "/model-prices", good | each).status_code for each in changes] == [400] * 9
    assert world.api.send("GET", "/model-prices/effective?model=a%00b").status_code == 400
