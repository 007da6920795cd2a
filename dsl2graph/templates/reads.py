"""What a template reads, and what it does with each value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from jinja2 import nodes

from dsl2graph.templates.kinds import type_of
from dsl2graph.templates.syntax import Mode

ITEM = None  # in a path: any item of a list, or a key that is only known in the run

# What a template does with a value, from which the checker infers and checks its type:
#   print    turns it into text            value    passes it on whole
#   test     needs true or false           maybe    tests it in `{% if %}`, where text is allowed too
#   number   needs a number                numeric  likely a number, though text would do: `x | int`, `x * 3`
#   loop     goes through its items        compare  compares it
Use = Literal["print", "value", "test", "maybe", "loop", "number", "numeric", "compare", "other"]

_FILTER_USES: dict[str, Use] = {
    **dict.fromkeys(["join", "map", "select", "selectattr", "reject", "rejectattr", "sort", "sorted", "sum"], "loop"),
    **dict.fromkeys(["abs", "round", "range"], "number"),
    **dict.fromkeys(["int", "float"], "numeric"),
    **dict.fromkeys(["upper", "lower", "trim", "title", "capitalize", "replace", "truncate", "string", "str"], "print"),
    **dict.fromkeys(["strip", "split", "startswith", "endswith", "from_json", "from_csv"], "print"),
    "to_csv": "value",
    **dict.fromkeys(["date", "date_add", "regex_search", "regex_findall", "regex_replace"], "print"),
    "tojson": "value",
}


@dataclass(frozen=True)
class Read:
    """One value that a template reads. `steps.a.output.n` has the key `steps.a` and the path `output`, `n`."""

    key: str
    path: tuple[str | None, ...] = ()
    use: Use = "other"
    literals: tuple[Any, ...] = ()  # the constants that it is compared with
    other: "Read | None" = None  # the read that it is compared with
    guarded: bool = False  # `default` or `is defined` allows it to be unset
    through_data: bool = False  # it is written `data.x`
    whole: bool = False  # the template is this read and nothing else
    allows_null: bool = False  # it is tested for null, or has a fallback after `or`
    computed: bool = False  # its path has an index such as `[k]`, which may turn out to be a mapping's key
    shadowed: bool = False  # the template sets this name itself, but only in some arms of an `if`
    tested_first: frozenset[str] = frozenset()  # the keys that the template tests to decide whether to read it

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.key.split(".", 1), *(part for part in self.path if part))

    def __str__(self) -> str:
        return ".".join(self.words)


def find_reads(tree: nodes.Node, mode: Mode) -> list[Read]:
    finder = _Finder(strict=mode == "condition")
    finder.visit(tree, "test" if mode == "condition" else "value", {}, _Context())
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


@dataclass(frozen=True)
class _Context:
    """What the enclosing tests and guards say about a part of a template."""

    proven: frozenset[tuple[str | None, ...]] = frozenset()
    guarded: bool = False
    tested: frozenset[str] = frozenset()


# The names that `for` and `set` bind. Each maps to the read that it stands for, or to None for a computed value.
_Locals = dict[str, Read | None]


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
                part = node.attr if isinstance(node, nodes.Getattr) else _literal(node.arg)
                if whole := self.reference(node.node, bound):
                    path = (*whole.path, part if isinstance(part, str) else ITEM)
                    return replace(whole, path=path, computed=whole.computed or part is None)
        return None

    def visit(self, node: nodes.Node, use: Use, bound: _Locals, context: _Context, **details: Any) -> None:
        def visit(child: nodes.Node | None, use: Use = "other", within: _Context = context, **details: Any) -> None:
            if child:
                self.visit(child, use, bound, within, **details)

        tested: Use = "test" if self.strict else "maybe"
        if read := self.reference(node, bound):
            while isinstance(node, nodes.Getattr | nodes.Getitem):
                visit(getattr(node, "arg", None))
                node = node.node
            guarded = context.guarded or _root(read) in context.proven
            self.reads.append(replace(read, use=use, guarded=guarded, tested_first=context.tested, **details))
            return
        match node:
            case nodes.Output() | nodes.Concat():
                for part in node.nodes:
                    visit(part, "print")
            case nodes.If():
                self._if(node, bound, context)
            case nodes.CondExpr():
                if_false, if_true = self._test(node.test, tested, bound, context)
                visit(node.expr1, use, if_true)
                visit(node.expr2, use, if_false)
            case nodes.For():
                self._for(node, bound, context)
            case nodes.Assign():
                visit(node.node)
                same = self.reference(node.node, bound) if isinstance(node.target, nodes.Name) else None
                bound.update(dict.fromkeys(_names(node.target), same))
            case nodes.And() | nodes.Or():
                each = tested if self.strict or use == "maybe" else use
                is_fallback = isinstance(node, nodes.Or) and not self.strict
                after = self._test(node.left, each, bound, context, allows_null=is_fallback)
                visit(node.right, each, after[isinstance(node, nodes.And)])
            case nodes.Not():
                visit(node.node, tested)
            case nodes.Compare():
                sides = [node.expr, *(operand.expr for operand in node.ops)]
                for left, operand in zip(sides, node.ops, strict=False):
                    if operand.op in ("in", "notin"):
                        visit(left, "compare", **self._compared(operand.expr, True, bound))
                        visit(operand.expr, "value" if isinstance(_literal(left), str) else "other")
                    else:
                        visit(left, "compare", **self._compared(operand.expr, False, bound))
                        visit(operand.expr, "compare", **self._compared(left, False, bound))
            case nodes.BinExpr():
                sides = [node.left, node.right]
                sequences = any(type_of(side) in ("string", "array") for side in sides)
                unclear = node.operator == "+" and not any(map(_is_number, sides))
                for side in sides:
                    visit(side, "other" if sequences or unclear else "numeric" if node.operator in "*%" else "number")
            case nodes.Neg():
                visit(node.node, "number")
            case nodes.List() | nodes.Dict() | nodes.Pair() | nodes.Tuple():
                for child in node.iter_child_nodes():
                    visit(child, "value")
            case nodes.Filter(name="default" | "d") | nodes.Test(name="defined" | "undefined"):
                guarded_use = use if isinstance(node, nodes.Filter) else "value"
                visit(node.node, guarded_use, replace(context, guarded=True), **details)
                for child in node.iter_child_nodes(exclude=("node",)):
                    visit(child)
            case nodes.Test(name="none" | "null"):
                visit(node.node, allows_null=True)
            case nodes.Filter(name=name) | nodes.Call(node=nodes.Getattr(attr=name) | nodes.Name(name=name)):
                subject = node.node if isinstance(node, nodes.Filter) else getattr(node.node, "node", None)
                arguments = [*filter(None, [subject]), *node.iter_child_nodes(exclude=("node",))]
                # `', '.join(xs)` has its text first, and `xs | join(', ')` its list.
                position = int(name == "join" and isinstance(node, nodes.Call))
                for number, argument in enumerate(arguments):
                    visit(argument, _FILTER_USES.get(name, "other") if number == position else "other")
            case _:
                for child in node.iter_child_nodes():
                    visit(child)

    def _test(self, test: nodes.Node, use: Use, bound: _Locals, context: _Context, **details: Any) -> list[_Context]:
        """Visit a test, and give what holds when it is false and when it is true."""
        start = len(self.reads)
        self.visit(test, use, bound, context, **details)
        tested = context.tested | {read.key for read in self.reads[start:]}
        return [
            _Context(context.proven.union(map(_root, proven(test, outcome))), context.guarded, tested)
            for outcome in (False, True)
        ]

    def _if(self, node: nodes.If, bound: _Locals, context: _Context) -> None:
        endings = []
        for arm in [node, *node.elif_]:
            context, if_true = self._test(arm.test, "maybe", bound, context)
            endings.append(self._statements(arm.body, bound, if_true))
        endings.append(self._statements(node.else_, bound, context))
        for name in {name for ending in endings for name in ending}:
            outer = Read(name, shadowed=True)  # on a path that did not set it, the name reads the workflow's variable
            meanings = {ending.get(name, outer) for ending in endings}
            bound[name] = meanings.pop() if len(meanings) == 1 else outer if outer in meanings else None

    def _for(self, node: nodes.For, bound: _Locals, context: _Context) -> None:
        _, inside = self._test(node.iter, "loop", bound, context)
        inner = bound | dict.fromkeys(_names(node.target))
        if isinstance(node.target, nodes.Name) and (listed := self.reference(node.iter, bound)):
            inner[node.target.name] = replace(listed, path=(*listed.path, ITEM))
        if node.test:
            _, inside = self._test(node.test, "maybe", inner, inside)
        self._statements(node.body, inner | {"loop": None}, inside)
        self._statements(node.else_, bound, context)

    def _statements(self, body: list[nodes.Node], bound: _Locals, context: _Context) -> _Locals:
        inner = dict(bound)
        for statement in body:
            self.visit(statement, "other", inner, context)
        return inner

    def _compared(self, side: nodes.Node, within: bool, bound: _Locals) -> dict[str, Any]:
        if not within:
            literals = tuple(filter(_is_literal, [_literal(side)]))
            is_null = isinstance(side, nodes.Const) and side.value is None
            return {"literals": literals, "other": self.reference(side, bound), "allows_null": is_null}
        items = side.items if isinstance(side, nodes.List | nodes.Tuple) else []
        return {"literals": tuple(filter(_is_literal, map(_literal, items)))}


def _root(read: Read) -> tuple[str | None, ...]:
    """The variable, input or step that a guard is about."""
    return (read.key, *read.path[:1]) if read.key == "inputs" else (read.key,)


def _is_number(node: nodes.Node) -> bool:
    return type_of(node) in ("integer", "number")


def _literal(node: nodes.Node) -> Any:
    match node:
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return -number
    return node.value if isinstance(node, nodes.Const) else None


def _is_literal(value: Any) -> bool:
    return value is not None


def _names(target: nodes.Node) -> list[str]:
    return [name.name for name in [target, *target.find_all(nodes.Name)] if isinstance(name, nodes.Name)]
