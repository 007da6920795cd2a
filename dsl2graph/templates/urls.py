"""Renders a template that is a URL, in which each value stays text in the part where it stands.

Which part that is may depend on an `if`, a loop or the base that an earlier tag gives. So the template first prints
each value between marks, and the URL is then put together from left to right.
"""

import re
from urllib.parse import quote, unquote

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from dsl2graph.templates.evaluate import Evaluate
from dsl2graph.templates.operators import ExpressionError
from dsl2graph.templates.printed import printed_values
from dsl2graph.templates.tags import renderer
from dsl2graph.wording import say

_LONGEST = 200_000  # with its marks; far more than a request can take
_MARK = "\0"  # which no value can hold, since it is percent-encoded between the marks
_MARKED = re.compile("\0(plain|encoded):([^\0]*)\0")
_UP_TO_HOST = re.compile(r"[^/?#]*(//[^/?#]*)?")
_PART_OF_HOST = re.compile(r"[\w.-]*")


def url_renderer(tree: nodes.Node) -> Evaluate:
    """Compiles a template to a function that gives its URL. It changes the tree."""
    render = renderer(_Marker(tree).visit(tree))
    return lambda names: _put_together(render(names))


class _Marker(NodeTransformer):
    """Has a template print each of its values between marks."""

    def __init__(self, tree: nodes.Node) -> None:
        self._values = {id(value) for value in printed_values(tree)}
        self._encoded_names: set[str] = set()
        for assignment in tree.find_all(nodes.Assign):
            if isinstance(assignment.target, nodes.Name) and self._uses_urlencode(assignment.node):
                self._encoded_names.add(assignment.target.name)

    def generic_visit(self, node: nodes.Node, *args: object, **named: object) -> nodes.Node:
        if id(node) not in self._values:
            return super().generic_visit(node)
        opening = nodes.Const(_MARK + ("encoded:" if self._uses_urlencode(node) else "plain:"))
        text = nodes.Filter(nodes.Concat([node]), "urlencode", [], [], None, None)
        return nodes.Concat([opening, text, nodes.Const(_MARK)]).set_lineno(node.lineno)

    def _uses_urlencode(self, node: nodes.Node) -> bool:
        """Whether a value has been through `urlencode`, as in `x | urlencode | replace('/', '%2F')`."""
        match node:
            case nodes.Filter(name="urlencode") | nodes.Filter(name="map", args=[nodes.Const(value="urlencode")]):
                return True
            case nodes.Name(name=name):
                return name in self._encoded_names
            case nodes.Filter(node=nodes.Node() as earlier) | nodes.Getitem(node=earlier):
                return self._uses_urlencode(earlier)
            case nodes.Add(left=left, right=right) | nodes.Or(left=left, right=right):
                return self._are_encoded([left, right])
            case nodes.Concat(nodes=parts):
                return self._are_encoded(parts)
        return False

    def _are_encoded(self, parts: list[nodes.Expr]) -> bool:
        """Whether the parts have values, and each has been through `urlencode`."""
        values = [each for each in parts if not isinstance(each, nodes.Const)]
        return bool(values) and all(map(self._uses_urlencode, values))


def _put_together(marked: str) -> str:
    """The URL, from what the template printed. Raises ExpressionError for a value that cannot be text where it is."""
    if len(marked) > _LONGEST:
        raise ExpressionError(say("the URL is longer than the limit of {0:,} characters", _LONGEST))
    url, *rest = _MARKED.split(marked)
    in_path = []  # where each value in the path starts and ends
    own_texts = rest[2::3]
    after = "".join(own_texts)  # all of the template's own text that is still to come
    for kind, printed, own_text in zip(rest[::3], rest[1::3], own_texts, strict=True):
        value = unquote(printed)
        if _is_base(url.strip(), after):
            url += value
        elif _is_in_host(url, value, after):
            url += _for_host(value, kind, after)
        elif "?" in url or "#" in url:
            url += _encoded(value, kind, safe="/:@,")
        else:
            start = len(url)
            url += _encoded(value, kind, safe="/:@,=")
            in_path.append((start, len(url)))
        url += own_text
        after = after.removeprefix(own_text)
    _refuse_dot_segments(url, in_path)
    return url


def _encoded(value: str, kind: str, safe: str) -> str:
    return quote(value, safe + "%&=+" if kind == "encoded" else safe)


def _rest_of_host(after: str) -> str:
    """As much of the text after a value as is still before the path."""
    return re.split("[/?#]", after)[0].strip()


def _is_base(before: str, after: str) -> bool:
    """Whether the template leaves the whole host to a value, as `{{ base }}/x` and `https://{{ host }}/x` do."""
    return not before or (bool(re.fullmatch(r"\w+://", before)) and not _rest_of_host(after))


def _is_in_host(before: str, value: str, after: str) -> bool:
    """Whether a value stands before the path, and does not itself begin the path."""
    if not _UP_TO_HOST.fullmatch(before):
        return False
    if _has_room_in_host(before, after):
        return True
    if value and not value.startswith("/"):
        hint = say("put a `/` before the tag, or build the URL in an earlier `value` step")
        raise ExpressionError(say("a value right after the URL's host must start with `/`"), hint)
    return False


def _has_room_in_host(before: str, after: str) -> bool:
    """Whether the template plainly means a value as part of the scheme, the user, the host or the port."""
    if before.endswith(("/", ".", "-", ":", "@")) or after.startswith("://"):
        return True
    return "." not in before and "." in _rest_of_host(after)  # as in `https://api{{ n }}.example.com`


def _for_host(value: str, kind: str, after: str) -> str:
    if "@" in _rest_of_host(after):  # a user's name or password
        return _encoded(value, kind, safe="")
    if not _PART_OF_HOST.fullmatch(value):
        raise ExpressionError(say("a value within the URL's host can have only letters, digits, `.` and `-`"))
    return value


def _refuse_dot_segments(url: str, values: list[tuple[int, int]]) -> None:
    """Raises ExpressionError if a value makes a segment `.` or `..`. Servers follow those even if they are encoded."""
    path = re.split("[?#]", url)[0].rstrip()
    for dots in re.finditer(r"(?<=/)(\.|%2[eE]){1,2}(?=/|\Z)", path):
        if any(start <= dots.end() and dots.start() <= end for start, end in values):
            raise ExpressionError(
                say("a value in the URL's path makes the segment `{0}`, which leads elsewhere", dots[0])
            )
