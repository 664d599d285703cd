"""Instances brought to the point where a person is needed."""

from dataclasses import replace

from tests.support.cases import LAMP, MUG, VASE, Example
from tests.support.documents import SHOP_REFS, agent, human, process, task
from tests.support.tool_server import text_result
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


def crowded(world):
    """One of everything, with markup from a model, a tool and a variable, long names, 60 nodes and a 64 KiB result."""
    long = f"{MARKUP} A name that goes on for much longer than any layout would like, " + "x" * 80
    shop = Example(world, "refunds")
    shop.sql(f"INSERT INTO items VALUES ('B-2', '{MARKUP}', '1.00', 1)")
    cases = [shop.open(given) for given in (MUG, LAMP | {"message": f"The lamp. {MARKUP}"}, VASE | {"message": "Hi"})]
    shop.work()
    world.api.put(f"{shop.path}/concurrency", {"maxConcurrency": 1})
    shop.open()
    calls = [
        call(("shop__get_order", {"order_id": "A-17"})),
        replace(call(("shop__refund", REFUND)), text=f"It came broken. {MARKUP}"),
    ]
    shop.script = lambda asked: (
        call(("shop__notify", {"order_id": MARKUP})) if "Tell" in asked.system else calls[asked.turn - 1]
    )
    server = world.shop()
    server.answers["get_order"] = lambda received: text_result(MARKUP + "0123456789abcdef" * 4096)
    server.drop_next("notify")
    world.deploy(
        process(
            agent(model="gpt-5.5", tools=SHOP_REFS, prompt="Tell.", description="Tell the customer"),
            key="tell",
            name="Tell",
        )
    )
    looping = agent(
        model="gpt-5.5",
        tools=SHOP_REFS,
        description="Decide on the refund",
        loop={"max_iterations": 3},
        on_error="check",
    )
    check = human(
        "check", description="Check the outcome", outcomes={"fine": {"next": "done"}, "again": {"next": "agent"}}
    )
    world.deploy(process(looping, check, key="refund", name="Refund"))
    runs = [world.start("refund", order="A-17", note=MARKUP), world.start("tell")]
    world.work()
    steps = [
        task(f"step{at}", description=long if at == 2 else f"Step {at}", on_error="review" if at > 3 else [])
        for at in range(57)
    ]
    for description in ("", long):
        world.deploy(process(*steps, human(), key="long", name=long, description=description))
    runs.append(world.start("long", **{"big": "y" * 65_536, long: [1, {"a": None}]}))
    world.claim().complete()
    world.claim().complete()
    world.claim().fail(error_message=long, error_details="Traceback:\n" + f"  in {long}\n" * 40, retries=0)
    world.run(human(description=long, sla_hours=2), note=long)
    pages = [instance_path(run) for run in runs] + [f"/cases/{case.id}/" for case in cases]
    return [
        *pages,
        task_path(runs[0]),
        task_path(cases[1]),
        "/processes/long/",
        "/processes/refund/",
        "/agents/refund-clerk/",
    ]
