"""Providers and their keys: where a model is sent, and with what."""

import pytest

from engine.protocol.config import BadSetting
from engine.providers import refresh
from engine.providers.directory import Directory
from engine.providers.models import SavedProvider
from tests.support import vendors
from tests.support.documents import agent, human, process
from tests.support.vendors import KINDS, MODELS, Verbatim, say, turns

SAVED_KEY, NEWER_KEY = "saved-key-0123456789-abcd", "newer-key-9876543210-wxyz"


def server(world, kind="openai", key=SAVED_KEY):
    """One that the environment does not name."""
    return world.cleanup.enter_context(vendors.serve(kind, turns(say("OK")), key=key))


def save(world, id, at, **fields):
    api = {"api": "responses"} if fields.get("providerType", id) == "openai" else {}
    return world.api.put(f"/ai-providers/{id}", {"baseUrl": at.url, "apiKey": at.key, **api, **fields})


def save_gateway(world, id, prefix, model):
    fields = {"providerType": "openai-compatible", "modelPatterns": [prefix], "defaultModel": model}
    return save(world, id, server(world, "openai-compatible"), **fields)


def status(world, model=None):
    return world.api.get("/ai-providers/status", params={"model": model} if model else {})


def origins(world):
    return {provider["id"]: provider["keyOrigin"] for provider in world.api.get("/ai-providers")}


def finishes(world, **node):
    run = world.run(agent(**node))
    world.work()
    return run.status == "COMPLETED"


def test_the_longest_prefix_wins_and_only_a_vendors_own_name_is_stripped(world):
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "")
    models = {kind: world.model(kind=kind) for kind in KINDS if kind != "gemini-openai"}
    models["tuned"] = server(world, "openai-compatible")
    tuned = {"providerType": "openai-compatible", "modelPatterns": ["gpt-5-tuned*"], "defaultModel": "gpt-5-tuned-0"}
    save(world, "tuned", models["tuned"], **tuned)
    sent_as = {
        "gpt-5-tuned-1": ("tuned", "gpt-5-tuned-1"),
        "gpt-6.1-terra": ("openai", "gpt-6.1-terra"),
        "openai/o3": ("openai", "o3"),
        "google/gemini-3.6-flash": ("gemini", "gemini-3.6-flash"),
        "anthropic/claude-haiku-4-5": ("anthropic", "claude-haiku-4-5"),
        "deepseek-v4-flash": ("deepseek", "deepseek-v4-flash"),
        "deepseek/deepseek-v4-flash": ("openrouter", "deepseek/deepseek-v4-flash"),
        "acme/large": ("openai-compatible", "acme/large"),
    }
    world.run(*(agent(f"node{at}", model=model, prompt=f"Use {model}") for at, model in enumerate(sent_as)))

    world.work()

    asked = [(id, asked) for id, model in models.items() for asked in model.asked if asked.system]
    assert {each.system.split()[-1]: (id, each.model) for id, each in asked} == sent_as


def test_abada_variables_are_read_when_rulith_ones_are_unset(world):
    old, new = server(world), server(world)
    world.setenv("ABADA_LLM_OPENAI_BASE_URL", old.url)
    world.setenv("ABADA_LLM_OPENAI_API_KEY", SAVED_KEY)
    assert finishes(world)

    world.setenv("RULITH_LLM_OPENAI_BASE_URL", new.url)
    assert finishes(world)
    assert (len(old.asked), len(new.asked)) == (1, 1)


def test_one_provider_can_be_given_without_naming_its_type_in_each_variable(world):
    model = server(world, "deepseek")
    world.setenv("RULITH_LLM_API_KEY", SAVED_KEY)
    with pytest.raises(BadSetting, match="Also set RULITH_LLM_BASE_URL"):
        Directory()

    for name, value in {"BASE_URL": model.url, "PROVIDER": "deepseek", "MODEL": "deepseek-house"}.items():
        world.setenv(f"RULITH_LLM_{name}", value)

    world.api.post("/ai-providers/deepseek/test")
    assert finishes(world, model=None)
    assert [asked.model for asked in model.asked] == ["deepseek-house"] * 2


@pytest.mark.parametrize("kind", ["openai", "gemini", "anthropic"])
def test_a_saved_key_beats_the_environment_until_it_is_deleted(world, kind):
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "")
    model = world.model(kind=kind)
    model.key = SAVED_KEY

    world.api.put(f"/ai-providers/{kind}", {"apiKey": f" {SAVED_KEY}\n"})
    assert (finishes(world, model=MODELS[kind]), origins(world), model.refused) == (True, {kind: "SAVED"}, [])

    world.api.delete(f"/ai-providers/{kind}")
    assert origins(world) == {kind: "ENVIRONMENT"}
    assert "Unset it there" in world.api.refusal("DELETE", f"/ai-providers/{kind}")["message"]


def test_a_key_rotated_in_mid_conversation_is_picked_up_without_a_failure(world):
    model, shop = server(world), world.shop()
    model.script = turns(vendors.call(("shop__get_order", {"order_id": "A-17"})), say("Done."))
    save(world, "openai", model)

    def rotate(received):
        model.key = NEWER_KEY
        assert world.api.put("/ai-providers/openai", {"apiKey": NEWER_KEY})["keyHint"] == "…wxyz"

    shop.before["get_order"] = rotate

    assert finishes(world, tools=["shop/get_order"], max_attempts=1)
    assert model.asked[-1].headers["Authorization"] == f"Bearer {NEWER_KEY}"


def test_a_blank_key_keeps_the_stored_one_and_only_a_decisive_change_is_tested(world):
    model = server(world)
    save(world, "openai", model)

    renamed = world.api.put("/ai-providers/openai", {"apiKey": "  ", "displayName": "Ours", "timeoutMs": 9000})
    assert (renamed["displayName"], renamed["keyHint"], len(model.asked)) == ("Ours", "…abcd", 1)

    changed = world.api.put("/ai-providers/openai", {"apiKey": "", "defaultModel": "gpt-5"})
    assert (changed["displayName"], changed["timeoutMs"], model.asked[1].model) == ("Ours", 9000, "gpt-5")


def test_no_stored_key_is_ever_sent_to_a_new_address(world):
    world.model(kind="deepseek")
    save(world, "openai", server(world))
    elsewhere = server(world)

    refusal = world.api.refusal("PUT", "/ai-providers/openai", {"baseUrl": elsewhere.url})
    assert "Enter the key again" in refusal["message"]

    assert world.api.put("/ai-providers/deepseek", {"baseUrl": elsewhere.url})["keyOrigin"] == "NONE"
    assert "has no key" in world.api.refusal("POST", "/ai-providers/deepseek/test")["message"]
    assert (elsewhere.asked, elsewhere.refused) == ([], [])


def test_a_failed_test_saves_nothing(world):
    model = server(world)
    wrong = {"baseUrl": model.url, "apiKey": NEWER_KEY, "displayName": "Changed"}

    refusal = world.api.refusal("PUT", "/ai-providers/openai", wrong)
    assert (refusal["status"], refusal["code"], origins(world)) == (422, "AI_PROVIDER_TEST_FAILED", {})
    assert "Incorrect API key" in refusal["message"]

    before = save(world, "openai", model)
    world.api.refusal("PUT", "/ai-providers/openai", wrong)
    assert world.api.get("/ai-providers") == [before]


def test_a_key_is_in_no_response_and_no_row_even_if_its_provider_repeats_it(world):
    model = server(world)
    seen = [save(world, "openai", model)]
    model.script = turns(Verbatim(401, {"error": {"message": f"{'.' * 980} {SAVED_KEY} is revoked."}}))
    run = world.run(agent())
    world.work()

    seen += [
        world.api.refusal("POST", "/ai-providers/openai/test"),
        world.api.refusal("PUT", "/ai-providers/openai", {"apiKey": f"{SAVED_KEY}\nsecond line"}),
        world.api.refusal("PUT", "/ai-providers/openai", {"apiKey": [SAVED_KEY]}),
        world.api.get("/ai-providers"),
        world.api.get(f"/jobs/{run.job['jobId']}/error"),
        run.incidents[0],
        bytes(SavedProvider.objects.get().sealed_key),
    ]
    assert SAVED_KEY[:12] not in str(seen)


def test_only_an_admin_manages_providers_and_prices(world):
    model = world.model()
    deployer = world.client("deployer", "rulith-deployer", "rulith-operator")
    price = {"model": "gpt-6.1-terra", "inputPerMillion": 0, "outputPerMillion": 0}
    requests = [
        ("GET", "/ai-providers"),
        ("PUT", "/ai-providers/openai", {"enabled": False}),
        ("DELETE", "/ai-providers/openai"),
        ("POST", "/ai-providers/openai/test"),
        ("POST", "/ai-providers/openai/models/refresh"),
        ("PUT", "/default-model", {"model": "gpt-6.1-terra"}),
        ("POST", "/model-prices", price),
    ]

    assert [deployer.refusal(*request)["status"] for request in requests] == [403] * len(requests)
    assert model.asked == []


def test_a_malformed_provider_is_refused_before_any_call(world):
    model = server(world)
    good = {"providerType": "openai-compatible", "baseUrl": model.url, "apiKey": SAVED_KEY}
    changes = [
        {"providerType": "acme"},
        {"baseUrl": None},
        {"baseUrl": model.url.removeprefix("http://")},
        {"baseUrl": model.url.replace("//", "//user:password@")},
        {"baseUrl": f"{model.url}?key=1"},
        {"modelPatterns": []},
        {"modelPatterns": [" "]},
        {"defaultModel": "a\x00b"},
        {"displayName": "\ud800"},
    ]

    assert [world.api.send("PUT", "/ai-providers/ours", good | each).status_code for each in changes] == [400] * 9
    assert [world.api.send("PUT", f"/ai-providers/{id}", good).status_code for id in ("Ours", "a%00")] == [400, 400]
    assert (model.asked, origins(world)) == ([], {})


def test_a_disabled_provider_is_never_used(world):
    model = world.model()
    waiting = world.run(agent())

    world.api.put("/ai-providers/openai", {"enabled": False})
    world.work()
    assert (waiting.status, model.asked, status(world, "gpt-6.1-terra")["providerId"]) == ("RUNNING", [], None)
    assert world.worker_api.get("/workers/me/ai-credentials")["providers"] == []

    world.api.put("/ai-providers/openai", {"enabled": True})
    world.advance(30)
    world.work()
    assert waiting.status == "COMPLETED"


def test_a_start_is_refused_naming_the_model_that_no_provider_serves(world):
    world.deploy(process(agent(model=None)))
    assert (
        "uses the Default model, and there is none" in world.api.refusal("POST", "/processes/flow/start", {})["message"]
    )

    world.model()
    world.deploy(process(agent("first"), agent("second", model="gemini-3.6-flash")))
    message = world.api.refusal("POST", "/processes/flow/start", {})["message"]
    assert "No provider serves the model 'gemini-3.6-flash', which the node 'second' uses" in message
    assert world.api.get("/instances") == []


def test_an_instance_waits_for_a_missing_key_at_no_cost_until_one_is_saved(world):
    model = server(world)
    world.api.put("/ai-providers/openai", {"baseUrl": model.url})
    run = world.run(agent())

    world.work()
    world.advance(86_400)
    world.work()
    assert (run.status, run.job["deferrals"], run.job["retries"], run.steps) == ("RUNNING", 0, 3, [])
    assert "Waiting for a key for gpt-6.1-terra" in run.waiting

    save(world, "openai", model)
    world.advance(30)
    world.work()
    assert (run.status, run.job["attempt"]) == ("COMPLETED", 1)


def test_a_chosen_default_model_runs_the_nodes_that_name_none(world):
    world.model(kind="gemini")
    gpt = world.model()
    assert "allow-list" in world.api.refusal("PUT", "/default-model", {"model": "gpt-unlisted"})["message"]
    assert "No provider" in world.api.refusal("PUT", "/default-model", {"model": MODELS["openrouter"]})["message"]

    assert world.api.put("/default-model", {"model": "gpt-6.1-terra"})["providerId"] == "openai"
    assert (finishes(world, model=None), len(gpt.asked)) == (True, 1)

    assert world.api.put("/default-model", {"model": None})["model"] == "gemini-3.6-flash"
    assert world.api.put("/ai-providers/openai", {"insightDefault": True})["insightDefault"]


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "deepseek", "openrouter"])
def test_a_real_key_in_the_environment_takes_the_default_from_the_scripted_model(world, kind):
    save_gateway(world, "scripted", "scripted-", "scripted-1")
    assert status(world)["model"] == "scripted-1"

    world.model(kind=kind)

    assert status(world) == {"model": MODELS[kind], "providerId": kind, "configured": True, "allowed": True}


def test_a_saved_real_key_keeps_the_default_from_a_scripted_model_that_comes_later(world):
    save_gateway(world, "house", "house-", "house-1")
    save_gateway(world, "scripted", "scripted-", "scripted-1")

    assert status(world)["model"] == "house-1"


def test_a_saved_key_takes_the_default_from_the_environments(world):
    world.model(kind="gemini")
    save_gateway(world, "house", "house-", "house-1")

    assert status(world)["model"] == "house-1"


def test_a_chosen_default_lapses_when_the_allow_list_drops_it(world):
    world.model(kind="gemini"), world.model()
    world.api.put("/default-model", {"model": "gpt-6.1-terra"})

    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gemini-3.6-flash")

    assert status(world)["model"] == "gemini-3.6-flash"


@pytest.mark.parametrize("how", ["removed", "disabled", "unset in the environment"])
def test_the_scripted_model_never_takes_over_from_a_real_default(world, how):
    scripted = server(world, "openai-compatible")
    fields = {"providerType": "openai-compatible", "modelPatterns": ["scripted-"], "defaultModel": "scripted-1"}
    save(world, "scripted", scripted, **fields)
    asked_before = len(scripted.asked)
    if how == "unset in the environment":
        world.model()
        refresh.refresh_if_due()  # As the sweeper does when it starts.
    else:
        save_gateway(world, "house", "house-", "house-1")
    under_way = world.run(human(), agent(model=None))

    if how == "removed":
        world.api.delete("/ai-providers/house")
    elif how == "disabled":
        world.api.put("/ai-providers/house", {"enabled": False})
    else:
        world.setenv("RULITH_LLM_OPENAI_API_KEY", "")
    world.api.post(f"/tasks/{under_way.tasks[0]['id']}/complete", {})
    world.work()

    assert (len(scripted.asked), under_way.status) == (asked_before, "RUNNING")
    assert "Waiting for a key" in under_way.waiting
    assert not status(world)["configured"]

    world.api.put("/default-model", {"model": "scripted-1"})
    assert finishes(world, model=None)


def test_a_start_is_refused_when_only_the_scripted_model_is_left_even_if_the_environment_names_it(world):
    save_gateway(world, "scripted", "scripted-", "scripted-1")
    world.setenv("RULITH_LLM_MODEL", "scripted-1")
    save_gateway(world, "house", "house-", "house-1")
    world.api.put("/default-model", {"model": "house-1"})
    world.deploy(process(agent(model=None)))

    world.api.delete("/ai-providers/house")

    assert "does not fall back to the scripted" in world.api.refusal("POST", "/processes/flow/start", {})["message"]


def test_a_gateway_with_no_model_named_is_tested_with_one_that_it_lists(world):
    house = server(world, "openai-compatible")
    fields = {"providerType": "openai-compatible", "baseUrl": house.url, "apiKey": house.key}
    house.models = ()
    assert "Name one of its models" in world.api.refusal("PUT", "/ai-providers/house", fields)["message"]

    house.models = ("acme-1", "house-1")
    saved = world.api.put("/ai-providers/house", fields | {"modelPatterns": ["house-"]})

    assert (saved["defaultModel"], [each.model for each in house.asked]) == ("house-1", ["house-1"])


def test_a_gateway_from_the_environment_is_tested_with_and_defaults_to_a_model_that_it_lists(world):
    house = world.model(kind="openai-compatible", models=("house-1",))

    world.api.post("/ai-providers/openai-compatible/test")
    world.api.post("/ai-providers/openai-compatible/models/refresh")

    assert ([each.model for each in house.asked], status(world)["model"]) == (["house-1"], "house-1")
