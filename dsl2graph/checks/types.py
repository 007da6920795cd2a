"""Values used in ways that their schemas rule out."""

from collections.abc import Iterator

from dsl2graph.checks.subject import Subject, Use
from dsl2graph.errors import suggest
from dsl2graph.flow.origins import Origin, known_type
from dsl2graph.flow.steps import DEFAULT, Loop, ModelStep, Switch
from dsl2graph.language.source import Problem, error, warning
from dsl2graph.templates import ITEM, TRUTH_HINT
from dsl2graph.values import TYPE_WORDS, TYPES, brief, to_text

_NUMBERS = {"integer", "number", "boolean"}


def unknown_fields(subject: Subject) -> Iterator[Problem]:
    for use in subject.uses:
        missing = [_missing_field(origin) for origin in use.origins]
        if missing and all(missing) and (found := missing[0]):
            name, hint = found
            words = use.read.words
            words = words[: len(words) - words[::-1].index(name)] if name in words[1:] else words
            message = f"`{'.'.join(words[:-1]) or use.read}` has no field `{name}`"
            yield error("unknown-field", use.site.template.place, message, hint, words)


def _missing_field(origin: Origin) -> tuple[str, str] | None:
    schema = origin.schema
    for part in origin.path:
        if part is ITEM:
            schema = schema.get("items", {})
        elif schema.get("type", "object") != "object":
            return part, f"it is {TYPE_WORDS[schema['type']]}"
        elif "properties" in schema and part not in schema["properties"]:
            return part, suggest(part, schema["properties"])
        else:
            schema = schema.get("properties", {}).get(part, {})
    return None


def unknown_values(subject: Subject) -> Iterator[Problem]:
    for use in subject.uses:
        if not (allowed := [to_text(value) for value in use.allowed or ()]):
            continue
        compared = [(to_text(literal), use.site.template.place) for literal in use.read.literals]
        if isinstance(switch := use.site.step, Switch) and use.read.whole:
            compared += [(value, switch.at(f"case {value}")) for value in _cases(switch)]
        for value, place in compared:
            if value not in allowed and not use.types <= _NUMBERS:
                yield error(
                    "unknown-value", place, f"`{use.read}` is never {brief(value)}", suggest(value, allowed), (value,)
                )


def missing_cases(subject: Subject) -> Iterator[Problem]:
    for use in subject.uses:
        if isinstance(switch := use.site.step, Switch) and use.read.whole and DEFAULT not in switch.places:
            allowed, cases = [to_text(value) for value in use.allowed or ()], _cases(switch)
            # A case that is not allowed is most likely the missing one, misspelt.
            if (missing := [value for value in allowed if value not in cases]) and set(cases) <= set(allowed):
                message = f"`{switch.id}` has no case for {', '.join(f'`{value}`' for value in missing)}"
                hint = "add a case, or `default: []` if nothing should happen"
                yield warning("missing-case", switch.value.place, message, hint)


def _cases(switch: Switch) -> list[str]:
    return [label.removeprefix("case ") for label in switch.links if label.startswith("case ")]


def text_as_condition(subject: Subject) -> Iterator[Problem]:
    for use in subject.uses:
        if use.read.use == "test" and use.types <= {"string", "object"}:
            message = f"`{use.read}` is {_what(use)}, which is neither true nor false"
            yield error("not-boolean", use.site.template.place, message, TRUTH_HINT, use.read.words)


def mixed_types(subject: Subject) -> Iterator[Problem]:
    for use in subject.uses:
        site, read = use.site, use.read
        others = {TYPES[type(literal)] for literal in read.literals}
        if read.other and read.use == "compare" and use.types == {"string"}:
            others.add(known_type(subject.paths, site.writes, read.other) or "")
        is_over = isinstance(site.step, Loop) and site.template is site.step.over and read.whole
        if (use.types == {"string"} and others and others <= _NUMBERS) or (
            use.types <= _NUMBERS and others == {"string"}
        ):
            message = f"`{read}` is {_what(use)}, so comparing it with {TYPE_WORDS[min(others)]} will fail"
        elif is_over and not use.types & {"array", None}:
            message = f"`{read}` is {_what(use)}, so looping over it will fail"
        else:
            continue
        is_answer = any(isinstance(origin.step, ModelStep) and not origin.path for origin in use.origins)
        hint = "give the step an `output_schema`" if is_answer else "change its type, or convert it with a filter"
        yield warning("mixed-types", site.template.place, message, hint, read.words)


def _what(use: Use) -> str:
    return " or ".join(sorted(TYPE_WORDS[kind] for kind in use.types if kind))
