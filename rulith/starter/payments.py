"""A small MCP server with three made-up orders. Its refunds go to a ledger file, and no money moves."""

import threading
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import WithJsonSchema
from starlette.requests import Request
from starlette.responses import Response

from engine.protocol import exact
from rulith import folder

LEDGER = "starter-ledger.json"
ORDERS = {
    "A-1042": {"item": "Stoneware teapot", "paid": Decimal("49.90"), "delivery": "damaged"},
    "A-1043": {"item": "Linen apron", "paid": Decimal("24.00"), "delivery": "delivered"},
    "A-1044": {"item": "Cast-iron pan", "paid": Decimal("119.99"), "delivery": "lost"},
}

server = MCPServer("starter-payments", log_level="CRITICAL")
_ledger_lock = threading.Lock()


def refunds() -> list[dict[str, str]]:
    return list(folder.read(LEDGER).get("refunds", []))


def _pay_once(key: object, order_id: str, amount: Decimal, check: Callable[[], None]) -> dict[str, str]:
    with _ledger_lock:
        paid = refunds()
        entry = next((refund for refund in paid if key and refund["key"] == key), None)
        if entry is None:
            check()
            entry = {
                "refund_id": f"R-{len(paid) + 1}",
                "order_id": order_id,
                "amount": f"{amount:.2f}",
                "key": str(key),
            }
            folder.write(LEDGER, {"refunds": [*paid, entry]})
    return entry


async def over_http(request: Request) -> Response:
    """The same ledger, for the starter's Case: POST pays, and GET lists an order's payments."""
    if request.method == "POST":
        asked = exact.parse(await request.body())
        entries = [_pay_once(request.headers.get("Idempotency-Key"), asked["order"], asked["amount"], lambda: None)]
    else:
        entries = [each for each in refunds() if each["order_id"] == request.query_params.get("order")]
    items = [{"id": each["refund_id"], "amount": Decimal(each["amount"])} for each in entries]
    return Response(exact.dumps({"items": items}), media_type="application/json")


def _order(order_id: str) -> dict[str, Any]:
    if order_id not in ORDERS:
        raise ToolError(f"There is no such order. The orders are {', '.join(ORDERS)}.")
    refunded = sum(Decimal(refund["amount"]) for refund in refunds() if refund["order_id"] == order_id)
    return {"order_id": order_id, **ORDERS[order_id], "currency": "EUR", "refunded": refunded}


@server.tool(structured_output=False)
def get_order(order_id: str) -> str:
    """Look up an order: what was paid, how its delivery went, and how much is already refunded."""
    return exact.dumps(_order(order_id))


@server.tool(structured_output=False)
def refund(
    order_id: str, amount: Annotated[Decimal, WithJsonSchema({"type": "number"})], reason: str, context: Context
) -> str:
    """Pay an amount in euros back to the customer of an order."""

    def check() -> None:
        order = _order(order_id)
        if not 0 < amount <= order["paid"] - order["refunded"] or amount != round(amount, 2):
            raise ToolError(f"Only whole cents, up to {order['paid'] - order['refunded']}, can be refunded.")

    entry = _pay_once((context.request_context.meta or {}).get("idempotencyKey"), order_id, amount, check)
    return exact.dumps({"refund_id": entry["refund_id"], "amount": Decimal(entry["amount"])})
