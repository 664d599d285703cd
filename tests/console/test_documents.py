"""What every kind of document has: a list, New, Edit, source, versions, rollback, and a mark when it is behind."""

import re

import pytest

from engine.protocol import exact
from tests.console.scenes import MARKUP
from tests.support.documents import agent, human, node, process, tool_server

CAPABILITY = """\
format: rulith.capability/v1
name: desk
version: {number}
description: "{words}"
facts:
  request: {{ from: input, key: [], fields: {{ order: text }} }}
cases:
  help: {{ goal: Help., opens: request, outcomes: {{ done: 'request(order: O)' }} }}
"""
AGENT = 'format: rulith.agent/v1\nname: clerk\ndescription: "{words}"\ncapabilities: [desk@1]\n'
KINDS = {
    "process": ("/processes/", "flow", lambda words: process(human(), description=words)),
    "tool-server": ("/tool-servers/", "shop", lambda words: tool_server("https://shop.test/mcp", description=words)),
    "capability": ("/capabilities/", "desk@1", lambda words: CAPABILITY.format(number=1, words=words)),
    "agent": ("/agents/", "clerk", lambda words: AGENT.format(words=words)),
    "form": (
        "/forms/",
        "details",
        lambda words: exact.dumps({"description": words, "fields": [{"id": "note", "type": "string", "label": words}]}),
    ),
}


def deploy(world, kind, words="First."):
    return world.deploy(KINDS[kind][2](words), "details.yaml")


def live(world, key):
    [document] = world.api.get(f"/documents/{key}")
    return document


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_listed_and_has_its_source_versions_and_rollback(world, admin, operator, kind):
    section, key, text_of = KINDS[kind]
    path = f"{section}{key}/"
    empty = admin.get(section)
    assert ("is deployed" in empty, f'href="/designer/new/?kind={kind}"' in empty.html) == (True, True)
    assert f'<a href="{section}" aria-current="page"' in empty.html
    if kind == "agent":
        deploy(world, "capability")
    deploy(world, kind), deploy(world, kind, MARKUP)

    edit = f'href="/designer/new/?kind={kind}&amp;key={key.replace("@", "%40")}"'
    listed, newest, earlier = admin.get(section), admin.get(path), admin.get(f"{path}?version=1")
    assert f'href="{path}"' in listed.html
    assert [(edit in each.html, MARKUP in each.html) for each in (listed, newest, earlier)] == [(True, False)] * 3
    assert ("Changes from version 1" in newest, "Roll back" in newest, "First." in earlier) == (True, False, True)
    assert not re.search("/designer/|Roll back", operator.get(f"{path}?version=1").html + operator.get(section).html)

    going_back = {"number": 1, "latest": 2, "comment": "It broke."}
    assert operator.post(path, "roll_back", **going_back).status == 403
    stale = admin.post(f"{path}?version=1", "roll_back", **going_back | {"latest": 1})
    assert (stale.status, "at version 2 now" in stale, "It broke." in stale) == (409, True, True)
    assert "Rolled back to version 1: It broke." in admin.post(path, "roll_back", **going_back)
    admin.post(path, "roll_back", **going_back)
    assert (live(world, key)["version"], live(world, key)["source"]) == (3, text_of("First."))


def test_whatever_is_behind_is_marked_and_updated_with_what_it_uses(world, admin, operator):
    deploy(world, "capability"), deploy(world, "agent")
    for key in ("flow", "other"):
        world.deploy(process(node("case", "case", agent="clerk", case="help", inputs={"order": "order"}), key=key))
    assert "behind" not in admin.get("/processes/").text + admin.get("/agents/clerk/").text

    deploy(world, "capability", "Second.")

    assert "It uses version 1 of the Capability desk@1 , and version 2 is live" in admin.get("/agents/clerk/")
    assert "It uses the Agent clerk , which is behind" in admin.get("/processes/flow/")
    assert "Used by clerk Agent behind" in admin.get("/capabilities/desk@1/")
    assert [admin.get(each).text.count("behind") for each in ("/processes/", "/agents/")] == [2, 1]
    assert operator.post("/processes/flow/", "update").status == 403

    assert "behind" not in admin.post("/processes/flow/", "update")
    assert "up to date already" in admin.post("/processes/flow/", "update")
    assert [live(world, key)["version"] for key in ("clerk", "flow", "other")] == [2, 2, 1]

    admin.post("/capabilities/desk@1/", "roll_back", number=1, latest=2, comment="No.", update_dependants="on")
    assert "behind" not in admin.get("/processes/")
    world.deploy(CAPABILITY.format(number=2, words="Another number."))
    assert "It names a lower number than desk@2" in admin.get("/agents/clerk/")
    assert "desk@2 Another number. 0 0 Nothing yet" in admin.get("/capabilities/")


def test_an_update_that_does_not_fit_says_why_and_deploys_nothing(world, admin):
    deploy(world, "tool-server")
    world.deploy(process(agent(tools=["shop/refund"])))
    world.deploy(tool_server("https://shop.test/mcp", {"get_order": {"policy": "read"}}))

    page = admin.post("/processes/flow/", "update")

    assert (page.status, "lists no tool 'refund'" in page, live(world, "flow")["version"]) == (400, True, 1)


def test_an_agent_that_is_served_to_outside_agents_marks_its_own_model_as_not_theirs(world, admin):
    deploy(world, "capability"), deploy(world, "agent")
    assert re.search(r"Version 1 of 1 .* 24 turns .*slots in use", admin.get("/agents/clerk/").text)

    world.deploy(AGENT.format(words="") + "gateway: { callers: [bots] }\n")

    above, _, below = admin.get("/agents/clerk/").text.partition("not used by outside agents")
    assert ("24 turns" in above, "Default model" in above, "24 turns" in below) == (False, False, True)
