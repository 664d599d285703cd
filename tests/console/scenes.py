"""Instances brought to the point where a person is needed."""

from tests.support.documents import SHOP_REFS, agent
from tests.support.vendors import call, say, turns

MARKUP = "<img src=x onerror=alert(1)>"
REFUND = '{"order_id": "A-17", "amount": 49.90}'


def awaiting_approval(world, arguments=REFUND):
    world.model(turns(call(("shop__refund", arguments)), say("Done.")))
    shop = world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    world.work()
    return run, shop


def unknown_outcome(world):
    world.model(turns(call(("shop__notify", {"order_id": "A-17"})), say("Done.")))
    shop = world.shop()
    shop.drop_next("notify")
    run = world.run(agent(tools=SHOP_REFS))
    world.work()
    return run, shop


def changed_tool(world):
    """The tool changes between a person's yes and the call."""
    run, shop = awaiting_approval(world)
    shop.define("refund", "Refund an order, in cents.")
    run.decide("approve")
    world.work()
    return run, shop


def task_path(run):
    return f"/inbox/{run.tasks[0]['id']}/"


def instance_path(run):
    return f"/instances/{run.id}/"
