"""Channels that a step names, against those in the settings."""

from collections.abc import Iterator

from dsl2graph.checks.subject import Subject
from dsl2graph.flow.steps import ToolStep
from dsl2graph.language.source import Problem, error
from dsl2graph.tools.builtin.notify import channel_hint


def unknown_channels(subject: Subject) -> Iterator[Problem]:
    for step in subject.steps:
        if isinstance(step, ToolStep) and subject.available and (tool := subject.available.tools.get(step.tool)):
            if tool.channels is None or not (given := step.params.get("channel")):
                continue
            if (name := given.plain_text) and name not in tool.channels:
                hint = channel_hint(name, tool.channels)
                yield error("unknown-channel", given.place, f"there is no channel `{name}`", hint)
