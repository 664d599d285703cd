"""Commands that meet on real PostgreSQL. Either may win; each outcome must be whole."""

from functools import partial

from engine.runs import sweeper
from tests.support.documents import human, node, process, task
from tests.support.invariants import assert_nothing_open
from tests.support.world import at_once

ROUNDS = range(6)


def test_two_branches_that_finish_at_once_fire_their_join_once(either):
    branches = [task(name, next="join") for name in "ab"]
    either.deploy(process(node("fork", "parallel", branches=["a", "b"]), *branches, node("join", "parallel"), human()))
    for _ in ROUNDS:
        run, first, second = either.start(), either.claim(), either.claim()

        assert at_once(partial(first.complete, x=1), partial(second.complete, y=2)) == [None, None]

        assert (run.variables, len(run.events("JOIN_FIRED")), len(run.tasks)) == ({"x": 1, "y": 2}, 1, 1)


def test_a_completion_and_its_timeout_never_both_win(world):
    world.deploy(process(task(on_timeout={"after": "PT10S", "then": "late"}), human(next="done"), human("late")))
    for _ in ROUNDS:
        run, claim = world.start(), world.claim()
        world.advance(10, sweep=False)

        refusal, _ = at_once(partial(claim.complete, x=1), sweeper.sweep)

        assert (run.path_taken, "x" in run.variables) == (["work", "late" if refusal else "review"], not refusal)


def test_a_completion_against_a_cancel_leaves_nothing_open(world):
    world.deploy(process(task(), human()))
    for _ in ROUNDS:
        run, claim = world.start(), world.claim()

        refusal, _ = at_once(partial(claim.complete, x=1), run.cancel)

        assert (run.status, "x" in run.variables) == ("CANCELLED", not refusal)
        assert_nothing_open(run.id)


def test_a_child_that_ends_while_its_parent_is_cancelled_never_wakes_it(world):
    world.deploy(process(task(), key="child"))
    world.deploy(process(node("call", "call-process", process="child", outputs={"x": "x"}), human()))
    for _ in ROUNDS:
        run, claim = world.start(), world.claim()

        refusal, *_ = at_once(claim.complete, run.cancel, sweeper.sweep)
        world.advance()

        assert (run.status, run.children[0].status) == ("CANCELLED", "CANCELLED" if refusal else "COMPLETED")
        assert run.history[-1]["eventType"] == "PROCESS_CANCELLED"
        assert_nothing_open(run.id)
