"""Which writes reach which reads, along every path. The checker, the optimiser and derived schemas all ask this.

This is the analysis that compilers call reaching definitions. A set of writes is an integer with one bit for each.
Each body is summed up once, as what it adds to and removes from such a set, so nested loops are not analysed again
for each loop around them.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

from dsl2graph.flow.steps import (
    BREAK,
    CONTINUE,
    DEFAULT,
    END,
    FAILURES,
    FALSE,
    LAST,
    TRUE,
    Body,
    Condition,
    Flow,
    Loop,
    Step,
    Switch,
)
from dsl2graph.flow.template import Template

# How a key got its value.
#   unset: it has none yet
#   given: it is an input, an empty list to append to, or remembered from an earlier turn
#   null: a step failed, and the failure was handled
#   bound: it is a loop's item or index
How = Literal["unset", "given", "stored", "appended", "null", "bound"]


class Write(NamedTuple):
    key: str
    how: How
    step: Step | None = None


@dataclass(frozen=True)
class Site:
    """A template, in the step that evaluates it (None for an output). `writes` is None if no path reaches it."""

    step: Step | None
    template: Template
    writes: int | None
    blocks: tuple[tuple[Step, Body], ...] = ()


class _Change(NamedTuple):
    """What running some steps does to a set of writes."""

    added: int = 0
    removed: int = 0

    def then(self, later: "_Change") -> "_Change":
        """One after the other."""
        return _Change(later.apply(self.added), self.removed | later.removed)

    def either(self, other: "_Change") -> "_Change":
        """Where two paths meet: a write is gone only if both removed it."""
        return _Change(self.added | other.added, self.removed & other.removed)

    def apply(self, writes: int) -> int:
        return writes & ~self.removed | self.added


class Paths:
    def __init__(self, flow: Flow, exhaustive: Collection[Step] = ()) -> None:
        """`exhaustive` are switches that never take their default link."""
        self.flow, self._exhaustive = flow, exhaustive
        self.sites: list[Site] = []
        self.before: dict[Step, int] = {}  # for the steps that some path reaches
        self.at_end: dict[Body, int] = {}
        self._writes: list[Write] = []
        self._numbers: dict[Write, int] = {}
        self._by_key: dict[str, int] = defaultdict(int)
        self._by_how: dict[How, int] = defaultdict(int)
        self._changes: dict[Body, dict[str, _Change]] = {}  # from a body's entry to each node and exit
        self._exposed: dict[Body, set[str]] = {}
        given = ["inputs", "output_dir", *flow.inputs["properties"], *flow.lists]
        given += ["run"] if flow.reads_run else []
        remembered = [Write(key, "given") for key in flow.remembered]  # or else unset, in the first turn
        for write in [*(Write(key, "given") for key in given), *remembered, *self._possible_writes()]:
            self._register(Write(write.key, "unset"))
            self._register(write)
        self._nulls: dict[str, int] = defaultdict(int)  # by key: the null writes that a test of it allows for
        for step in flow.body.all_steps:
            keys = [key for key in (step.record, step.store_to) if key]
            for key in [key for key in keys if Write(key, "null", step) in self._numbers]:
                self._nulls[key] |= self._mask(keys) & self._by_how["null"]
        start = self._set(Write(key, "given") for key in given).apply(self._by_how["unset"])
        self._visit(flow.body, start | sum(map(self._bit, remembered)), ())
        self.sites += [Site(None, template, self.at_end.get(flow.body)) for template in (flow.outputs or {}).values()]

    def reaching(self, writes: int | None, key: str, *hows: How) -> Iterator[Write]:
        """The writes to `key` within a set, optionally only of some kinds."""
        found = self.of_key(writes or 0, key)
        if hows:
            found &= reduce(int.__or__, (self._by_how[how] for how in hows))
        while found:
            yield self._writes[number := found.bit_length() - 1]
            found ^= 1 << number

    def after(self, step: Step, label: str) -> int:
        """The writes that leave a step by this link. Some path must reach the step."""
        return self._along(step, label).apply(self.before[step])

    def of_key(self, writes: int, key: str) -> int:
        return writes & self._by_key.get(key, 0)

    def holds(self, writes: int, write: Write) -> bool:
        return write in self._numbers and bool(writes & self._bit(write))

    def is_written(self, key: str) -> bool:
        return key in self._by_key

    @property
    def keys(self) -> Iterable[str]:
        return self._by_key

    def exposed(self, body: Body) -> set[str]:
        """The keys that a body may read before it has stored them."""
        if body not in self._exposed:
            changes = self._summary(body)
            self._exposed[body] = {
                key
                for step in body.steps
                if step.node in changes
                for key in self.inputs_of(step)
                if not (self.is_written(key) and changes[step.node].removed & self._bit(Write(key, "unset")))
            }
        return self._exposed[body]

    def inputs_of(self, step: Step) -> set[str]:
        """The keys whose earlier values a step, or anything inside it, may read."""
        keys = {read.key for template in step.templates for read in template.reads}
        inner = {key for body in step.bodies for key in self.exposed(body)}
        if isinstance(step, Loop):
            return keys | inner.difference(step.bound, step.fresh) if step.over else (keys | inner) - {step.index_var}
        return keys | inner

    def _possible_writes(self) -> Iterator[Write]:
        for step in self.flow.body.all_steps:
            for failed in {False, any(label in step.links for label in FAILURES)}:
                yield from _own_writes(step, failed, ignored=step.ignores_failure)
            if isinstance(step, Loop):
                yield from (Write(name, "bound", step) for name in step.bound)
        yield Write(LAST, "unset")

    def _register(self, write: Write) -> None:
        if write not in self._numbers:
            self._numbers[write] = len(self._writes)
            self._writes.append(write)
            self._by_key[write.key] |= self._bit(write)
            self._by_how[write.how] |= self._bit(write)

    def _bit(self, write: Write) -> int:
        return 1 << self._numbers[write]

    def _mask(self, keys: Iterable[str]) -> int:
        return reduce(int.__or__, (self._by_key.get(key, 0) for key in keys), 0)

    def _set(self, writes: Iterable[Write]) -> _Change:
        change = _Change()
        for write in writes:
            change = change.then(_Change(self._bit(write), 0 if write.how == "appended" else self._by_key[write.key]))
        return change

    def _summary(self, body: Body) -> dict[str, _Change]:
        """The change from the body's entry to each node and exit that can be reached."""
        if body in self._changes:
            return self._changes[body]
        changes = self._changes[body] = {body.entry: _Change()}
        order = {step.node: position for position, step in enumerate(body.steps)}
        links = {step.node: [(to, self._along(step, label)) for label, to in step.links.items()] for step in body.steps}
        # Each sweep goes forward. Jumps back wait for it, the latest first, so chained cycles take linear time.
        starts = [-order[body.entry]] if body.entry in order else []
        while starts:
            sweep = [-heapq.heappop(starts)]
            while sweep:
                node = body.steps[position := heapq.heappop(sweep)].node
                for target, along in links[node]:
                    arriving = changes[node].then(along)
                    joined = changes[target].either(arriving) if target in changes else arriving
                    if joined != changes.get(target):
                        changes[target] = joined
                        if order.get(target, -1) > position:
                            heapq.heappush(sweep, order[target])
                        elif target in order:
                            heapq.heappush(starts, -order[target])
        return changes

    def _along(self, step: Step, label: str) -> _Change:
        """The change from running a step and leaving it by this link."""
        failed = label in FAILURES
        own = self._set(_own_writes(step, failed, ignored=step.ignores_failure and label == FAILURES[0]))
        if isinstance(step, Condition) and label in (TRUE, FALSE):
            return own.then(self._learnt(step.test, label == TRUE))
        if step in self._exhaustive and label == DEFAULT:
            return own.then(_Change(0, self._by_how["unset"] | self._by_how["null"]))
        if isinstance(step, Switch) and not failed:
            return own.then(self._null_allowed(step.value))
        if failed or not step.bodies:
            return own
        if isinstance(step, Loop):
            return self._after_loop(step).then(own)
        ends = [self._ending(body, END, CONTINUE) or _Change() for body in step.bodies]
        return _Change(*(reduce(int.__or__, parts) for parts in zip(*ends, strict=True))).then(own)

    def _learnt(self, test: Template, outcome: bool) -> _Change:
        """After `x is defined`, x is set. Where `steps.ID.ok` is false, the output is still null."""
        is_set = self._mask(read.key for read in test.compiled.proves[outcome]) & self._by_how["unset"]
        has_failed = not outcome and test.reference and test.reference.path == ("ok",)
        return _Change(0, is_set) if has_failed else _Change(0, is_set).then(self._null_allowed(test))

    def _null_allowed(self, test: Template) -> _Change:
        """After any test of a value or of `ok`, the author is taken to have allowed for null."""
        return _Change(0, reduce(int.__or__, (self._nulls.get(read.key, 0) for read in test.reads), 0))

    def _ending(self, body: Body, *exits: str) -> _Change | None:
        changes = self._summary(body)
        found = [changes[exit] for exit in exits if exit in changes]
        return reduce(_Change.either, found) if found else None

    def _after_loop(self, loop: Loop) -> _Change:
        passes = self._ending(loop.body, CONTINUE, BREAK) or _Change()
        surely_runs = loop.until or (loop.over and isinstance(loop.over.source, list) and loop.over.source)
        outer = ~self._mask(loop.bound)
        change = _Change(passes.added & outer, passes.removed & outer if surely_runs else 0)
        if (test := loop.until or loop.while_) and BREAK not in self._summary(loop.body):
            return change.then(self._learnt(test, outcome=test is loop.until))
        return change

    def _visit(self, body: Body, start: int | None, blocks: tuple[tuple[Step, Body], ...]) -> None:
        changes = self._summary(body)
        if start is not None:
            start = self._set([Write(LAST, "unset")]).apply(start)
            if ending := self._ending(body, END, CONTINUE, BREAK):
                self.at_end[body] = ending.apply(start)
        for step in body.steps:
            writes = None
            if start is not None and step.node in changes:
                writes = self.before[step] = changes[step.node].apply(start)
            if isinstance(step, Loop):
                self._visit_loop(step, writes, blocks)
                continue
            self.sites += [Site(step, template, writes, blocks) for template in step.templates]
            for inner in step.bodies:
                self._visit(inner, writes, (*blocks, (step, inner)))

    def _visit_loop(self, loop: Loop, before: int | None, blocks: tuple[tuple[Step, Body], ...]) -> None:
        start = after = None
        if before is not None:
            one_pass = self._ending(loop.body, CONTINUE) or _Change()
            entering = [*(Write(key, "unset") for key in loop.fresh), *(Write(n, "bound", loop) for n in loop.bound)]
            start = self._set(entering).apply(before | one_pass.added)
            after = one_pass.apply(start)
        tests = [(loop.over, before), (loop.while_, start), (loop.until, after)]
        self.sites += [Site(loop, template, writes, blocks) for template, writes in tests if template]
        if loop.while_ and start is not None:
            start = self._learnt(loop.while_, outcome=True).apply(start)
        self._visit(loop.body, start, (*blocks, (loop, loop.body)))


def _own_writes(step: Step, failed: bool, ignored: bool) -> Iterator[Write]:
    how: How = "null" if failed else "stored"
    yield Write(step.record, how, step)
    if step.has_output:
        yield Write(LAST, how, step)
    if step.store_to and (ignored or not failed):
        yield Write(step.store_to, how, step)
    if step.append_to and (ignored or not failed):
        yield Write(step.append_to, "appended", step)
