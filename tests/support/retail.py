"""The retail example, with a real MCP server in the place of its shop."""

import json

from mcp_types import Tool

from tests.support.cases import EXAMPLES, Example
from tests.support.tool_server import serve_tools, text_result

ORDERS = {"#W1": "customer_1", "#W2": "customer_1", "#W3": "customer_2"}
FIRST, SECOND = (("find_user_id_by_email", {"email": f"customer_{n}@example.com"}) for n in (1, 2))
REVIEWED = (
    "constitution:\n",
    """constitution:
  - { id: ask, text: Support approves it., action: cancel_pending_order, require: 'false', else: { review: [finance] } }
""",
)


def read(order):
    return "get_order_details", {"order_id": order}


def cancel(order):
    return "cancel_pending_order", {"order_id": order, "reason": "no longer needed"}


class Retail(Example):
    def __init__(self, world, *changes, **options):
        self.shop, self.status = world.cleanup.enter_context(serve_tools()), dict.fromkeys(ORDERS, "pending")
        schema = {"type": "object", "additionalProperties": True}
        for entry in json.loads((EXAMPLES / "retail/worker-tools.json").read_text())["tools"].values():
            name = entry["entry"]
            self.shop.tools[name] = Tool(name=name, description=f"The shop's words for {name}.", input_schema=schema)
        self.shop.answers |= dict.fromkeys(["get_order_details", "cancel_pending_order"], self.order)
        self.shop.answers["find_user_id_by_email"] = self.find
        world.setenv("SHOP_URL", self.shop.url)
        super().__init__(world, "retail", *changes, **options)

    def find(self, call):
        name = call.arguments["email"].partition("@")[0]
        return name if name in ORDERS.values() else text_result("Error: nobody", is_error=True)

    def order(self, call):
        id = call.arguments["order_id"]
        if call.tool == "cancel_pending_order":
            self.status[id] = "cancelled"
        return json.dumps({"order_id": id, "user_id": ORDERS[id], "status": self.status[id]})

    @property
    def cancelled(self):
        return [each.arguments["order_id"] for each in self.shop.effects if each.tool == "cancel_pending_order"]
