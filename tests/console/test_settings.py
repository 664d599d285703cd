import re

from engine.access import credentials
from engine.access.models import DEFAULT_PROJECT
from engine.db import clock
from engine.providers import alerts
from engine.providers.models import Observed
from tests.support import vendors
from tests.support.documents import tool_server
from tests.support.world import MODEL_KEY

PROVIDERS, PRICES, CREDENTIALS = "/settings/providers/", "/settings/prices/", "/settings/credentials/"


def gateway(world, **options):
    script = vendors.turns(vendors.say("OK"))
    server = world.cleanup.enter_context(vendors.serve("openai-compatible", script, key=MODEL_KEY, **options))
    return {"provider_type": "openai-compatible", "id": "house", "base_url": server.url, "default_model": "some-model"}


def test_test_and_save_saves_nothing_on_failure_and_never_echoes_a_key(world, admin):
    fields = gateway(world)

    refused = admin.post(f"{PROVIDERS}add/", "save", **fields, api_key="sk-wrong-key-0123456789")
    assert (refused.status, fields["base_url"] in refused.html, "sk-wrong" in refused.html) == (422, True, False)
    assert "base URL must look like" in admin.post(f"{PROVIDERS}add/", "save", **fields | {"base_url": "house"})
    assert world.api.get("/ai-providers") == []

    saved = admin.post(f"{PROVIDERS}add/", "save", **fields, api_key=MODEL_KEY)
    assert ("Key Saved here" in saved, "run on some-model" in saved) == (True, True)
    assert MODEL_KEY not in saved.html + admin.get(f"{PROVIDERS}house/edit/").html
    assert "already a provider 'house'" in admin.post(f"{PROVIDERS}add/", "save", **fields)


def test_a_provider_is_edited_tested_refreshed_disabled_and_removed(world, admin):
    admin.post(f"{PROVIDERS}add/", "save", **gateway(world), api_key=MODEL_KEY)

    edited = admin.post(f"{PROVIDERS}house/edit/", "save", display_name="House", model_patterns="some-, other-")
    assert "Key Saved here Prefixes some-, other-" in edited
    assert "House answered." in admin.post(PROVIDERS, "test", provider="house")
    assert "read again" in admin.post(PROVIDERS, "refresh", provider="house")
    assert "House Disabled" in admin.post(PROVIDERS, "switch", provider="house", enabled="false")
    assert "House Enabled" in admin.post(PROVIDERS, "switch", provider="house", enabled="true")
    assert "No provider yet" in admin.post(PROVIDERS, "remove", provider="house")
    assert admin.post(PROVIDERS, "test", provider="house").status == 404


def test_a_key_from_the_environment_says_so_and_serves_the_default_model(world, admin):
    world.model()
    assert "From the server's environment" in admin.get(PROVIDERS)
    assert "Unset it there" in admin.post(PROVIDERS, "remove", provider="openai")

    assert "not on the allow-list" in admin.post(PROVIDERS, "set_default", model="gpt-0")
    assert 'value="gpt-6.1-terra" selected' in admin.post(PROVIDERS, "set_default", model="gpt-6.1-terra").html
    assert " selected" not in admin.post(PROVIDERS, "set_default", model="").html


def test_settings_choose_a_providers_api_and_warn_of_a_retired_model(world, admin):
    fields = {"provider_type": "openai", "base_url": world.model().url, "api_key": MODEL_KEY, "id": "proxy"}
    assert "api to responses" in admin.post(f"{PROVIDERS}add/", "save", **fields)

    saved = admin.post(f"{PROVIDERS}add/", "save", **fields, api="responses", default_model="gpt-5-mini")

    assert ("API OpenAI Responses" in saved, saved.text.count("OpenAI retired gpt-5-mini on 2026-12-11")) == (True, 2)
    assert "retired" not in admin.post(f"{PROVIDERS}proxy/edit/", "save", api="responses", default_model="gpt-6-luna")


def test_those_who_may_configure_see_a_provider_out_of_credit_until_it_passes_a_test(world, admin, operator):
    world.model()
    alerts.note_no_credit("openai", clock.now())
    assert ["out of credit" in each.get("/instances/") for each in (admin, operator)] == [True, False]
    assert "out of credit" not in admin.post(PROVIDERS, "test", provider="openai")


def test_an_own_price_wins_and_only_a_future_one_can_be_deleted(world, admin):
    price = {"model": "gpt-6.1-terra", "input_per_million": "0.123456789", "output_per_million": "2"}
    assert "gpt-6.1-terra Shipped snapshot" in admin.get(PRICES)
    refused = admin.post(PRICES, "add", **price | {"output_per_million": "-1"})
    assert (refused.status, "0.123456789" in refused.html) == (400, True)

    admin.post(PRICES, "add", **price)
    page = admin.post(PRICES, "add", **price | {"input_per_million": "9"}, effective_from="2999-01-01T00:00")
    assert ("gpt-6.1-terra Your price $0.123456789 $2.00" in page, page.text.count("Delete")) == (True, 1)

    future, current = world.api.get("/model-prices")
    assert "has taken effect" in admin.post(PRICES, "delete", price=current["id"])
    assert "$9.00" not in admin.post(PRICES, "delete", price=future["id"])


def test_hundreds_of_models_are_priced_a_page_at_a_time(world, admin):
    world.model()
    Observed(id="openai", model_names=[f"gpt-house-{number}" for number in range(600)]).save()
    assert "?page=2" in admin.get(PRICES).html
    assert "gpt-house-599 Unpriced" in admin.get(f"{PRICES}?model=HOUSE-599")
    assert "592 more" in admin.get(PROVIDERS)


def test_a_tool_credential_is_written_and_never_shown(world, admin):
    world.deploy(tool_server("https://shop.test/mcp", credential="shop-key"))
    assert "shop-key Not saved shop" in admin.get(CREDENTIALS)

    refused = admin.post(CREDENTIALS, "save", name="Shop Key", secret="hush-hush")
    saved = admin.post(CREDENTIALS, "save", name="shop-key", secret="hush-hush")

    assert (refused.status, saved.status, "hush" in refused.html + saved.html) == (400, 200, False)
    assert credentials.reveal(DEFAULT_PROJECT, "shop-key") == "hush-hush"
    assert "shop-key Not saved" in admin.post(CREDENTIALS, "delete", name="shop-key")


def offered(page):
    return re.findall(r'<option value="([^"]+)"', page.html)


def test_the_default_model_list_offers_only_what_a_gateway_has(world, admin):
    admin.post(f"{PROVIDERS}add/", "save", **gateway(world, models=("some-model", "other-model")), api_key=MODEL_KEY)
    assert offered(admin.get(PROVIDERS)) == ["some-model"]

    assert offered(admin.post(PROVIDERS, "refresh", provider="house")) == ["some-model", "other-model"]

    world.model()
    assert {"gpt-6.1-terra", "gemini-3.6-flash"}.intersection(offered(admin.get(PROVIDERS))) == {"gpt-6.1-terra"}


def test_a_price_needs_a_provider_that_exists_and_can_be_deleted_once_that_is_gone(world, admin):
    admin.post(f"{PROVIDERS}add/", "save", **gateway(world), api_key=MODEL_KEY)
    price = {"model": "some-model", "input_per_million": "1", "output_per_million": "2"}
    assert "no provider 'huose'. Did you mean 'house'?" in admin.post(PRICES, "add", **price, provider="huose")
    assert "Delete" not in admin.post(PRICES, "add", **price, provider="house")
    [added] = world.api.get("/model-prices")
    assert "has taken effect" in admin.post(PRICES, "delete", price=added["id"])

    admin.post(PROVIDERS, "remove", provider="house")

    assert re.search("at house no such provider .* Delete", admin.get(PRICES).text)
    admin.post(PRICES, "delete", price=added["id"])
    assert world.api.get("/model-prices") == []
