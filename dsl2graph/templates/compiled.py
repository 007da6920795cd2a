"""One string, parsed once."""

from dataclasses import dataclass
from functools import lru_cache

from dsl2graph.templates.evaluate import Evaluate, evaluator
from dsl2graph.templates.reads import Read, find_reads, proven
from dsl2graph.templates.syntax import Mode, parse


@dataclass(frozen=True)
class Compiled:
    evaluate: Evaluate
    reads: tuple[Read, ...] = ()
    proves: tuple[tuple[Read, ...], tuple[Read, ...]] = ((), ())  # what is set when it is false, and when true


@lru_cache(maxsize=4096)
def compile_template(text: str, mode: Mode, data_is_variable: bool = False) -> Compiled:
    """Raises BadSyntax. `data.x` means `x`, unless the workflow has a variable called `data`."""
    if mode in ("text", "value") and "{{" not in text and "{%" not in text:
        return Compiled(lambda names: text)
    tree = parse(text, mode, data_is_variable)
    evaluate = evaluator(tree, mode)
    return Compiled(evaluate, tuple(find_reads(tree, mode)), (tuple(proven(tree, False)), tuple(proven(tree, True))))
