"""Drafts that a model writes, and Insight."""

import re
from decimal import Decimal

import pytest

from engine.runs.models import Run
from tests.support.documents import agent, human, node, process
from tests.support.vendors import Usage, fault, say
from tests.support.world import Instance, wait_until
from workers import handlers

VALID, INVALID = process(human(), key="claims"), process(human(next="nowhere"), key="claims")


def written(world, draft):
    """The draft, once the Agent Worker and the sweeper's own worker are done with it."""
    with world.worker(), world.worker(handlers.load(["rulith.draft_work"]), worker_id="drafts"):
        wait_until(lambda: Run.objects.get(id=draft["processInstanceId"]).ended_at, 120)
    return world.api.get(f"/drafts/{draft['id']}")


def test_invalid_apl_is_repaired_journaled_priced_and_not_deployed(world):
    model = world.model(lambda asked: say(f"Here:\n```yaml\n{VALID}\n```" if "nowhere" in str(asked.body) else INVALID))
    draft = written(world, world.api.post("/drafts", {"request": "Finance reviews each claim."}))

    assert (draft["state"], draft["source"].strip(), draft["issues"]) == ("DRAFT", VALID, [])
    assert re.search(r"Line \d+: .*nowhere", model.asked[1].user)
    run = Instance(world.api, draft["processInstanceId"])
    assert ([step["kind"] for step in run.steps], run.cost > 0) == (["MODEL_CALL"] * 2, True)
    assert [each["id"] for each in world.api.get("/processes")] == ["rulith_authoring"]
    world.api.delete(f"/drafts/{draft['id']}")
    assert world.api.refusal("POST", f"/drafts/{draft['id']}/adopt", {"revision": draft["revision"]})["status"] == 409


def test_a_model_that_never_gets_it_right_is_stopped_and_its_problems_shown(world, admin):
    model = world.model(lambda asked: say(process(agent(model="gpt-unlisted", next="nowhere"))))
    page = admin.post("/designer/", "write", wish="Finance reviews each claim.")
    assert "Being written" in page
    written(world, world.api.get("/drafts")[0])

    page = admin.get(page.path)
    assert (len(model.asked), "The model stopped after 4 tries." in page, "'nowhere'" in page) == (4, True, True)
    assert "allow-list" in page


def test_rejecting_a_draft_that_is_being_written_stops_its_model(world, admin):
    model = world.model(lambda asked: say(INVALID))
    page = admin.post("/designer/", "write", wish="Finance reviews each claim.")
    assert "The draft is discarded." in admin.post(page.path, "discard", revision=1)

    world.work()
    [run] = world.api.get("/instances")
    assert (run["status"], model.asked) == ("CANCELLED", [])


def test_the_scripted_model_is_not_asked_for_a_draft(world, admin):
    world.model(kind="openai-compatible")
    world.setenv("RULITH_LLM_MODEL", "scripted-starter")

    assert "cannot write a draft" in admin.get("/designer/")
    assert "cannot write a draft" in world.api.refusal("POST", "/drafts", {"request": "Anything."})["message"]
    assert (world.api.get("/drafts"), world.api.get("/instances")) == ([], [])


def test_a_proposal_s_changes_come_before_the_button_that_adopts_it(world, admin):
    world.model(lambda asked: say(VALID))
    world.deploy(process(key="claims"))
    draft = written(world, world.api.post("/drafts", {"request": "Add a review.", "process": "claims"}))

    text = admin.get(f"/designer/{draft['id']}/").text
    assert text.index('+ "type": "human-input"') < text.index("Adopt and deploy") < text.index("Process settings")


@pytest.mark.thorough
def test_insight_names_the_weak_node_and_its_proposal_is_tested_and_adopted(world, admin):
    rating = agent(
        "rate", prompt="Rate ${n}.", confidence_threshold=70, on_low_confidence="review", fallback_models=["gpt-5"]
    )
    rating |= {"reviewed_by": {"node": "review", "accept": "fine"}}
    table = node(
        "tier",
        "decision-table",
        inputs={"n": "n"},
        rules=[{"when": "n < 9", "then": {"t": 1}}, {"otherwise": {"then": {"t": 2}}}],
    )
    review = human(outcomes={"fine": {"next": "done"}, "wrong": {"next": "done"}})
    better = process(table, rating | {"prompt": "Rate ${n}, step by step."}, review)

    def script(asked):
        if "You write documents" in asked.system:
            return say(better)
        n = int(str(asked.body).partition('name="n">')[2][0])
        if n == 5 and asked.body["model"] == "gpt-6.1-terra":
            return fault("overloaded")
        return say(f'{{"_confidence": {50 if n < 4 else 90}}}', Usage(fresh=1, visible=1000))

    model = world.model(script)
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gpt-6.1-terra,gpt-5")
    for name in ("gpt-6.1-terra", "gpt-5"):
        world.api.post("/model-prices", {"model": name, "inputPerMillion": 0, "outputPerMillion": 10})
    world.deploy(process(table, rating, review))
    runs = [world.start(n=n) for n in range(10)]
    world.work()
    world.advance(60)
    for n, run in enumerate(runs):
        run.decide("wrong" if n < 3 else "fine")

    report = world.api.get("/processes/flow/insight")
    rows = {row["node"]: row for row in report["nodes"]}
    counts = {
        name: rows["rate"][name] for name in ("visits", "failure", "lowConfidence", "fallback", "override", "costUsd")
    }
    assert counts == {
        "visits": 10,
        "failure": 0,
        "lowConfidence": 4,
        "fallback": 1,
        "override": 3,
        "costUsd": Decimal("0.1"),
    }
    assert (rows["tier"]["fallback"], rows["review"]["medianMs"] >= 60_000) == (1, True)
    assert [each["text"] for each in report["findings"]] == [
        "'rate' was below its confidence threshold on 4 of 10 visits.",
        "'rate' was overruled by a reviewer on 3 of 10 visits.",
    ]

    admin.post(f"{runs[0].path}/", "save_test", name="An unsure rating")
    page = admin.post("/insight/", "propose", process="flow", node="rate", signal="lowConfidence")
    draft = written(world, world.api.get("/drafts")[0])
    page = admin.get(page.path)
    assert "on 4 of 10 visits" in str(model.asked[-1].body)
    assert ("Passed An unsure rating" in page, '+ "prompt": "Rate ${n}, step by step."' in page) == (True, True)
    assert world.api.get("/processes/flow")["version"] == 1
    assert "Deployed flow, version 2." in admin.post(
        page.path, "deploy", source=draft["source"], revision=draft["revision"]
    )
