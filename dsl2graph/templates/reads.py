"""What a template reads, and what it does with each value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from jinja2 import nodes

from dsl2graph.templates.syntax import Mode

ITEM = None  # in a path: any item of a list, or a key that is only known in the run

# value: passed on whole. test: must be true or false. maybe: tested by `{% if %}`, where text is allowed.
Use = Literal["print", "value", "test", "maybe", "loop", "number", "compare", "other"]

_FILTER_USES: dict[str, Use] = {
    **dict.fromkeys(["join", "map", "select", "selectattr", "reject", "rejectattr", "sort", "sorted", "sum"], "loop"),
    **dict.fromkeys(["abs", "round", "range", "int", "float"], "number"),
    **dict.fromkeys(["upper", "lower", "trim", "title", "capitalize", "replace", "truncate", "string", "str"], "print"),
    **dict.fromkeys(["strip", "split", "startswith", "endswith", "tojson", "from_json", "from_csv"], "print"),
}


@dataclass(frozen=True)
class Read:
    """`key` is a variable, `inputs` or `steps.ID`, and `path` is the fields read from it."""

    key: str
    path: tuple[str | None, ...] = ()
    use: Use = "other"
    literals: tuple[Any, ...] = ()  # what it is compared with
    other: "Read | None" = None  # likewise
    guarded: bool = False  # by `default` or `is defined`
    through_data: bool = False
    whole: bool = False  # the template's value is just this

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.key.split(".", 1), *(part for part in self.path if part))

    def __str__(self) -> str:
        return ".".join(self.words)


def find_reads(tree: nodes.Node, mode: Mode) -> list[Read]:
    finder = _Finder(strict=mode == "condition")
    finder.visit(tree, "test" if mode == "condition" else "value", {}, frozenset())
    if finder.reference(tree, {}):
        finder.reads[-1] = replace(finder.reads[-1], whole=True)
    return finder.reads


def proven(test: nodes.Node, outcome: bool) -> Iterator[Read]:
    """What must be set when `test` has this outcome."""
    match test:
        case nodes.Not():
            yield from proven(test.node, not outcome)
        case nodes.And() | nodes.Or() if isinstance(test, nodes.And) == outcome:
            yield from proven(test.left, outcome)
            yield from proven(test.right, outcome)
        case nodes.Test(name="defined" | "undefined") if (test.name == "defined") == outcome:
            yield from filter(None, [_Finder().reference(test.node, {})])
        case nodes.Filter(name="default" | "d", node=nodes.Node() as value, args=[] | [nodes.Const(value=False)]):
            yield from filter(None, [_Finder().reference(value, {})] * outcome)


_Locals = dict[str, Read | None]  # a name that the template binds, and what it stands for if that is known


class _Finder:
    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.reads: list[Read] = []

    def reference(self, node: nodes.Node, bound: _Locals) -> Read | None:
        """The read that `node` is, if it is a plain name or path."""
        match node:
            case nodes.Name(name=name):
                return bound.get(name, Read(name.removeprefix("data."), through_data=name.startswith("data.")))
            case nodes.Getattr() | nodes.Getitem() if not isinstance(getattr(node, "arg", None), nodes.Slice):
                part = node.attr if isinstance(node, nodes.Getattr) else getattr(node.arg, "value", ITEM)
                whole = self.reference(node.node, bound)
                return whole and replace(whole, path=(*whole.path, part if isinstance(part, str) else ITEM))
        return None

    def visit(self, node: nodes.Node, use: Use, bound: _Locals, guards: frozenset[str], **details: Any) -> None:
        def visit(child: nodes.Node | None, use: Use = "other", also: Any = (), **details: Any) -> None:
            if child:
                self.visit(child, use, bound, guards | {read.key for read in also} if also else guards, **details)

        tested: Use = "test" if self.strict else "maybe"
        if read := self.reference(node, bound):
            while isinstance(node, nodes.Getattr | nodes.Getitem):
                visit(getattr(node, "arg", None))
                node = node.node
            self.reads.append(replace(read, **{"use": use, "guarded": read.key in guards, **details}))
            return
        match node:
            case nodes.Output() | nodes.Concat():
                for part in node.nodes:
                    visit(part, "print")
            case nodes.If():
                visit(node.test, "maybe")
                for statement in node.body:
                    visit(statement, also=[*proven(node.test, True)])
                for statement in [*node.elif_, *node.else_]:
                    visit(statement, also=[*proven(node.test, False)])
            case nodes.CondExpr():
                visit(node.test, tested)
                visit(node.expr1, use, [*proven(node.test, True)])
                visit(node.expr2, use, [*proven(node.test, False)])
            case nodes.For():
                self._for(node, bound, guards)
            case nodes.Assign():
                visit(node.node, "value")
                bound.update(dict.fromkeys(_names(node.target), self.reference(node.node, bound)))
            case nodes.And() | nodes.Or():
                each = tested if self.strict or use == "maybe" else use
                visit(node.left, each)
                visit(node.right, each, [*proven(node.left, isinstance(node, nodes.And))])
            case nodes.Not():
                visit(node.node, tested)
            case nodes.Compare():
                sides = [node.expr, *(operand.expr for operand in node.ops)]
                for left, operand in zip(sides, node.ops, strict=False):
                    within = operand.op in ("in", "notin")
                    visit(left, "compare", **self._compared(operand.expr, within, bound))
                    visit(operand.expr, "other" if within else "compare", **self._compared(left, False, bound))
            case nodes.BinExpr():
                sides = [node.left, node.right]
                sequences = any(isinstance(side, nodes.List) or isinstance(_literal(side), str) for side in sides)
                unclear = node.operator == "+" and not any(isinstance(side, nodes.Const) for side in sides)
                for side in sides:
                    visit(side, "other" if sequences or unclear else "number")
            case nodes.Neg():
                visit(node.node, "number")
            case nodes.List() | nodes.Dict() | nodes.Pair() | nodes.Tuple():
                for child in node.iter_child_nodes():
                    visit(child, "value")
            case nodes.Filter(name="default" | "d") | nodes.Test(name="defined" | "undefined"):
                visit(node.node, use if isinstance(node, nodes.Filter) else "value", **details | {"guarded": True})
                for child in node.iter_child_nodes(exclude=("node",)):
                    visit(child)
            case nodes.Filter(name=name) | nodes.Call(node=nodes.Getattr(attr=name) | nodes.Name(name=name)):
                subject = node.node if isinstance(node, nodes.Filter) else getattr(node.node, "node", None)
                arguments = [*filter(None, [subject]), *node.iter_child_nodes(exclude=("node",))]
                for position, argument in enumerate(arguments):
                    visit(argument, "other" if position else _FILTER_USES.get(name, "other"))
            case _:
                for child in node.iter_child_nodes():
                    visit(child)

    def _for(self, node: nodes.For, bound: _Locals, guards: frozenset[str]) -> None:
        self.visit(node.iter, "loop", bound, guards)
        inner = bound | dict.fromkeys(["loop", *_names(node.target)])
        if isinstance(node.target, nodes.Name) and (listed := self.reference(node.iter, bound)):
            inner[node.target.name] = replace(listed, path=(*listed.path, ITEM))
        if node.test:
            self.visit(node.test, "maybe", inner, guards)
        for statement in node.body:
            self.visit(statement, "other", inner, guards)
        for statement in node.else_:
            self.visit(statement, "other", bound, guards)

    def _compared(self, side: nodes.Node, within: bool, bound: _Locals) -> dict[str, Any]:
        if not within:
            return {"literals": tuple(filter(_is_literal, [_literal(side)])), "other": self.reference(side, bound)}
        items = side.items if isinstance(side, nodes.List | nodes.Tuple) else []
        return {"literals": tuple(filter(_is_literal, map(_literal, items)))}


def _literal(node: nodes.Node) -> Any:
    match node:
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return -number
    return node.value if isinstance(node, nodes.Const) else None


def _is_literal(value: Any) -> bool:
    return value is not None


def _names(target: nodes.Node) -> list[str]:
    return [name.name for name in [target, *target.find_all(nodes.Name)] if isinstance(name, nodes.Name)]
