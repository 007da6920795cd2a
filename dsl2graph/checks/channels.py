"""Channels that a step names, against those in the settings."""

from collections.abc import Iterator

from dsl2graph.checks.subject import Subject
from dsl2graph.core.extras import missing_extra
from dsl2graph.flow.steps import Human, ToolStep
from dsl2graph.language.source import Place, Problem, error
from dsl2graph.tools.builtin.notify import channel_hint


def unknown_channels(subject: Subject) -> Iterator[Problem]:
    if not subject.available or not (tool := subject.available.tools.get("notify.send")) or tool.channels is None:
        return
    for step in subject.steps:
        named: list[tuple[str | None, Place]] = []
        if isinstance(step, ToolStep) and step.tool == tool.name and (given := step.params.get("channel")):
            named = [(given.plain_text, given.place)]
        elif isinstance(step, Human) and step.notify:
            named = [(name, step.at("notify")) for name in step.notify]
            if missing := missing_extra("notify"):
                yield error("unusable-tool", step.at("notify"), f"`notify` {missing}")
        for name, place in named:
            if name and name not in tool.channels:
                yield error(
                    "unknown-channel", place, f"there is no channel `{name}`", channel_hint(name, tool.channels)
                )
