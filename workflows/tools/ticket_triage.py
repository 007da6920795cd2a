"""Sample customer and billing systems. Each sleeps for about as long as a real one would take."""

import time

from dsl2graph import Tool


class Customer(Tool):
    """Find a customer's account by name."""

    name = "crm.customer"
    read_only = True

    def execute(self, name: str):
        time.sleep(0.02)
        return {"account": name.lower().replace(" ", "-")}


class History(Tool):
    """Count the refunds that an account has had."""

    name = "crm.history"
    read_only = True

    def execute(self, account: str):
        time.sleep(0.02)
        return {"refunds": {"harbour-cafe": 2}.get(account, 0)}


class Payment(Tool):
    """Say whether the order behind a ticket was paid for."""

    name = "billing.payment"
    read_only = True

    def execute(self, ticket: str):
        time.sleep(0.05)
        return {"ticket": ticket, "paid": True}


class Refund(Tool):
    """Pay a refund for a ticket."""

    name = "billing.refund"

    def execute(self, ticket: str, amount: float):
        # A real one would send dsl2graph.idempotency_key() along, so that a crash at this moment cannot pay twice.
        return f"refunded {amount:g} for {ticket}"
