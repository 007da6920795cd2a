"""Tells the text that a template's author wrote from the values that it prints, for URLs and SQL."""

from collections.abc import Iterator

from jinja2 import nodes


def printed_values(tree: nodes.Node) -> Iterator[nodes.Expr]:
    """Each expression whose value a template prints. The texts in `{{ 'ASC' if up else 'DESC' }}` are no values."""
    for output in tree.find_all(nodes.Output):
        for part in output.nodes:
            yield from _values_in(part)


def _values_in(part: nodes.Expr | None) -> Iterator[nodes.Expr]:
    match part:
        case None | nodes.TemplateData() | nodes.Const():
            return
        case nodes.CondExpr():
            yield from _values_in(part.expr1)
            yield from _values_in(part.expr2)
        case nodes.Concat():
            for each in part.nodes:
                yield from _values_in(each)
        case _:
            yield part


def pastes_values(tree: nodes.Node) -> bool:
    """Whether a template prints a value among text of its own, or a lone tag joins one to such text."""
    if isinstance(tree, nodes.Concat | nodes.Add):
        parts = list(_joined_in(tree))
        texts = [each for each in parts if isinstance(each, nodes.Const) and isinstance(each.value, str)]
        return bool(texts) and any(any(_values_in(each)) for each in parts)
    has_own_text = any(text.data.strip() for text in tree.find_all(nodes.TemplateData))
    return has_own_text and any(printed_values(tree))


def _joined_in(part: nodes.Expr) -> Iterator[nodes.Expr]:
    """What `~` and `+` put together."""
    if isinstance(part, nodes.Concat | nodes.Add):
        for each in part.nodes if isinstance(part, nodes.Concat) else [part.left, part.right]:
            yield from _joined_in(each)
    else:
        yield part
