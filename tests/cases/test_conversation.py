"""What a Case's model is told, what a turn costs, and how a Case waits."""

import pytest

from engine.board import view
from engine.runs.journal import entries
from tests.support import vendors
from tests.support.cases import LAMP, MUG, Example, follow_the_board, then_follow
from tests.support.retail import FIRST, SECOND, Retail, cancel, read
from workers.agent import journal

STOP = ("board_stop", {"reason": "That is all."})


def test_each_change_is_told_once_and_whole_after_a_prompt_whose_start_never_changes(shop):
    message = "The mug is broken. " + "And so on. " * 1000
    case = shop.open(MUG | {"message": message})

    shop.work()

    opening, told = shop.model.asked[0].body["messages"][1]["content"], "\n".join(shop.told)
    assert (case.outcome, message in opening, "And so on" in told, "Goal:" in told) == ("refunded", True, False, False)
    assert (told.count('item(order: "B-1", name: "mug"'), "No longer eligible:\n  refund(" in told) == (1, True)
    assert opening.splitlines()[-1].startswith("The time is")
    for before, after in zip(shop.model.asked, shop.model.asked[1:], strict=False):
        sent = before.body["messages"]
        assert (after.body["tools"], after.body["messages"][: len(sent)]) == (before.body["tools"], sent)


def test_what_does_not_fit_is_said_to_be_left_out_and_can_be_viewed(shop):
    shop.script = then_follow(("board_view", {"topic": "complaint", "page": 3}), STOP)
    shop.open(MUG | {"message": "x" * view.MAX_PAGE + "The end."})

    shop.work()

    opening = shop.model.asked[0].body["messages"][1]["content"]
    assert ("characters are left out; view the topic 'complaint'" in opening, "Page" in opening) == (True, False)
    assert "The end." in shop.told[0]


def test_an_action_without_a_description_has_its_tools(world):
    retail = Retail(world, script=then_follow(STOP))
    retail.work(agent=False)
    retail.open({})

    retail.work()

    described = {
        each["function"]["name"]: each["function"]["description"] for each in retail.model.asked[0].body["tools"]
    }
    assert described["get_order_details"] == "The shop's words for get_order_details. A read of shop."


@pytest.mark.parametrize("forgets", [False, True])
def test_a_claim_ships_what_is_new_and_a_worker_that_has_forgotten_asks_for_the_rest(either, monkeypatch, forgets):
    script = then_follow(FIRST, *(("calculate", {"expression": str(n)}) for n in range(12)), STOP)
    retail, shipped, as_step = Retail(either, script=script), [], entries.as_step
    monkeypatch.setattr(
        entries, "as_step", lambda *given, **how: shipped.append(how["with_payloads"]) or as_step(*given, **how)
    )
    if forgets:
        monkeypatch.setattr(journal.Journal, "keep", lambda self: None)
    retail.open({})

    retail.work()

    assert (len(retail.told), len(retail.model.asked), len(retail.shop.received)) == (13, 14, 13)
    assert sum(shipped) > 150 if forgets else sum(shipped) <= 15


@pytest.mark.parametrize("last", ["board_wait", "board_finish"])
def test_input_that_comes_during_a_turn_is_read_before_the_case_waits_or_ends(shop, last):
    shop.edit("      declined:", "      noted: 'broken(item: \"tray\")'\n      declined:")
    shop.deploy()

    def script(asked):
        if asked.turn > 1:
            return vendors.call(("board_wait", {}))
        case.do("input", {"state": {"complaint": MUG | {"message": "Also the lid."}}})
        return vendors.call(("board_state", {"state": {"broken": [{"item": "tray", "qty": 1}]}}), (last, {}))

    shop.script, case = script, shop.open()
    shop.work()

    assert (len(shop.model.asked), "Also the lid." in shop.told[0], case.state) == (2, True, "ACTIVE")
    assert "waits for new input" in case.waiting


def test_a_waiting_case_frees_its_slot_and_goes_on_ahead_of_later_ones(shop):
    shop.world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": 1})
    waiting, served = shop.open(LAMP), shop.open()
    shop.work()
    assert (waiting.state, waiting.about()["holdsSlot"], served.outcome) == ("ACTIVE", False, "refunded")

    busy, late = shop.open(), shop.open()
    shop.work(agent=False)
    waiting.decide()
    shop.work(agent=False)

    assert shop.amounts == ["12.90", "149.00"]  # An approved call needs no slot.
    assert (busy.about()["holdsSlot"], waiting.state, "with 1 ahead" in late.waiting) == (True, "QUEUED", True)
    shop.work()
    assert waiting.outcome == "refunded"


def test_choosing_to_free_slots_reaches_the_cases_that_wait_already(shop):
    shop.world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": 1, "releaseWhileWaiting": False})
    shop.open(LAMP)
    second = shop.open()
    shop.work()
    assert second.state == "QUEUED"

    shop.world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": 1, "releaseWhileWaiting": True})
    shop.work()

    assert second.outcome == "refunded"


def test_an_exclusive_connection_keeps_the_slot(world):
    shop = Example(world, "refunds", exclusive=True, script=follow_the_board)
    case = shop.open(LAMP)
    shop.work()

    assert (case.about()["holdsSlot"], world.api.get(shop.path)["releaseWhileWaiting"]) == (True, False)
    choice = {"maxConcurrency": 1, "releaseWhileWaiting": True}
    assert "exclusive" in str(world.api.refusal("PUT", f"{shop.path}/concurrency", choice))


def test_one_case_serves_one_customer(world):
    nobody = ("find_user_id_by_email", {"email": "nobody@example.com"})
    calls = [nobody, FIRST, read("#W1"), cancel("#W1"), SECOND, read("#W3"), cancel("#W3"), ("board_finish", {})]
    retail = Retail(world, script=then_follow(*calls))
    case = retail.open({})

    retail.work()

    assert (retail.cancelled, case.about()["result"]) == (["#W1"], {"Customer": "customer_1"})
    second, hidden, denied = retail.told[4:]
    assert 'customer(id: "customer_1") stands' in second
    assert ("There is none of:" in hidden, "customer_2" in hidden + denied, "own-account" in denied) == (
        True,
        False,
        True,
    )


def test_a_fact_of_the_input_can_be_written_once_too(world):
    shop = Example(world, "refunds", ("complaint: { from: input,", "complaint: { from: input, once: true,"))
    case = shop.open()

    case.do("input", {"state": {"complaint": MUG}})
    for body in ({"state": {"complaint": LAMP}}, {"retract": {"complaint": {}}}):
        assert "written once" in str(world.api.refusal("POST", f"/cases/{case.id}/input", body))


REMEMBERS = """constitution:
  - id: seen
    text: Only what was last seen to be pending, for a customer who was found.
    action: cancel_pending_order
    require: |
      cancel_pending_order(order_id: O), earlier(tool: "find_user_id_by_email", result: U, at: At), type(U) == "text",
      latest(tool: "get_order_details", args: Args, result: R), Args.order_id == O, R.status == "pending", At <= now
  - { id: ask, text: Finance approves., action: cancel_pending_order, require: 'false', else: { review: [finance] } }
"""


@pytest.mark.parametrize(("meanwhile", "cancelled"), [("pending", ["#W1"]), ("shipped", [])])
def test_rules_ask_what_the_case_has_seen_and_it_is_read_again_after_an_approval(world, meanwhile, cancelled):
    retail = Retail(world, ("constitution:\n", REMEMBERS), script=then_follow(FIRST, read("#W1"), cancel("#W1"), STOP))
    case = retail.open({})
    retail.work()
    retail.status["#W1"] = meanwhile

    case.decide()
    retail.work()

    assert (retail.cancelled, "earlier(" in retail.told[1]) == (cancelled, False)


def test_the_case_routes_describe_their_answers(world):
    schema = world.api.http.get(f"{world.url}/api/openapi.json").json()
    about_cases = {path: each for path, each in schema["paths"].items() if "/v1/cases" in path or "/v1/agents" in path}

    answers = [
        way["responses"]["200"] for each in about_cases.values() for way in each.values() if "200" in way["responses"]
    ]

    assert (len(answers), all("$ref" in str(answer) for answer in answers)) == (9, True)
