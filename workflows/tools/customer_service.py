"""Sample orders. Put a call to your own system here."""

from dsl2graph import Tool, ToolResult

ORDERS = {
    "A-1001": {"item": "Kettle", "status": "shipped", "arrives": "Thursday"},
    "A-1002": {"item": "Desk lamp", "status": "being packed", "arrives": "next Monday"},
}


class FindOrder(Tool):
    """Look up an order's item and delivery status by its id."""

    name = "orders.find"
    read_only = True

    def execute(self, order_id: str):
        return ORDERS.get(order_id) or ToolResult.failure(f"there is no order {order_id}")
