"""Why a call, a step or a run stopped, as data. Code looks at a failure's kind and values, and never at its words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dsl2graph.wording import Recipe, joined, phrase, plain, recipe_of, said_again, said_from, say, speaking

PRICE_ADVICE = (
    "the price of `{model}` is unknown; "
    'put price = {{input = ..., output = ...}} in a table under [tool.dsl2graph.models] with name = "{model}"'
)

# The words of each kind. Stores and workers' messages hold the kinds and the names of their values.
REASONS = {
    "error": "{text}",  # a cause with words of its own, such as a tool's exception or a provider's message
    "on_purpose": "{text}",  # the message of a `fail` step
    "timed_out": phrase("timed out after {seconds:g}s"),
    "unanswered": phrase("nobody answered in time"),
    "not_received": phrase("nothing came to `{hook}` for the key `{key}` in time"),
    "refused": phrase("a person refused the call of `{tool}`"),
    "too_many_visits": phrase("it would run more than {most} times in one cycle (`max_visits`)"),
    "not_sent_again": phrase("the earlier call of `{tool}` did not finish, and it was not sent again"),
    "may_be_repeat": phrase(
        "its delivery equals an earlier one, with no `Idempotency-Key`; resume it if it is another event"
    ),
    "silent_worker": phrase("its worker fell silent, and may still be making the call"),
    "dry_question": phrase(
        "the dry run ended at the question of `{step}`; to go further, answer it under `answers` at the top of {file}"
    ),
    "dry_delivery": phrase(
        "the dry run ended where `{step}` waits for a delivery; to go further, "
        "give one under `answers` at the top of {file}"
    ),
    "dry_unfit_answer": phrase("`{step}` refused its answer from {file}: {text}"),
    "dry_output": phrase(
        "`{tool}` was skipped at step `{step}`, but `{reader}` needs its output; "
        "give it one under `{section}` at the top of {file}"
    ),
    "exit": phrase("a tool called sys.exit({code})"),
    "listener": phrase("`{listener}` failed: {text}"),
    "store": "{text}",
    "cancelled": phrase("the run was cancelled"),
    "backed_out": phrase("the user backed out of the question"),
    "interrupted": phrase("it was interrupted; resume it to go on"),
    "killed": phrase("its process ended before it did; resume it to go on"),
    "keeps_killing": phrase("its process ended {times} times while it ran, so it is left alone; resume it to go on"),
    "out_of_dollars": phrase("the budget of {limit:usd} does not cover the next call; {spent:usd} is spent"),
    "out_of_tokens": phrase("the budget of {limit:,} tokens does not cover the next call; {spent:,} are used"),
    "no_price": phrase(
        "the budget cannot be held, since the price of `{model}` is unknown; "
        'put price = {{input = ..., output = ...}} in a table under [tool.dsl2graph.models] with name = "{model}"'
    ),
    "no_counts": phrase("the budget cannot be held, since the model `{model}` did not say how many tokens it used"),
}
CUT_OFF_KINDS = ("interrupted", "killed")
BUDGET_KINDS = ("out_of_dollars", "out_of_tokens", "no_price", "no_counts")


@dataclass(frozen=True)
class Failure:
    """One of the kinds in `REASONS`, with the values that its words need. Its text is the whole sentence."""

    kind: str
    values: Mapping[str, Any] = field(default_factory=dict)
    step: str | None = None  # the innermost one, if it was a step's
    where: str = ""  # that step's file and line
    recipe: Recipe | None = field(default=None, compare=False, repr=False)  # of an error's `text`, where that is ours

    @classmethod
    def of_text(cls, text: str, kind: str = "error") -> Self:
        """A failure that has only its text. If `say` gave that, each viewer can have it in their own language."""
        with speaking(chinese=False):
            return cls(kind, {"text": plain(said_again(text))}, recipe=recipe_of(text))

    def __str__(self) -> str:
        with speaking(chinese=False):
            return plain(self.words)

    @property
    def reason(self) -> str:
        """Its English, without the step."""
        with speaking(chinese=False):
            return plain(self.reason_words)

    @property
    def words(self) -> str:
        """The whole sentence, in the viewer's language."""
        if self.step is None:
            return self.reason_words
        if self.is_about_budget:
            return say("the run stopped at step `{0}`: {1}", self.step, self.reason_words)
        sentence = say("step `{0}` failed: {1}", self.step, self.reason_words)
        return joined(": ", [self.where, sentence]) if self.where else sentence

    @property
    def reason_words(self) -> str:
        """Its `reason`, in the viewer's language."""
        words = said_from(self.recipe) if self.recipe else say(REASONS[self.kind], **self.values)
        if self.values.get("is_open_ended"):
            words = say("{0}; give the model that the tool calls a `max_tokens`, so that less is set aside", words)
        owner = self.values.get("owner", "run") if self.is_about_budget else "run"
        return words if owner == "run" else say("{0} (it is the {1}'s budget)", words, say(owner))

    @property
    def is_cut_off(self) -> bool:
        """Whether the run did not fail by itself, so that it only needs resuming."""
        return self.kind in CUT_OFF_KINDS

    @property
    def is_a_question(self) -> bool:
        """Whether it only says that a dry run has gone as far as it could without a person."""
        return self.kind in ("dry_question", "dry_delivery")

    @property
    def is_on_purpose(self) -> bool:
        """Whether a `fail` step made it, so that its reason was written for whoever started the run."""
        return self.kind == "on_purpose"

    @property
    def is_about_budget(self) -> bool:
        return self.kind in BUDGET_KINDS

    def at(self, step: str | None, where: str = "") -> Self:
        """The same failure, as that of this step."""
        return replace(self, step=step, where=where)

    def as_data(self) -> dict[str, Any]:
        """As JSON data, which `Failure(**data)` reads."""
        return {name: value for name, value in vars(self).items() if value}


CANCELLED = Failure("cancelled")
INTERRUPTED = Failure("interrupted")
KILLED = Failure("killed")
SILENT_WORKER = Failure("silent_worker")
MAY_BE_REPEAT = Failure("may_be_repeat")
