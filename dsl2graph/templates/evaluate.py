"""Turns an expression's syntax tree into a function of the names in scope.

Jinja's own code generator hands Python objects to a sandbox, which must then keep the template away from them. Here
each node becomes a closure that works on data alone, so there is no Python object to reach. docs/performance.md
compares the speed of the two.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

from jinja2 import nodes

from dsl2graph.core import limits
from dsl2graph.core.values import is_long_decimal, to_text
from dsl2graph.errors import suggest
from dsl2graph.templates import dates, library
from dsl2graph.templates.export import exported
from dsl2graph.templates.literals import check_literals
from dsl2graph.templates.operators import (
    BINARY,
    COMPARISONS,
    CONVERT_HINT,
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
from dsl2graph.wording import phrase, say

Names = Mapping[str, Any]
Evaluate = Callable[[Names], Any]

_Compile = Callable[[nodes.Node | None], Evaluate]  # compiles one part of an expression

_UNSET = object()


class _NameArgument(NamedTuple):
    """An argument that names a filter or a test, as in `map('upper')`."""

    position: int
    table: Mapping[str, library.Function]
    what: str


_NAME_ARGUMENTS = {
    "map": _NameArgument(0, library.FILTERS, "filter"),
    "select": _NameArgument(0, library.TESTS, "test"),
    "reject": _NameArgument(0, library.TESTS, "test"),
    "selectattr": _NameArgument(1, library.TESTS, "test"),
    "rejectattr": _NameArgument(1, library.TESTS, "test"),
}
# What to write for names that people bring from other languages.
_INSTEAD = {"contains": "part in whole", "includes": "part in whole", "append": "xs + [x]", "empty": "len(x) == 0"}


def evaluator(tree: nodes.Node, mode: Mode) -> Evaluate:
    """Compiles a whole expression, whose result is JSON data, or true or false for a condition."""
    if mode == "condition":
        value = expression(tree, truth)
        return lambda names: truth(value(names))
    value = expression(tree)
    return lambda names: exported(value(names))


def expression(node: nodes.Node, is_true: Callable[[Any], bool] = bool) -> Evaluate:
    """Compiles an expression, or a part of one. Raises BadSyntax.

    `is_true` decides for `and`, `or`, `not` and `if`. A condition passes one that refuses text.
    """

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
            whole = part(node.node)
            index = part(node.arg)
            label = _spelled(node.node)
            return lambda names: field(whole(names), index(names), label)
        case nodes.List() | nodes.Tuple():
            items = [part(item) for item in node.items]
            return lambda names: bounded([item(names) for item in items])
        case nodes.Dict():
            pairs = [(part(pair.key), part(pair.value)) for pair in node.items]
            return lambda names: bounded(mapping([(key(names), value(names)) for key, value in pairs]))
        case nodes.And():
            return _and(part(node.left), part(node.right), is_true)
        case nodes.Or():
            return _or(part(node.left), part(node.right), is_true)
        case nodes.Not():
            operand = part(node.node)
            return lambda names: not is_true(operand(names))
        case nodes.UnaryExpr():
            operand = part(node.node)
            sign = UNARY[node.operator]
            return lambda names: sign(operand(names))
        case nodes.BinExpr():
            return _binary(node, part)
        case nodes.Compare():
            return _comparison(part(node.expr), [(COMPARISONS[each.op], part(each.expr)) for each in node.ops])
        case nodes.Concat():
            return _joined([part(each) for each in node.nodes])
        case nodes.CondExpr():
            test = part(node.test)
            chosen = part(node.expr1)
            otherwise = part(node.expr2)
            return lambda names: chosen(names) if is_true(test(names)) else otherwise(names)
        case nodes.Test(name="defined" | "undefined"):
            value = _unless_unset(part(node.node), _UNSET)
            wants_unset = node.name == "undefined"
            return lambda names: (value(names) is _UNSET) == wants_unset
        case nodes.Test():
            return _call(_named(library.TESTS, node.name, "test"), [part(node.node)], node, part)
        case nodes.Filter():
            return _filter(node, part)
        case nodes.Call(node=nodes.Name(name=name)) if "." in name:
            prefix, _, method = name.partition(".")
            raise BadSyntax(
                say("`{0}` has no methods", prefix), say("write `{0}.NAME`, with `| default(...)`", prefix), method
            )
        case nodes.Call(node=nodes.Name(name=name)):
            return _call(_named(library.FUNCTIONS, name, "function"), [], node, part)
        case nodes.Call(node=nodes.Getattr(node=owner, attr=name)):
            return _call(_method(name), [part(owner)], node, part)
    raise BadSyntax(say("only functions, filters and the methods of text, lists and mappings can be called"))


def _and(left: Evaluate, right: Evaluate, is_true: Callable[[Any], bool]) -> Evaluate:
    def both(names: Names) -> Any:
        first = left(names)
        return right(names) if is_true(first) else first

    return both


def _or(left: Evaluate, right: Evaluate, is_true: Callable[[Any], bool]) -> Evaluate:
    def either(names: Names) -> Any:
        first = left(names)
        return first if is_true(first) else right(names)

    return either


def _binary(node: nodes.BinExpr, part: _Compile) -> Evaluate:
    """Compiles arithmetic on two values."""
    operate = BINARY[node.operator]
    left = part(node.left)
    if isinstance(node.right, nodes.Const):  # as in `n + 1`, with one call fewer
        constant = node.right.value
        return lambda names: operate(left(names), constant)
    right = part(node.right)
    return lambda names: operate(left(names), right(names))


def _filter(node: nodes.Filter, part: _Compile) -> Evaluate:
    """Compiles `value | filter(...)`."""
    match node:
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
    _check_name_argument(node)
    check_literals(node)
    call = _call(_named(library.FILTERS, node.name, "filter"), [part(node.node)], node, part)
    may_use_dates = node.name in ("date", "date_add") or (node.name == "map" and node.args)
    return _in_run_zone(call) if may_use_dates else call


def _check_name_argument(node: nodes.Filter) -> None:
    """Raises BadSyntax if the filter is given the name of a filter or a test that does not exist."""
    expected = _NAME_ARGUMENTS.get(node.name)
    if not expected or len(node.args) <= expected.position:
        return
    argument = node.args[expected.position]
    if isinstance(argument, nodes.Const):
        _named(expected.table, str(argument.value), expected.what)


def _in_run_zone(call: Evaluate) -> Evaluate:
    """Wraps a filter's call, so that the filters for dates find the run's zone. They do not see the names."""
    zone = _unless_unset(_look_up(dates.TIMEZONE), None)

    def in_zone(names: Names) -> Any:
        dates.run_zone.set(zone(names))
        return call(names)

    return in_zone


def _look_up(key: str) -> Evaluate:
    """Compiles the read of one name."""

    def look_up(names: Names) -> Any:
        try:
            return names[key]
        except KeyError:
            if key.startswith("steps."):
                raise Unset(say("step `{0}` has not run", key.removeprefix("steps."))) from None
            raise Unset(say("`{0}` is not set", key)) from None

    return look_up


def _field(node: nodes.Getattr | nodes.Getitem, whole: Evaluate, key: str) -> Evaluate:
    """Compiles the read of a field whose name is written out, as in `row.name` or `row['name']`."""
    if isinstance(node, nodes.Getattr) and key.startswith("__") and key.endswith("__"):
        raise BadSyntax(say("`{0}` is not data: expressions cannot reach Python objects", key), word=key)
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
    """Compiles a comparison, or a chain such as `0 < n < 9`. `rest` has each operator with the operand after it."""
    if len(rest) == 1:
        [(holds, second)] = rest
        return lambda names: holds(first(names), second(names))

    def compare(names: Names) -> bool:
        left = first(names)
        for holds, operand in rest:
            right = operand(names)
            if not holds(left, right):
                return False
            left = right
        return True

    return compare


def _joined(parts: list[Evaluate]) -> Evaluate:
    """Compiles `a ~ b`, which prints each part."""

    def join(names: Names) -> str:
        texts = []
        size = 0
        for part in parts:
            text = to_text(part(names))
            texts.append(text)
            size += len(text)
            if size > limits.BUILT_SIZE:
                break
        allow(size)
        return "".join(texts)

    return join


def _unless_unset(value: Evaluate, fallback: Any) -> Evaluate:
    """Wraps a value, so that it gives the fallback where it reads a name or field that is not there."""

    def attempt(names: Names) -> Any:
        try:
            return value(names)
        except Unset:
            return fallback

    return attempt


def _named(table: Mapping[str, library.Function], name: str, what: str) -> library.Function:
    """The filter, test, function or method of this name. Raises BadSyntax if the table has none."""
    if name in table:
        return table[name]
    if name in _INSTEAD:
        hint = say("write `{0}`", _INSTEAD[name])
    elif name in library.FUNCTIONS:
        hint = say("write `{0}(x)`", name)
    elif name in library.FILTERS:
        hint = say("write `x | {0}`", name)
    else:
        hint = suggest(name, table)
    raise BadSyntax(say("there is no {0} `{1}`", say(what), name), hint, name)


def _method(name: str) -> library.Function:
    """A function that calls the method of this name, for whichever type its first argument has in the run."""
    of_any_type = {known: method for (_, known), method in library.METHODS.items()}
    _named(of_any_type, name, "method")

    def call(owner: Any, /, *args: Any, **named: Any) -> Any:
        method = library.METHODS.get((type(owner), name))
        if not method:
            raise ExpressionError(say("{0} has no method `{1}`", described(owner), name))
        return method(owner, *args, **named)

    return call


def _call(
    function: library.Function,
    leading: list[Evaluate],
    node: nodes.Filter | nodes.Test | nodes.Call,
    part: _Compile,
) -> Evaluate:
    """Compiles a call with the node's arguments. `leading` goes before them, as the value before a filter does."""
    if node.dyn_args or node.dyn_kwargs:
        raise BadSyntax(say("arguments cannot be unpacked with `*` or `**`"))
    args = leading + [part(argument) for argument in node.args]
    named = {str(keyword.key): part(keyword.value) for keyword in node.kwargs}
    label = getattr(node, "name", None) or getattr(node.node, "name", None) or getattr(node.node, "attr", "")

    def refused(*values: Any) -> ExpressionError:
        given = reduce(partial(say, phrase("{0} and {1}")), map(described, values)) if values else say("no arguments")
        hint = CONVERT_HINT if any(map(is_long_decimal, values)) else ""
        return ExpressionError(say("`{0}` cannot take {1}", label, given), hint)

    def call_with_one(names: Names) -> Any:  # the usual case, as in `x | upper`, which needs no lists
        value = args[0](names)
        try:
            return function(value)
        except (TypeError, AttributeError) as failure:
            raise refused(value) from failure

    def call(names: Names) -> Any:
        values = [argument(names) for argument in args]
        try:
            if named:
                return function(*values, **{key: value(names) for key, value in named.items()})
            return function(*values)
        except (TypeError, AttributeError) as failure:
            raise refused(*values) from failure

    return call_with_one if len(args) == 1 and not named else call
