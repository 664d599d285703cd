"""A made-up shop with two customers, as an MCP server on 127.0.0.1:8811 or the given port. It trusts every call."""

import json
import sys
from decimal import Decimal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="ERROR")
tool = server.tool(structured_output=False)

VARIANTS = {"11": {"colour": "red", "available": True}, "12": {"colour": "blue", "available": True}}
PRODUCTS = {"1": {"product_id": "1", "name": "Lamp", "variants": VARIANTS}}
USERS = {
    f"customer_{n}": {"name": f"Customer {n}", "email": f"customer{n}@example.com", "zip": f"1000{n}", "orders": orders}
    for n, orders in ((1, ["#W1", "#W2"]), (2, ["#W3"]))
}
ORDERS = {
    order_id: {
        "order_id": order_id,
        "user_id": user_id,
        "status": "delivered" if order_id == "#W2" else "pending",
        "items": [{"product_id": "1", "item_id": "11"}],
        "payment_history": [{"payment_method_id": f"card_of_{user_id}"}],
    }
    for user_id, user in USERS.items()
    for order_id in user["orders"]
}


def changed(table, key, **changes):
    if key not in table:
        raise ToolError(f"There is no {key}.")
    if changes:
        print(f"{key}: {changes}", flush=True)
        table[key] |= changes
    return json.dumps(table[key])


def user_with(**wanted):
    for user_id, user in USERS.items():
        if wanted.items() <= user.items():
            return user_id
    raise ToolError("There is no such customer.")


@tool
def find_user_id_by_email(email: str):
    """Identify the customer by their email address."""
    return user_with(email=email)


@tool
def find_user_id_by_name_zip(first_name: str, last_name: str, zip: str):
    """Identify the customer by their name and zip code."""
    return user_with(name=f"{first_name} {last_name}", zip=zip)


@tool
def get_user_details(user_id: str):
    """The customer's profile, with their orders."""
    return changed(USERS, user_id)


@tool
def get_order_details(order_id: str):
    """One order. Its id starts with #."""
    return changed(ORDERS, order_id)


@tool
def get_product_details(product_id: str):
    """A product, with its variants by item id."""
    return changed(PRODUCTS, product_id)


@tool
def list_all_product_types():
    """Each product's id, by its name."""
    return json.dumps({product["name"]: product_id for product_id, product in PRODUCTS.items()})


@tool
def calculate(expression: str):
    """Add amounts, as in 1.50 + 2."""
    return str(sum(map(Decimal, expression.split("+"))))


@tool
def transfer_to_human_agents(summary: str):
    """Hand the customer over to a person."""
    return "Transferred."


@tool
def modify_user_address(user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str):
    """Change the customer's own address."""
    return changed(USERS, user_id, address=[address1, address2, city, state, country, zip])


@tool
def cancel_pending_order(order_id: str, reason: str):
    """Cancel an order, as "no longer needed" or "ordered by mistake"."""
    return changed(ORDERS, order_id, status="cancelled")


@tool
def modify_pending_order_address(
    order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
):
    """Change where an order is sent."""
    return changed(ORDERS, order_id, address=[address1, address2, city, state, country, zip])


@tool
def modify_pending_order_items(order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str):
    """Swap items of an order for other variants, once."""
    return changed(ORDERS, order_id, status="pending (item modified)", new_items=new_item_ids)


@tool
def modify_pending_order_payment(order_id: str, payment_method_id: str):
    """Pay for an order in another way."""
    return changed(ORDERS, order_id, pays_with=payment_method_id)


@tool
def return_delivered_order_items(order_id: str, item_ids: list[str], payment_method_id: str):
    """Return items of an order."""
    return changed(ORDERS, order_id, status="return requested")


@tool
def exchange_delivered_order_items(order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str):
    """Exchange items of an order for other variants."""
    return changed(ORDERS, order_id, status="exchange requested", new_items=new_item_ids)


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8811)
