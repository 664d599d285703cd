"""The requests that docs/workers.md shows, sent as they are printed."""

import json
import re

from tests.docs.reader import ROOT
from tests.support.documents import SHOP_TOOLS, agent, task

PAGE = (ROOT / "docs/workers.md").read_text()
TURN, PROPOSAL, ANSWER = map(json.loads, re.findall(r"```json\n(.*?)```", PAGE, re.S))


def test_a_changed_call_is_sent_as_the_journal_holds_it_and_the_next_job_comes_with_the_completion(world):
    world.model()
    world.shop({"refund": SHOP_TOOLS["refund"] | {"editable": ["amount"]}})
    run, api = world.run(agent(tools=["shop/refund"]), task()), world.worker_api
    fetch = {"workerId": "worker-1", "topics": ["abada:agent", "work"], "lockDuration": 60_000}
    api.put("/workers/me", {"topics": fetch["topics"]})
    [job] = api.post("/external-tasks/fetch-and-lock", fetch)
    steps = f"/external-tasks/{job['id']}/steps"
    assert [api.post(steps, report)["state"] for report in (TURN, PROPOSAL)] == ["STARTED", "PROPOSED"]

    run.decide("approve", arguments={"amount": 80})
    [job] = api.post("/external-tasks/fetch-and-lock", fetch)
    assert [step["state"] for step in job["steps"]] == ["COMPLETED", "APPROVED"]
    as_proposed = PROPOSAL | {"state": "STARTED", "after": None}
    as_changed = as_proposed | {"request": job["steps"][-1]["request"]}
    assert api.refusal("POST", steps, as_proposed)["details"]["reason"] == "DIVERGENT_STEP"
    assert (as_changed["request"]["arguments"]["amount"], api.post(steps, as_changed)["state"]) == (80, "STARTED")

    api.post(steps, as_changed | {"state": "COMPLETED", "result": {"content": "Paid."}})
    assert list(ANSWER["variables"]) == [job["agentWork"]["resultVariable"]]
    completion = ANSWER | {"then": fetch}
    first, repeat = (api.post(f"/external-tasks/{job['id']}/complete", completion) for _ in range(2))
    assert ([each["topicName"] for each in first], repeat) == (["work"], None)
