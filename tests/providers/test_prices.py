"""Which price is in effect: the owner's, the daily catalog's, or the shipped snapshot's."""

import threading
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from engine.access import clock
from engine.access.pool import borrowed_connection
from engine.protocol import exact
from engine.providers import refresh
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


def test_each_source_gives_way_to_a_closer_one_however_old(world, catalog):
    model = world.model()
    world.api.put("/ai-providers/azure", {"providerType": "openai", "baseUrl": model.url, "apiKey": model.key})
    shipped = effective(world)
    assert (shipped["source"], shipped["snapshot"], shipped["inputPerMillion"] > 0) == ("CATALOG", True, True)

    catalog.publish(entry("openai/gpt-5-mini", 40))
    assert (rate(world), effective(world)["snapshot"]) == (("CATALOG", 40), False)

    add(world, 99, provider="somebody-else")
    for per_million, provider in [(30, None), (20, "openai"), (10, "azure")]:
        add(world, per_million, provider=provider, starts_in=(per_million - 40) * DAY)
        assert rate(world) == ("ADMIN", per_million)


def test_a_model_that_no_source_knows_is_unpriced_and_a_free_one_is_not(world):
    assert rate(world, "house-model") == ("NONE", None)

    add(world, 0, "house-model")
    assert rate(world, "house-model") == ("ADMIN", 0)


def test_the_catalog_is_matched_whatever_the_prefix_dots_date_or_variant(world, catalog):
    catalog.publish(
        entry("acme/wren-4.5:free", 0),
        entry("acme/wren-4.5", "0.075", input_cache_read="0.00000001"),
        entry("reseller/wren-4.5", "0.05"),
        entry("acme/lark:free", 0),
    )

    for model in ["wren-4-5", "Wren-4.5", "acme/wren-4.5:nitro", "wren-4-5-20300101", "wren-4.5-2030-01-01"]:
        assert rate(world, model) == ("CATALOG", Decimal("0.075"))
    assert effective(world, "wren-4.5")["cacheReadPerMillion"] == Decimal("0.01")
    assert [rate(world, model) for model in ("lark", "wren-4", "wren-4.5-pro")] == [("NONE", None)] * 3


def test_junk_in_the_catalog_prices_nothing_and_spoils_nothing(world, catalog):
    rates = ["-1", "NaN", "Infinity", "1e400", "free", None, False, [], {}]
    junk = [{"id": f"junk{at}", "pricing": {"prompt": each, "completion": each}} for at, each in enumerate(rates)]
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
    run = world.run(agent("first"), agent("second"))

    world.work(lease_ms=600_000)

    costs = [(step["costUsd"], step["priceSource"]) for step in run.steps]
    assert (costs, run.cost) == ([(Decimal("0.001"), "ADMIN"), (Decimal("0.05"), "ADMIN")], Decimal("0.051"))


def test_a_price_that_makes_no_sense_is_refused(world):
    good = {"model": "wren", "inputPerMillion": 1, "outputPerMillion": 1}
    changes = [
        {"model": " "},
        {"inputPerMillion": -1},
        {"inputPerMillion": "NaN"},
        {"outputPerMillion": None},
        {"outputPerMillion": Decimal("1e-13")},
        {"effectiveFrom": "0001-01-01T00:00:00+10:00"},
        {"effectiveFrom": "9999-12-31T23:00:00-10:00"},
    ]

    assert [world.api.send("POST", "/model-prices", good | each).status_code for each in changes] == [400] * 7
    assert world.api.send("GET", "/model-prices/effective?model=a%00b").status_code == 400
