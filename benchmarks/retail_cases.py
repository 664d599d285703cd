"""What a model is sent when recorded τ-bench runs are replayed as Cases, against what the recorded agent was sent.

    python -m benchmarks.retail_cases DIR    # with runs.jsonl and policy.md

A scripted model makes each recorded call of a tool, and the shop gives the recorded result. Sizes are in characters.
Then one long Case shows what a late turn costs the engine, beside an early one.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from statistics import median

import yaml
from mcp_types import Tool

from benchmarks import installation
from benchmarks.retail import SHOP, RecordedShop, conversations
from engine.board.transcripts import Recorded
from engine.protocol.exact import Json
from rulith.client import Client

EXAMPLE = SHOP.parent
ACTIONS = yaml.safe_load((EXAMPLE / "retail.capability.yaml").read_text())["actions"]
LONG_CASE = 210


class Replay(BaseHTTPRequestHandler):
    """A model that makes `calls` in order, and then stops the Case. It keeps the requests of one Case."""

    shop: RecordedShop
    calls: list[Recorded]
    requests: list[Json]
    times: list[float]

    def do_POST(self) -> None:
        made = len(self.requests)
        self.times.append(time.perf_counter())
        self.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        call = self.calls[made] if made < len(self.calls) else Recorded("board_stop", {"reason": "It is over."})
        self.shop.result = call.result or ""
        function = {"name": call.tool, "arguments": json.dumps(call.arguments, default=str)}
        message = {
            "role": "assistant",
            "tool_calls": [{"id": f"call_{made}", "type": "function", "function": function}],
        }
        choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
        body = json.dumps({"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def retail_desk() -> Iterator[Client]:
    schemas = {
        name: {"properties": dict.fromkeys([*each.get("args", {}), *each.get("choose", {})], True)}
        for name, each in ACTIONS.items()
    }
    Replay.shop = RecordedShop(
        [Tool(name=name, input_schema={"type": "object", **each}) for name, each in schemas.items()]
    )
    model = ThreadingHTTPServer(("127.0.0.1", 0), Replay)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    provider = {"LLM_OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "LLM_OPENAI_API_KEY": "scripted"}
    with installation.running(LLM_MODEL="gpt-4o", **provider) as (_, owner):
        owner.deploy(EXAMPLE / "retail.capability.yaml")
        agent = (EXAMPLE / "retail-desk.agent.yaml").read_text().replace("max_turns: 60", "max_turns: 250")
        owner.request("POST", "/deployments", {"documents": [{"name": "agent.yaml", "source": agent}]})
        key = owner.request("POST", "/agents/retail-desk/connections", {"name": "main"})["key"]
        command = [
            sys.executable,
            "-m",
            "rulith",
            "tool-worker",
            "--manifest",
            EXAMPLE / "worker-tools.json",
            "--vault",
            EXAMPLE / "vault.json",
        ]
        given = {"RULITH_CONNECTION_KEY": key, "SHOP_URL": Replay.shop.url}
        with subprocess.Popen(command, env=os.environ | given, stdout=subprocess.DEVNULL) as worker:
            try:
                yield owner
            finally:
                worker.terminate()


def replay(owner: Client, calls: list[Recorded]) -> tuple[str, list[Json]]:
    Replay.calls, Replay.requests, Replay.times = calls, [], []
    case_id = owner.request("POST", "/agents/retail-desk/cases/chat", {})["caseId"]
    owner.wait(case_id, timeout=300)
    return case_id, Replay.requests


def values_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from values_in(member)
    else:
        yield json.dumps(value, ensure_ascii=False).strip('"')


def compare_sizes(owner: Client, folder: Path) -> None:
    sums, policy = Counter[str](), len((folder / "policy.md").read_text())
    for recorded in conversations(folder).values():
        calls = [call for call in recorded if call.tool in ACTIONS]
        case_id, requests = replay(owner, calls)
        if len(requests) <= len(calls):
            print(f"A Case stopped early: {owner.get(case_id).waiting_for[0].message[:200]}")
        told = [each["content"] for each in requests[-1]["messages"] if each["role"] == "tool"]
        sums["not reached"] += len(calls) - len(told)
        for at, (call, text) in enumerate(zip(calls, told, strict=False)):
            was_sent = "is refused" not in text and "Not sent" not in text
            sums.update({"ours": len(text), "theirs": len(call.result or ""), "calls": 1, "refused": not was_sent})
            if was_sent and (call.result or "").startswith("{"):
                so_far = "\n".join(told[: at + 1])
                sums["not shown"] += not all(each in so_far for each in values_in(json.loads(call.result or "")))
            sums["cut"] += "left out" in text or "more; view" in text
        for at, request in enumerate(requests):
            # The plain agent has the policy, the shop's tools, the same calls and their recorded results.
            tools = [each for each in request["tools"] if each["function"]["name"] in ACTIONS]
            said = [each for each in request["messages"] if each["role"] == "assistant"]
            results = [{"role": "tool", "tool_call_id": "call_0", "content": each.result} for each in calls[:at]]
            sums["plain prompts"] += len(json.dumps([tools, said, results]))
            sums["prompts"] += len(json.dumps([request["tools"], request["messages"]]))
            sums["policies"] += policy
    print(
        f"{sums['calls']} calls, of which the board refused {sums['refused']}; {sums['not reached']} were not reached."
    )
    print(f"Tool results: {sums['ours'] / sums['theirs']:.2f} times the recorded ones. The target is at most 1.3.")
    print(f"Results that were cut: {sums['cut']}. That had a value the model was not shown: {sums['not shown']}.")
    with_policy = [sums[name] + sums["policies"] for name in ("prompts", "plain prompts")]
    print(f"Whole prompts: {with_policy[0] / with_policy[1]:.2f} times, with the policy's text in both.")


def compare_turns(owner: Client) -> None:
    """From a turn's answer to the next request: the Action, both claims, the board, and the worker's own part."""
    product = json.dumps({"name": "Lamp"})
    replay(owner, [Recorded("get_product_details", {"product_id": str(n)}, product) for n in range(LONG_CASE)])
    gaps = [(later - earlier) * 1000 for earlier, later in pairwise(Replay.times)]
    early, late = median(gaps[2:19]), median(gaps[192:209])
    print(f"Between two turns: {early:.0f} ms around the 10th, {late:.0f} around the 200th: {late / early:.2f} times.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with retail_desk() as client:
        compare_sizes(client, Path(sys.argv[1]))
        compare_turns(client)
