"""The gateway beside two others, in front of one MCP server that answers at once. Then under two kinds of weight.

Rulith is `rulith up` with its defaults: a token, a clause on every call, and the journal, with fsync.
"""

import argparse
import os
import resource
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import httpx

from benchmarks import installation, instant, outside_agent
from benchmarks.workload import CONCURRENCY
from rulith.client import Client

CALLS, HELD, ORDERS = 640, 1000, 10
IN_RANGE = {"id": "range", "text": "Only numbers from 0.", "action": "look_up", "require": "look_up(n: N), N >= 0"}
FOR_WRITES = {"id": "writes", "action": "refund", "require": "refund(n: N), N >= 0"}
WRITE = {"policy": "write", "idempotency": "none"}
REVIEWER = {"name": "reviewer", "groups": ["rulith-task-user", "finance"]}
SEEN = {
    "id": "seen",
    "text": "Only an order that was looked up.",
    "action": "refund",
    "require": 'refund(n: N), latest(tool: "look_up", args: Args), Args.n == N',
}


@dataclass
class Endpoint:
    url: str
    headers: dict[str, str]
    tool: str = "look_up"
    modern: bool = True

    def connect(self) -> HTTPConnection:
        return HTTPConnection(urlsplit(self.url).netloc)

    def send(self, connection: HTTPConnection, session: str, tool: str, arguments: dict[str, int]) -> None:
        headers = self.headers | {"Rulith-Session": session, "Rulith-Hold": "240"}
        request = outside_agent.request(tool, arguments, headers, modern=self.modern)
        connection.request("POST", urlsplit(self.url).path, request["content"].encode(), request["headers"])

    def call(self, connection: HTTPConnection, session: str, n: int, tool: str = "", **more: int) -> None:
        self.send(connection, session, tool or self.tool, {"n": n, **more})
        result = outside_agent.result_in(connection.getresponse().read().decode())
        assert result["content"][0]["text"] == f"Number {n} is in order.", result

    def calls_a_second(self, count: int) -> float:
        def converse(session: str) -> None:
            with closing(self.connect()) as connection:
                for n in range(count // CONCURRENCY):
                    self.call(connection, session, n)

        began = time.perf_counter()
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            list(pool.map(converse, [secrets.token_hex(8) for _ in range(CONCURRENCY)]))
        return count / (time.perf_counter() - began)


def serve(owner: Client, name: str, server: str, *clauses: dict[str, str], **tools: dict[str, object]) -> None:
    document = {"name": name, "transport": "streamable-http", "url": server, "gateway": {"callers": ["bots"]}}
    outside_agent.deploy(owner, document | {"tools": {"look_up": {"policy": "read"}, **tools}, "constitution": clauses})


@contextmanager
def fastmcp(home: Path, server: str, environment: dict[str, str]) -> Iterator[Endpoint]:
    port = installation.free_port()
    command = [str(home / "bin/python"), "-m", "benchmarks.peers.fastmcp_proxy", server, str(port)]
    with installation.started(command, port, environment | {"FASTMCP_CHECK_FOR_UPDATES": "off"}):
        yield Endpoint(f"http://127.0.0.1:{port}/mcp", {})


@contextmanager
def contextforge(home: Path, server: str, environment: dict[str, str]) -> Iterator[Endpoint]:
    """With a JWT and SQLite, as it is installed. Its rate limits are lifted, and it may reach loopback."""
    port, python = installation.free_port(), str(home.absolute() / "bin/python")
    hidden = [
        "JWT_SECRET_KEY",
        "AUTH_ENCRYPTION_SECRET",
        "BASIC_AUTH_PASSWORD",
        "PLATFORM_ADMIN_PASSWORD",
        "DEFAULT_USER_PASSWORD",
    ]
    environment = environment | {name: f"aA1!{secrets.token_urlsafe(40)}" for name in hidden}
    environment |= {
        "SSRF_ALLOW_LOCALHOST": "true",
        "RATE_LIMITING_ENABLED": "false",
        "MCPGATEWAY_CATALOG_ENABLED": "false",
    }
    command = [python, "-m", "uvicorn", "mcpgateway.main:app", "--port", str(port), "--log-level", "error"]
    with (
        tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder,
        installation.started(command, port, environment, cwd=folder),
    ):
        sign = [python, "-m", "mcpgateway.utils.create_jwt_token", "--username", "admin@example.com", "--admin"]
        token = subprocess.run(
            sign, env=os.environ | environment, cwd=folder, capture_output=True, text=True, check=True
        )
        url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token.stdout.split()[-1]}"}
        registered = {"name": "instant", "url": server, "transport": "STREAMABLEHTTP"}
        httpx.post(f"{url}/gateways", json=registered, headers=headers, timeout=60).raise_for_status()
        yield Endpoint(f"{url}/mcp", headers, "instant-look-up", modern=False)


def one_certificate(folder: str) -> dict[str, str]:
    """Both peers read every trusted certificate for each call, which would cost them 50 ms. This spares them that."""
    import certifi

    first, end, _ = Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----")
    (path := Path(folder, "one.pem")).write_text(first + end)
    return {"SSL_CERT_FILE": str(path)}


def compare(endpoints: dict[str, Endpoint], rounds: int) -> None:
    for endpoint in endpoints.values():
        endpoint.calls_a_second(4 * CONCURRENCY)  # Warm-up.
    speeds: dict[str, list[float]] = {name: [] for name in endpoints}
    for _ in range(rounds):
        for name, endpoint in endpoints.items():
            speeds[name].append(endpoint.calls_a_second(CALLS))
    print(f"Medians of {rounds} rounds of {CALLS} calls, {CONCURRENCY} at a time, on {os.cpu_count()} cores.")
    print(f"{'':14} {'calls/s':>8}  Rulith's speed against it (range)")
    for name, theirs in speeds.items():
        ratios = [a / b for a, b in zip(speeds["Rulith"], theirs, strict=True)]
        against = "" if name == "Rulith" else f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:14} {median(theirs):8.0f}  {against}")
    print("The targets are 1 against fastmcp, and 3 against ContextForge.")


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def long_session(endpoint: Endpoint) -> None:
    """Reads and writes in turn, where each write's clause looks for its order among the earlier reads."""
    with closing(endpoint.connect()) as connection:

        def pair(session: str, at: int) -> None:
            endpoint.call(connection, session, at % ORDERS)
            endpoint.call(connection, session, at % ORDERS, "refund", attempt=at)

        for at in range(500):
            pair("long", at)
        early, late = [], []
        for sample in range(20):  # In turn, so that both meet the machine in the same state.
            for at in range(4):
                pair(f"short-{sample}", at)
            early.append(milliseconds(lambda sample=sample: pair(f"short-{sample}", 4)) / 2)
            late.append(milliseconds(lambda sample=sample: pair("long", 500 + sample)) / 2)
    print(
        f"A Session's 10th call takes {median(early):.0f} ms, and one after 1,000 about {ORDERS} orders "
        f"{median(late):.0f} ms: {median(late) / median(early):.2f} times. The target is at most 2."
    )


def many_held(url: str, owner: Client, endpoint: Endpoint) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * HELD, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ExitStack() as connections, httpx.Client(base_url=url) as browser:
        link = owner.request("POST", "/sign-in-links", REVIEWER | {"name": "person"})["url"]
        browser.get(urlsplit(link).path)
        held = [connections.enter_context(closing(endpoint.connect())) for _ in range(HELD)]
        for at, connection in enumerate(held):
            endpoint.send(connection, f"held-{at}", "refund", {"n": at})
            time.sleep(0.005)  # Below the rate limit.
        reviewer = Client(url, owner.request("POST", "/tokens", REVIEWER)["token"])
        while len(reviewer.tasks()) < HELD:
            time.sleep(1)
        times = []
        for _ in range(40):  # Long enough for every held call to be looked at again.
            times.append(milliseconds(lambda: browser.get("/inbox/").raise_for_status()))
            time.sleep(0.5)
        assert not any(b"rulith/state" in each.sock.recv(65536, socket.MSG_PEEK) for each in held)
    print(f"With {HELD:,} calls held, the Inbox takes {median(times):.0f} ms, at most {max(times):.0f}. Target: 300.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--fastmcp", type=Path, default=".venv/fastmcp", help="the environment that has it")
    parser.add_argument("--contextforge", type=Path, default=".venv/contextforge")
    given = parser.parse_args()
    with instant.serving() as address, installation.running(AGENT_ALLOWED_TOOLS="plain,orders,held") as (url, owner):
        server, headers = f"{address}/mcp", outside_agent.token(owner, "bots")
        serve(owner, "plain", server, IN_RANGE, IN_RANGE | FOR_WRITES, refund=WRITE)
        serve(owner, "orders", server, SEEN, refund=WRITE)
        serve(
            owner,
            "held",
            server,
            refund={"policy": "approval_required", "idempotency": "none", "approvers": ["finance"]},
        )
        plain, orders, held = (Endpoint(f"{url}/api/v1/mcp/{name}", headers) for name in ("plain", "orders", "held"))
        with ExitStack() as peers:
            environment = one_certificate(peers.enter_context(tempfile.TemporaryDirectory()))
            endpoints = {
                "Rulith": plain,
                "Rulith, writes": Endpoint(plain.url, headers, "refund"),
                "fastmcp": peers.enter_context(fastmcp(given.fastmcp, server, environment)),
                "ContextForge": peers.enter_context(contextforge(given.contextforge, server, environment)),
            }
            compare(endpoints, given.rounds)
        long_session(orders)
        many_held(url, owner, held)


if __name__ == "__main__":
    main()
