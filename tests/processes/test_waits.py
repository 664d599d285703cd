"""Timers, messages, signals and event gateways."""

import threading
from datetime import datetime, timedelta

from rulith import sweeping
from tests.support.documents import human, node, process, task
from tests.support.world import at_once, wait_until

PAID = node("paid", "message-catch", message="paid")


def send(world, key="A-1", **body):
    world.api.post("/events/messages", {"messageName": "paid", "correlationKey": key, **body})


def test_a_timer_fires_at_its_time_and_not_before(world):
    run = world.run(node("pause", "timer", duration="PT1H"))

    world.advance(3590)
    assert (run.at, "Waiting until" in run.waiting) == ("pause", True)
    world.advance(10)

    assert run.status == "COMPLETED"


def test_a_timer_that_came_due_while_nothing_ran_fires_when_a_sweeper_starts(world):
    run, stopping = world.run(node("pause", "timer", duration="P2D")), threading.Event()
    world.advance(timedelta(days=3).total_seconds(), sweep=False)
    sweeper = threading.Thread(target=sweeping.sweep_until, args=[stopping])

    sweeper.start()
    try:
        wait_until(lambda: run.status == "COMPLETED")
    finally:
        stopping.set()
        sweeper.join()

    started, ended = (datetime.fromisoformat(run.get()[name]) for name in ("startDate", "endDate"))
    assert ended - started >= timedelta(days=3)


def test_a_suspended_instance_keeps_its_timer_and_its_message_until_it_is_resumed(world):
    run = world.run(node("pause", "timer", duration="PT1S"), PAID, correlationKey="A-1")
    for arrive in (lambda: None, lambda: send(world, timeToLive=0)):
        at = run.at
        run.suspend()
        arrive()
        world.advance(600)
        assert run.at == at
        run.suspend(False)
        world.advance()

    assert run.status == "COMPLETED"


def test_a_message_wakes_the_one_instance_that_has_waited_longest_for_its_key(world):
    world.deploy(process(PAID))
    other, first, second = (world.start(correlationKey=key) for key in ("B-2", 17, "17"))

    send(world, 17, variables={"amount": 5})

    assert [run.status for run in (other, first, second)] == ["RUNNING", "COMPLETED", "RUNNING"]
    assert first.variables["amount"] == 5


def test_an_early_message_is_kept_for_its_time_to_live_and_used_once(world):
    world.deploy(process(PAID))
    send(world, timeToLive=60_000)
    send(world, "B-2", timeToLive=1000)

    world.advance(30)
    runs = [world.start(correlationKey=key) for key in ("A-1", "A-1", "B-2")]
    world.advance()

    assert [run.status for run in runs] == ["COMPLETED", "RUNNING", "RUNNING"]


def test_a_message_sent_as_its_wait_begins_is_never_missed(world):
    world.deploy(process(task(), PAID))
    for key in range(8):
        run, claim = world.start(correlationKey=key), world.claim()

        at_once(claim.complete, lambda key=key: send(world, key))
        world.advance()

        assert (run.status, len(run.events("MESSAGE_RECEIVED"))) == ("COMPLETED", 1)


def test_a_wait_without_its_key_asks_an_operator(world):
    run = world.run(PAID)
    assert run.incidents[0]["type"] == "MISSING_CORRELATION_KEY"

    run.set(correlationKey="A-1")
    run.retry()
    send(world)

    assert run.status == "COMPLETED"


def test_a_signal_wakes_all_who_wait_and_nobody_who_comes_later(world):
    world.deploy(process(node("one", "signal", signal="go"), node("two", "signal", signal="go")))
    runs = [world.start(), world.start()]

    world.api.post("/events/signals", {"signalName": "go", "variables": {"by": "radio"}})
    late = world.start()
    world.advance()

    assert [(run.at, run.variables) for run in runs] == [("two", {"by": "radio"})] * 2
    assert late.at == "one"


def test_the_first_event_of_a_gateway_cancels_the_rest(world):
    events = [
        {"type": "message-catch", "message": "paid", "next": "ship"},
        {"type": "timer", "duration": "P1D", "next": "chase"},
    ]
    world.deploy(process(node("either", "event-gateway", events=events), human("ship"), human("chase")))
    prompt, slow = world.start(correlationKey="A-1"), world.start(correlationKey="B-2")

    send(world, "A-1")
    world.advance(86_400)
    send(world, "B-2")

    assert (prompt.path_taken, slow.path_taken) == (["either", "ship"], ["either", "chase"])


def test_a_message_needs_a_key_and_a_permission(world):
    assert (
        "correlationKey"
        in world.api.refusal("POST", "/events/messages", {"messageName": "a", "correlationKey": " "})["message"]
    )
    assert world.worker_api.refusal("POST", "/events/signals", {"signalName": "a"})["status"] == 403
