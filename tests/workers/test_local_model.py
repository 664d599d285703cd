"""The whole path with a real model. `make test-local-model` prepares it and runs this."""

import os
from pathlib import Path

import pytest

from tests.support.documents import agent
from tests.support.local_model import serve_local_model
from tests.support.world import wait_until

FOLDER = os.environ.get("LOCAL_MODEL_DIR") or Path(__file__).parents[2] / ".local-model"


@pytest.mark.slow
def test_a_real_model_looks_up_an_order_and_reports_on_it(world):
    url, shop = world.cleanup.enter_context(serve_local_model(FOLDER)), world.shop()
    provider = {"providerType": "openai-compatible", "baseUrl": url, "apiKey": "unused", "defaultModel": "smollm2"}
    world.api.put("/ai-providers/local", provider)
    node = agent(
        model="smollm2",
        prompt="Look up the order with the tool, then say its status in one sentence.",
        inputs={"order_id": "order_id"},
        tools=["shop/get_order"],
        temperature=0,
        timeout_ms=120_000,
        max_attempts=1,
    )
    run = world.run(node, order_id="A-17")

    with world.worker():  # A busy machine can take longer than `world.work` waits.
        wait_until(lambda: run.job["agent"], seconds=300)

    assert [(received.tool, received.arguments) for received in shop.received] == [("get_order", {"order_id": "A-17"})]
    assert run.status == "COMPLETED"
    assert "delivered" in run.variables["answer"]  # Which only the tool knew.
    assert run.job["agent"]["completionTokens"] > 0
