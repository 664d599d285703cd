"""Forms and the canvas change a document's text, and nothing else in it."""

import re
from random import Random

import pytest

from engine.apl import flow_edits, palette
from engine.definitions import authoring, documents
from engine.library import Version
from engine.protocol.documents import yaml_text
from engine.protocol.documents.checking import Surroundings
from engine.protocol.errors import InvalidRequest
from tests.design.editor import edit, problems, text_in
from tests.support.cases import EXAMPLES, Example
from tests.support.documents import agent, human, node, process, task

COMMENTED = """# The top.
version: abada.io/v1
metadata: {name: Flow}   # odd   spacing
flow:
  entry: start
  nodes:
  - { id: start, type: webhook, next: think }  # inline

  # About thinking.
  - id: think
    type: agent
    budget_usd: 0.250 # exact
    prompt: Old. # why
    tools:
      - { ref: shop/reserve, policy: approval_required, approvers: [finance] }
    output_schema:
      # inside
      type: object
    next: done
  # About the end.
  - id: done
    type: end
"""
BRANCHING = """version: abada.io/v1
metadata: { name: Flow }
flow:
  entry: start # the way in
  nodes:
    - { id: start, type: webhook, next: choose }
    - id: choose # beside an id
      type: condition
      rules: # beside a key
        # above a rule
        - if: amount > 100 # beside a test
          then: review # beside a target
        - { else: work } # beside a default
    - id: review
      type: human-input
      assignees: [finance]
      outcomes:
        accept: { next: work } # beside an outcome
        # between outcomes
        refuse:
          next: done
      on_timeout: { after: P1D, then: done } # beside a boundary
    - { id: work, type: engine-task, service: work, on_error: review, # inside braces
        next: done }
    - { id: done, type: end }
# at the bottom
"""
REFUNDS = (EXAMPLES / "refunds/refunds.capability.yaml").read_text()


def nodes_of(answer):
    return {each["id"]: each for each in yaml_text.read(answer["source"]).value["flow"]["nodes"]}


def test_a_form_changes_its_fields_and_keeps_every_comment(world, admin):
    world.shop()
    form = edit(admin, COMMENTED, "think")["parts"]["node"]
    assert all(
        choice in form for choice in ('<option value="gpt-6.1-terra">', 'value="shop/reserve" checked', "# inside")
    )
    assert edit(admin, COMMENTED, "think", {"tools": ["shop/reserve"], "budget_usd": "0.250"})["source"] == COMMENTED

    typed = {"prompt": "One: two.\r\nThree # four", "id": "decide", "model": "gpt-6.1-terra", "budget_usd": ""}
    changed = edit(admin, COMMENTED, "think", typed)
    expected = COMMENTED.replace("Old. # why", "| # why\n      One: two.\n      Three # four")
    expected = re.sub(r"think\b", "decide", expected).replace("budget_usd: 0.250 # exact", "# exact")
    assert changed["source"] == expected.replace("next: done\n", "next: done\n    model: gpt-6.1-terra\n")
    assert (changed["node"], changed["marks"]) == ("decide", [])

    typed = {"tools": ["shop/reserve", "shop/notify"], "output_schema": "# inside\ntype: string\nminLength: 1"}
    assert (
        "approvers: [finance] }\n      - shop/notify\n    output_schema:\n      # inside\n      type: string\n"
        in edit(admin, COMMENTED, "think", typed)["source"]
    )
    assert (
        '{ id: start, type: webhook, next: think, description: "a, b" }  # inline'
        in edit(admin, COMMENTED, "start", {"description": "a, b"})["source"]
    )


def test_what_a_form_cannot_do_leaves_the_text_alone_and_keeps_the_typing(admin):
    shared = COMMENTED.replace("prompt: Old.", "prompt: &p Old.\n    description: *p")
    for source, field, typed, said in [
        (COMMENTED, "output_schema", "{oops", "not valid YAML"),
        (COMMENTED, "budget_usd", "1,5", "Write a number"),
        (COMMENTED, "id", "two words", "Start with a letter"),
        (shared, "prompt", "New.", "anchor"),
    ]:
        answer = edit(admin, source, "think", {field: typed}, choose="done")
        assert (answer["source"], answer["node"], answer["faults"]) == (source, "think", [field])
        assert (said in answer["parts"]["node"], typed in answer["parts"]["node"]) == (True, True)
    for broken in ("", "[", "flow: 1", "flow: {nodes: [1]}", "a: 1"):
        assert edit(admin, broken, "think", insert="agent")["refusal"]


def test_a_node_cannot_take_an_id_in_use_and_its_new_id_reaches_every_field_that_names_it(admin):
    broken = task("broken", on_error="review", next="review", service=7)
    source = process(agent(reviewed_by={"node": "review", "accept": "a"}, next="broken"), broken, human())

    refused = edit(admin, source, "review", {"id": "broken"})
    assert (refused["source"], "is in use" in refused["parts"]["node"]) == (source, True)
    renamed = edit(admin, source, "review", {"id": "check"})["source"]
    assert yaml_text.read(renamed).value == yaml_text.read(source.replace('"review"', '"check"')).value


def test_a_node_added_after_a_condition_is_reached_and_one_that_is_not_is_warned_of(admin, cli):
    branching = edit(admin, palette.BLANK, insert="condition")
    assert 'data-field="next"' not in branching["parts"]["node"]
    reviewed = edit(admin, branching["source"], branching["node"], insert="human-input")
    assert (nodes_of(reviewed)["choose"]["rules"][0]["then"], reviewed["marks"]) == ("review", [])

    bypassed = edit(admin, reviewed["source"], "choose/rules/0/then", join="done")
    warning = "No flow from the start reaches 'review', so it never runs."
    assert warning in bypassed["parts"]["problems"].replace("&#x27;", "'")
    assert warning in "".join(cli("validate", "flow.yaml", flow_yaml=bypassed["source"])[1:])


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        (["amount", ">", "19.90"], "amount > 19.90"),
        (["code", "==", "17"], 'code == "17"'),
        (["other", "!=", 'a "b"'], 'other != "a \\"b\\""'),
        (["amount > 1 && urgent", "", ""], "amount > 1 && urgent"),
        (["amount", ">", "1,000"], "true"),
    ],
)
def test_a_branch_is_written_from_words_and_shown_in_the_same_words(admin, typed, written):
    declared = [{"name": "amount", "type": "number"}, {"name": "code", "type": "string"}]
    choose = node("choose", "condition", rules=[{"if": "true", "then": "done"}, {"else": "done"}])
    answer = edit(admin, process(choose, variables=declared), "choose", {"rules.0.if": typed})
    assert nodes_of(answer)["choose"]["rules"][0]["if"] == written
    assert answer["faults"] == (["rules.0.if"] if written == "true" else [])
    assert edit(admin, answer["source"], "choose", {"rules.0.if": typed})["saved"] is None
    assert f'value="{typed[1].replace(">", "&gt;")}" selected' in answer["parts"]["node"]


def test_deleting_and_joining_keep_a_process_valid(admin):
    source = process(task("first"), human(outcomes={"yes": {"next": "last"}, "no": {"next": "done"}}), task("last"))

    deleted = edit(admin, source, "last", delete="")
    assert (nodes_of(deleted)["review"]["outcomes"]["yes"]["next"], deleted["marks"]) == ("done", [])
    one_way = edit(admin, source, "review/outcomes/no/next", delete="")
    assert (nodes_of(one_way)["review"], one_way["marks"]) == (human(next="last"), [])
    looped = edit(admin, source, "review/outcomes/no/next", join="first")
    assert (nodes_of(looped)["first"]["loop"], looped["marks"]) == ({"max_iterations": 3}, [])
    for chosen, button in [("start", {"delete": ""}), ("done", {"delete": ""}), ("done", {"join": "first"})]:
        refused = edit(admin, source, chosen, **button)
        assert (refused["source"], bool(refused["refusal"])) == (source, True)


@pytest.mark.parametrize("blank", [palette.BLANK, process()], ids=["block", "json"])
def test_each_node_of_the_palette_is_ready_to_deploy(world, admin, blank):
    assert admin.get("/designer/new/").html.count('" disabled title="') == 4
    world.setenv("RULITH_SCRIPTS_ENABLED", "true")
    Example(world, "refunds")
    needed = [{"name": name, "required": True} for name in ("order", "amount")]
    world.deploy(process(human(), key="child", variables=needed))
    assert '" disabled title="' not in admin.get("/designer/new/").html
    for kind in palette.READY:
        answer = edit(admin, blank, insert=kind)
        assert problems(answer) == [], kind
        assert f'data-node="{answer["node"]}"' in answer["parts"]["graph"]


def test_each_kind_begins_valid_and_under_a_key_that_is_not_in_use(world, admin):
    assert "An Agent needs a Capability" in admin.get("/designer/new/?kind=agent")
    for kind in documents.CHECKS:
        keys = []
        for do in ("deploy", "save", "deploy"):
            page = admin.get(path := f"/designer/new/?kind={kind}")
            assert ("allow-list does not cover" if kind == "tool-server" else "No problems.") in page
            keys.append(re.search(r'<h1 id="key">(.*?)</h1>', page.html)[1])
            answer = admin.post(path, do, source=text_in(page), **{"form_key": keys[-1]} if kind == "form" else {})
            assert do == "save" or f"Deployed {keys[-1]}, version 1." in answer
        assert len(set(keys)) == 3
    assert admin.get("/designer/new/?kind=poem").status == 404


def test_every_row_that_a_document_s_form_adds_is_valid_and_can_be_removed(world, admin):
    added = 0
    for kind in ("process", "capability", "form"):
        blank = text_in(page := admin.get(f"/designer/new/?kind={kind}"))
        for name in re.findall(r'data-add="([^"]+)"', page.html):
            answer = edit(admin, blank, add=name)
            assert (problems(answer), answer["source"] != blank) == ([], True), name
            last = re.findall(rf'data-remove="({name}\.\d+)"', answer["parts"]["node"])[-1]
            assert edit(admin, answer["source"], remove=last)["source"] == blank
            added += 1
    assert added == 4
    assert "Add field" in edit(admin, blank, remove="fields.0")["parts"]["node"]


def test_a_capability_has_a_graph_and_forms_too(admin):
    opened = edit(admin, REFUNDS, "clause:in-time")["parts"]
    flows = ("clause:in-time action:refund", "action:read_order fact:item")
    assert all(f'data-flow="{flow}"' in opened["graph"] for flow in flows)
    assert "Now - order delivered is at most (days)" in opened["node"]
    changed = edit(admin, REFUNDS, "clause:in-time", {"require.0": "30", "else": "legal, finance"})["source"]
    reworded = REFUNDS.replace("for 60 days", "for 30 days")
    assert changed == reworded.replace("days(60)'", "days(30)'\n    else: { review: [legal, finance] }")

    changed = edit(admin, REFUNDS, "clause:large-refund", {"else": ""})
    assert changed["source"] == REFUNDS.replace("{ review: [finance] }", "deny")
    assert edit(admin, REFUNDS, "clause:large-refund", {"id": "in-time"})["faults"] == ["id"]
    misspelt = edit(admin, REFUNDS, "action:refund", {"when": "dew(order: O, amount: A, after: Repaid)"})
    [mark] = misspelt["marks"]
    assert "dew" in misspelt["source"].splitlines()[mark["row"]]


def random_edit(random, source):
    nodes = flow_edits.listed(source)
    ids, flows = [each["id"] for each in nodes], flow_edits.exits(nodes)
    chosen = random.choice(ids + [flow_edits.flow_name(ids[each.position], each.field) for each in flows])
    match random.choice(["insert", "insert", "join", "join", "delete", "delete", "rename"]):
        case "insert":
            names = authoring.palette_names({"agents": {}, "processes": {}})
            return flow_edits.insert(source, random.choice(list(palette.READY)), chosen, names)[0]
        case "join":
            return flow_edits.join(source, chosen, random.choice(ids))
        case "rename":
            return flow_edits.rename(source, random.choice(ids), random.choice([*ids, "null", "no", "a", "fork-a"]))
    return flow_edits.delete(source, chosen)


@pytest.mark.parametrize("seed", range(6))
def test_random_canvas_edits_keep_every_comment_and_a_graph_that_can_be_drawn(seed):
    random, source, made = Random(seed), BRANCHING if seed % 2 else COMMENTED, 0
    comments = sorted(re.findall(r"# .*", source))
    for _ in range(15):
        try:
            source, made = random_edit(random, source), made + 1
        except InvalidRequest as refusal:
            assert "anchor" not in refusal.message, source  # noqa: PT017
            continue
        graph = documents.check(documents.read(source), Surroundings()).definition
        assert graph is not None, source
        assert sorted(re.findall(r"# .*", source)) == comments, source
        nodes = flow_edits.listed(source)
        followed = sorted((nodes[each.position]["id"], each.target) for each in flow_edits.exits(nodes))
        assert followed == sorted((each.id, target) for each in graph.nodes.values() for _, target in each.exits())
        assert {target for _, target in followed} <= graph.nodes.keys(), source
    assert made >= 8


def test_a_new_name_keeps_a_deployed_processs_key(world, admin):
    source = palette.BLANK.replace("New process", "Expense check")
    world.deploy(source)
    base = Version.objects.get().id

    answer = edit(admin, source, typed={"name": "Expense review"}, base=base)

    assert (answer["key"], "Expense review" in answer["source"]) == ("expense_check", True)


def test_a_clauses_wording_follows_its_threshold(world, admin):
    source = Example(world, "refunds").folder.joinpath("refunds.capability.yaml").read_text()

    answer = edit(admin, source, "clause:large-refund", {"require.0": "10"})

    assert ("come to more than 10." in answer["source"], "<= 10'" in answer["source"]) == (True, True)


def test_text_that_is_restored_goes_on_in_its_draft_only_after_ones_own_last_save(world, admin):
    first = edit(admin, palette.BLANK, unsaved="")["saved"]
    again = {"path": first["address"], "unsaved": "", "revision": first["revision"]}
    edit(admin, palette.BLANK + "# The answer to this save is lost.\n", **again)

    assert edit(admin, palette.BLANK + "# More.\n", restored="", **again)["saved"]["address"] == first["address"]
    assert edit(admin, palette.BLANK + "# Older.\n", restored="", **again)["saved"]["address"] != first["address"]
