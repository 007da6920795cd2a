"""The YAML slips that people really make, each named with its fix."""

import re
from itertools import islice

import yaml

from dsl2graph.language.source import Place, Problem, Span, error

FULL_WIDTH_HINT = "use the ASCII colon `:` and a space after it"

_SPACES = {"\t": "a tab", "\u3000": "a full-width space", "\xa0": "a no-break space"}
_FULL_WIDTH_KEY = re.compile(r"[ -]*+[\w.-]+ *(：)")
_GLUED_KEY = re.compile(r"[ -]*[A-Za-z_]+(:)(?=[^\s/])")
_GLUED_DASH = re.compile(r" *(-)(?=[^\W\d])")
_PLAIN_VALUE = re.compile(r"[ -]*+[\w.-]++: +(\S.*)")
_CLOSED_EARLY = re.compile(r"""('[^']*'|"[^"\\]*"|\[[^][]*\]|\{[^{}]*\}) *[^\s#,\]}]|\*\*""")
_NOT_YAML = re.compile(r"(```)| *//")
_ODD_SPACE = re.compile(r"[ -]*+[\w.-]+:([\u3000\xa0])")
_ODD_INDENT = re.compile(r"[ -]*([\t\u3000\xa0])")


def unquoted_template(span: Span, text: str) -> Problem:
    message = "YAML reads a value that starts with `{{` as a mapping"
    return error("unquoted-template", Place((), span), message, f"put it in quotes: {_quoted(text)}")


def diagnose_syntax(failure: Exception, lines: list[str], is_json: bool) -> tuple[Problem, str | None]:
    """Name the cause of a parser error and, where the fix is certain, give its line repaired."""
    if not isinstance(failure, yaml.MarkedYAMLError) or not failure.problem_mark:
        return _forbidden_character(lines), None
    mark, context = failure.problem_mark, failure.context_mark
    number = min(mark.line, len(lines) - 1)
    place, said = Place((), (number, mark.column, number, mark.column + 1)), f"{failure.context} {failure.problem}"
    for line in (0, number, context.line if context else 0):
        if line < len(lines) and (match := _NOT_YAML.match(lines[line])):
            place, what = Place((), (line, 0, line + 1, 0)), "a Markdown fence" if match[1] else "a `//` comment"
            return error("yaml-syntax", place, f"this line is {what}", "delete it"), ""
    if is_json:
        hint = "check the commas, quotes and brackets up to here; JSON has no comments"
        return error("yaml-syntax", place, f"this is not valid JSON: {failure.problem}", hint), None
    suspects = [number]
    if context and "simple key" in said:
        suspects.insert(0, context.line)
    if "mapping values" in said:  # a line with no real colon runs on into the next
        suspects += islice((n for n in range(number - 1, -1, -1) if lines[n].split("#")[0].strip()), 1)
    for suspect in suspects:
        if found := _key_slip(suspect, lines[suspect]):
            return found
    if found := _value_slip(number, lines[number], mark.column):
        return found
    hint = "check the indentation, and quote text that has `: `, ` #`, commas or brackets in it"
    if context and "quoted scalar" in said:
        hint = f"the quote opens on line {context.line + 1}; for backslashes, use single quotes"
    elif "{{" in lines[number] and "flow" in said:
        return unquoted_template((number, mark.column, number, mark.column + 1), "{{ ... }}"), None
    elif context and "simple key" in said:
        place, hint = Place((), (context.line, context.column, context.line + 1, 0)), "indent text under its key"
        return error("indentation", place, "this line is neither a key nor a part of a value", hint), None
    elif "mapping values" in said:
        hint = "line a key up with those above it; for text of several lines, start the value with `|`"
        return error("unquoted-colon", place, "this colon is inside the value of the key above", hint), None
    elif "while parsing a block" in said and not lines[number][: mark.column].strip():
        hint = "the keys of one mapping start in one column, and so do the dashes of one list"
        return error("indentation", place, "this line does not line up with those above it", hint), None
    return error("yaml-syntax", place, f"this is not valid YAML: {failure.problem}", hint), None


def _key_slip(number: int, line: str) -> tuple[Problem, str | None] | None:
    def at(match: re.Match[str]) -> Place:
        return Place((), (number, match.start(1), number, match.end(1)))

    if match := _ODD_INDENT.match(line):
        return error(
            "indentation", at(match), f"this line is indented with {_SPACES[match[1]]}", "indent with plain spaces"
        ), None
    if match := _GLUED_DASH.match(line):
        problem = error("yaml-syntax", at(match), "a list's dash needs a space after it", "add a space after `-`")
        return problem, f"{match[0]} {line[match.end() :]}"
    if match := _ODD_SPACE.match(line):
        problem = error("yaml-syntax", at(match), f"this is {_SPACES[match[1]]}", "use a plain space after `:`")
        return problem, f"{match[0][:-1]} {line[match.end() :]}"
    if match := _FULL_WIDTH_KEY.match(line):
        problem = error("full-width-colon", at(match), "this is a full-width colon", FULL_WIDTH_HINT)
    elif match := _GLUED_KEY.match(line):
        problem = error("yaml-syntax", at(match), "a key's colon needs a space after it", "add a space after `:`")
    else:
        return None
    return problem, f"{line[: match.start(1)]}: {line[match.end(1) :]}"


def _value_slip(number: int, line: str, column: int) -> tuple[Problem, str] | None:
    if not (match := _PLAIN_VALUE.fullmatch(line.rstrip())) or column < match.start(1):
        return None
    text, span = match[1], (number, match.start(1), number, match.end(1))
    if text.startswith(("{{", "{%")):
        problem = unquoted_template(span, text)
    elif line[column : column + 1] == ":" and text[0] not in "{['\"":
        place, hint = Place((), (number, column, number, column + 1)), f"put the text in quotes: {_quoted(text)}"
        problem = error("unquoted-colon", place, "a colon in unquoted text starts a mapping", hint)
    elif text[0] in "@%`" or _CLOSED_EARLY.match(text):
        message = f"YAML gives a meaning to the {text[0]} at the start of a value"
        problem = error("unquoted-text", Place((), span), message, f"put the whole text in quotes: {_quoted(text)}")
    else:
        return None
    return problem, f"{line[: match.start(1)]}'{text.replace(chr(39), chr(39) * 2)}'"


def _forbidden_character(lines: list[str]) -> Problem:
    for number, line in enumerate(lines):
        if match := yaml.reader.Reader.NON_PRINTABLE.search(line):
            place = Place((), (number, match.start(), number, match.end()))
            return error("yaml-syntax", place, f"YAML does not allow the character U+{ord(match[0]):04X}", "delete it")
    return error("yaml-syntax", Place((), (0, 0, 0, 0)), "this is not valid YAML")


def _quoted(text: str) -> str:
    text = text if len(text) <= 60 else text[:57] + "..."
    return "'" + text.replace("'", "''") + "'" if '"' in text or "\\" in text else f'"{text}"'
