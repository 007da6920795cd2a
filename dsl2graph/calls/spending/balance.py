"""One budget's sums, and the rule by which a try is granted a part of what is left.

What is spent, plus what is held for the tries in flight, never passes the budget. Nobody knows how many tries will
come at once, so the n-th in flight gets 1/(8n) of what is left for its reply. Then 64 of them hold under 60% of it, and
under a budget of ten times the job's cost, each is granted more than the job's calls use on average.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dsl2graph.calls.spending.prices import Tariff
from dsl2graph.calls.spending.quote import MODEST_REPLY, Quote
from dsl2graph.calls.spending.usage import Cost, Usage
from dsl2graph.core.policy import Budget
from dsl2graph.failures import INTERRUPTED, Failure

ROUNDING = 1e-9  # so that five calls of $0.2 fit in $1
SHARES = 8
MARGIN = 3  # times the step's usual reply
GROWTH = 4  # of a grant that was too small
NEWEST_WEIGHT = 0.25  # of a reply, in its step's usual length
UNLIMITED = 10**15  # tokens

Verdict = int | Failure  # the tokens that a try's reply may have, or why it may not be made


@dataclass
class Balance:
    """A budget, and what is spent and held of it. It goes to a store, a thread or a worker in this form."""

    budget: Budget = field(default_factory=Budget)
    spent: Cost = field(default_factory=Cost)
    owner: str = "run"  # or `batch`, `sub-workflow` or `worker`
    blind_spot: Failure | None = None  # why `spent` is too low to hold a budget by
    held: dict[str, Cost] = field(default_factory=dict)  # by the id of a try
    usual: dict[str, float] = field(default_factory=dict)  # the length of a reply, by a quote's key
    inner: dict[str, Cost] = field(default_factory=dict)  # what each unfinished sub-workflow has spent, by position
    guesses: frozenset[str] = field(default=frozenset(), compare=False)  # the ids of those in `held` that run ahead

    def as_data(self) -> dict[str, Any]:
        return {
            "budget": vars(self.budget),
            "spent": list(self.spent),
            "owner": self.owner,
            "blind_spot": self.blind_spot and self.blind_spot.as_data(),
            "held": {name: list(cost) for name, cost in self.held.items()},
            "usual": dict(self.usual),
            "inner": {name: list(cost) for name, cost in self.inner.items()},
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            budget=Budget(**data.get("budget", {})),
            spent=Cost(*data["spent"]),
            owner=data.get("owner", "run"),
            blind_spot=Failure(**data["blind_spot"]) if data.get("blind_spot") else None,
            held={name: Cost(*cost) for name, cost in data.get("held", {}).items()},
            usual=dict(data.get("usual", {})),
            inner={name: Cost(*cost) for name, cost in data.get("inner", {}).items()},
        )

    def add(self, usage: Usage, tariff: Tariff | None) -> None:
        """Counts what has been paid for."""
        self.spent = self.spent.plus(Cost.of(usage))
        if self.budget and tariff and usage.calls and not tariff.simulated:
            if not usage.tokens():
                self.blind_spot = self._failure("no_counts", model=tariff.model)
            elif self.budget.usd is not None and usage.usd is None:
                self.blind_spot = self._failure("no_price", model=tariff.model)

    def grant(self, try_id: str, quote: Quote, overlaps: bool, may_wait: bool) -> Verdict | None:
        """Holds a part of the budget for a try, or refuses it. None has it wait for those in flight.

        `overlaps` says that other tries may come while this one is in flight.
        """
        if self.budget.usd is not None and quote.tariff and quote.tariff.is_unknown:
            return self._failure("no_price", model=quote.tariff.model)
        if self.blind_spot and quote.least:
            return self.blind_spot
        self.held.pop(try_id, None)  # a store may do the same job twice
        taken = self.spent.plus(*self.held.values())
        room = self._tokens_within(taken.plus(quote.fixed), quote)
        wanted = self._wanted(quote, room, overlaps)
        if wanted > room and self.held and may_wait and quote.least:
            return None
        if quote.least and room < quote.least:
            refusal = self.passed_by(taken.plus(quote.cost(quote.least)))
            if refusal and quote.is_open_ended:
                return replace(refusal, values={**refusal.values, "is_open_ended": True})
            return refusal
        tokens = max(min(wanted, room), 0)
        self.held[try_id] = quote.cost(tokens)
        return tokens

    def grant_guess(self, try_id: str, quote: Quote) -> Verdict:
        """Holds a whole reply for a guess, if that fits in the budget's first share. The rest is for real calls."""
        tokens = min(quote.most or MODEST_REPLY, MODEST_REPLY)
        cost = quote.cost(tokens)
        with_guesses = self.spent.plus(cost, *(self.held[each] for each in self.guesses))
        with_all = self.spent.plus(cost, *self.held.values())
        has_no_price = self.budget.usd is not None and quote.tariff and quote.tariff.is_unknown
        may_cost_more = has_no_price or quote.least > tokens
        if self.blind_spot or may_cost_more or self.passed_by(with_guesses.times(SHARES)) or self.passed_by(with_all):
            return INTERRUPTED
        self.held[try_id] = cost
        self.guesses |= {try_id}
        return tokens

    def release(self, try_id: str, key: str, reply_tokens: int) -> None:
        """Frees what was held for a try, and notes the length of its reply if it had one."""
        self.held.pop(try_id, None)
        self.guesses -= {try_id}
        if reply_tokens:
            usual = self.usual.get(key, reply_tokens)
            self.usual[key] = usual + NEWEST_WEIGHT * (reply_tokens - usual)

    def passed_by(self, total: Cost) -> Failure | None:
        """Which limit this total is over, if any."""
        if self.budget.usd is not None and total.usd > self.budget.usd + ROUNDING:
            return self._failure("out_of_dollars", limit=self.budget.usd, spent=self.spent.usd)
        if self.budget.tokens is not None and total.tokens > self.budget.tokens:
            return self._failure("out_of_tokens", limit=self.budget.tokens, spent=self.spent.tokens)
        return None

    def _wanted(self, quote: Quote, room: int, overlaps: bool) -> int:
        """The tokens that the try's reply should be given, where there is `room` for so many just now."""
        if quote.most is not None and quote.most <= room and not overlaps:
            return quote.most
        if quote.too_few:
            spare = room // 2 if self.held else room
            wanted = max(GROWTH * quote.too_few, min(spare, quote.modest))
        else:
            in_flight = len(self.held) - len(self.guesses)
            shares = SHARES * (in_flight + 1) if overlaps else 2  # which leaves enough to try again
            share = self._tokens_within(self.spent, quote) // shares
            usual = self.usual.get(quote.key, 0)
            wanted = max(min(share, quote.most or quote.modest), MARGIN * usual)
        wanted = max(math.ceil(wanted), quote.least)
        return wanted if quote.most is None else min(wanted, quote.most)

    def _tokens_within(self, taken: Cost, quote: Quote) -> int:
        """How many tokens of the try's reply fit, on top of what is taken. It is -1 if that is too much already."""
        if self.passed_by(taken):
            return -1
        tokens = UNLIMITED
        if self.budget.tokens is not None:
            tokens = self.budget.tokens - taken.tokens
        if self.budget.usd is not None and quote.per_token.usd > 0:
            tokens = min(tokens, int((self.budget.usd + ROUNDING / 2 - taken.usd) / quote.per_token.usd))
        return tokens

    def _failure(self, kind: str, **values: Any) -> Failure:
        return Failure(kind, values | {"owner": self.owner})
