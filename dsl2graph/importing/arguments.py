"""What requests and tools have in common: Dify's text as an argument, and the hosts that an argument names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import httpx

from dsl2graph.importing import references, secrets
from dsl2graph.importing.draft import Draft
from dsl2graph.importing.parts import Node, Step, Value, quoted
from dsl2graph.tools.builtin.hosts import Host, is_public
from dsl2graph.wording import say

_ORIGIN = re.compile(r"https?://(?:[^/?#@{]*@)?([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(?=[/?#]|\Z)", re.IGNORECASE)


class Origin(NamedTuple):
    scheme: str
    name: str
    """As the settings spell it: the host, with the port if the URL has one."""
    host: Host


def as_text(text: str, draft: Draft) -> str:
    """Dify's text as a template that gives text, even if all of it is one reference to a number or a mapping."""
    value = lone_value(text, draft)
    if value and value.type != "string" and references.printed(value) == value.template:
        return f"{{{{ {value.guarded} | string }}}}"
    return draft.template(text)


def as_expression(text: str, draft: Draft) -> str:
    """Dify's text as an expression."""
    parts = []
    for piece in references.pieces(text):
        value = None if isinstance(piece, str) else draft.find(piece)
        parts.append(value.guarded if value else quoted(piece if isinstance(piece, str) else ".".join(piece)))
    return parts[0] if len(parts) == 1 else f"({' ~ '.join(parts) or quoted('')})"


def built_first(template: str, what: str, node: Node, draft: Draft) -> tuple[Step, str]:
    """A `value` step that pastes values into a URL or SQL, as Dify does, and the template that reads its text."""
    step = draft.new_id(f"{what} of {draft.id(node)}")
    return {"id": step, "value": template}, Value(f"steps.{step}.output").template


def lone_value(text: str, draft: Draft) -> Value | None:
    """The value, if the text is one reference and no more."""
    found = references.REFERENCE.fullmatch(text)
    return draft.find(found[1].split(".")) if found else None


def with_constants(text: str, draft: Draft) -> str:
    """The text with the values of the app's environment variables in it."""
    values = {f"env.{name}": str(value) for name, value in secrets.constants(draft.app).items()}
    return references.REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)


def origin_of(url: str, draft: Draft) -> Origin | None:
    """Where a URL leads, if the export itself says so."""
    found = _ORIGIN.match(secrets.MARK.sub("", with_constants(url, draft)).strip())
    try:
        parsed = httpx.URL(found[0] if found else "")
    except (httpx.InvalidURL, UnicodeError):
        return None
    if not parsed.host:
        return None
    host = Host(parsed.raw_host.decode().lower(), parsed.port or (443 if parsed.scheme == "https" else 80))
    return Origin(parsed.scheme, host.spellings[0] + (f":{parsed.port}" if parsed.port else ""), host)


def note_private_host(url: str, step: str, draft: Draft) -> None:
    """Asks the user to allow a private host. The import itself never does, since a stranger chose it."""
    origin = origin_of(url, draft)
    if not origin:
        return
    address = origin.host.address
    if origin.host.is_local_name or (address and not is_public(str(address))):
        message = say("`{0}` is a private host. Give the step your own, and add it to `allowed_hosts`.", origin.name)
        draft.need("host", step, message)


def outputs_read(node: Node, draft: Draft) -> list[str]:
    """The names of the node's outputs that any node reads."""

    def selectors() -> Iterator[list[str]]:
        for part in secrets.parts_of([each.data for each in draft.app.nodes.values()]):
            if isinstance(part, list):
                yield part
            elif isinstance(part, str) and node.id in part:
                yield from (found.split(".") for found in references.REFERENCE.findall(part))

    return list(dict.fromkeys(str(each[1]) for each in selectors() if len(each) > 1 and str(each[0]) == node.id))
