"""Adding a tool server by its address, and changing its rules from the form."""

import pytest
import yaml

from engine.access import credentials
from engine.access.models import DEFAULT_PROJECT
from tests.console.html_forms import fields_of
from tests.console.scenes import MARKUP
from tests.console.visitor import Visitor
from tests.support.documents import agent, process, tool_server
from tests.support.gateway import LARGE, OWN_ORDER, Gateway
from tests.support.tool_server import object_of

ADD, RULES, TOKEN = "/tool-servers/_add/", "/tool-servers/shop/rules/", "shop-secret-token"
ASK_ABOVE_100 = {"constitution-0-approvers": "finance", "constitution-0-measure": "refund/amount"}
ASK_ABOVE_100 |= {"constitution-0-amount": "100", "tool-refund-policy": "write"}
AT_MOST_500 = {"limits-0-amount": "500", "limits-0-measure": "refund/amount"}
BY_HAND = """\
# Owned by the payments team.
name: shop
transport: streamable-http
url: URL
headers: { X-Tenant: north }
gateway:
  callers: bots  # The support agent.
  hold: 30
tools:
  # Cheap, and safe to repeat.
  get_order: { policy: read }
  # Nobody uses this any more.
  notify: { policy: write, idempotency: none }
  refund:
    policy: approval_required  # Since the audit.
    approvers: [finance]
    idempotency: key
    once_per: [order_id]

constitution:
  - id: positive
    text: No negative refunds.
    action: refund
    require: 'refund(amount: A), A > 0'
  # Agreed with finance.
  - id: large
    text: Finance approves refunds above 100.
    action: [refund]
    require: 'refund(amount: A), A <= 100'
    else: { review: finance, quorum: 2 }
limits:
  - { id: daily, text: A day's budget., action: refund, sum: amount, every: day, max: 500.00, match: exact }
"""


@pytest.fixture
def gateway(world):
    return Gateway(world)


def press(visitor, page, button, changes=None):
    return visitor.post(RULES, button, **fields_of(page, "rules") | (changes or {}))


def live_text(world):
    [document] = world.api.get("/documents/shop")
    return document["source"]


def by_hand(gateway):
    gateway.world.deploy(source := BY_HAND.replace("URL", gateway.shop.url))
    return source


@pytest.mark.thorough
def test_a_server_is_added_with_a_threshold_and_a_limit_that_hold(world, admin):
    gateway = Gateway(world, token=TOKEN)
    gateway.shop.define("odd", f"{MARKUP} {TOKEN}\nname: injected")
    rules = admin.post(ADD, "connect", url=gateway.shop.url, name="shop", token=TOKEN)
    assert (rules.path, "Refund an order." in rules, world.api.get("/documents/shop")) == (RULES, True, [])

    chosen = ASK_ABOVE_100 | AT_MOST_500 | {"tool-notify-policy": "", "gateway-callers": "bots"}
    page = press(admin, rules, "deploy", chosen)

    assert "Ask finance when the amount of refund is above 100." in page
    assert not any(text in rules.html + page.html + live_text(world) for text in (TOKEN, "injected"))
    assert MARKUP not in rules.html + page.html
    with world.worker():
        caller = gateway.caller()
        assert "notify" not in caller.tools()
        amounts = [100, 101, 99, 98, 97, 96, 11]
        states = [
            caller.call("refund", hold=0 if each == 101 else 30, order_id="A-1", amount=each).state for each in amounts
        ]
    assert states == ["done", "pending", "done", "done", "done", "done", "denied"]
    assert [each.arguments["amount"] for each in gateway.shop.effects] == [100, 99, 98, 97, 96]

    assert "Nothing has changed." in press(admin, rules, "deploy", chosen)
    tried = press(admin, admin.get(RULES), "backtest", {"constitution-0-amount": "97"})
    assert "3 calls of refund would have needed review" in tried
    assert world.api.get("/documents/shop")[0]["version"] == 1


def test_listing_obeys_the_allow_list_and_gives_the_whole_line(world, gateway, admin):
    gateway.shop.stop()  # If it were asked, the refusal would be that it cannot be reached.
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "crm")
    refused = admin.post(ADD, "connect", url=gateway.shop.url, name="shop", token=TOKEN)
    assert ("RULITH_AGENT_ALLOWED_TOOLS=crm,shop " in refused, gateway.shop.url in refused.html) == (True, True)
    assert (TOKEN in refused.html, world.api.get("/tool-credentials")) == (False, [])

    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", f"{gateway.shop.url}/other")
    refused = admin.post(ADD, "connect", url=gateway.shop.url, name="shop")
    assert f"RULITH_AGENT_ALLOWED_TOOLS={gateway.shop.url}/other,{gateway.shop.url} " in refused

    gateway.shop.start()
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop/refund")
    page = admin.post(ADD, "connect", url=gateway.shop.url, name="shop")
    assert [name for name in fields_of(page, "rules") if name.endswith("-policy")] == ["tool-refund-policy"]

    press(admin, page, "deploy")
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "")
    assert "its tools were not asked for" in press(admin, admin.get(RULES), "list_tools")


@pytest.mark.thorough
def test_adding_says_what_is_wrong_and_replaces_no_other_secret(world, admin):
    shop = Gateway(world, token=TOKEN).shop
    world.api.put("/tool-credentials/shop-key", {"secret": "somebody-elses"})
    good = {"url": shop.url, "name": "shop", "token": TOKEN}
    for change, said in [
        ({"url": "shop"}, "not a web address"),
        ({"name": "My Shop"}, "cannot be called 'My Shop'"),
        ({"token": ""}, "It needs a token."),
        ({"token": "wrong-token"}, "Check its token."),
        ({"token": "curly“"}, "ASCII"),
    ]:
        assert said in admin.post(ADD, "connect", **good | change)
    assert "may not change tool credentials" in Visitor("deployer", "rulith-deployer").post(ADD, "connect", **good)

    admin.post(ADD, "connect", **good)
    press(admin, admin.post(ADD, "connect", **good), "deploy")

    assert yaml.safe_load(live_text(world))["credential"] == "shop-key-2"
    assert credentials.reveal(DEFAULT_PROJECT, "shop-key") == "somebody-elses"
    assert "already a tool server 'shop'" in admin.post(ADD, "connect", **good)
    assert "amount of refund" in press(admin, admin.get(RULES), "list_tools")


@pytest.mark.thorough
def test_a_refusal_marks_its_field_and_keeps_what_was_typed(world, gateway, admin):
    rules = admin.post(ADD, "connect", url=gateway.shop.url, name="shop")
    for change, said in [
        ({"constitution-0-amount": "1,00"}, "Write a number"),
        ({"constitution-0-approvers": " , "}, "Name 1 to 20 groups"),
        ({"tool-refund-policy": ""}, "refund is not offered"),
        ({"tool-refund-policy": "read"}, "Only writes are counted"),
        ({"limits-0-per": "customer"}, "refund has no 'customer'"),
        ({"tool-notify-approvers": ""}, "Name the groups that approve"),
    ]:
        typed = ASK_ABOVE_100 | AT_MOST_500 | change
        page = press(admin, rules, "deploy", typed)
        assert (page.status, said in page, typed.items() <= fields_of(page, "rules").items()) == (400, True, True), said
    assert world.api.get("/documents/shop") == []

    always = ASK_ABOVE_100 | {"tool-refund-policy": "approval_required"}
    assert "needs approval anyway" in press(admin, rules, "preview", always)
    assert "every call of refund still needs approval" in press(admin, rules, "deploy", always)


def test_changing_rules_touches_nothing_else_in_the_text(world, gateway, admin):
    source = by_hand(gateway)
    rules = admin.get(RULES)
    assert "No negative refunds." in rules
    assert "Nothing has changed." in press(admin, rules, "deploy")
    assert "is about refund. Remove that rule too" in press(admin, rules, "deploy", {"tool-refund-policy": ""})
    assert "This still says 100" in press(admin, rules, "deploy", {"constitution-0-amount": "250.50"})

    changes = {"constitution-0-amount": "250.50", "constitution-0-text": "Finance approves large refunds."}
    changes |= {"limits-0-amount": "900", "tool-notify-policy": "", "tool-refund-policy": "write"}
    press(admin, rules, "deploy", changes | {"gateway-callers": "bots, desks"})

    for old, new in [
        ("callers: bots", "callers: [bots, desks]"),
        ("  # Nobody uses this any more.\n  notify: { policy: write, idempotency: none }\n", ""),
        ("policy: approval_required", "policy: write"),
        ("    approvers: [finance]\n", ""),
        ("Finance approves refunds above 100.", "Finance approves large refunds."),
        ("A <= 100", "A <= 250.50"),
        ("max: 500.00", "max: 900"),
    ]:
        source = source.replace(old, new)
    assert live_text(world) == source


@pytest.mark.thorough
@pytest.mark.parametrize("written", ["as YAML", "as JSON"])
def test_rules_are_added_and_removed_with_arguments_from_a_new_listing(world, gateway, admin, written):
    if written == "as YAML":
        by_hand(gateway)
    else:
        daily = {"id": "daily", "text": "A budget.", "action": "refund", "sum": "amount", "every": "day", "max": 500}
        gateway.deploy(OWN_ORDER, LARGE, limits=[daily])
    before = yaml.safe_load(live_text(world))
    gateway.shop.define("Top-Up.v2", "Adds credit.", object_of(cents="integer"))
    rules = press(admin, press(admin, admin.get(RULES), "list_tools"), "add_threshold")

    added = {"constitution-1-approvers": "sales", "constitution-1-measure": "Top-Up.v2/cents"}
    added |= {"constitution-1-amount": "5", "constitution-1-observe": "on", "tool-Top-Up.v2-policy": "write"}
    page = press(admin, rules, "preview", added | {"constitution-0-remove": "on", "limits-0-remove": "on"})
    assert "top_Up_v2(cents: A)" in page
    press(admin, page, "deploy")

    after = yaml.safe_load(live_text(world))
    [kept, new] = after.pop("constitution")
    assert (kept, new["require"], new["observe"]) == (before["constitution"][0], "top_Up_v2(cents: A), A <= 5", True)
    assert after["tools"].pop("Top-Up.v2") == {"policy": "write", "idempotency": "none", "description": "Adds credit."}
    assert after == {name: value for name, value in before.items() if name not in ("constitution", "limits")}


def test_a_change_that_somebody_deployed_meanwhile_is_shown_and_kept(world, gateway, admin):
    source = by_hand(gateway)
    world.deploy(process(agent(tools=["shop/refund"])))
    rules = admin.get(RULES)
    world.deploy(theirs := source.replace("quorum: 2", "quorum: 3").replace("max: 500.00", "max: 50"))

    refused = press(admin, rules, "deploy", {"constitution-0-approvers": "auditors", "constitution-0-text": ""})
    assert (refused.status, "quorum: 3" in refused, live_text(world)) == (409, True, theirs)
    page = press(admin, refused, "deploy")

    after = yaml.safe_load(live_text(world))
    assert (after["constitution"][1]["else"], after["limits"][0]["max"]) == ({"review": ["auditors"], "quorum": 3}, 50)
    assert "Updated process flow" in page


@pytest.mark.thorough
def test_limits_that_somebody_removed_meanwhile_stay_removed(world, gateway, admin):
    source = by_hand(gateway)
    rules = press(admin, press(admin, admin.get(RULES), "list_tools"), "add_limit")
    world.deploy(source.partition("limits:")[0])

    refused = press(admin, rules, "deploy", {"limits-1-amount": "9", "limits-1-measure": "notify/"})
    press(admin, refused, "deploy")

    assert [limit["action"] for limit in yaml.safe_load(live_text(world))["limits"]] == ["notify"]


def test_a_limit_starts_a_new_total_only_for_another_measure(world, gateway, admin):
    by_hand(gateway)
    press(admin, admin.get(RULES), "deploy", {"limits-0-amount": "600"})
    assert yaml.safe_load(live_text(world))["limits"][0]["id"] == "daily"

    press(admin, admin.get(RULES), "deploy", {"limits-0-measure": "refund/", "limits-0-text": ""})

    [limit] = yaml.safe_load(live_text(world))["limits"]
    assert (limit["id"] == "daily", "sum" in limit, limit["match"]) == (False, False, "exact")
    assert limit["text"] == "At most 600 calls of refund each day."


def test_too_many_changed_tools_are_refused_with_the_limit(world, admin):
    tools = {f"tool{number}": {"policy": "read"} for number in range(31)}
    world.deploy(tool_server("https://shop.test/mcp", tools))

    page = press(admin, admin.get(RULES), "deploy", {f"tool-{name}-policy": "write" for name in tools})

    assert (page.status, "changes up to 30 at a time" in page) == (400, True)
