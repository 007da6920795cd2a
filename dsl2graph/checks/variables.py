"""`${NAME}` in a workflow. Only the settings read the environment, so here it would be sent as it is written."""

import re
from collections.abc import Iterator

from dsl2graph.checks.subject import Subject
from dsl2graph.flow.steps import WEB_TOOLS, ToolStep
from dsl2graph.language.source import Problem, error, warning
from dsl2graph.settings import SECRET_NAME, VARIABLE
from dsl2graph.templates import TEMPLATE_MODES
from dsl2graph.wording import phrase, say

_MEANT_AS_TEXT = re.compile(r"\{\{[^{}]*(\$\{\w+\}[^{}]*)+\}\}")  # as in {{ '${HOME}' }}
_HINT = phrase(
    "only the settings read the environment: put it under `headers`, `params`, `fields` or `oauth` in pyproject.toml"
)


def environment_variables(subject: Subject) -> Iterator[Problem]:
    """Finds `${NAME}` where it cannot be meant as text, as it may be in a script that a step writes or asks about."""
    for site in subject.sites:
        if site.template.mode not in TEMPLATE_MODES:
            continue
        step = site.step
        is_in_address = False
        if isinstance(step, ToolStep) and step.tool in WEB_TOOLS:
            is_in_address = any(site.template is step.params.get(name) for name in ("url", "headers"))
        for text in _texts(site.template.source):
            for match in VARIABLE.finditer(_MEANT_AS_TEXT.sub("", text)):
                written, name = match.group(0, 1)
                if name in subject.flow.variables:  # which lacks its braces, and is another rule's
                    continue
                message = say("`{0}` is plain text here", written)
                is_a_key = SECRET_NAME.search(name) and "\n" not in text.strip()
                if is_in_address:
                    yield error("environment-variable", site.template.place, message, say(_HINT), (written,))
                elif name.isupper() and (is_a_key or text == written):
                    yield warning("environment-variable", site.template.place, message, say(_HINT), (written,))


def _texts(source: object) -> Iterator[str]:
    """Each text in a value, at any depth."""
    if isinstance(source, str):
        yield source
    elif isinstance(source, dict | list):
        for item in source.values() if isinstance(source, dict) else source:
            yield from _texts(item)
