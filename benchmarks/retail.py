"""The retail example's verdict on each write of recorded τ-bench runs: in a backtest, and through the live gateway.

    python -m benchmarks.retail DIR    # with runs.jsonl and expected.jsonl

The shop is an MCP server that gives each call the result that was recorded for it.
"""

import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import httpx
import uvicorn
import yaml
from mcp.server.lowlevel import Server
from mcp_types import CallToolResult, ListToolsResult, TextContent, Tool

from benchmarks import installation, outside_agent
from engine.board.transcripts import Recorded, Transcript, recorded_calls
from engine.protocol import exact

SHOP = Path(__file__).parents[1] / "examples/retail/shop.yaml"
COLUMNS = ("run", "call", "action", "applied", "verdict", "clauses")


def lines_of(text: str) -> list[exact.Json]:
    return [exact.loads(line) for line in text.splitlines() if line.strip()]


def conversations(folder: Path) -> dict[str, list[Recorded]]:
    runs = lines_of((folder / "runs.jsonl").read_text())
    return {run["id"]: list(recorded_calls(Transcript.model_validate(run))) for run in runs}


class RecordedShop:
    """Calls come one at a time, and `result` is set before each."""

    def __init__(self, tools: list[Tool]) -> None:
        async def list_tools(context: object, params: object) -> ListToolsResult:
            return ListToolsResult(tools=tools)

        async def call_tool(context: object, params: object) -> CallToolResult:
            text = TextContent(type="text", text=self.result)
            return CallToolResult(content=[text], is_error=self.result.startswith("Error"))

        self.result, listener = "", socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        app = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app(stateless_http=True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()


def backtested(folder: Path) -> list[exact.Json]:
    options = ["--transcripts", str(folder / "runs.jsonl"), "--json"]
    output = subprocess.check_output([sys.executable, "-m", "rulith", "backtest", str(SHOP), *options], text=True)
    return [{name: each[name] for name in COLUMNS} for each in lines_of(output)]


def live(folder: Path) -> Iterator[exact.Json]:
    document = yaml.safe_load(SHOP.read_text())
    shop = RecordedShop([Tool(name=name, input_schema={"type": "object"}) for name in document["tools"]])
    with installation.running(AGENT_ALLOWED_TOOLS="shop") as (url, owner):
        outside_agent.deploy(owner, document | {"url": shop.url})
        http = httpx.Client(base_url=f"{url}/api/v1/mcp", headers=outside_agent.token(owner, "support-bots"))
        for run, calls in conversations(folder).items():
            for position, call in enumerate(calls):
                shop.result = call.result or ""
                headers = {"Rulith-Session": run, "Rulith-Hold": "60"}
                answer = http.post("/shop", **outside_agent.request(call.tool, call.arguments, headers))
                meta = outside_agent.result_in(answer.text)["_meta"]
                if document["tools"][call.tool]["policy"] == "read":
                    continue
                steps = owner.request("GET", f"/instances/{meta['rulith/run']}/agent-steps", params={"size": 100})
                [step] = [each for each in steps if each["id"] == meta["rulith/call"]]
                yield {
                    "run": run,
                    "call": position,
                    "action": call.tool,
                    "applied": not shop.result.startswith("Error"),
                    "verdict": {"done": "allow", "denied": "deny"}[meta["rulith/state"]],
                    "clauses": [each["clause"] for each in step["objections"]],
                }


def main(folder: Path) -> None:
    def plain(rows: list[exact.Json]) -> list[exact.Json]:
        return [row | {"clauses": sorted(row["clauses"])} for row in rows]

    expected = plain(lines_of((folder / "expected.jsonl").read_text()))
    for name, rows in (("The backtest", plain(backtested(folder))), ("The gateway", plain(list(live(folder))))):
        agreed = sum(each in rows for each in expected)
        print(f"{name} agrees with {agreed} of {len(expected)} expected rows, and has {len(rows)}.")
        for row in (row for row in rows if row not in expected):
            print(f"  Not expected: {exact.dumps(row)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
