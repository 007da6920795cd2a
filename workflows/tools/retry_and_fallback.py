"""A sample exchange-rate service that misbehaves on request."""

import time
from collections import Counter

import dsl2graph

RATES = {"EUR": 0.92, "JPY": 151.4, "CNY": 7.18}
tries = Counter()


class LiveRate(dsl2graph.Tool):
    """Get the current exchange rate from US dollars to a currency."""

    name = "rates.live"
    read_only = True

    def execute(self, currency: str, behaviour: str = "flaky"):
        call = dsl2graph.idempotency_key()  # the same for every try of one call
        tries[call] += 1
        if behaviour == "slow":
            time.sleep(5)
        if behaviour == "down" or tries[call] < 3:
            raise ConnectionError("the rate service did not answer")
        return RATES[currency]
