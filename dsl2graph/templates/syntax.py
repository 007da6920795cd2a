"""Parses text into Jinja's syntax tree, and explains syntax errors in plain words."""

import math
import re
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from dsl2graph.core import limits
from dsl2graph.errors import well_formed
from dsl2graph.wording import phrase, say

# How a string is read:
#   text        a template that always gives text, such as a prompt
#   value       a template in which a lone `{{ }}` keeps its value's type
#   expression  an expression, where braces are optional
#   condition   an expression that must be true or false
Mode = Literal["text", "value", "expression", "condition"]
TEMPLATE_MODES = ("text", "value")  # in these, only what stands in tags is code

# Jinja's comments cannot be switched off, so they get markers that nobody writes, and `{#` stays plain text.
_SYNTAX = Environment(comment_start_string="\0{#", comment_end_string="#}\0", keep_trailing_newline=True)
# What matters in finding the end of a `{{ }}`: a quoted text, which is skipped, or a brace.
_IN_PLACEHOLDER = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[{}]""", re.DOTALL)
# What matters in finding the start of one: `{{`, an escape, which is skipped, or a quote.
_IN_EXPRESSION = re.compile(r"""\{\{|\\.|['"]""", re.DOTALL)
_TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
_OPENING = re.compile(r"\{[{%]+|\{\Z|(?<=\0)\{")  # what starts a tag or a comment, or would before a tag
_TAG_WORD = re.compile(r"\{%[-+]?\s*(\w+)")
_RAW = re.compile(r"\{%-?\s*raw\s*-?%\}.*?(?:endraw\s*-?%\}|\Z)", re.DOTALL)
# What to put before and after a tag so that it can be parsed alone.
_AROUND_TAG = {"if": ("", "{% endif %}"), "elif": ("{% if 0 %}", "{% endif %}"), "for": ("", "{% endfor %}")}
# Jinja's errors have no codes, so these read its messages.
_UNCLOSED = re.compile(r"^Unexpected end of template.*needs to be closed is '(\w+)'")
_STRAY_CHARACTER = re.compile(r"unexpected char '(.)' at \d+")
_QUOTED = re.compile(r"'([^']+)'")
_DETAILS = re.compile(r" at \d+$|\.$|\. (Jinja was|You probably).*")
_JARGON = {
    "'end of print statement'": "'}}'",
    "'end of statement block'": "'%}'",
    "unexpected 'end of template'": "the text ends too soon",
    "unexpected end of template": "the text ends too soon",
    "encountered unknown tag": "there is no tag",
    "expected token": "expected",
    "unexpected char": "unexpected character",
}
# Those of Jinja's messages that have a translation, once the jargon is gone. Each blank is something in quotes.
_COMPLAINTS = (
    phrase("the text ends too soon"),
    phrase("the text ends too soon, expected {0}"),
    phrase("there is no tag {0}"),
    phrase("expected an expression, got {0}"),
    phrase("expected {0}, got {1}"),
    phrase("unexpected {0}, expected {1}"),
    phrase("unexpected character {0}"),
    phrase("unexpected {0}"),
    phrase("expected name or number"),
)
# Symbols from other programming languages and keyboards, and what to write for each.
_OTHER_LANGUAGES = {
    "&&": "and",
    "||": "or",
    "===": "==",
    "!": "not",
    "“": "'",
    "”": "'",
    "‘": "'",
    "’": "'",
    "（": "(",
    "）": ")",
    "，": ",",
    "＞": ">",
    "＜": "<",
    "＝": "=",
    "｜": "|",
    "。": ".",
    "！": "!",
}


class BadSyntax(ValueError):
    """A template or an expression that cannot be compiled. `word` is the part of its text that is at fault."""

    def __init__(self, message: str, hint: str = "", word: str = "") -> None:
        super().__init__(message)
        self.hint = hint
        self.word = word


def parse(text: str, mode: Mode, data_is_variable: bool) -> nodes.Node:
    """Parses an expression or a template to a tree, in which `steps.ID` and `data.x` are single names."""
    is_template = mode in TEMPLATE_MODES
    code_length = sum(map(len, _tags(text))) if is_template else len(text)
    if code_length > limits.CODE_CHARACTERS:
        hint = say("close every tag, and put long data in a `value` step")
        raise BadSyntax(say("the code is longer than the limit of {0:,} characters", limits.CODE_CHARACTERS), hint)
    try:
        tree = _template(text, mode) if is_template else _expression(text)
    except TemplateSyntaxError as failure:
        raise _explained(str(failure.message), text, is_template) from None
    except RecursionError:
        raise _too_deep() from None
    except BadSyntax:
        raise
    except (ValueError, SyntaxError):  # Python refuses to read a number of thousands of digits
        raise BadSyntax(say("a number is too long")) from None
    _check_depth(tree)
    prefixes = {"steps"} if data_is_variable else {"steps", "data"}
    prefixes -= {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}  # `for` or `set` binds them
    joined: nodes.Node = _JoinNames(prefixes).visit(tree)
    return joined


def tags_as_written(template: str) -> list[str]:
    """Each `{{ }}` and `{% %}` of a valid template, in order. A `raw` block, with its text, is one."""
    tags = []
    tag = ""
    for _, kind, text in _SYNTAX.lex(template):
        if tag or kind in ("variable_begin", "block_begin", "raw_begin"):
            tag += text
        if kind in ("variable_end", "block_end", "raw_end"):
            tags.append(tag.strip())
            tag = ""
    return tags


def as_literal(text: str) -> str:
    """A template that prints this text, also where a tag follows it."""
    return _OPENING.sub(lambda braces: f"{{{{ '{braces[0]}' }}}}", text)


def _tags(text: str) -> list[str]:
    """The text of each `{{ }}` and `{% %}`, without those between `raw` and `endraw`."""
    return _TAG.findall(_RAW.sub("", text))


def _check_depth(tree: nodes.Node) -> None:
    """Raises BadSyntax if the tree is too deep. It goes down a level at a time, since recursion could overflow."""
    level = [tree]
    for _ in range(limits.NESTING):
        level = [child for node in level for child in node.iter_child_nodes()]
        if not level:
            return
    raise _too_deep()


def _explained(complaint: str, text: str, is_template: bool) -> BadSyntax:
    """Jinja's complaint about a text as our own error, with a hint and the part at fault."""
    tag = _failing_tag(text, complaint) if is_template else ""
    stray = _STRAY_CHARACTER.fullmatch(complaint)
    word = ""
    if tag:  # only as far as YAML is sure to spell it in the same way
        word = re.split(r"""['"\\\n]""", tag[:60])[0].strip()
    elif stray:
        word = stray[1]
    return BadSyntax(_plain(complaint), _hint(tag or text, _QUOTED.findall(complaint)), word)


def _plain(message: str) -> str:
    """Jinja's message, without the words of its lexer."""
    if unclosed := _UNCLOSED.search(message):
        return say("`{{% {0} %}}` has no `{{% end{0} %}}`", unclosed[1])
    message = _DETAILS.sub("", message[:1].lower() + message[1:])
    for jargon, plain in _JARGON.items():
        message = message.replace(jargon, plain)
    for complaint in _COMPLAINTS:
        if known := re.fullmatch(complaint.format("('.*')", "('.*')"), message):
            return say(complaint, *known.groups())
    return message


def _failing_tag(text: str, complaint: str) -> str:
    """The tag at fault, or an empty string. Jinja gives only a line, and for what is never closed, the last line."""
    tags = _tags(text)
    if unclosed := _UNCLOSED.search(complaint):
        return _last_unclosed(tags, unclosed[1])
    for tag in tags:
        word = _first_word(tag)
        if word and f"unknown tag '{word}'" in complaint:
            return tag
        if word != "else" and not word.startswith("end") and not _parses_alone(tag):
            return tag
    return ""


def _last_unclosed(tags: list[str], word: str) -> str:
    """The last of the tags that starts with this word, such as `if`, and that no tag ends."""
    opened = []
    for tag in tags:
        if _first_word(tag) == word:
            opened.append(tag)
        elif _first_word(tag) == f"end{word}" and opened:
            opened.pop()
    return opened[-1] if opened else ""


def _parses_alone(tag: str) -> bool:
    before, after = _AROUND_TAG.get(_first_word(tag), ("", ""))
    try:
        _SYNTAX.parse(before + tag + after)
    except (TemplateSyntaxError, RecursionError, ValueError):
        return False
    return True


def _first_word(tag: str) -> str:
    """The `if` of `{% if x %}`. A `{{ }}` has none."""
    match = _TAG_WORD.match(tag)
    return match[1] if match else ""


def _too_deep() -> BadSyntax:
    return BadSyntax(say("it nests more than {0} levels deep", limits.NESTING))


def _template(text: str, mode: Mode) -> nodes.Node:
    """Parses a template. In the mode `value`, a lone `{{ }}` gives its expression, which keeps its type."""
    tree = _SYNTAX.parse(text)
    if mode == "value" and text.startswith("{{") and text.endswith("}}"):
        match tree.body:
            case [nodes.Output(nodes=[lone])]:
                return lone
    return tree


def _expression(text: str) -> nodes.Node:
    """Parses an expression, which may have `{{ }}` within it."""
    parser = Parser(_SYNTAX, _without_placeholders(text), state="variable")
    tree = parser.parse_expression()
    if not parser.stream.eos:
        left_over = parser.stream.current.value
        raise BadSyntax(say("unexpected {0!r}", left_over), _hint(text, [left_over]))
    return tree


def _without_placeholders(text: str) -> str:
    """The expression with each `{{ }}` as a part of its code, so that no value is ever pasted in.

    `{{ x }}` becomes `(x)`, and `'a{{ x }}'` becomes `('a' ~ (x) ~ '')`.
    """
    parts: list[str] = []
    position = 0
    quote = ""  # that of the quoted text which is being read, if any
    opening = 0  # the index of that quote in `parts`
    has_placeholder = False  # within that quoted text
    while match := _IN_EXPRESSION.search(text, position):
        parts.append(text[position : match.start()])
        token = match[0]
        position = match.end()
        if token == "{{":
            end = _placeholder_end(text, position)
            code = f"({text[position:end]})"
            position = end + len("}}")
            token = f"{quote} ~ {code} ~ {quote}" if quote else code
            has_placeholder = True
        elif token == quote:
            if has_placeholder:
                parts[opening] = f"({quote}"
                token = f"{quote})"
            quote = ""
        elif token in ("'", '"') and not quote:
            quote = token
            opening = len(parts)
            has_placeholder = False
        parts.append(token)
    return "".join(parts) + text[position:]


def _placeholder_end(text: str, start: int) -> int:
    """The position of the `}}` that ends the placeholder whose code begins at `start`."""
    depth = 0
    for match in _IN_PLACEHOLDER.finditer(text, start):
        if depth == 0 and text.startswith("}}", match.start()):
            return match.start()
        if match[0] == "{":
            depth += 1
        elif match[0] == "}":
            depth -= 1
    raise BadSyntax(say("a `{{` is never closed"), say("end it with `}}`"))


def _hint(text: str, tokens: list[str]) -> str:
    """The hint for bad syntax in a text. `tokens` are those that the parser met or expected where it failed."""
    for written, meant in _OTHER_LANGUAGES.items():
        # `||` and `===` start with what is valid, so the parser may fail at another token.
        if written in text and (written[0] in tokens or written in ("||", "===")):
            return say("write `{0}` for `{1}`", meant, written)
    if "=" in tokens:
        return say("compare with `==`")
    if "?" in tokens:
        return say("write `a if test else b`")
    if "contains" in tokens:
        return say("write `part in whole`")
    if "%" in tokens and "{%" in text:
        return say("an expression has no tags; write the test alone, or `a if test else b`")
    if tokens == ["}"]:
        return say("close it with `}}`")
    if re.match(r"\{\{\s*(\W|\w+:)", text):
        return say("for literal braces, use {% raw %}...{% endraw %}")
    return ""


class _JoinNames(NodeTransformer):
    """Makes `steps.ID` and `data.x` single names, so that each is looked up and reported as one read.

    On the same walk it reads `null` as a constant, and refuses or mends the constants that JSON cannot hold.
    """

    def __init__(self, prefixes: set[str]) -> None:
        self.prefixes = prefixes

    def generic_visit(self, node: nodes.Node, *args: object, **named: object) -> nodes.Node:
        match node:
            case nodes.Name(name="null"):
                return nodes.Const(None)
            case nodes.Name(name=prefix) if prefix in self.prefixes:
                example = "steps.ID.output" if prefix == "steps" else "data.NAME"
                raise BadSyntax(say("`{0}` must be followed by a name", prefix), say("write `{0}`", example), prefix)
            case (
                nodes.Getattr(node=nodes.Name(name=prefix), attr=name)
                | nodes.Getitem(node=nodes.Name(name=prefix), arg=nodes.Const(value=name))
            ) if prefix in self.prefixes:
                return nodes.Name(f"{prefix}.{name}", "load", lineno=node.lineno)
            case nodes.Const(value=float(number)) if not math.isfinite(number):
                raise BadSyntax(say("a number is too large"))
            case nodes.Const(value=int(whole)) if whole.bit_length() > limits.NUMBER_BITS:
                raise BadSyntax(say("a number is too large"))
            case nodes.Const(value=str(text)):
                node.value = well_formed(text)
        return super().generic_visit(node)
