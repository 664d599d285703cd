"""A deploy names what it leaves behind, and can deploy that too."""

import pytest

from tests.console.visitor import ADMIN, Visitor
from tests.support.cases import MUG, Example
from tests.support.documents import agent, human, node, process, task, tool_server
from tests.support.refunds import Refunds

LOWER = ("Before + A <= 100", "Before + A <= 10")
DECLARED = [{"name": "paid"}]


def calling(callee, key):
    return process(node("call", "call-process", process=callee, outputs={"paid": "paid"}), key=key)


def names(dependants):
    return [each["key"] for each in dependants]


def deploy_and_update(world, source):
    return world.api.send("POST", "/processes/deploy?updateDependants=true", files={"file": ("any.yaml", source)})


def test_a_lowered_threshold_reaches_new_cases_once_the_dependants_are_updated(world, client_cli):
    shop = Example(world, "refunds")
    inputs = {"order": "order", "message": "message"}
    world.deploy(process(node("case", "case", agent=shop.agent, case=shop.type, inputs=inputs)))
    shop.open(MUG | {"order": "B-3"})
    shop.edit(*LOWER)
    capability = next(shop.folder.glob("*.capability.yaml"))

    said = client_cli("deploy", capability)[1]
    assert f"Behind: agent {shop.agent}, version 1" in said
    assert "Behind: process flow, version 1" in said
    assert "--update-dependants" in said
    assert "1 open Case keeps" in said

    said = client_cli("deploy", capability, "--update-dependants")[1]
    assert f"Updated agent {shop.agent}, now version 2.\nUpdated process flow, now version 2.\n" in said
    assert "Behind" not in said
    assert "1 open Case keeps" in said
    direct, [through_process] = shop.open(MUG), world.start(**MUG).children
    shop.work()
    assert (shop.amounts, len(direct.tasks), len(through_process.tasks)) == ([], 1, 1)


def test_a_new_address_reaches_a_process_through_its_parents_and_delegators(world):
    refunds = Refunds(world)
    refunds.govern(variables=[{"name": "wanted"}, {"name": "answer"}])
    each = {"items": "all", "item_input": "wanted", "outputs": {"a": "answer"}, "results": "done", "max_items": 5}
    world.deploy(process(node("each", "for-each", process="flow", **each), key="batch", variables=[{"name": "all"}]))
    world.deploy(process(agent(delegates=[{"process": "batch", "outputs": ["all"]}]), key="a_boss"))
    world.deploy(process(task(), key="unrelated"))
    old_shop, refunds.shop = refunds.shop, world.shop()
    refunds.shop.define("refund", schema={"type": "object"})

    told = world.deploy(refunds.document())["dependants"]
    assert names(told["behind"]) == ["flow", "batch", "a_boss"]

    told = deploy_and_update(world, refunds.document()).json()["dependants"]
    assert (names(told["updated"]), told["behind"]) == (["flow", "batch", "a_boss"], [])
    world.start("batch", all=["refund:A-17:5 "])
    world.work()
    assert (refunds.paid, old_shop.effects) == (["5"], [])


def test_a_form_and_a_rollback_name_their_dependants_and_count_running_instances(world):
    world.form({"id": "a", "type": "string", "label": "A"})
    world.deploy(process(human(formKey="details"), key="child", variables=DECLARED))
    world.deploy(calling("child", "flow"))
    world.start()

    told = world.deploy('{"title": "T", "fields": [{"id": "b", "type": "string", "label": "B"}]}', "details.json")
    assert (names(told["dependants"]["behind"]), told["dependants"]["runningInstances"]) == (["child", "flow"], 2)

    rollback = "/processes/child/versions/1/rollback"
    assert names(world.api.post(rollback, {"comment": "Why."})["dependants"]["behind"]) == ["flow"]
    told = world.api.post(f"{rollback}?updateDependants=true", {"comment": "Why."})
    assert names(told["dependants"]["updated"]) == ["flow"]


def test_the_console_says_what_a_deploy_leaves_behind_and_can_update_it(world):
    world.deploy(process(task(), key="child", variables=DECLARED))
    world.deploy(calling("child", "flow"))
    admin, [live] = Visitor(*ADMIN), world.api.get("/processes?key=child")
    changed = process(human(), key="child", variables=DECLARED)

    path = f"/designer/new/?from={live['deploymentId']}"
    assert "Deploy also updates Process flow" in admin.get(path)
    assert "Behind: process flow" in admin.post(path, "deploy", source=changed, replacing=1, dependant="process flow")
    assert "Behind: process flow" in admin.post("/processes/child/", "roll_back", number=1, latest=2, comment="Why.")

    ticked = {"update_dependants": "on"}
    assert "Updated process flow, now version 2" in admin.post(path, "deploy", source=changed, replacing=3)
    assert "Updated process flow, now version 3" in admin.post(
        "/processes/child/", "roll_back", number=1, latest=4, comment="Why.", **ticked
    )


def test_only_the_unticked_dependants_stay_behind(world, admin):
    world.deploy(process(task(), key="child", variables=DECLARED))
    for caller, callee in (("kept", "child"), ("moved", "child"), ("above", "kept")):
        world.deploy(calling(callee, caller))
    ticks = {
        "dependant": ["process kept", "process moved", "process above"],
        "update": ["process moved", "process above"],
    }

    changed = process(human(), key="child", variables=DECLARED)
    page = admin.post("/designer/new/?kind=process&key=child", "deploy", source=changed, **ticks)

    versions = {each["id"]: each["version"] for each in world.api.get("/processes")}
    assert versions == {"child": 2, "moved": 2, "kept": 1, "above": 1}
    assert "Updated process moved, now version 2. Behind: process kept, version 1. Behind: process above" in page
    assert ("Updated process above" in page, "call each other" in page) == (False, False)


def test_a_dependant_that_no_longer_fits_refuses_the_whole_deploy_unless_it_is_mended_in_it(world, client_cli):
    def server(tool):
        return tool_server("http://127.0.0.1:1/mcp", {tool: {"policy": "read"}})

    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop")
    world.deploy(server("find"))
    world.deploy(process(agent(tools=["shop/find"])))
    world.deploy(calling("flow", "parent"))

    refusal = deploy_and_update(world, server("search")).json()
    assert "the process 'flow' cannot be updated" in refusal["message"]
    assert "lists no tool 'find'" in refusal["message"]
    assert [each["version"] for each in world.api.get("/documents/shop")] == [1]

    files = {"shop_yaml": server("search"), "flow_yaml": process(agent(tools=["shop/search"]))}
    assert client_cli("deploy", ".", "--update-dependants", **files)[1].splitlines() == [
        "Deployed tool-server shop, version 2.",
        "Deployed process flow, version 2.",
        "Updated process parent, now version 2.",
    ]


def test_an_agent_that_names_a_lower_number_of_the_capability_is_told_to_name_the_new_one(world):
    shop = Example(world, "refunds")
    source = next(shop.folder.glob("*.capability.yaml")).read_text().replace("version: 1", "version: 2")

    told = deploy_and_update(world, source).json()["dependants"]

    assert told["updated"] == []
    assert f"The Agent {shop.agent} names refunds@1" in " ".join(told["summary"])


@pytest.mark.parametrize("update", [False, True])
def test_processes_that_call_each_other_stay_behind_and_the_answer_says_so(world, update):
    world.deploy(process(key="a"))
    world.deploy(calling("a", "b"))

    files = {"file": ("a.yaml", calling("b", "a"))}
    told = world.api.post("/processes/deploy", params={"updateDependants": update}, files=files)["dependants"]

    assert sorted(names(told["behind"])) == ["a", "b"]
