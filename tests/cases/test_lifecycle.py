"""Opening, input, waiting, stopping, resuming and cancelling; and the `case` node."""

import json

import pytest

from engine.board import facts
from engine.cases import boards
from tests.support import vendors
from tests.support.cases import LAMP, MUG, VASE, Case, Example, follow_the_board, then_follow
from tests.support.http_source import Answer
from tests.support.invariants import assert_nothing_open
from tests.support.world import Instance


def always(name, **arguments):
    return vendors.turns(vendors.call((name, arguments)))


def stubborn(asked):
    return follow_the_board(asked) if asked.turn < 3 else vendors.call(("refund", {}))


STOPS = {
    "GAVE_UP": (always("board_stop", reason="No idea."), []),
    "NO_PROGRESS": (always("board_view"), []),
    "DENIED": (stubborn, []),
    "TURN_LIMIT": (follow_the_board, [("max_turns: 12", "max_turns: 2")]),
    "AGENT_BUDGET_EXHAUSTED": (follow_the_board, [("budget_usd: 0.50", "budget_usd: 0.0001")]),
    "AGENT_FAILED": (vendors.turns(vendors.fault("bad_request")), []),
}


@pytest.mark.parametrize("code", STOPS)
def test_a_stop_has_a_code_and_a_reason_and_frees_the_slot(world, code):
    shop = Example(world, "refunds", *STOPS[code][1], script=STOPS[code][0])
    case = shop.open(VASE)

    shop.work()

    assert (case.state, case.stop_code, code in case.waiting) == ("STOPPED", code, True)
    assert (world.api.get(shop.path)["cases"], shop.posts) == ({"STOPPED": 1}, [])


def test_a_stopped_case_goes_on_from_its_board_in_a_new_process_and_reads_the_operators_note(world):
    shop = Example(world, "refunds", ("max_turns: 12", "max_turns: 3"))
    case = shop.open()
    shop.work()
    boards._cache.entries.clear()

    case.do("resume", {"reason": "Just finish."})
    shop.work()

    assert (case.outcome, shop.amounts, "says: Just finish." in shop.model.asked[-1].user) == (
        "refunded",
        ["12.90"],
        True,
    )


def test_an_unavailable_model_falls_back_in_the_middle_of_a_case(world):
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "")
    world.api.post("/model-prices", {"model": "gpt-5-spare", "inputPerMillion": 1, "outputPerMillion": 1})
    shop = Example(world, "refunds", ("limits:", "model: gpt-5.5\nfallback_models: [gpt-5-spare]\nlimits:"))
    shop.script = lambda asked: (
        vendors.fault("overloaded") if asked.turn > 1 and asked.model == "gpt-5.5" else follow_the_board(asked)
    )
    case = shop.open()

    shop.work()

    assert (case.outcome, shop.model.asked[-1].model) == ("refunded", "gpt-5-spare")


def test_the_agent_waits_for_input_or_a_time(shop):
    shop.script = then_follow(
        ("board_wait", {}), ("board_wait", {"until": "2999-01-01"}), ("board_why", {"fact": 'payout(order: "B-9")'})
    )
    case = shop.open(MUG | {"message": "Something is wrong."})
    shop.work()
    assert (case.waiting, len(shop.model.asked)) == ("The agent waits for new input.", 1)
    assert (
        "only the Source"
        in shop.world.api.refusal("POST", f"/cases/{case.id}/input", {"state": {"item": {}}})["message"]
    )

    case.do("input", {"state": {"complaint": MUG | {"message": "It is the tray."}}})
    shop.work()

    assert (shop.amounts, "over a year away" in shop.told[1], "[not read]" in shop.told[2]) == (["19.99"], True, True)


def test_a_wait_ends_at_its_time(shop):
    case = shop.open()
    shop.script = then_follow(
        ("board_wait", {"until": f"{int(case.about()['startDate'][:4]) + 1}{case.about()['startDate'][4:7]}-01"})
    )
    shop.work()
    assert "Waiting until" in case.waiting

    shop.world.advance(366 * 86400)
    shop.work()

    assert case.outcome == "declined"  # By then it is too late.


def test_a_paused_case_frees_its_slot_and_queues_again(shop):
    shop.world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": 1, "releaseWhileWaiting": False})
    first, second, third = shop.open(LAMP), shop.open(LAMP), shop.open()
    shop.work()
    assert ([each.state for each in (first, second, third)], "with 1 ahead" in third.waiting) == (
        ["ACTIVE", "QUEUED", "QUEUED"],
        True,
    )

    first.do("pause")
    shop.work()
    first.do("resume")
    assert [(each.state, each.status) for each in (first, second)] == [("QUEUED", "SUSPENDED"), ("ACTIVE", "RUNNING")]
    shop.world.api.delete(f"/cases/{second.id}")
    shop.work()
    first.decide()
    shop.work()

    assert (shop.amounts, second.status) == (["12.90", "149.00"], "CANCELLED")
    assert_nothing_open(second.id)


def test_a_case_keeps_its_recipe_version(shop):
    before = shop.open()
    shop.edit("Before + A <= 100", "Before + A <= 1")
    shop.deploy()
    after = shop.open(MUG | {"message": "The mug and the tray."})

    shop.work()

    assert [(each.about()["recipeVersion"], each.outcome) for each in (before, after)] == [(1, "refunded"), (2, None)]


def test_a_failed_automatic_read_is_an_incident(shop):
    shop.service.answer = Answer({}, 403)
    case = shop.open()
    shop.work()
    assert (case.incidents[0]["type"], shop.model.asked) == ("READ_FAILED", [])

    shop.service.answer = shop.ledger
    case.retry()
    shop.work()

    assert case.outcome == "refunded"


def test_a_turn_on_ten_thousand_facts_sees_a_bounded_view_and_derives_only_what_it_changed(shop, monkeypatch):
    shop.edit('"db-query",', '"db-query", "fence": {"maxRows": 10000, "maxResponseBytes": 1000000},')
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9998) "
    rows += "SELECT 'B-1', 'z' || i, '1', 1 FROM n"
    shop.sql(f"INSERT INTO items {rows}")
    case, derived, derive = shop.open(), [], facts.derive
    shop.work(until=lambda: len(shop.posts) == 1)
    monkeypatch.setattr(facts, "derive", lambda stratum, *rest: derived.extend(stratum.names) or derive(stratum, *rest))

    shop.work()

    assert (case.outcome, "repaid" in derived, "loss" in derived) == ("refunded", True, False)
    assert ("and 9,990 more; view the topic 'item'" in shop.told[0], max(map(len, shop.told)) < 2000) == (True, True)


def test_the_command_line_opens_shows_and_refuses(shop):
    opening = ("case", "open", "refund-clerk", "refund_request", "--input")
    case = Case(shop.world.api, shop.world.rulith(*opening, json.dumps(MUG), "--business-key", "K").stdout.strip())
    shop.work()

    assert (
        shop.world.rulith("case", "show", case.id).stdout
        == 'COMPLETED refunded\n{"Order": "B-1", "Loss": 12.90, "Total": 12.90}\n'
    )
    assert [each["id"] for each in shop.world.api.get("/cases?businessKey=K")] == [case.id]
    assert "no field 'ordr'. Did you mean 'order'?" in shop.world.rulith(*opening, '{"ordr": 1}').stderr


@pytest.fixture
def complaint(shop):
    shop.world.deploy((shop.folder / "complaint.apl.yaml").read_text())
    return lambda given: shop.world.start("complaint", **given)


def test_a_process_routes_on_the_outcome_or_the_stop_of_its_case(shop, complaint):
    refunded, declined, stuck = complaint(MUG), complaint(VASE), complaint(LAMP | {"message": "Hello."})

    shop.work()

    assert (refunded.status, refunded.variables["handle_outcome"]) == ("COMPLETED", "refunded")
    assert [str(each["amount"]) for each in refunded.variables["payouts"]] == ["12.90"]
    assert (declined.at, "60 days" in declined.variables["handle_result"]["Reason"]) == ("explain", True)
    assert (stuck.at, stuck.variables["handle_error_code"], stuck.children[0].status) == (
        "explain",
        "GAVE_UP",
        "FAILED",
    )


@pytest.mark.parametrize("end", [Instance.cancel, None], ids=["cancel", "timeout"])
def test_ending_the_node_cancels_its_case(shop, complaint, end):
    run = complaint(LAMP)
    shop.work()

    end(run) if end else shop.world.advance(4 * 86400)

    assert (run.children[0].status, shop.world.api.get(shop.path)["cases"], shop.posts) == ("CANCELLED", {}, [])
    assert_nothing_open(run.children[0].id)


def test_a_case_node_is_checked_against_its_agent(shop):
    source = (
        (shop.folder / "complaint.apl.yaml")
        .read_text()
        .replace("declined:", "decline:")
        .replace("message: message", "")
    )

    issues = shop.world.api.refusal("POST", "/processes/deploy", files={"file": source})["details"]["issues"]

    assert sorted(each["message"] for each in issues) == [
        "'refund_request' needs 'message'.",
        "Nothing says where 'declined' leads.",
        "There is no outcome 'decline'.",
    ]
