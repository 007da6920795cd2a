"""Turns an expression's syntax tree into a function of the names in scope.

Jinja's own code generator hands Python objects to a sandbox, which must then keep the template away from them. Here
each node becomes a closure that works on data alone, so there is no Python object to reach. docs/performance.md
compares the speed of the two.
"""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import nodes

from dsl2graph.core import limits
from dsl2graph.core.values import to_text
from dsl2graph.errors import suggest
from dsl2graph.templates import dates, library
from dsl2graph.templates.export import exported
from dsl2graph.templates.literals import check_literals
from dsl2graph.templates.operators import (
    BINARY,
    COMPARISONS,
    UNARY,
    ExpressionError,
    Unset,
    described,
    field,
    mapping,
    sliced,
    truth,
)
from dsl2graph.templates.sizes import allow, bounded
from dsl2graph.templates.syntax import BadSyntax, Mode

Names = Mapping[str, Any]
Evaluate = Callable[[Names], Any]

# Filters such as `map('upper')` take the name of a filter or test: which argument that is, and where to look it up.
_NAMING_FILTERS = {
    "map": (0, library.FILTERS, "filter"),
    **dict.fromkeys(["select", "reject"], (0, library.TESTS, "test")),
    **dict.fromkeys(["selectattr", "rejectattr"], (1, library.TESTS, "test")),
}
# What to write for names that people bring from other languages.
_INSTEAD = {"contains": "part in whole", "includes": "part in whole", "append": "xs + [x]", "empty": "len(x) == 0"}


def evaluator(tree: nodes.Node, mode: Mode) -> Evaluate:
    """A whole expression, whose result is JSON data."""
    if mode == "condition":
        value = expression(tree, truth)
        return lambda names: truth(value(names))
    value = expression(tree)
    return lambda names: exported(value(names))


def expression(node: nodes.Node, is_true: Callable[[Any], bool] = bool) -> Evaluate:
    """`is_true` decides for `and`, `or`, `not` and `if`. A condition passes one that refuses text."""

    def part(child: nodes.Node | None) -> Evaluate:
        return expression(child or nodes.Const(None), is_true)

    match node:
        case nodes.Const(value=constant):
            return lambda names: constant
        case nodes.Name(name=name):
            return _look_up(name.removeprefix("data."))
        case nodes.Getattr(attr=str(key)) | nodes.Getitem(arg=nodes.Const(value=str(key))):
            return _field(node, part(node.node), key)
        case nodes.Getitem(arg=nodes.Slice() as bounds):
            operands = [part(each) for each in (node.node, bounds.start, bounds.stop, bounds.step)]
            return lambda names: sliced(*(operand(names) for operand in operands))
        case nodes.Getitem():
            whole, index, label = part(node.node), part(node.arg), _spelled(node.node)
            return lambda names: field(whole(names), index(names), label)
        case nodes.List() | nodes.Tuple():
            items = [part(item) for item in node.items]
            return lambda names: bounded([item(names) for item in items])
        case nodes.Dict():
            pairs = [(part(pair.key), part(pair.value)) for pair in node.items]
            return lambda names: bounded(mapping([(key(names), value(names)) for key, value in pairs]))
        case nodes.And():
            left, right = part(node.left), part(node.right)
            return lambda names: right(names) if is_true(first := left(names)) else first
        case nodes.Or():
            left, right = part(node.left), part(node.right)
            return lambda names: first if is_true(first := left(names)) else right(names)
        case nodes.Not():
            operand = part(node.node)
            return lambda names: not is_true(operand(names))
        case nodes.UnaryExpr():
            operand, sign = part(node.node), UNARY[node.operator]
            return lambda names: sign(operand(names))
        case nodes.BinExpr(right=nodes.Const(value=constant)):  # as in `n + 1`, with one call fewer
            left, operate = part(node.left), BINARY[node.operator]
            return lambda names: operate(left(names), constant)
        case nodes.BinExpr():
            left, right, operate = part(node.left), part(node.right), BINARY[node.operator]
            return lambda names: operate(left(names), right(names))
        case nodes.Compare():
            return _comparison(part(node.expr), [(COMPARISONS[each.op], part(each.expr)) for each in node.ops])
        case nodes.Concat():
            return _joined([part(each) for each in node.nodes])
        case nodes.CondExpr():
            test, chosen, otherwise = part(node.test), part(node.expr1), part(node.expr2)
            return lambda names: chosen(names) if is_true(test(names)) else otherwise(names)
        case nodes.Test(name="defined" | "undefined"):
            value, wanted = _unless_unset(part(node.node), ...), node.name == "defined"
            return lambda names: (value(names) is not ...) == wanted
        case nodes.Filter(name="default" | "d"):
            return _call(library.default, [_unless_unset(part(node.node), None)], node, part)
        case nodes.Filter(
            name="map" | "select" | "reject",
            node=nodes.Filter(name="map", args=[]) as picking,
            args=[nodes.Const(value="default" | "d" | "defined" | "undefined"), *_],
        ):
            # `map(attribute='x') | map('default', 0)`: missing fields must reach the filter that allows for them.
            picked = _call(library.picked_or_undefined, [part(picking.node)], picking, part)
            return _call(library.FILTERS[node.name], [picked], node, part)
        case nodes.Filter():
            if (names_one := _NAMING_FILTERS.get(node.name)) and len(node.args) > names_one[0]:
                position, table, what = names_one
                if isinstance(inner := node.args[position], nodes.Const):
                    _named(table, str(inner.value), what)
            check_literals(node)
            call = _call(_named(library.FILTERS, node.name, "filter"), [part(node.node)], node, part)
            may_use_dates = node.name in ("date", "date_add") or (node.name == "map" and node.args)
            return _in_run_zone(call) if may_use_dates else call
        case nodes.Test():
            return _call(_named(library.TESTS, node.name, "test"), [part(node.node)], node, part)
        case nodes.Call(node=nodes.Name(name=name)) if "." in name:
            prefix, _, method = name.partition(".")
            raise BadSyntax(f"`{prefix}` has no methods", f"write `{prefix}.NAME`, with `| default(...)`", method)
        case nodes.Call(node=nodes.Name(name=name)):
            return _call(_named(library.FUNCTIONS, name, "function"), [], node, part)
        case nodes.Call(node=nodes.Getattr(node=owner, attr=name)):
            return _call(_method(name), [part(owner)], node, part)
    raise BadSyntax("only functions, filters and the methods of text, lists and mappings can be called")


def _in_run_zone(call: Evaluate) -> Evaluate:
    """Filters do not see the names, so the zone is put where those for dates find it."""
    zone = _unless_unset(_look_up(dates.TIMEZONE), None)

    def in_zone(names: Names) -> Any:
        dates.run_zone.set(zone(names))
        return call(names)

    return in_zone


def _look_up(key: str) -> Evaluate:
    def look_up(names: Names) -> Any:
        try:
            return names[key]
        except KeyError:
            step = key.removeprefix("steps.")
            raise Unset(f"`{key}` is not set" if step == key else f"step `{step}` has not run") from None

    return look_up


def _field(node: nodes.Getattr | nodes.Getitem, whole: Evaluate, key: str) -> Evaluate:
    if isinstance(node, nodes.Getattr) and key.startswith("__") and key.endswith("__"):
        raise BadSyntax(f"`{key}` is not data: expressions cannot reach Python objects", word=key)
    label = _spelled(node.node)

    def get(names: Names) -> Any:
        value = whole(names)
        return value[key] if type(value) is dict and key in value else field(value, key, label)

    if not isinstance(node.node, nodes.Name):
        return get
    name = node.node.name.removeprefix("data.")

    def get_from_name(names: Names) -> Any:  # the usual case, as in `row.name`, with one call fewer
        try:
            return names[name][key]
        except (KeyError, TypeError):
            return get(names)

    return get_from_name


def _spelled(node: nodes.Node) -> str:
    """What an error message calls this part, such as `order.lines`."""
    path: list[str] = []
    while isinstance(node, nodes.Getattr):
        path.insert(0, node.attr)
        node = node.node
    return f"`{'.'.join([node.name, *path])}`" if isinstance(node, nodes.Name) else "the value"


def _comparison(first: Evaluate, rest: list[tuple[Callable[[Any, Any], bool], Evaluate]]) -> Evaluate:
    if len(rest) == 1:
        [(holds, second)] = rest
        return lambda names: holds(first(names), second(names))

    def compare(names: Names) -> bool:
        left = first(names)
        for holds, operand in rest:
            if not holds(left, right := operand(names)):
                return False
            left = right
        return True

    return compare


def _joined(parts: list[Evaluate]) -> Evaluate:
    def join(names: Names) -> str:
        texts, size = [], 0
        for part in parts:
            texts.append(text := to_text(part(names)))
            if (size := size + len(text)) > limits.BUILT_SIZE:
                break
        allow(size)
        return "".join(texts)

    return join


def _unless_unset(value: Evaluate, fallback: Any) -> Evaluate:
    def attempt(names: Names) -> Any:
        try:
            return value(names)
        except Unset:
            return fallback

    return attempt


def _named(table: Mapping[str, library.Function], name: str, what: str) -> library.Function:
    if name not in table:
        hint = f"write `{name}(x)`" if name in library.FUNCTIONS else f"write `x | {name}`" * (name in library.FILTERS)
        hint = f"write `{_INSTEAD[name]}`" if name in _INSTEAD else hint
        raise BadSyntax(f"there is no {what} `{name}`", hint or suggest(name, table), name)
    return table[name]


def _method(name: str) -> library.Function:
    _named({known: method for (_, known), method in library.METHODS.items()}, name, "method")

    def call(owner: Any, /, *args: Any, **named: Any) -> Any:
        if not (method := library.METHODS.get((type(owner), name))):
            raise ExpressionError(f"{described(owner)} has no method `{name}`")
        return method(owner, *args, **named)

    return call


def _call(
    function: library.Function,
    leading: list[Evaluate],
    node: nodes.Filter | nodes.Test | nodes.Call,
    part: Callable[[nodes.Node], Evaluate],
) -> Evaluate:
    if node.dyn_args or node.dyn_kwargs:
        raise BadSyntax("arguments cannot be unpacked with `*` or `**`")
    args = leading + [part(argument) for argument in node.args]
    named = {str(keyword.key): part(keyword.value) for keyword in node.kwargs}
    label = getattr(node, "name", None) or getattr(node.node, "name", None) or getattr(node.node, "attr", "")

    def refused(*values: Any) -> ExpressionError:
        given = " and ".join(map(described, values)) or "no arguments"
        return ExpressionError(f"`{label}` cannot take {given}")

    def call_with_one(names: Names) -> Any:  # the usual case, as in `x | upper`, which needs no lists
        value = args[0](names)
        try:
            return function(value)
        except (TypeError, AttributeError) as failure:
            raise refused(value) from failure

    def call(names: Names) -> Any:
        values = [argument(names) for argument in args]
        try:
            return (
                function(*values, **{key: value(names) for key, value in named.items()}) if named else function(*values)
            )
        except (TypeError, AttributeError) as failure:
            raise refused(*values) from failure

    return call_with_one if len(args) == 1 and not named else call
