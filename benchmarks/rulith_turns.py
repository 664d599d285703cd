"""Rulith's Agent Worker with its defaults: journal, gate, pricing, leases, encryption, receipts and Celery."""

import os
import sys
import threading

from benchmarks import installation, workload
from engine.protocol import config
from rulith import roles
from tests.support import documents

# With these, a daily spending cap is set too, and every call is a write.
RULES: dict[str, object] = {
    "constitution": [
        {"id": "small", "text": "Only small numbers.", "action": "look_up", "require": "look_up(n: N), N < 100"}
    ],
    "limits": [
        {"id": "daily", "text": "A million a day.", "action": "look_up", "sum": "n", "every": "day", "max": 1_000_000}
    ],
}


def use_model(url: str, turns: int) -> str:
    model = f"turns-{turns}"
    os.environ.update(
        RULITH_LLM_BASE_URL=f"{url}/v1",
        RULITH_LLM_API_KEY="k",
        RULITH_LLM_MODEL=model,
        RULITH_AGENT_ALLOWED_TOOLS="shop",
    )
    return model


def prepare(url: str, turns: int, rules: dict[str, object] | None = None, **tool: object) -> None:
    """Deploy an agent that uses the instant services, and start what `rulith up` runs for it."""
    from engine.access.models import DEFAULT_PROJECT
    from engine.access.permissions import ENGINE
    from engine.definitions import deploy
    from engine.providers import prices
    from rulith.sweeping import sweep_until

    model = use_model(url, turns)
    prices.add(ENGINE, prices.NewPrice(model=model, input_per_million=1, output_per_million=1))
    deploy.deploy(ENGINE, DEFAULT_PROJECT, documents.tool_server(f"{url}/mcp", {"look_up": tool}, **rules or {}))
    deploy.deploy(
        ENGINE,
        DEFAULT_PROJECT,
        documents.process(documents.agent(model=model, tools=["shop/look_up"], max_turns=turns + 1)),
    )
    roles.set_cpu_affinity(config.settings.agent)
    worker = roles.agent_workers(roles.local_engine())[0]
    worker.register()
    threading.Thread(target=worker.serve, daemon=True).start()
    threading.Thread(target=sweep_until, args=[worker.stopping], daemon=True).start()


def main() -> None:
    installation.use(workload.database_url())
    from engine.access.models import DEFAULT_PROJECT
    from engine.access.permissions import ENGINE
    from engine.gate import policy
    from engine.processes import driver
    from engine.runs.models import Call, Run, Status

    def run(count: int) -> None:
        for _ in range(count):
            driver.start(ENGINE, DEFAULT_PROJECT, "flow", {})
        installation.wait_for_receipts(Run.objects.all())

    if is_governed := "governed" in sys.argv:
        prepare(sys.argv[2], workload.STEPS, RULES, policy="write", idempotency="none")
        policy.change(ENGINE, DEFAULT_PROJECT, policy.Policy(daily_usd=1000))
    else:
        prepare(sys.argv[2], workload.STEPS, policy="read")
    workload.measure(run, workload.AGENTS)
    assert set(Run.objects.values_list("status", "calls")) == {(Status.COMPLETED, 2 * workload.STEPS + 1)}
    writes = Call.objects.filter(policy="write", state="COMPLETED", counted=True, verdict__versions=[1])
    assert writes.count() == is_governed * Run.objects.count() * workload.STEPS
    os._exit(0)


if __name__ == "__main__":
    main()
