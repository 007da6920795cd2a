"""Compiles one string: a function that evaluates it, and what the checker needs to know about it."""

from dataclasses import dataclass
from functools import lru_cache

from jinja2 import nodes

from dsl2graph.templates.evaluate import Evaluate, evaluator
from dsl2graph.templates.kinds import tested_types, type_of
from dsl2graph.templates.printed import pastes_values
from dsl2graph.templates.reads import Read, find_reads, proven
from dsl2graph.templates.syntax import TEMPLATE_MODES, Mode, parse
from dsl2graph.templates.tags import renderer
from dsl2graph.templates.urls import url_renderer


@dataclass(frozen=True)
class CompiledTemplate:
    """A function that evaluates a template, with what is known about the template before the run."""

    evaluate: Evaluate
    reads: tuple[Read, ...] = ()
    set_if_true: tuple[Read, ...] = ()  # what is sure to be set when the value is true, such as x for `x is defined`
    set_if_false: tuple[Read, ...] = ()  # likewise, such as x for `x is undefined`
    type: str | None = None  # the type of the value, if it is known before the run
    tested: tuple[str | None, ...] = ()  # the type of each operand of `and`, `or` and `not`, or else of the whole
    fixed_texts: tuple[str, ...] = ("",)  # the text before its first tag, and then each that follows a tag
    pastes_values: bool = False  # it prints a value among text of its own


@lru_cache(maxsize=4096)
def compile_template(text: str, mode: Mode, data_is_variable: bool = False, is_url: bool = False) -> CompiledTemplate:
    """Compiles a template or an expression, or raises BadSyntax.

    `data.x` means `x`, unless the workflow has a variable called `data`.
    """
    if mode in TEMPLATE_MODES and "{{" not in text and "{%" not in text:
        return CompiledTemplate(lambda names: text, type="string", fixed_texts=(text,))
    tree = parse(text, mode, data_is_variable)
    if not isinstance(tree, nodes.Template):
        evaluate = evaluator(tree, mode)
    elif is_url:
        evaluate = url_renderer(parse(text, mode, data_is_variable))  # a tree of its own, which it changes
    else:
        evaluate = renderer(tree)
    return CompiledTemplate(
        evaluate=evaluate,
        reads=tuple(find_reads(tree, mode)),
        set_if_true=tuple(proven(tree, True)),
        set_if_false=tuple(proven(tree, False)),
        type=type_of(tree),
        tested=tuple(tested_types(tree)),
        fixed_texts=_fixed_texts(tree),
        pastes_values=pastes_values(tree),
    )


def _fixed_texts(tree: nodes.Node) -> tuple[str, ...]:
    texts = [each.data for each in tree.find_all(nodes.TemplateData)]
    first: nodes.Node | None = tree
    while first and isinstance(first, nodes.Template | nodes.Output):
        first = next(first.iter_child_nodes(), None)
    return tuple(texts) if isinstance(first, nodes.TemplateData) else ("", *texts)
