"""An outside agent's calls as bare HTTP, so that a test sees the very bytes. Real clients have tests of their own."""

from itertools import count

from engine.protocol import exact
from tests.support import documents
from tests.support.tool_server import serve_tools
from tests.support.world import Instance

MODERN, TASKS = "2026-07-28", "io.modelcontextprotocol/tasks"
GATEWAY = {"callers": ["bots"], "context_from": ["bots"], "hold": 30}
TOOLS = {
    "get_order": {"policy": "read"},
    "reserve": {"policy": "write", "idempotency": "key"},
    "notify": {"policy": "write", "idempotency": "none"},
    "refund": {"policy": "write", "idempotency": "none"},
}
LARGE = {
    "id": "large",
    "text": "Finance approves refunds above 100.",
    "action": "refund",
    "require": "refund(amount: A), A <= 100",
    "else": {"review": ["finance"]},
}
OWN_ORDER = {
    "id": "own-order",
    "text": "Only the customer's own order, and no more than was paid.",
    "action": "refund",
    "require": """refund(order_id: O, amount: A), context(customer: C),
        latest(tool: "get_order", args: Args, result: R), Args.order_id == O, R.customer == C, A <= R.paid""",
}
_ids = count(1)


class Result(dict):
    state = property(lambda self: self["_meta"]["rulith/state"])
    run = property(lambda self: self["_meta"].get("rulith/run"))
    text = property(lambda self: "\n".join(block.get("text", "") for block in self["content"]))


class Caller:
    def __init__(self, client, path="/mcp/shop", *, session=None, context=None, tasks=False):
        self.client, self.path, self.tasks, self.headers = client, path, tasks, {}
        if session is not None:
            self.headers["Rulith-Session"] = session
        if context is not None:
            self.headers["Rulith-Context"] = exact.dumps(context)

    def request(self, method, params=None, headers=None):
        """The arguments for an HTTP client."""
        params = dict(params or {})
        params["_meta"] = params.get("_meta", {}) | {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}}} if self.tasks else {},
        }
        name = params.get("name") or params.get("taskId")
        own = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        own |= {"MCP-Protocol-Version": MODERN, "Mcp-Method": method} | ({"Mcp-Name": name} if name else {})
        body = exact.dumps({"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params})
        return {"content": body, "headers": own | self.headers | (headers or {})}

    def send(self, method, params=None, headers=None, **options):
        return self.client.http.post(self.path, **self.request(method, params, headers), **options)

    def ask(self, method, params=None, headers=None):
        """The JSON-RPC response."""
        return message_in(self.send(method, params, headers).text)

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def call(self, tool, /, *, hold=None, headers=None, meta=None, **arguments):
        headers = (headers or {}) | ({} if hold is None else {"Rulith-Hold": str(hold)})
        answer = self.ask("tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}}, headers)
        assert "result" in answer, answer
        return Result(answer["result"])


def message_in(body):
    """From a JSON body, or from the last event of a stream."""
    return exact.loads(body.rpartition("\ndata: ")[2] if body.startswith(":") else body)


class Gateway:
    """A real MCP server, served as `shop` to the group `bots`."""

    def __init__(self, world, **options):
        self.world, self.bot = world, world.client("bot", "bots")
        self.shop = world.cleanup.enter_context(serve_tools(**options))
        self.orders = {"A-1": {"customer": "ada", "paid": 500}, "B-2": {"customer": "bob", "paid": 40}}
        self.shop.answers["get_order"] = lambda call: exact.dumps(self.orders.get(call.arguments["order_id"], {}))
        world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop")

    def deploy(self, *clauses, tools=None, gateway=None, **fields):
        about = {"gateway": GATEWAY | (gateway or {}), "constitution": list(clauses), **fields}
        return self.world.deploy(documents.tool_server(self.shop.url, TOOLS | (tools or {}), **about))

    def serve(self, *clauses, **fields):
        """Deploy it, and keep a worker running until the test ends."""
        self.deploy(*clauses, **fields)
        self.world.cleanup.enter_context(self.world.worker())
        return self.caller(session="chat-1", context={"customer": "ada"})

    def caller(self, client=None, **options):
        return Caller(client or self.bot, **options)

    def session(self, result):
        return Instance(self.world.api, result.run)
