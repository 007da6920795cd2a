"""One string, parsed once."""

from dataclasses import dataclass
from functools import lru_cache

from dsl2graph.templates.evaluate import Evaluate, evaluator
from dsl2graph.templates.kinds import tested_types, type_of
from dsl2graph.templates.reads import Read, find_reads, proven
from dsl2graph.templates.syntax import Mode, parse


@dataclass(frozen=True)
class Compiled:
    evaluate: Evaluate
    reads: tuple[Read, ...] = ()
    proves: tuple[tuple[Read, ...], tuple[Read, ...]] = ((), ())  # what is set when it is false, and when true
    type: str | None = None  # of its value, where its form shows that
    tested: tuple[str | None, ...] = ()  # likewise for each part that must be true or false, were it a condition


@lru_cache(maxsize=4096)
def compile_template(text: str, mode: Mode, data_is_variable: bool = False) -> Compiled:
    """Raises BadSyntax. `data.x` means `x`, unless the workflow has a variable called `data`."""
    if mode in ("text", "value") and "{{" not in text and "{%" not in text:
        return Compiled(lambda names: text, type="string")
    tree = parse(text, mode, data_is_variable)
    proves = tuple(proven(tree, False)), tuple(proven(tree, True))
    reads, tested = tuple(find_reads(tree, mode)), tuple(tested_types(tree))
    return Compiled(evaluator(tree, mode), reads, proves, type_of(tree), tested)
